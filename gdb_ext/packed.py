"""Lists of millions of frames, compressed in blocks. Recursion makes them very repetitive."""

from __future__ import annotations

import operator
import sys
import zlib
from array import array
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Generic, TypeVar, overload

Item = TypeVar("Item", bound=Hashable)

BLOCK = 1 << 14  # Items are compressed this many at a time.
_BLOCKS_KEPT_OPEN = 4
_FASTEST = 1  # A level of zlib.


class PackedList(Sequence[Item], Generic[Item]):
    """A list of few distinct values. It grows by its `tail`, which `pack` then compresses."""

    def __init__(self, tail: list[Item]) -> None:
        self.tail = tail
        self._blocks: list[tuple[tuple[Item, ...], bytes]] = []
        self._open: dict[int, list[Item]] = {}  # Expanded blocks, the least recently used first.

    def pack(self) -> None:
        """Move whole blocks out of the tail. The last item always stays there."""
        count = max(len(self.tail) - 1, 0) // BLOCK * BLOCK
        for start in range(0, count, BLOCK):
            self._blocks.append(self._compress(self.tail[start : start + BLOCK]))
        del self.tail[:count]

    def key(self) -> Hashable:
        """Return a value that is equal for equal lists, once both are packed."""
        return tuple(self._blocks), tuple(self.tail)

    def _compress(self, items: list[Item]) -> tuple[tuple[Item, ...], bytes]:
        """Return a block's distinct values, and the compressed index of each item among them."""
        codes = {item: code for code, item in enumerate(dict.fromkeys(items))}
        return tuple(codes), zlib.compress(array("H", map(codes.__getitem__, items)), _FASTEST)

    def _expand(self, values: tuple[Item, ...], data: bytes) -> list[Item]:
        return list(map(values.__getitem__, array("H", zlib.decompress(data))))

    def _block(self, number: int) -> list[Item]:
        if number == len(self._blocks):
            return self.tail
        items = self._open.pop(number, None) or self._expand(*self._blocks[number])
        self._open[number] = items
        if len(self._open) > _BLOCKS_KEPT_OPEN:
            del self._open[next(iter(self._open))]
        return items

    def __len__(self) -> int:
        return BLOCK * len(self._blocks) + len(self.tail)

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(map(self._block, range(len(self._blocks) + 1)))

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        """Return an item, or a slice that has no step."""
        if not isinstance(index, slice):
            position = range(len(self))[index]
            number = min(position // BLOCK, len(self._blocks))
            return self._block(number)[position - number * BLOCK]
        start, stop, _ = index.indices(len(self))
        items: list[Item] = []
        while start + len(items) < stop:
            number = min((start + len(items)) // BLOCK, len(self._blocks))
            items += self._block(number)[max(start - number * BLOCK, 0) : stop - number * BLOCK]
        return items

    def index(self, value: Item, start: int = 0, stop: int = sys.maxsize) -> int:
        return start + self[start:stop].index(value)


class PackedAddresses(PackedList[int]):
    """A list of addresses, with few distinct distances between neighbours."""

    def _compress(self, items: list[int]) -> tuple[tuple[int, ...], bytes]:
        return super()._compress(list(map(operator.sub, items, chain([0], items))))

    def _expand(self, values: tuple[int, ...], data: bytes) -> list[int]:
        return list(accumulate(super()._expand(values, data)))
