"""Searches all of an SML heap, garbage included.

A thread that is blocked on a channel which no other thread knows is garbage, and is the very one
that a user looks for.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, count

from gdb_ext.errors import BadDataError
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap, is_pointer
from gdb_ext.sml.rts.layout import ALIGNMENT, WORD, ObjectType, Tag

MAX_BYTES = 1 << 30
_FEW_WORDS = 12  # For more than these, one pass over the heap is faster than a search for each.
_MAX_OBJECT = 4096  # How far before a pointer its object's header is sought.


class HeapSearch:
    def __init__(self, heap: MltonHeap, areas: Sequence[range], alignment: int) -> None:
        if sum(map(len, areas)) > MAX_BYTES:
            raise BadDataError(f"a heap of over {MAX_BYTES >> 30} GiB is not searched for threads")
        self.heap = heap
        self._alignment = alignment
        self._areas = [(area.start, heap.memory.read(area.start, len(area))) for area in areas]
        self._referrers: dict[int, list[int]] = {}
        self._kinds: dict[int, int | None] = {}
        sizes = (kind.data_size + WORD * kind.pointer_count for kind in heap.types)
        self._largest = min(max(sizes), _MAX_OBJECT)

    def type_number(self, word: int) -> int | None:
        """Return the type of the object that a word points to, or None if there is none."""
        if word not in self._kinds:
            try:
                self._kinds[word] = self.heap.type_number(word) if is_pointer(word) else None
            except BadDataError:
                self._kinds[word] = None
        return self._kinds[word]

    def record(self, word: int) -> ObjectType | None:
        """Return the type of a tuple, constructor or ref, and None for anything else."""
        number = self.type_number(word)
        if number is None or number == layout.THREAD_TYPE:
            return None
        kind = self.heap.types[number]
        return kind if kind.tag == Tag.NORMAL else None

    def is_mutable(self, word: int) -> bool:
        kind = self.record(word)
        return bool(kind and kind.is_mutable)

    def fields(self, word: int) -> Sequence[int]:
        """Return the pointer fields of a record."""
        kind = self.record(word)
        return self.heap.pointers(word, kind) if kind else ()

    def threads(self) -> list[int]:
        """Return every thread object, in order of address."""
        header = layout.header_of(layout.THREAD_TYPE)
        found = []
        for start, data in self._areas:
            for offset in _offsets_of(header, data, self._alignment):
                field = offset + WORD + layout.THREAD_STACK
                stack = int.from_bytes(data[field : field + WORD], sys.byteorder)
                if stack > start >> 1 and self.type_number(stack) == layout.STACK_TYPE:
                    found.append(start + offset + WORD)
        return sorted(found)

    def objects(self, number: int | None) -> Iterator[int]:
        """Yield the records of a type, and some words that only look like one."""
        if number is not None:
            for start, data in self._areas:
                for offset in _offsets_of(layout.header_of(number), data, self._alignment):
                    yield start + offset + WORD

    def look_up(self, targets: Iterable[int]) -> None:
        """Find the referrers of many objects in one pass."""
        wanted = {target for target in targets if target not in self._referrers}
        self._referrers.update((target, []) for target in wanted)
        for address, target in self._occurrences(wanted):
            owner = self._owner(address)
            if owner is not None and owner not in self._referrers[target][-1:]:
                self._referrers[target].append(owner)

    def referrers(self, target: int) -> list[int]:
        """Return the records that point to an object."""
        if target not in self._referrers:
            self.look_up([target])
        return self._referrers[target]

    def _occurrences(self, words: Collection[int]) -> Iterator[tuple[int, int]]:
        for start, data in self._areas:
            if len(words) <= _FEW_WORDS:
                for word in words:
                    yield from ((start + at, word) for at in _offsets_of(word, data, ALIGNMENT))
                continue
            for shift in range(0, min(WORD, len(data)), self._alignment):
                end = len(data) - (len(data) - shift) % WORD
                view = memoryview(data)[shift:end].cast("Q")
                for number in compress(count(), map(words.__contains__, view)):
                    yield start + shift + number * WORD, view[number]

    def _owner(self, field: int) -> int | None:
        """Return the record that has a pointer field at an address."""
        for distance in range(0, self._largest, self._alignment):
            kind = self.record(field - distance)
            # A constant such as nil looks like a header, but seldom of an object that fits.
            if kind and distance - kind.data_size in range(0, WORD * kind.pointer_count, WORD):
                fields = self.fields(field - distance)
                if all(
                    not is_pointer(word) or self.type_number(word) is not None for word in fields
                ):
                    return field - distance
        return None


def _offsets_of(word: int, data: bytes, alignment: int) -> Iterator[int]:
    pattern = layout.POINTER.pack(word)
    offset = data.find(pattern)
    while offset >= 0:
        if offset % alignment == 0:
            yield offset
        offset = data.find(pattern, offset + 1)
