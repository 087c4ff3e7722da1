"""Finds the function, and the position in it, that are sure to hold for a block's code.

The position of an inlined function goes on past that function's return, and a statement's goes on
into the statements after it. Without evidence that it does not, such code goes by its *host*, the
function that is sure to be running.
"""

from __future__ import annotations

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, Member, Unit
from gdb_ext.haskell.indexer.clues import Clues
from gdb_ext.haskell.indexer.line_ranges.source_facts import SourceFacts
from gdb_ext.haskell.names.labels import is_label, owner_in
from gdb_ext.index.builder import LineRange


class Hosts:
    def __init__(self, unit: Unit, namer: Namer, source: SourceFacts, clues: Clues) -> None:
        self._unit = unit
        self._namer = namer
        self._source = source
        self._clues = clues.by_member
        self._notes: dict[Member, dict[Block, list[Position]]] = {}
        self._confined: dict[Block, bool] = {}
        self._hosts: dict[Block, Block] = {}
        self._outlasting: dict[Block, bool] = {}

    def line_range(self, block: Block, address: int) -> LineRange:
        caller = self._caller_of(block)
        return address, block.name, block.position, self.pc_in(caller) if caller else 0

    def host_of(self, block: Block) -> Block:
        """Return the block whose function is running, whatever was inlined into it since.

        That is the procedure's entry, unless it starts in an inlined function, or in a local loop,
        and goes on in the caller.
        """
        path = []
        while block not in self._hosts and not block.is_entry and block.parent:
            path.append(block)
            block = block.parent
        host = self._hosts.get(block, block)
        for inner in reversed(path):
            if inner.name != host.name and self._is_outside(inner, host):
                host = inner
            self._hosts[inner] = host
        return host

    def owner(self, block: Block) -> Block:
        """Return the nearest block whose position is sure to hold for all of this one's code."""
        if self._is_confined(block.scope):
            return block
        host = self.host_of(block)
        while block is not host and block.parent:
            block = block.parent
            if block.name == host.name:
                break
        return block

    def enclosing(self, block: Block, address: int) -> LineRange:
        """Return a line range that is true of a block's code, however many calls have returned."""
        source, host, owner = self._source, self.host_of(block), self.owner(block)
        running = source.function_of(owner)
        if running != source.function_of(host):  # All this code is an inlined function's.
            line_range = self.line_range(owner, address)
            if not running or source.is_result(owner):
                return line_range
            return address, running, self._namer.heads[running], line_range[3]
        while owner is not host and owner.parent:
            if owner.name == host.name and not owner.inlined_at and source.is_result(owner):
                return self.line_range(owner, address)
            owner = owner.parent
        return self.anywhere_in(host, address)

    def anywhere_in(self, host: Block, address: int) -> LineRange:
        """Return a line range that is true of all the code that a host leads to."""
        function = self._source.function_of(host)
        if function and (not self._source.is_in_binding(host) or self.outlasts_position(host)):
            return address, function, self._namer.heads[function], 0
        return address, host.name, host.position, 0

    def outlasts_position(self, host: Block) -> bool:
        """Return whether a host's code may go on to the statements after its own.

        The code after a loop, or after the branches of a statement, is put into that procedure.
        """
        if host not in self._outlasting:
            outlasts = host.owner.is_function and self._source.is_followed(host)
            if outlasts and host.is_entry and not self._source.is_between_effects(host):
                outlasts = self._loops(host.owner) or self._leaves_statement(host)
            self._outlasting[host] = outlasts
        return self._outlasting[host]

    def pc_in(self, block: Block) -> int:
        """Return the start of an instruction, where the byte before it has a block's name."""
        if block.inlined_at:
            return block.high
        is_named = not block.is_entry and (block.scope is block or self._is_confined(block.scope))
        if is_named and (after := self.after_start(block)):
            return after
        return block.owner.entry if self.host_of(block).is_entry else 0

    def after_start(self, block: Block) -> int:
        """Return the end of a block's first instruction after its checks; zero if it jumps."""
        code, member = self._unit.code, block.owner
        first = code.after_checks(block.low, member.entry, member.end)
        return code.following_instruction(first, member.end)

    def _caller_of(self, block: Block) -> Block | None:
        host = self.host_of(block)
        if block.name == host.name:
            return None
        caller = self._namer.caller_of(block)
        if host.is_entry:
            return caller
        if self._source.function_of(block) in ("", self._source.function_of(host)):
            return None
        return caller if caller and self.host_of(caller) is host else host

    def _is_outside(self, block: Block, host: Block) -> bool:
        """Return whether a block's code cannot be part of a call that its host makes."""
        namer = self._namer
        function, first = namer.function_at(block.position), self._source.function_of(host)
        if not function or function == first or block.copies or block.inlined_at:
            return False
        if not self._source.has_text(block.position):
            return False
        if not first:  # It is nameless, or a record's selector, which calls nothing.
            if host.position:
                return namer.has_source(host.position)
            return bool(owner_in(host.name)) or not is_label(host.name)
        if first.startswith(f"{function}."):
            return block.name == function
        if function.startswith(f"{first}.") or namer.reaches(first, function):
            return False
        # An instance's method is called without being mentioned.
        is_whole = host.is_entry and host.owner.is_function and namer.is_head(host.position)
        return namer.reaches(function, first) or not (is_whole or ".(" in function)

    def _loops(self, member: Member) -> bool:
        code = self._unit.code
        start = code.after_checks(member.entry, member.entry, member.end)
        targets = code.jump_targets(member.last_return(member.return_points[0]), member.end)
        return any(member.entry <= target <= start for target in targets)

    def _leaves_statement(self, entry: Block) -> bool:
        """Return whether a procedure has code of its function from after its first statement."""
        member, function_at = entry.owner, self._namer.function_at
        return any(
            not self._source.encloses(entry.position, part.position)
            for part in (*member.blocks, *self._clues.get(member, ()))
            if part.position > entry.position
            and function_at(part.position) == function_at(entry.position)
            and self._namer.is_in_effect(part.position)
        )

    def _is_confined(self, scope: Block) -> bool:
        """Return whether all the code that has a block's position belongs to that binding."""
        if scope not in self._confined:
            self._confined[scope] = scope.name == self.host_of(scope).name or self._check(scope)
        return self._confined[scope]

    def _check(self, scope: Block) -> bool:
        namer, member = self._namer, scope.owner
        function = namer.function_at(scope.position)
        if (
            not function
            or not member.return_points
            or not self._source.function_of(self.host_of(scope))
        ):
            return True
        # A thunk for a call holds nothing but that call.
        entry, second = member.blocks[:2]
        if (
            not member.is_function
            and second.inlined_at
            and namer.is_call_of(entry.position, second.name)
        ):
            return scope.name == second.name
        # A block that allocates a local value goes on to make its function's next call.
        if scope.name != function or namer.first_effect(function):
            return False
        if member not in self._notes:
            self._notes[member] = self._unit.notes_of(member)
        return {namer.function_at(note) for note in self._notes[member].get(scope, ())} == {
            function
        }
