"""Finds the source position of each call that a procedure makes.

In order of trust, that is the statement which made the call's arguments, the one place that uses
the callee, and the block's own position if no other call has returned since it started.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.indexer.line_ranges.attribution import Attribution
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee, Mentions
from gdb_ext.haskell.indexer.line_ranges.source_facts import SourceFacts
from gdb_ext.haskell.indexer.optimised.source_references import SourceReferences
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import owner_in
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.index.builder import LineRange


class CallSite(NamedTuple):
    jump: int  # The calling instruction; zero if the call only evaluates a value.
    returns_to: int  # Zero for a tail call.
    line_range: LineRange  # At the byte before the return address, where gdb looks a frame up.
    is_placed: bool  # False if the line range is only that of something which encloses the call.


class Calls:
    def __init__(
        self,
        unit: Unit,
        namer: Namer,
        parsed_files: Mapping[int, ParsedSource],
        references: SourceReferences,
        mapped: Mapping[int, Position],
        foreign_callee: Callable[[int], Callee],
    ) -> None:
        """Prepare for a unit. `mapped` has the positions that an info table map gives to labels.

        `foreign_callee` gives another module's function by its address.
        """
        self.source = SourceFacts(namer, parsed_files)
        self.attribution = Attribution(unit, namer, self.source, references)
        self._unit = unit
        self._namer = namer
        self._references = references.by_procedure
        self._mentions = Mentions(parsed_files)
        self._mapped = mapped
        self._foreign_callee = foreign_callee
        self._by_entry = {procedure.entry: procedure for procedure in unit.procedures}

    def of_procedure(self, procedure: ProcedureTree) -> Iterator[CallSite]:
        """Yield the calls that return, and those tail calls whose statement has no block."""
        code, jumps = self._unit.code, set()
        for label in procedure.return_points:
            push = self._unit.stores[label][0]
            if procedure.entry <= push < procedure.end:
                jump = code.end_of_run(push, procedure.end)
                target = code.jump_target(jump)
                jumps.add(jump)
                line_range, is_placed = self._place(procedure.block_at(push), label, push, target)
                is_call = target and not procedure.entry < target < procedure.end
                yield CallSite(jump if is_call else 0, label, line_range, is_placed)
        for block in procedure.blocks[1:]:
            if block.scope is block and (packed := self._statement_after_return(block)):
                first = code.after_checks(block.low, procedure.entry, procedure.end)
                jump = code.end_of_run(first, procedure.end)
                target = code.jump_target(jump)
                is_own = procedure.entry < target < procedure.end or target in self._by_entry
                if target and not is_own and jump not in jumps and jump > block.low:
                    line_range = jump, self._namer.function_at(packed), packed, 0
                    yield CallSite(jump, 0, line_range, True)

    def use_of(self, procedure: ProcedureTree, inlined: str) -> Position:
        """Return the one place in a procedure's function that leads to an inlined one, or zero."""
        namer, outer = self._namer, self.source.function_of(procedure.blocks[0])
        function = namer.function_at(namer.heads.get(inlined, 0))
        if not function or function == outer or outer != procedure.blocks[0].name:
            return 0
        return self._mentions.only_use(namer.heads[outer], Callee(demangle.bare_name(function)))

    def _place(self, block: Block, label: int, push: int, target: int) -> tuple[LineRange, bool]:
        """Return the `line_range` and `is_placed` of the call that returns to a label."""
        namer, source, attribution, address = self._namer, self.source, self.attribution, label - 1
        outer, owner = attribution.outer_of(block), attribution.owner(block)
        function = source.function_of(outer)
        if function == outer.name and (packed := self._statement_of_call(outer, label, push)):
            name = namer.function_at(packed)
            return (
                address,
                name,
                packed,
                0 if name == function else attribution.pc_in(outer),
            ), True
        callee, is_fresh = self._callee(target), self._is_fresh(block, push)
        if callee.name and is_fresh and source.word_at(block) == callee.name:
            return attribution.line_range(block, address), True
        if inlined := self._only_caller(block, callee.name):
            use = self._mentions.only_use(namer.heads[inlined], callee)
            return (address, inlined, use or namer.heads[inlined], attribution.pc_in(outer)), bool(
                use
            )
        line_range, running = attribution.line_range(owner, address), source.function_of(owner)
        if use := self._mentions.only_use(namer.heads.get(running, 0), callee):
            if use >> COLUMN_BITS == owner.position >> COLUMN_BITS:
                return line_range, True
            is_local = source.binding_at(use) == source.binding_at(owner.position)
            return (address, owner.name if is_local else running, use, line_range[3]), True
        if running != function and not self._mentions.may_call(namer.heads.get(running, 0), callee):
            if use := self._mentions.only_use(namer.heads.get(function, 0), callee):
                return (address, function, use, 0), True  # The inlined function has returned.
        if is_fresh and (packed := self._statement_after_return(block)):
            return (address, function, packed, 0), True
        is_sure = is_fresh and owner is block and source.is_in_binding(block)
        if is_sure and not (target and source.is_between_effects(block)):
            # A head evaluates its patterns, but a call there is that of any line beneath it.
            is_head = namer.is_head(block.position) and (target or namer.first_effect(running))
            return line_range, not is_head and source.word_at(block) not in ("do", "let")
        return attribution.enclosing(block, address), False

    def _statement_after_return(self, block: Block) -> Position:
        """If a block is where an inlined function returns, return the caller's next statement."""
        if block.name == block.owner.blocks[0].name or block.inlined_at or block.copies:
            return 0
        if not self.source.is_plain_return(block.position):
            return 0
        namer, outer = self._namer, self.source.function_of(self.attribution.outer_of(block))
        function = Callee(demangle.bare_name(namer.function_at(block.position)))
        use = self._mentions.only_use(namer.heads.get(outer, 0), function)
        is_direct = use and namer.is_call_of(use, block.name)
        return self.source.effect_after(use) if is_direct else 0

    def _statement_of_call(self, outer: Block, label: int, push: int) -> Position:
        """Return the statement of a do block that makes a call; zero if nothing tells."""
        namer, procedure = self._namer, outer.owner
        start, end = procedure.last_return(push), self._unit.code.end_of_run(push, procedure.end)
        references = [
            reference
            for reference in self._references.get(procedure, ())
            if start <= reference.address < end
        ]
        if references:  # The code that lies before a jump is another branch's.
            start = self._unit.code.after_last_jump(start, push)
            references = [reference for reference in references if reference.address >= start]
        candidates = [
            reference.position
            for reference in reversed(references)
            if not self._has_copy(reference.position)
        ]
        if label in self._mapped:
            candidates.append(self._mapped[label])
        for packed in candidates:
            function = namer.function_at(packed)
            if namer.is_in_effect(packed) and namer.reaches(outer.name, function):
                return packed
        return 0

    def _has_copy(self, packed: Position) -> bool:
        """Return whether an expression's closure may also serve an equal one on an earlier line."""
        namer = self._namer
        if not namer.is_in_effect(packed):
            return False
        copies = (copy for copy in namer.copies_of(packed, self._placed) if copy < packed)
        return any(namer.function_at(copy) == namer.function_at(packed) for copy in copies)

    @cached_property
    def _placed(self) -> set[Position]:
        return {block.position for procedure in self._unit.procedures for block in procedure.blocks}

    def _callee(self, target: int) -> Callee:
        """Return the program's function at the target of a jump, if it is known."""
        procedure = self._by_entry.get(target)
        if procedure is None:
            return self._foreign_callee(target) if target else Callee()
        name = next((block.name for block in procedure.blocks if not owner_in(block.name)), "")
        return Callee(demangle.bare_name(name)) if name in self._namer.aliases else Callee()

    def _only_caller(self, block: Block, callee: str) -> str:
        """Return a block's inlined function if it mentions the callee but its caller does not."""
        namer = self._namer
        function = namer.function_at(block.position)
        outer = self.source.function_of(self.attribution.outer_of(block))
        if not function or not outer or function == outer or callee == demangle.bare_name(function):
            return ""
        if self._mentions.has(namer.heads[outer], callee):
            return ""
        return function if self._mentions.has(namer.heads[function], callee) else ""

    def _is_fresh(self, block: Block, address: int) -> bool:
        """Return whether no call comes between the start of a block's position and an address."""
        return block.owner.last_return(address) <= block.scope.low <= address
