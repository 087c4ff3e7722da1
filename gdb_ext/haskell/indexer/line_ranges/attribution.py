"""Finds the function, and the position in it, that are sure to hold for a block's code.

The position of an inlined function goes on past that function's return, and a statement's goes on
into the statements after it. Without evidence that it does not, such code is attributed to the
*outer* function: the one into which the others were inlined, and which is sure to be running.
"""

from __future__ import annotations

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.indexer.line_ranges.source_facts import SourceFacts
from gdb_ext.haskell.indexer.optimised.source_references import SourceReferences
from gdb_ext.haskell.names.labels import is_label, owner_in
from gdb_ext.index.builder import LineRange


class Attribution:
    def __init__(
        self, unit: Unit, namer: Namer, source: SourceFacts, references: SourceReferences
    ) -> None:
        self._unit = unit
        self._namer = namer
        self._source = source
        self._references = references.by_procedure
        self._notes: dict[ProcedureTree, dict[Block, list[Position]]] = {}
        self._confined: dict[Block, bool] = {}
        self._outer_blocks: dict[Block, Block] = {}
        self._outlasting: dict[Block, bool] = {}

    def line_range(self, block: Block, address: int) -> LineRange:
        caller = self._caller_of(block)
        return address, block.name, block.position, self.pc_in(caller) if caller else 0

    def outer_of(self, block: Block) -> Block:
        """Return the block that starts the outer function of a block's code.

        That is the procedure's entry, unless it starts in an inlined function, or in a local loop,
        and goes on in the caller.
        """
        path = []
        while block not in self._outer_blocks and not block.is_entry and block.parent:
            path.append(block)
            block = block.parent
        outer = self._outer_blocks.get(block, block)
        for inner in reversed(path):
            if inner.name != outer.name and self._is_outside(inner, outer):
                outer = inner
            self._outer_blocks[inner] = outer
        return outer

    def owner(self, block: Block) -> Block:
        """Return the nearest block whose position is sure to hold for all of this one's code."""
        if self._is_confined(block.scope):
            return block
        outer = self.outer_of(block)
        while block is not outer and block.parent:
            block = block.parent
            if block.name == outer.name:
                break
        return block

    def enclosing(self, block: Block, address: int) -> LineRange:
        """Return a line range that is true of a block's code, however many calls have returned."""
        source, outer, owner = self._source, self.outer_of(block), self.owner(block)
        running = source.function_of(owner)
        if running != source.function_of(outer):  # All this code is an inlined function's.
            line_range = self.line_range(owner, address)
            if not running or source.is_result(owner):
                return line_range
            return address, running, self._namer.heads[running], line_range[3]
        while owner is not outer and owner.parent:
            if owner.name == outer.name and not owner.inlined_at and source.is_result(owner):
                return self.line_range(owner, address)
            owner = owner.parent
        return self.anywhere_in(outer, address)

    def anywhere_in(self, outer: Block, address: int) -> LineRange:
        """Return a line range that is true of all the code that an outer block leads to."""
        function = self._source.function_of(outer)
        if function and (not self._source.is_in_binding(outer) or self.outlasts_position(outer)):
            return address, function, self._namer.heads[function], 0
        return address, outer.name, outer.position, 0

    def outlasts_position(self, outer: Block) -> bool:
        """Return whether an outer block's code may go on to the statements after its own.

        The code after a loop, or after the branches of a statement, is put into that procedure.
        """
        if outer not in self._outlasting:
            outlasts = outer.owner.is_function and self._source.is_followed(outer)
            if outlasts and outer.is_entry and not self._source.is_between_effects(outer):
                outlasts = self._loops(outer.owner) or self._leaves_statement(outer)
            self._outlasting[outer] = outlasts
        return self._outlasting[outer]

    def pc_in(self, block: Block) -> int:
        """Return the start of an instruction, where the byte before it has a block's name."""
        if block.inlined_at:
            return block.high
        is_named = not block.is_entry and (block.scope is block or self._is_confined(block.scope))
        if is_named and (after := self.after_start(block)):
            return after
        return block.owner.entry if self.outer_of(block).is_entry else 0

    def after_start(self, block: Block) -> int:
        """Return the end of a block's first instruction after its checks; zero if it jumps."""
        code, procedure = self._unit.code, block.owner
        first = code.after_checks(block.low, procedure.entry, procedure.end)
        return code.following_instruction(first, procedure.end)

    def _caller_of(self, block: Block) -> Block | None:
        outer = self.outer_of(block)
        if block.name == outer.name:
            return None
        caller = self._namer.caller_of(block)
        if outer.is_entry:
            return caller
        if self._source.function_of(block) in ("", self._source.function_of(outer)):
            return None
        return caller if caller and self.outer_of(caller) is outer else outer

    def _is_outside(self, block: Block, outer: Block) -> bool:
        """Return whether a block's code cannot be part of a call that the outer function makes."""
        namer = self._namer
        function, first = namer.function_at(block.position), self._source.function_of(outer)
        if not function or function == first or block.copies or block.inlined_at:
            return False
        if not self._source.has_text(block.position):
            return False
        if not first:  # The outer code is nameless, or a record selector, which calls nothing.
            if outer.position:
                return namer.has_source(outer.position)
            return bool(owner_in(outer.name)) or not is_label(outer.name)
        if first.startswith(f"{function}."):
            return block.name == function
        if function.startswith(f"{first}.") or namer.reaches(first, function):
            return False
        # An instance's method is called without being mentioned.
        is_whole = outer.is_entry and outer.owner.is_function and namer.is_head(outer.position)
        return namer.reaches(function, first) or not (is_whole or ".(" in function)

    def _loops(self, procedure: ProcedureTree) -> bool:
        code = self._unit.code
        start = code.after_checks(procedure.entry, procedure.entry, procedure.end)
        targets = code.jump_targets(
            procedure.last_return(procedure.return_points[0]), procedure.end
        )
        return any(procedure.entry <= target <= start for target in targets)

    def _leaves_statement(self, entry: Block) -> bool:
        """Return whether a procedure has code of its function from after its first statement."""
        procedure, function_at = entry.owner, self._namer.function_at
        return any(
            not self._source.encloses(entry.position, part.position)
            for part in (*procedure.blocks, *self._references.get(procedure, ()))
            if part.position > entry.position
            and function_at(part.position) == function_at(entry.position)
            and self._namer.is_in_effect(part.position)
        )

    def _is_confined(self, scope: Block) -> bool:
        """Return whether all the code that has a block's position belongs to that binding."""
        if scope not in self._confined:
            self._confined[scope] = scope.name == self.outer_of(scope).name or self._check(scope)
        return self._confined[scope]

    def _check(self, scope: Block) -> bool:
        """Answer `_is_confined` for a scope that was inlined into the outer function."""
        namer, procedure = self._namer, scope.owner
        function = namer.function_at(scope.position)
        if not function or not procedure.return_points:
            return True
        if not self._source.function_of(self.outer_of(scope)):
            return True
        # A thunk for a call holds nothing but that call.
        entry, second = procedure.blocks[:2]
        if not procedure.is_function and second.inlined_at:
            if namer.is_call_of(entry.position, second.name):
                return scope.name == second.name
        # A block that allocates a local value goes on to make its function's next call.
        if scope.name != function or namer.first_effect(function):
            return False
        if procedure not in self._notes:
            self._notes[procedure] = self._unit.notes_of(procedure)
        noted = {namer.function_at(note) for note in self._notes[procedure].get(scope, ())}
        return noted == {function}
