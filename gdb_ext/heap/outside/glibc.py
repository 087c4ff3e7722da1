"""Lists the blocks of glibc's malloc, from 2.27 to 2.41. It needs no symbols and no debug data.

The structures are in glibc's malloc/malloc.c and malloc/arena.c. Each is recognised by its contents
and checked, so a version with another layout gives no answer.
"""

from __future__ import annotations

import contextlib
import struct
from array import array
from collections.abc import Iterator, Sequence

from gdb_ext.arch.architecture import MIN_PAGE_SIZE
from gdb_ext.errors import BadDataError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

# malloc_chunk starts with the size of the chunk before it, and its own size with these flags.
HEADER, _SIZE = 16, 8
_PREVIOUS_IN_USE, _IS_MAPPED, _FLAGS = 1, 2, 7
_ALIGNMENT, _MIN_CHUNK = 16, 32
# malloc_state, which is an arena.
_ARENA_FLAGS, _FAST_BINS, _TOP, _LAST_BIN, _NEXT, _SYSTEM_BYTES = 4, 16, 96, 2128, 2160, 2184
_ARENA_SIZE, _FAST_BIN_COUNT, _NONCONTIGUOUS = 2200, 10, 2
_HEAP_SPAN = 64 << 20  # HEAP_MAX_SIZE. Each heap of a thread's arena is aligned to it.
# tcache_perthread_struct by the size of its chunk: counts, and then lists. 2.30 widened the counts.
_TCACHE_BINS = 64
_TCACHES = {0x250: struct.Struct("<64B64Q"), 0x290: struct.Struct("<64H64Q")}
_MESSAGE = b"corrupted double-linked list"  # Marks the file that has glibc's malloc.

_MAX_ARENAS, _MAX_HEAPS, _MAX_CHUNKS = 4096, 1 << 14, 20_000_000
_MAX_DATA = 64 << 20
_MAX_PAGES_SEARCHED, _MAX_PAGES_BETWEEN = 200_000, 4096
_WINDOW = 1 << 18


class Blocks:
    """What malloc has handed out and not got back. A size includes malloc's own overhead."""

    def __init__(self) -> None:
        self.starts = array("Q")  # Of each chunk, in order. The program's bytes follow its header.
        self.sizes = array("Q")
        self.arenas: list[range] = []  # The memory from which small blocks are cut.
        self.mapped: list[range] = []  # The blocks that have mappings of their own.
        self.free_bytes = 0
        self.is_whole = True  # False if an arena is damaged, or was caught in the middle of a call.


def read_blocks(program: Program, memory: Memory, regions: Sequence[range]) -> Blocks | None:
    """Return the live blocks; None without glibc's malloc. `regions` may hold mapped blocks."""
    arenas = _find_arenas(program, memory)
    if not arenas:
        return None
    blocks = Blocks()
    spans: list[range] = []
    cached: set[int] = set()
    for arena in arenas:
        try:
            spans += _main_span(memory, arena) if arena == arenas[0] else _spans(memory, arena)
            cached.update(_in_fast_bins(memory, arena))
        except BadDataError:
            blocks.is_whole = False
    blocks.arenas = spans
    blocks.mapped = list(_mapped_chunks(memory, without(regions, spans)))
    tops = {memory.word(arena + _TOP) for arena in arenas}
    mapped = set(blocks.mapped)
    for span in sorted([*spans, *mapped], key=lambda span: span.start):
        if span in mapped:
            blocks.starts.append(span.start)
            blocks.sizes.append(len(span))
            continue
        try:
            _walk(memory, span, tops, blocks)
        except BadDataError:
            blocks.is_whole = False
    for start, size in zip(blocks.starts, blocks.sizes, strict=True):
        if size in _TCACHES:
            cached.update(_in_tcache(memory, start, _TCACHES[size]))
    _drop(blocks, cached)
    return blocks


def without(regions: Sequence[range], holes: Sequence[range]) -> list[range]:
    """Return the parts of some regions that are in none of the holes."""
    parts = []
    holes = sorted(holes, key=lambda hole: hole.start)
    for region in regions:
        at = region.start
        for hole in holes:
            if hole.stop > at and hole.start < region.stop:
                parts.append(range(at, hole.start))
                at = hole.stop
        parts.append(range(at, region.stop))
    return list(filter(None, parts))


