"""Divides the memory outside the heap into malloc's live and free bytes, and threads' stacks."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.outside import glibc, lost_blocks
from gdb_ext.heap.snapshot import WORD, HeapSnapshot
from gdb_ext.model.heap_report import BlockRow, Malloc, Outside
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

WORTH_A_SEARCH = 16 << 20  # With fewer bytes in blocks, lost ones are not looked for.
_OWN_ROW_SHARE = 0.05  # Rarer sizes share a row with the others up to the next power of two.
_RED_ZONE = 128  # A function may use this many bytes below the stack pointer.
_SAMPLED, _SAMPLE_BYTES = 16, 40
_TEXT = re.compile(rb"[ -~\t\n\r]{8,}")


class AddressSpace(NamedTuple):
    """Where things are in the process of which a snapshot was taken."""

    program: Program
    heap: range
    regions: Sequence[range]  # The writable ones.
    resident: Mapping[range, int]  # The anonymous bytes in each region, if those are known.


def account(
    space: AddressSpace,
    snapshot: HeapSnapshot,
    analysis: Analysis,
    os_threads: Mapping[int, Registers],
) -> Outside:
    """Return what is known of the memory outside the heap."""
    program, memory = space.program, snapshot.outside
    others = glibc.without(space.regions, [space.heap])
    pointers = [found[program.arch.sp] for found in os_threads.values() if program.arch.sp in found]
    files = [
        range(image.extent.start + bias, image.extent.stop + bias)
        for image, bias in program.mappings
    ]
    stacks = {region: sp for sp in pointers for region in others if sp in region}
    unused = [
        range(region.start, max(sp - _RED_ZONE, region.start)) for region, sp in stacks.items()
    ]
    blocks = glibc.read_blocks(program, memory, glibc.without(others, [*files, *unused]))
    stack_bytes = 0
    for region, sp in stacks.items():
        # Linux merges a stack with the blocks that are mapped just above it.
        merged = [
            block.start for block in (blocks.mapped if blocks else ()) if block.start in region
        ]
        in_use = min(merged, default=region.stop) - sp
        stack_bytes += in_use if merged else space.resident.get(region, in_use)
    if blocks is None:
        return Outside(None, len(os_threads), stack_bytes)
    reached = None
    if blocks.is_whole and sum(blocks.sizes) >= WORTH_A_SEARCH:
        regions = glibc.without(others, [*blocks.arenas, *blocks.mapped, *unused])
        roots = chain(
            (list(registers.values()) for registers in os_threads.values()),
            lost_blocks.live_objects(analysis, snapshot),
            lost_blocks.pieces_of(memory, regions),
        )
        reached = lost_blocks.reached_from(roots, memory, blocks)
    rows = _rows(memory, blocks, reached)
    malloc = Malloc(
        blocks=len(blocks.sizes),
        live_bytes=sum(blocks.sizes),
        free_bytes=_kept(blocks, space.resident),
        lost_bytes=None if reached is None else sum(row.lost_bytes for row in rows),
        is_whole=blocks.is_whole,
        sizes=rows,
    )
    return Outside(malloc, len(os_threads), stack_bytes)


def _kept(blocks: glibc.Blocks, resident: Mapping[range, int]) -> int:
    """Return the free bytes, less those whose pages malloc has given back."""
    if not resident:
        return blocks.free_bytes
    in_memory = sum(
        size
        for region, size in resident.items()
        if any(span.start < region.stop and region.start < span.stop for span in blocks.arenas)
    )
    in_use = sum(blocks.sizes) - sum(map(len, blocks.mapped))
    return max(min(blocks.free_bytes, in_memory - in_use), 0)


def _rows(memory: Memory, blocks: glibc.Blocks, reached: bytearray | None) -> list[BlockRow]:
    """Return the blocks by size, with the most bytes first."""
    least = _OWN_ROW_SHARE * sum(blocks.sizes)
    keys = {
        size: size if count * size >= least else -size.bit_length()
        for size, count in Counter(blocks.sizes).items()
    }
    members: dict[int, list[int]] = defaultdict(list)
    for number, size in enumerate(blocks.sizes):
        members[keys[size]].append(number)
    rows = []
    for numbers in members.values():
        sizes = [blocks.sizes[number] for number in numbers]
        lost = [number for number in numbers if not reached[number]] if reached else []
        examples = lost or numbers
        examples = examples[:: -(-len(examples) // _SAMPLED)]
        rows.append(
            BlockRow(
                smallest=min(sizes),
                largest=max(sizes),
                blocks=len(sizes),
                bytes=sum(sizes),
                lost_blocks=len(lost),
                lost_bytes=sum(blocks.sizes[number] for number in lost),
                text=_text_in(memory, blocks, examples),
            )
        )
    return sorted(rows, key=lambda row: -row.bytes)


def _text_in(memory: Memory, blocks: glibc.Blocks, examples: Sequence[int]) -> str:
    """Return the start of one block, if most of the examples start with text."""
    texts = []
    for number in examples:
        with contextlib.suppress(BadDataError):
            size = min(blocks.sizes[number] - WORD, _SAMPLE_BYTES)
            if text := _TEXT.match(memory.read(blocks.starts[number] + glibc.HEADER, size)):
                texts.append(text[0].decode())
    return texts[len(texts) // 2] if 2 * len(texts) > len(examples) else ""
