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
from gdb_ext.haskell.indexer.blocks import Block, Member, Unit
from gdb_ext.haskell.indexer.clues import Clues
from gdb_ext.haskell.indexer.line_ranges.hosts import Hosts
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee, Mentions
from gdb_ext.haskell.indexer.line_ranges.source_facts import SourceFacts
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import owner_in
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.index.builder import LineRange


class CallSite(NamedTuple):
    jump: int  # The instruction that makes it; zero if it only evaluates a value.
    returns_to: int  # Zero for a tail call.
    line_range: LineRange  # At the byte before the return address, where gdb looks a frame up.
    is_placed: bool  # False if the line range is only that of something which encloses the call.


class Calls:
    def __init__(
        self,
        unit: Unit,
        namer: Namer,
        parsed_files: Mapping[int, ParsedSource],
        clues: Clues,
        mapped: Mapping[int, Position],
        foreign_callee: Callable[[int], Callee],
    ) -> None:
        """Prepare for a unit. `mapped` has the positions that an info table map gives to labels.

        `foreign_callee` gives another module's function by its address.
        """
        self.source = SourceFacts(namer, parsed_files)
        self.hosts = Hosts(unit, namer, self.source, clues)
        self._unit = unit
        self._namer = namer
        self._clues = clues.by_member
        self._mentions = Mentions(parsed_files)
        self._mapped = mapped
        self._foreign_callee = foreign_callee
        self._by_entry = {member.entry: member for member in unit.members}

    def of_member(self, member: Member) -> Iterator[CallSite]:
        """Yield the calls that return, and those tail calls whose statement has no block."""
        code, jumps = self._unit.code, set()
        for label in member.return_points:
            push = self._unit.stores[label][0]
            if member.entry <= push < member.end:
                jump = code.end_of_run(push, member.end)
                target = code.jump_target(jump)
                jumps.add(jump)
                line_range, is_placed = self._place(member.block_at(push), label, push, target)
                is_call = target and not member.entry < target < member.end
                yield CallSite(jump if is_call else 0, label, line_range, is_placed)
        for block in member.blocks[1:]:
            if block.scope is block and (packed := self._statement_after_return(block)):
                jump = code.end_of_run(
                    code.after_checks(block.low, member.entry, member.end), member.end
                )
                target = code.jump_target(jump)
                is_own = member.entry < target < member.end or target in self._by_entry
                if target and not is_own and jump not in jumps and jump > block.low:
                    yield CallSite(
                        jump, 0, (jump, self._namer.function_at(packed), packed, 0), True
                    )

    def use_of(self, member: Member, inlined: str) -> Position:
        """Return the one place in a procedure's function that leads to an inlined one, or zero."""
        namer, host = self._namer, self.source.function_of(member.blocks[0])
        function = namer.function_at(namer.heads.get(inlined, 0))
        if not function or function == host or host != member.blocks[0].name:
            return 0
        return self._mentions.only_use(namer.heads[host], Callee(demangle.bare_name(function)))

    def _place(self, block: Block, label: int, push: int, target: int) -> tuple[LineRange, bool]:
        namer, source, hosts, address = self._namer, self.source, self.hosts, label - 1
        host, owner = hosts.host_of(block), hosts.owner(block)
        function = source.function_of(host)
        if function == host.name and (packed := self._statement_of_call(host, label, push)):
            name = namer.function_at(packed)
            return (address, name, packed, 0 if name == function else hosts.pc_in(host)), True
        callee, is_fresh = self._callee(target), self._is_fresh(block, push)
        if callee.name and is_fresh and source.word_at(block) == callee.name:
            return hosts.line_range(block, address), True
        if inlined := self._only_caller(block, callee.name):
            use = self._mentions.only_use(namer.heads[inlined], callee)
            return (address, inlined, use or namer.heads[inlined], hosts.pc_in(host)), bool(use)
        line_range, running = hosts.line_range(owner, address), source.function_of(owner)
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
        return hosts.enclosing(block, address), False

    def _statement_after_return(self, block: Block) -> Position:
        """If a block is where an inlined function returns, return its host's next statement."""
        if block.name == block.owner.blocks[0].name or block.inlined_at or block.copies:
            return 0
        if not self.source.is_plain_return(block.position):
            return 0
        namer, host = self._namer, self.source.function_of(self.hosts.host_of(block))
        function = Callee(demangle.bare_name(namer.function_at(block.position)))
        use = self._mentions.only_use(namer.heads.get(host, 0), function)
        is_direct = use and namer.is_call_of(use, block.name)
        return self.source.effect_after(use) if is_direct else 0

    def _statement_of_call(self, host: Block, label: int, push: int) -> Position:
        """Return the statement of a do block that makes a call; zero if nothing tells."""
        namer, member = self._namer, host.owner
        start, end = member.last_return(push), self._unit.code.end_of_run(push, member.end)
        clues = [clue for clue in self._clues.get(member, ()) if start <= clue.address < end]
        if clues:  # The code that lies before a jump is another branch's.
            start = self._unit.code.after_last_jump(start, push)
            clues = [clue for clue in clues if clue.address >= start]
        found = [clue.position for clue in reversed(clues) if not self._has_copy(clue.position)]
        if label in self._mapped:
            found.append(self._mapped[label])
        for packed in found:
            function = namer.function_at(packed)
            if namer.is_in_effect(packed) and namer.reaches(host.name, function):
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
        return {block.position for member in self._unit.members for block in member.blocks}

    def _callee(self, target: int) -> Callee:
        """Return the program's function at the target of a jump, if it is known."""
        member = self._by_entry.get(target)
        if member is None:
            return self._foreign_callee(target) if target else Callee()
        name = next((block.name for block in member.blocks if not owner_in(block.name)), "")
        return Callee(demangle.bare_name(name)) if name in self._namer.aliases else Callee()

    def _only_caller(self, block: Block, callee: str) -> str:
        """Return a block's inlined function, if that mentions the callee and its host does not."""
        namer = self._namer
        function, host = (
            namer.function_at(block.position),
            self.source.function_of(self.hosts.host_of(block)),
        )
        if not function or not host or function == host or callee == demangle.bare_name(function):
            return ""
        own, hosts = (self._mentions.has(namer.heads[name], callee) for name in (function, host))
        return function if own and not hosts else ""

    def _is_fresh(self, block: Block, address: int) -> bool:
        """Return whether no call comes between the start of a block's position and an address."""
        return block.owner.last_return(address) <= block.scope.low <= address
