"""Finds where an inlined function starts, in code that runs many statements in a row."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict

from gdb_ext.haskell.indexing.block_names import Namer
from gdb_ext.haskell.indexing.blocks import Block, Member, Unit
from gdb_ext.haskell.indexing.clues import Clue, Clues


def restore_merged_calls(unit: Unit, namer: Namer, clues: Clues) -> None:
    """Add a block for the start of each inlined call that has none, where it can be placed."""
    for member in unit.members:
        if member.return_points and member.blocks[0].position:
            by_function: dict[str, list[Clue]] = defaultdict(list)
            for clue in (*_own_positions(unit, member), *clues.by_member.get(member, ())):
                by_function[namer.function_at(clue.position)].append(clue)
            started = _started(namer, member)
            for function, found in by_function.items():
                if function not in started:
                    _add_starts(unit, namer, member, function, found)


def _own_positions(unit: Unit, member: Member) -> list[Clue]:
    return [
        Clue(unit.code.after_checks(block.low, member.entry, member.end), block.position)
        for block in member.blocks[1:]
        if block.scope is block and not block.inlined_at and not block.copies
    ]


def _started(namer: Namer, member: Member) -> set[str]:
    """Return the functions that have a start in a procedure, or that the procedure is within."""
    started = {"", *(block.name for block in member.blocks if namer.is_head(block.position))}
    outer: Block | None = member.blocks[0]
    while outer is not None:
        started.add(namer.function_at(outer.position))
        outer = outer.parent
    return started


def _add_starts(unit: Unit, namer: Namer, member: Member, function: str, clues: list[Clue]) -> None:
    """Start a function at its earliest clue, unless that may come after its first effect."""
    host, effect = namer.function_at(member.blocks[0].position), namer.first_effect(function)
    first = min(clue.position for clue in clues)
    if namer.is_head(first) or (effect and first >= effect):
        return
    if host.startswith(f"{function}.") or not namer.reaches(host, function):
        return
    # It may have been inlined several times, but starts at most once between two returns.
    labels, earliest = [member.entry, *member.return_points], dict[int, int]()
    for address in sorted(clue.address for clue in clues if clue.position == first):
        earliest.setdefault(labels[bisect_right(labels, address) - 1], address)
    for label, address in earliest.items():
        block = member.block_at(address)
        if low := unit.code.instruction_around(max(label, block.low), address):
            high = unit.code.following_instruction(low, member.end) or low + 1
            member.add_start(block, low, high, function, namer.heads[function])
