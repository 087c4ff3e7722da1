"""Gives each address of a procedure a name, a position and, if it is inlined code, a caller.

A block's position is certain only at its start. GHC lets it cover all that follows, so the position
of an inlined function goes on past that function's return. Without evidence that it does not, such
code goes by the procedure's own function, which is sure to be running.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from operator import itemgetter

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.haskell.indexing.block_names import Namer
from gdb_ext.haskell.indexing.blocks import Block, Member, Unit
from gdb_ext.haskell.indexing.clues import Clues
from gdb_ext.index.builder import Spot


class SpotFinder:
    def __init__(
        self, unit: Unit, namer: Namer, clues: Clues, mapped: Mapping[int, Position]
    ) -> None:
        """Make a finder. `mapped` has the positions that an info table map gives to labels."""
        self._unit = unit
        self._namer = namer
        self._clues = clues.by_member
        self._mapped = mapped
        self._by_entry = {member.entry: member for member in unit.members}
        self._notes: dict[Member, dict[Block, list[Position]]] = {}
        self._confined: dict[Block, bool] = {}

    def spots(self, member: Member, allocations: list[Spot]) -> list[Spot]:
        entry = member.blocks[0]
        # A wrapper has no position of its own, and stands for the head of its function.
        shown = entry.position or (member.is_function and self._namer.heads.get(entry.name)) or 0
        merged = [(member.entry - 1, entry.name, shown, 0)]
        if len(member.blocks) == 1 and not allocations and not member.return_points:
            return merged
        spots = sorted(
            {each[0]: each for each in (*merged, *self._of_blocks(member), *allocations)}.values()
        )
        added = [*self._of_calls(member), *self._of_starts(member, spots)]
        by_address = {spot[0]: spot for spot in (*spots, *added) if spot[0] < member.end}
        for spot in sorted(by_address.values()):
            if spot[1:] != merged[-1][1:]:
                merged.append(spot)
        return merged

    def _of_blocks(self, member: Member) -> Iterator[Spot]:
        """Yield a spot for each block. A later one for the same address replaces an earlier one."""
        blocks = [block for block in member.blocks[1:] if not block.inlined_at]
        for block in blocks:
            yield self._spot(self._owner(block), block.low)
        # A block's own position is sure to hold at its first instruction, where it is stopped at.
        for block in blocks:
            if block.scope is block and (owner := self._owner(block)) is not block:
                first = self._unit.code.after_checks(block.low, member.entry, member.end)
                if end := self._after_start(block):
                    yield self._spot(owner, end)
                yield from (self._spot(block, each) for each in (block.low, first))

    def _of_starts(self, member: Member, spots: list[Spot]) -> Iterator[Spot]:
        """Yield one instruction for the start of each inlined call, and what resumes after it."""
        starts = [block for block in member.blocks if block.inlined_at]
        for start in starts:
            _, name, packed, caller = spots[bisect_right(spots, start.high, key=itemgetter(0)) - 1]
            yield start.high, name, packed, caller
        yield from ((each.low, each.name, each.position, each.caller_pc) for each in starts)

    def _of_calls(self, member: Member) -> Iterator[Spot]:
        """Yield each call's spot at the byte before its return address, where gdb looks it up."""
        entry, namer = member.blocks[0], self._namer
        host = namer.function_at(entry.position)
        for label in member.return_points:
            push = self._unit.stores[label][0]
            if not member.entry <= push < member.end:
                continue
            block = member.block_at(push)
            packed = self._statement_of_call(member, label, push) if host == entry.name else 0
            if packed:
                name = namer.function_at(packed)
                yield label - 1, name, packed, 0 if name == host else member.entry
            elif function := self._only_caller(block, push):
                is_exact = not self._has_returned_since(block, push) and block.name == function
                yield (
                    label - 1,
                    function,
                    block.position if is_exact else namer.heads[function],
                    member.entry,
                )
            elif self._has_returned_since(block, push) and namer.first_effect(host):
                yield self._spot(entry, label - 1)  # Any number of statements may have run.
            else:
                yield self._spot(self._owner(block), label - 1)
            if (following := member.block_at(label)).low != label:
                yield self._spot(self._owner(following), label)

    def _statement_of_call(self, member: Member, label: int, push: int) -> Position:
        """Return the statement of a do block that makes a call; zero if nothing tells."""
        namer, code = self._namer, self._unit.code
        host = namer.function_at(member.blocks[0].position)
        start, end = member.last_return(push), code.end_of_run(push, member.end)
        clues = [each for each in self._clues.get(member, ()) if start <= each.address < end]
        found = [each.position for each in reversed(clues)]
        if label in self._mapped:
            found.append(self._mapped[label])
        for packed in found:
            function = namer.function_at(packed)
            if namer.is_in_effect(packed) and namer.reaches(host, function):
                return packed
        return 0

    def _only_caller(self, block: Block, push: int) -> str:
        """Return a block's inlined function, if that mentions the callee and its host does not."""
        namer, code, member = self._namer, self._unit.code, block.owner
        function, host = (namer.function_at(each.position) for each in (block, member.blocks[0]))
        if not function or not host or function == host:
            return ""
        callee = self._by_entry.get(code.jump_target(code.end_of_run(push, member.end)))
        if callee is None:
            return ""
        own, hosts = (
            namer.mentions(namer.heads[each], callee.blocks[0].name) for each in (function, host)
        )
        return function if own and not hosts else ""

    def _has_returned_since(self, block: Block, address: int) -> bool:
        return block.owner.last_return(address) > block.scope.low

    def _spot(self, block: Block, address: int) -> Spot:
        is_inlined = block.name != block.owner.blocks[0].name
        caller = self._namer.caller_of(block) if is_inlined else None
        return address, block.name, block.position, self._pc_in(caller) if caller else 0

    def _pc_in(self, block: Block) -> int:
        """Return the start of an instruction, where the byte before it has a block's name."""
        if block.inlined_at:
            return block.high
        is_named = not block.is_entry and (block.scope is block or self._is_confined(block.scope))
        return (self._after_start(block) if is_named else 0) or block.owner.entry

    def _after_start(self, block: Block) -> int:
        """Return the end of a block's first instruction after its checks; zero if it jumps."""
        code, member = self._unit.code, block.owner
        first = code.after_checks(block.low, member.entry, member.end)
        return code.following_instruction(first, member.end)

    def _owner(self, block: Block) -> Block:
        """Return the nearest block whose position is sure to hold for all of this one's code."""
        if self._is_confined(block.scope):
            return block
        while not block.is_entry and block.parent:
            block = block.parent
            if block.name == block.owner.blocks[0].name:
                break
        return block

    def _is_confined(self, scope: Block) -> bool:
        """Return whether all the code that has a block's position belongs to that binding."""
        if scope not in self._confined:
            self._confined[scope] = scope.name == scope.owner.blocks[0].name or self._check(scope)
        return self._confined[scope]

    def _check(self, scope: Block) -> bool:
        namer, member = self._namer, scope.owner
        function = namer.function_at(scope.position)
        if (
            not function
            or not member.return_points
            or not namer.function_at(member.blocks[0].position)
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
