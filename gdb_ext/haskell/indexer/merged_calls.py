"""Finds where an inlined function starts, in code that runs many statements in a row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from gdb_ext.binary.dwarf_lines import Position, split_position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, Member, Unit
from gdb_ext.haskell.indexer.clues import Clue, Clues
from gdb_ext.haskell.indexer.flow_graph import FlowGraph
from gdb_ext.haskell.source.parsed import ParsedSource


def restore_merged_calls(unit: Unit, namer: Namer, clues: Clues) -> None:
    """Add a block for the start of each inlined call that has none, where it can be placed."""
    for member in unit.members:
        if member.return_points and member.blocks[0].position:
            by_function: dict[str, list[Clue]] = defaultdict(list)
            for clue in (*_own_positions(unit, member), *clues.by_member.get(member, ())):
                by_function[namer.function_at(clue.position)].append(clue)
            placer, started = _Placer(unit, namer, member), _started(namer, member)
            # A callee is placed first, so that its caller can go before it.
            inlined = by_function.keys() - started
            depths = {each: len(namer.reached_from(each)) for each in inlined if len(inlined) > 1}
            for function in sorted(inlined, key=lambda each: (depths.get(each, 0), each)):
                placer.add_starts(function, by_function[function])


def restore_hosts(unit: Unit, namer: Namer, parsed_files: Mapping[int, ParsedSource]) -> None:
    """Rename each procedure that starts in an inlined function and goes on into its caller.

    GHC makes one where the branches of an inlined function join. It belongs to the function that
    jumps to it.
    """
    own = {each.blocks[0].name for each in unit.members if _is_function(each, namer)}
    joins = {
        member.entry: member
        for member in unit.members
        if member.return_points and member.is_function and member.root is member
        if member.blocks[0].position
        and (name := member.blocks[0].name) not in own
        and namer.first_effect(name)
    }
    for source in unit.parents_first if joins else ():
        host = namer.function_at(source.blocks[0].position)
        for target in unit.code.jump_targets(source.entry, source.end) if host else ():
            member = joins.get(target)
            if member and member is not source and host != member.blocks[0].name:
                if not _is_called_lambda(unit, parsed_files, source, member):
                    _move_to_host(unit, namer, joins.pop(target), host)


def _is_called_lambda(
    unit: Unit, parsed_files: Mapping[int, ParsedSource], caller: Member, member: Member
) -> bool:
    """Return whether a procedure is a lambda, such as a loop's body, that returns to its caller."""
    file, line, column = split_position(member.blocks[0].position)
    if file not in parsed_files or parsed_files[file].word_at((line, column)) != "\\":
        return False
    jumps = (
        unit.code.end_of_run(unit.stores[label][0], caller.end) for label in caller.return_points
    )
    return member.entry in map(unit.code.jump_target, jumps)


def _is_function(member: Member, namer: Namer) -> bool:
    return member.is_function and member.root is member and namer.is_head(member.blocks[0].position)


def _move_to_host(unit: Unit, namer: Namer, member: Member, host: str) -> None:
    entry, code = member.blocks[0], unit.code
    name, position = entry.name, entry.position
    member.resumes_host = member.procedure.is_anonymous = True
    for block in [each for each in member.blocks if each.scope is entry]:
        block.name, block.position = host, namer.heads[host]
    first = code.after_checks(member.entry, member.entry, member.end)
    if low := code.following_instruction(first, member.end):
        member.add_start(
            entry, low, code.following_instruction(low, member.end) or low + 1, name, position
        )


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


class _Placer:
    def __init__(self, unit: Unit, namer: Namer, member: Member) -> None:
        self._unit = unit
        self._namer = namer
        self._member = member

    def add_starts(self, function: str, clues: list[Clue]) -> None:
        """Start a function before all its clues, unless those may come after its first effect."""
        namer, member = self._namer, self._member
        host, effect = namer.function_at(member.blocks[0].position), namer.first_effect(function)
        first = min(clue.position for clue in clues)
        if namer.is_head(first) or (effect and first >= effect):
            return
        if host.startswith(f"{function}.") or not namer.reaches(host, function):
            return
        taken = {block.low for block in member.blocks if block.inlined_at}
        for low in self._starts(function, clues, first):
            while low in taken and low > member.last_return(low):
                low = self._unit.code.instruction_around(member.last_return(low), low - 1)
            if low in taken or not low:
                continue
            high = self._unit.code.following_instruction(low, member.end) or low + 1
            member.add_start(member.block_at(low), low, high, function, namer.heads[function])

    def _starts(self, function: str, clues: list[Clue], first: Position) -> list[int]:
        """Return one start for each copy of a function."""
        earliest: dict[int, int] = {}
        for address in sorted(clue.address for clue in clues if clue.position == first):
            earliest.setdefault(self._member.last_return(address), address)
        if len(earliest) == 1 and self._encloses_all(min(earliest.values()), clues):
            return list(filter(None, map(self._instruction, earliest.values())))
        is_pure = not self._namer.first_effect(function)
        if len(earliest) == 1 or (is_pure and self._namer.is_used_once(function)):
            # Its first clue may be in just one of its branches.
            instructions = {self._instruction(clue.address) for clue in clues} - {0}
            common = self._graph.common_dominator(instructions) if len(instructions) > 1 else 0
            # A call in between may be an effect of the caller's.
            if common and (is_pure or self._member.last_return(common) in earliest):
                return [common]
        return list(filter(None, map(self._instruction, earliest.values())))

    def _encloses_all(self, address: int, clues: list[Clue]) -> bool:
        """Return whether the tree of blocks shows that every other clue comes after one."""
        first = self._member.block_at(address).scope
        for clue in clues:
            block = self._member.block_at(clue.address)
            while block is not first and not block.is_entry and block.parent:
                block = block.parent
            if block is not first or (first.is_entry and clue.address != address):
                return False
        return True

    def _instruction(self, address: int) -> int:
        known = max(self._member.last_return(address), self._member.block_at(address).low)
        return self._unit.code.instruction_around(known, address)

    @cached_property
    def _graph(self) -> FlowGraph:
        member, unit = self._member, self._unit
        returns = {unit.stores[label][0]: label for label in member.return_points}
        return FlowGraph(member.entry, unit.code.successors(member.entry, member.end, returns))
