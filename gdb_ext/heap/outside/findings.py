"""Says what the memory outside the heap is, when there is much of it."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.heap.outside.accounting import WORTH_A_SEARCH
from gdb_ext.model.heap_report import BlockRow, Footprint, HeapFinding, Malloc, Outside, amount

_MUCH = 32 << 20
_MANY_BLOCKS = 1000
_FEWEST_LOST = 8  # A pointer to one or two large blocks may merely be hidden from us.


def outside_findings(outside: Outside, footprint: Footprint, command: str) -> Iterator[HeapFinding]:
    """Yield the findings. `command` is the one that names the lines which call malloc."""
    malloc, explained = outside.malloc, outside.stack_bytes
    if malloc:
        explained += malloc.live_bytes + malloc.free_bytes
        yield from _live_blocks(malloc, footprint, command)
        yield from _freed_but_kept(malloc)
    if outside.stack_bytes >= _MUCH:
        text = f"the C stacks of {outside.os_threads:,} OS threads take "
        text += f"{amount(outside.stack_bytes)}, outside this heap."
        yield HeapFinding("OS stacks", text, "", outside.stack_bytes, is_problem=False)
    rest = (footprint.process or 0) - footprint.heap - explained
    if rest > max(footprint.heap, _MUCH):
        text = f"{amount(rest)} of the process's memory is outside this heap, and what it holds is "
        if malloc is None:
            text += "not known: the program's allocator is not a glibc `malloc` that can be read."
        elif malloc.is_whole:
            text += "not known: it is not glibc's `malloc`, but from `mmap` or another allocator."
        else:
            text += "not known: some of `malloc`'s lists could not be read."
        yield HeapFinding("outside", text, "", rest, is_inferred=True, is_problem=False)


def _blocks_text(row: BlockRow, count: int) -> str:
    text = f"{count:,} {'block' if count == 1 else 'blocks'} of {row.size_text}"
    return f'{text}, with text such as "{row.text}"' if row.text else text


def _live_blocks(malloc: Malloc, footprint: Footprint, command: str) -> Iterator[HeapFinding]:
    advice = f"`{command}` names the lines that allocate them"
    cure = f"{advice}; add the missing `free`, or run the finalizers that wait for a collection"
    lost_blocks = sum(row.lost_blocks for row in malloc.sizes)
    if malloc.lost_bytes and malloc.lost_bytes >= WORTH_A_SEARCH and lost_blocks >= _FEWEST_LOST:
        row = max(malloc.sizes, key=lambda row: row.lost_bytes)
        text = (
            f"{amount(malloc.lost_bytes)} from `malloc`, outside this heap, has leaked: it is not "
            f"freed, and nothing live points to it. {amount(row.lost_bytes)} of that is "
            f"{_blocks_text(row, row.lost_blocks)}."
        )
        yield HeapFinding("malloc leak", text, cure, malloc.lost_bytes, is_inferred=True)
    elif malloc.live_bytes >= _MUCH:
        row = malloc.sizes[0]
        text = (
            f"{amount(malloc.live_bytes)} from `malloc`, outside this heap, is not freed. "
            f"{amount(row.bytes)} of that is {_blocks_text(row, row.blocks)}."
        )
        is_held = malloc.lost_bytes is not None and 2 * malloc.lost_bytes < malloc.live_bytes
        if is_held:
            text += " The program still points to most of it."
        piles_up = row.blocks >= _MANY_BLOCKS and row.bytes > footprint.heap
        if piles_up and not is_held:
            text += " So many blocks of one size suggest a leak."
            yield HeapFinding("malloc", text, cure, malloc.live_bytes, is_inferred=True)
        else:
            text += f" If it grows, {advice}."
            yield HeapFinding("malloc", text, "", malloc.live_bytes, is_problem=False)


def _freed_but_kept(malloc: Malloc) -> Iterator[HeapFinding]:
    if malloc.free_bytes >= _MUCH:
        text = (
            f"{amount(malloc.free_bytes)} outside this heap has been freed, and `malloc` keeps it "
            "for reuse. That is no leak; `malloc_trim` would give it back."
        )
        yield HeapFinding("malloc free", text, "", malloc.free_bytes, is_problem=False)