def _find_arenas(program: Program, memory: Memory) -> list[int]:
    """Return the arenas, the main one first. A static program has that in its own data."""
    shared = [file for file in program.mappings if file.image.name.startswith(("libc.so", "libc-"))]
    for image, bias in shared or program.mappings:
        data = image.elf.sections.get(".data")
        if data is None or data.size > _MAX_DATA or _MESSAGE not in image.elf.constants():
            continue
        start = data.address + bias + -(data.address + bias) % _ALIGNMENT
        with contextlib.suppress(BadDataError):
            for number, word in enumerate(memory.words(start, data.size // 8)[::2]):
                # An empty bin points just before itself, and the last bin is never used.
                at = start + _ALIGNMENT * number
                if word == at - HEADER and (ring := _ring(memory, at - _LAST_BIN)):
                    return ring
    return []


def _ring(memory: Memory, main: int) -> list[int]:
    """Return the arenas that are linked to one; none if it is no arena."""
    ring = [main]
    with contextlib.suppress(BadDataError):
        while len(ring) < _MAX_ARENAS:
            arena = ring[-1]
            is_last_bin_empty = memory.word(arena + _LAST_BIN + 8) == arena + _LAST_BIN - HEADER
            if not is_last_bin_empty or not memory.word(arena + _SYSTEM_BYTES):
                break
            following = memory.word(arena + _NEXT)
            if following == main:
                return ring
            if memory.word(following & -_HEAP_SPAN) != following:
                break
            ring.append(following)
    return []


def _main_span(memory: Memory, arena: int) -> list[range]:
    if memory.unsigned(arena + _ARENA_FLAGS, 4) & _NONCONTIGUOUS:
        raise BadDataError("the main arena is in pieces, of which malloc keeps no list")
    top = memory.word(arena + _TOP)
    end = top + (memory.word(top + _SIZE) & ~_FLAGS)
    start = end - memory.word(arena + _SYSTEM_BYTES)
    if not 0 < start <= top < end < 1 << 63:
        raise BadDataError("the main arena is damaged")
    return [range(start + -start % _ALIGNMENT, end)]


def _spans(memory: Memory, arena: int) -> Iterator[range]:
    """Yield the chunks of each heap of a thread's arena. The arena is in its first heap."""
    heap = memory.word(arena + _TOP) & -_HEAP_SPAN
    for _ in range(_MAX_HEAPS):
        owner, previous, size = memory.words(heap, 3)  # heap_info.
        if owner != arena or size > _HEAP_SPAN:
            break
        start = heap + arena % _HEAP_SPAN if previous else arena + _ARENA_SIZE
        yield range(start + -start % _ALIGNMENT, heap + size)
        if not previous:
            return
        heap = previous
    raise BadDataError("an arena is damaged")


def _walk(memory: Memory, span: range, tops: set[int], blocks: Blocks) -> None:
    """Add the chunks of a span. Each chunk's header says whether the one before it is in use."""
    at, end, before = span.start, span.stop, 0
    while len(blocks.starts) < _MAX_CHUNKS:
        base = at
        words = memory.words(base, min(end - base, _WINDOW) // 8)
        limit = base + 8 * len(words) - _SIZE
        if at >= limit:
            break
        while at < limit:
            head = words[(at - base >> 3) + 1]
            if not head & _PREVIOUS_IN_USE:
                blocks.free_bytes += before
            elif before:
                blocks.starts.append(at - before)
                blocks.sizes.append(before)
            before = head & ~_FLAGS
            # A heap that is full ends in fenceposts, which are smaller than any chunk.
            if at in tops or (before < _MIN_CHUNK and end - at <= 2 * _MIN_CHUNK):
                blocks.free_bytes += end - at
                return
            if before < _MIN_CHUNK or before % _ALIGNMENT or at + before >= end:
                raise BadDataError(f"no chunk at {at:#x}")
            at += before
    raise BadDataError("the chunks do not end")


def _following(memory: Memory, link: int, size: int, offset: int) -> int:
    """Return the chunk that a free list's link leads to, or zero. It points `offset` into that."""
    stored = memory.word(link)
    for pointer in (stored ^ link >> 12, stored):  # PROTECT_PTR came with 2.32.
        with contextlib.suppress(BadDataError):
            chunk = pointer - offset
            if not pointer % _ALIGNMENT and memory.word(chunk + _SIZE) & ~_FLAGS == size:
                return chunk
    return 0


def _in_fast_bins(memory: Memory, arena: int) -> set[int]:
    """Return the free chunks in an arena's fast bins, whose neighbours take them to be in use."""
    chunks: set[int] = set()
    for number, chunk in enumerate(memory.words(arena + _FAST_BINS, _FAST_BIN_COUNT)):
        while chunk and chunk not in chunks and len(chunks) < _MAX_CHUNKS:
            chunks.add(chunk)
            chunk = _following(memory, chunk + HEADER, _MIN_CHUNK + _ALIGNMENT * number, 0)
    return chunks


def _in_tcache(memory: Memory, start: int, layout: struct.Struct) -> set[int]:
    """Return the free chunks in a thread's cache; none unless all the counts match the lists."""
    chunks: set[int] = set()
    try:
        fields = layout.unpack(memory.read(start + HEADER, layout.size))
        for number in range(_TCACHE_BINS):
            count, entry = fields[number], fields[_TCACHE_BINS + number]
            size, chunk = _MIN_CHUNK + _ALIGNMENT * number, entry - HEADER
            if not count and not entry:
                continue
            if memory.word(chunk + _SIZE) & ~_FLAGS != size:
                return set()
            while chunk and chunk not in chunks and count >= 0:
                chunks.add(chunk)
                chunk, count = _following(memory, chunk + HEADER, size, HEADER), count - 1
            if abs(count) > 1:  # The thread may have changed a list, and not yet its count.
                return set()
    except BadDataError:
        return set()
    return chunks


def _drop(blocks: Blocks, cached: set[int]) -> None:
    starts, sizes = array("Q"), array("Q")
    for start, size in zip(blocks.starts, blocks.sizes, strict=True):
        if start in cached:
            blocks.free_bytes += size
        else:
            starts.append(start)
            sizes.append(size)
    blocks.starts, blocks.sizes = starts, sizes


def _mapped_chunks(memory: Memory, regions: Sequence[range]) -> Iterator[range]:
    """Yield the chunks that came from mmap. malloc has no list of them, and Linux merges them."""
    searched = 0
    for region in regions:
        at, misses = region.start + -region.start % MIN_PAGE_SIZE, 0
        while at < region.stop and misses < _MAX_PAGES_BETWEEN and searched < _MAX_PAGES_SEARCHED:
            try:
                before, head = memory.words(at, 2)
            except BadDataError:
                before = head = 0
            size = head - _IS_MAPPED
            if not before and 0 < size <= region.stop - at and not size % MIN_PAGE_SIZE:
                yield range(at, at + size)
                at, misses = at + size, 0
            else:
                at, misses, searched = at + MIN_PAGE_SIZE, misses + 1, searched + 1
