"""The heap's megablocks, and the descriptors at the start of each. None of this needs a symbol."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import BLOCK, DESCRIPTOR, FIRST_BLOCK, MEGABLOCK
from gdb_ext.model.memory import Memory

_HEAD = struct.Struct(f"<Qq{layout.BLOCK_COUNT - 16}xI")  # Start, free, and the number of blocks.
_USABLE = MEGABLOCK // BLOCK - FIRST_BLOCK  # The blocks of a megablock that can hold objects.
_FREE = -1  # The `free` field of a group that is not in use.
_RESERVED = 1 << 40  # The address space that the runtime reserves for the heap.
_MAX_MEGABLOCKS_SEARCHED = 1 << 12
_USUAL_START = 0x42_0000_0000  # What osReserveHeapMemory asks for.


def _head(memory: Memory, megablock: int) -> tuple[bool, int] | None:
    """Return whether a megablock starts a free group of whole ones, and how many its group has."""
    try:
        start, free, blocks = _HEAD.unpack(
            memory.read(megablock + FIRST_BLOCK * DESCRIPTOR, _HEAD.size)
        )
    except BadDataError:
        return None
    if start != megablock + FIRST_BLOCK * BLOCK:
        return None
    further_megablocks = max(0, -(-(blocks - _USABLE) * BLOCK // MEGABLOCK))  # Rounded up.
    return free == _FREE and blocks >= _USABLE, 1 + further_megablocks


def heap_extent(memory: Memory, regions: Sequence[range]) -> range:
    """Return the heap's addresses: the adjacent regions from the first megablock on."""
    regions = sorted(regions, key=lambda region: region.start)
    aligned = (region.start for region in regions if not region.start % MEGABLOCK)
    first = next((start for start in aligned if _head(memory, start)), None)
    if first is None:
        raise InspectError("the Haskell runtime has not started, or its heap is not in this core")
    end = first
    for region in regions:
        is_heap = region.stop <= first + _RESERVED and len(region) < _RESERVED // 2
        if region.start == end and is_heap:
            end = region.stop
    return range(first, end)


def used_parts(memory: Memory, heap: range) -> list[range]:
    """Return the heap less its free groups of megablocks. A stale descriptor can mislead this."""
    parts: list[range] = []
    at = heap.start
    while at < heap.stop:
        is_free, count = _head(memory, at) or (False, 1)
        end = min(at + count * MEGABLOCK, heap.stop)
        if not is_free:
            start = parts.pop().start if parts and parts[-1].stop == at else at
            parts.append(range(start, end))
        at = end
    return parts


def descriptor_of(address: int) -> int:
    return address & -MEGABLOCK | address % MEGABLOCK // BLOCK * DESCRIPTOR


def has_survived(memory: Memory, address: int) -> bool:
    """Return whether a heap object is older than the last collection."""
    flags = memory.unsigned(descriptor_of(address) + layout.BLOCK_FLAGS, 2)
    return bool(flags & (layout.BLOCK_EVACUATED | layout.BLOCK_NONMOVING))


def first_generation(memory: Memory) -> int:
    """Return the youngest generation, or zero. Every block in use points to its generation."""
    for generation in _generations_of_blocks(memory):
        try:
            older = memory.word(generation + layout.GENERATION_TO)
            numbers = memory.unsigned(generation, 4), memory.unsigned(older, 4)
        except BadDataError:
            continue
        if numbers == (0, 1) or (numbers == (0, 0) and older == generation):
            return generation
    return 0


def _generations_of_blocks(memory: Memory) -> Iterator[int]:
    first = _USUAL_START
    for megablock in range(first, first + _MAX_MEGABLOCKS_SEARCHED * MEGABLOCK, MEGABLOCK):
        if _head(memory, megablock):
            for number in range(FIRST_BLOCK, MEGABLOCK // BLOCK):
                at = megablock + number * DESCRIPTOR
                if (
                    memory.word(at) == megablock + number * BLOCK
                    and memory.signed(at + layout.BLOCK_FREE, 8) > 0
                ):
                    yield memory.word(at + layout.BLOCK_GENERATION)
        elif megablock == first:
            return
