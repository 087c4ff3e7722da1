"""Finds where an inlined function starts, in code that runs many statements in a row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from gdb_ext.binary.dwarf_lines import Position, split_position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.indexer.optimised.flow_graph import FlowGraph
from gdb_ext.haskell.indexer.optimised.source_references import SourceReference, SourceReferences
from gdb_ext.haskell.source.parsed import ParsedSource


def restore_merged_calls(unit: Unit, namer: Namer, references: SourceReferences) -> None:
    """Add a block for the start of each inlined call that has none, where it can be placed."""
    for procedure in unit.procedures:
        if procedure.return_points and procedure.blocks[0].position:
            by_function: dict[str, list[SourceReference]] = defaultdict(list)
            for reference in (
                *_own_positions(unit, procedure),
                *references.by_procedure.get(procedure, ()),
            ):
                by_function[namer.function_at(reference.position)].append(reference)
            placer, started = _Placer(unit, namer, procedure), _started(namer, procedure)
            inlined = sorted(by_function.keys() - started)
            if len(inlined) > 1:  # A callee is placed first, so that its caller can go before it.
                inlined.sort(key=lambda function: len(namer.reached_from(function)))
            for function in inlined:
                placer.add_starts(function, by_function[function])


def restore_join_points(unit: Unit, namer: Namer, parsed_files: Mapping[int, ParsedSource]) -> None:
    """Rename each procedure that starts in an inlined function and goes on into its caller.

    GHC makes such a join point where the branches of an inlined function meet. It belongs to the
    function that jumps to it.
    """
    compiled = {
        procedure.blocks[0].name for procedure in unit.procedures if _is_function(procedure, namer)
    }
    joins = {}
    for procedure in unit.procedures:
        entry = procedure.blocks[0]
        if procedure.return_points and procedure.is_function and procedure.root is procedure:
            if entry.position and entry.name not in compiled and namer.first_effect(entry.name):
                joins[procedure.entry] = procedure
    if not joins:
        return
    for source in unit.parents_first:
        caller = namer.function_at(source.blocks[0].position)
        if not caller:
            continue
        for target in unit.code.jump_targets(source.entry, source.end):
            join = joins.get(target)
            if join and join is not source and caller != join.blocks[0].name:
                if not _is_called_lambda(unit, parsed_files, source, join):
                    _move_to_caller(unit, namer, joins.pop(target), caller)


def _is_called_lambda(
    unit: Unit,
    parsed_files: Mapping[int, ParsedSource],
    caller: ProcedureTree,
    procedure: ProcedureTree,
) -> bool:
    """Return whether a procedure is a lambda, such as a loop's body, that returns to its caller."""
    file, line, column = split_position(procedure.blocks[0].position)
    if file not in parsed_files or parsed_files[file].word_at((line, column)) != "\\":
        return False
    jumps = (
        unit.code.end_of_run(unit.stores[label][0], caller.end) for label in caller.return_points
    )
    return procedure.entry in map(unit.code.jump_target, jumps)


def _is_function(procedure: ProcedureTree, namer: Namer) -> bool:
    return (
        procedure.is_function
        and procedure.root is procedure
        and namer.is_head(procedure.blocks[0].position)
    )


def _move_to_caller(unit: Unit, namer: Namer, procedure: ProcedureTree, caller: str) -> None:
    entry, code = procedure.blocks[0], unit.code
    name, position = entry.name, entry.position
    procedure.resumes_caller = procedure.dwarf.is_anonymous = True
    for block in [inner for inner in procedure.blocks if inner.scope is entry]:
        block.name, block.position = caller, namer.heads[caller]
    first = code.after_checks(procedure.entry, procedure.entry, procedure.end)
    if low := code.following_instruction(first, procedure.end):
        high = code.following_instruction(low, procedure.end) or low + 1
        procedure.add_start(entry, low, high, name, position)


def _own_positions(unit: Unit, procedure: ProcedureTree) -> list[SourceReference]:
    """Return the first instruction of each block that has a position of its own."""
    return [
        SourceReference(
            unit.code.after_checks(block.low, procedure.entry, procedure.end), block.position
        )
        for block in procedure.blocks[1:]
        if block.scope is block and not block.inlined_at and not block.copies
    ]


def _started(namer: Namer, procedure: ProcedureTree) -> set[str]:
    """Return the functions that have a start in a procedure, or that the procedure is within."""
    started = {"", *(block.name for block in procedure.blocks if namer.is_head(block.position))}
    outer: Block | None = procedure.blocks[0]
    while outer is not None:
        started.add(namer.function_at(outer.position))
        outer = outer.parent
    return started


class _Placer:
    def __init__(self, unit: Unit, namer: Namer, procedure: ProcedureTree) -> None:
        self._unit = unit
        self._namer = namer
        self._procedure = procedure

    def add_starts(self, function: str, references: list[SourceReference]) -> None:
        """Start a function before all references to it, unless they may follow its first effect."""
        namer, procedure = self._namer, self._procedure
        caller, effect = (
            namer.function_at(procedure.blocks[0].position),
            namer.first_effect(function),
        )
        first = min(reference.position for reference in references)
        if namer.is_head(first) or (effect and first >= effect):
            return
        if caller.startswith(f"{function}.") or not namer.reaches(caller, function):
            return
        taken = {block.low for block in procedure.blocks if block.inlined_at}
        for low in self._starts(function, references, first):
            while low in taken and low > procedure.last_return(low):
                low = self._unit.code.instruction_around(procedure.last_return(low), low - 1)
            if low in taken or not low:
                continue
            high = self._unit.code.following_instruction(low, procedure.end) or low + 1
            procedure.add_start(procedure.block_at(low), low, high, function, namer.heads[function])

    def _starts(
        self, function: str, references: list[SourceReference], first: Position
    ) -> list[int]:
        """Return one start for each copy of a function."""
        earliest: dict[int, int] = {}
        for address in sorted(
            reference.address for reference in references if reference.position == first
        ):
            earliest.setdefault(self._procedure.last_return(address), address)
        if len(earliest) == 1 and self._encloses_all(min(earliest.values()), references):
            return list(filter(None, map(self._instruction, earliest.values())))
        is_pure = not self._namer.first_effect(function)
        if len(earliest) == 1 or (is_pure and self._namer.is_used_once(function)):
            # The first reference may be in just one of the function's branches.
            instructions = {self._instruction(reference.address) for reference in references} - {0}
            common = self._graph.common_dominator(instructions) if len(instructions) > 1 else 0
            # A call in between may be an effect of the caller's.
            if common and (is_pure or self._procedure.last_return(common) in earliest):
                return [common]
        return list(filter(None, map(self._instruction, earliest.values())))

    def _encloses_all(self, address: int, references: list[SourceReference]) -> bool:
        """Return whether the tree of blocks shows that all other references follow an address."""
        first = self._procedure.block_at(address).scope
        for reference in references:
            block = self._procedure.block_at(reference.address)
            while block is not first and not block.is_entry and block.parent:
                block = block.parent
            if block is not first or (first.is_entry and reference.address != address):
                return False
        return True

    def _instruction(self, address: int) -> int:
        known = max(self._procedure.last_return(address), self._procedure.block_at(address).low)
        return self._unit.code.instruction_around(known, address)

    @cached_property
    def _graph(self) -> FlowGraph:
        procedure, unit = self._procedure, self._unit
        returns = {unit.stores[label][0]: label for label in procedure.return_points}
        return FlowGraph(
            procedure.entry, unit.code.successors(procedure.entry, procedure.end, returns)
        )
