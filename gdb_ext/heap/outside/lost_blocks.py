"""Finds the blocks of malloc that nothing points to, as a conservative collector would."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from gdb_ext.errors import BadDataError
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.outside.glibc import HEADER, Blocks
from gdb_ext.heap.snapshot import WORD, HeapSnapshot
from gdb_ext.model.memory import Memory

_MAX_BYTES = 512 << 20  # No more than this is searched for pointers.
_MAX_OBJECTS = 5_000_000
_PIECE = 1 << 20


def live_objects(analysis: Analysis, snapshot: HeapSnapshot) -> Iterator[Sequence[int]]:
    """Yield the words of each live object. Garbage still points to what the program has lost."""
    nodes, words, count = analysis.heap.nodes, snapshot.space.words, analysis.heap.count
    if count > _MAX_OBJECTS:
        raise BadDataError("there are too many objects to search")
    for at, size in zip(nodes.at[:count], nodes.sizes[:count], strict=True):
        if size:
            yield words[at : at + size]


def pieces_of(memory: Memory, regions: Iterable[range]) -> Iterator[Sequence[int]]:
    """Yield the words of some regions. Raises BadDataError if any are missing."""
    for region in regions:
        for at in range(region.start + -region.start % WORD, region.stop, _PIECE):
            yield memory.words(at, min(region.stop - at, _PIECE) // WORD)


def reached_from(
    roots: Iterable[Sequence[int]], memory: Memory, blocks: Blocks
) -> bytearray | None:
    """Return for each block whether the roots lead to any part of it; None if that is not known."""
    starts, sizes = blocks.starts, blocks.sizes
    reached = bytearray(len(starts))
    low, high = starts[0] + HEADER, starts[-1] + sizes[-1] + WORD
    pending: list[int] = []
    mapped = {block.start for block in blocks.mapped}

    def contents() -> Iterator[Sequence[int]]:
        yield from roots
        while pending:
            number = pending.pop()
            end = starts[number] + sizes[number]
            # A block in an arena also has the first word of the next chunk's header.
            is_mapped = starts[number] in mapped
            extent = range(starts[number] + HEADER, end if is_mapped else end + WORD)
            yield from pieces_of(memory, [extent])

    searched = 0
    try:
        for words in contents():
            searched += WORD * len(words)
            if searched > _MAX_BYTES:
                return None
            for word in words:
                if low <= word <= high:
                    number = bisect_right(starts, word - HEADER) - 1
                    if not reached[number] and word <= starts[number] + sizes[number] + WORD:
                        reached[number] = 1
                        pending.append(number)
    except BadDataError:
        return None
    return reached
