"""Gives each address of a procedure a name, a position and, if it is inlined code, a caller.

A block's position is certain only at its start. GHC lets it cover all that follows, so the position
of an inlined function goes on past that function's return. Without evidence that it does not, such
code goes by its *host*, the function that is sure to be running. In the same way a statement's
position covers the statements after it, and a call that may be in one of those goes by the head.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import itemgetter

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, FILE_SHIFT, Position, split_position
from gdb_ext.haskell.indexing.block_names import Namer
from gdb_ext.haskell.indexing.blocks import Block, Member, Unit
from gdb_ext.haskell.indexing.clues import Callee, Clues, Mentions
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import is_label, owner_in
from gdb_ext.haskell.readers.source_bindings import Outline
from gdb_ext.haskell.readers.source_layout import Binding
from gdb_ext.index.builder import Spot


class SpotFinder:
    def __init__(
        self,
        unit: Unit,
        namer: Namer,
        outlines: Mapping[int, Outline],
        clues: Clues,
        mapped: Mapping[int, Position],
        foreign_callee: Callable[[int], Callee],
    ) -> None:
        """Make a finder. `mapped` has the positions that an info table map gives to labels.

        `foreign_callee` gives another module's function by its address.
        """
        self.unplaced: list[int] = []  # The return addresses of calls whose line is unknown.
        self._unit = unit
        self._namer = namer
        self._outlines = outlines
        self._clues = clues.by_member
        self._mentions = Mentions(outlines)
        self._mapped = mapped
        self._foreign_callee = foreign_callee
        self._by_entry = {member.entry: member for member in unit.members}
        self._notes: dict[Member, dict[Block, list[Position]]] = {}
        self._confined: dict[Block, bool] = {}
        self._hosts: dict[Block, Block] = {}
        self._outlasting: dict[Block, bool] = {}

    def spots(self, member: Member, allocations: list[Spot]) -> list[Spot]:
        entry = member.blocks[0]
        # A wrapper has no position of its own, and stands for the head of its function.
        shown = entry.position or (member.is_function and self._namer.heads.get(entry.name)) or 0
        merged = [(member.entry - 1, entry.name, shown, 0)]
        if len(member.blocks) == 1 and not allocations and not member.return_points:
            return merged
        if member.return_points and self._outlasts_position(entry):
            # As the caller of inlined code, the byte before the entry stands for all of it.
            merged = [self._anywhere_in(entry, member.entry - 1), self._spot(entry, member.entry)]
        spots = sorted(
            {each[0]: each for each in (*merged, *self._of_blocks(member), *allocations)}.values()
        )
        added = [*self._of_calls(member), *self._of_starts(member, spots)]
        by_address = {spot[0]: spot for spot in (*spots, *added) if spot[0] < member.end}
        merged = merged[:1]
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
        for label in member.return_points:
            push = self._unit.stores[label][0]
            if not member.entry <= push < member.end:
                continue
            spot, is_placed = self._of_call(member.block_at(push), label, push)
            yield spot
            # A value that was inlined may have been computed already, even if it is on one line.
            is_inlined_value = spot[1] not in (
                member.blocks[0].name,
                self._namer.function_at(spot[2]),
            )
            if not is_placed and (is_inlined_value or self._has_more_lines(spot[2])):
                self.unplaced.append(label)
            if (following := member.block_at(label)).low != label:
                yield self._spot(self._owner(following), label)

    def _of_call(self, block: Block, label: int, push: int) -> tuple[Spot, bool]:
        """Return a call's spot, and whether that is more than a place that encloses the call."""
        namer, host, address = self._namer, self._host_of(block), label - 1
        function, owner = self._function_of(host), self._owner(block)
        if function == host.name and (packed := self._statement_of_call(host, label, push)):
            name = namer.function_at(packed)
            return (address, name, packed, 0 if name == function else self._pc_in(host)), True
        code = self._unit.code
        target = code.jump_target(code.end_of_run(push, block.owner.end))
        callee, is_fresh = self._callee(target), self._is_fresh(block, push)
        if callee.name and is_fresh and self._word_at(block) == callee.name:
            return self._spot(block, address), True
        if inlined := self._only_caller(block, callee.name):
            use = self._mentions.only_use(namer.heads[inlined], callee)
            packed = use or namer.heads[inlined]
            return (address, inlined, packed, self._pc_in(host)), bool(use)
        spot = self._spot(owner, address)
        running = self._function_of(owner)
        use = self._mentions.only_use(namer.heads[running], callee) if running else 0
        is_sure = owner is block and is_fresh and self._is_in_binding(block)
        if is_sure and target:
            is_sure = not self._is_between_effects(block)
        if use and use >> COLUMN_BITS == owner.position >> COLUMN_BITS:
            return spot, True
        if use:
            is_local = self._binding_at(use) == self._binding_at(owner.position)
            return (address, owner.name if is_local else running, use, spot[3]), True
        if is_sure:
            return spot, not (namer.is_head(block.position) and namer.first_effect(running))
        if running != function:  # All this code is known to be an inlined function's.
            if not running or self._is_result(owner):
                return spot, False
            return (address, running, namer.heads[running], spot[3]), False
        while owner is not host and owner.parent:
            if owner.name == host.name and not owner.inlined_at and self._is_result(owner):
                return self._spot(owner, address), False
            owner = owner.parent
        return self._anywhere_in(host, address), False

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

    def _is_between_effects(self, block: Block) -> bool:
        """Return whether a block has the position of a `let` or a `pure` in an action's own code.

        The calls there are most often those of a statement beside it.
        """
        namer = self._namer
        if not block.owner.is_function or namer.is_head(block.position):
            return False
        is_action = namer.first_effect(namer.function_at(block.position))
        return bool(is_action) and not namer.is_in_effect(block.position)

    def _word_at(self, block: Block) -> str:
        """Return the name that a block's expression starts with."""
        file, line, column = split_position(block.position)
        if file not in self._outlines or self._namer.is_head(block.position):
            return ""
        return self._outlines[file].word_at((line, column))

    def _only_caller(self, block: Block, callee: str) -> str:
        """Return a block's inlined function, if that mentions the callee and its host does not."""
        namer = self._namer
        function, host = namer.function_at(block.position), self._function_of(self._host_of(block))
        if not function or not host or function == host or callee == demangle.bare_name(function):
            return ""
        own, hosts = (self._mentions.has(namer.heads[name], callee) for name in (function, host))
        return function if own and not hosts else ""

    def _is_fresh(self, block: Block, address: int) -> bool:
        """Return whether no call comes between the start of a block's position and an address."""
        return block.owner.last_return(address) <= block.scope.low <= address

    def _binding_at(self, packed: Position) -> Binding | None:
        file, line, column = split_position(packed)
        return self._outlines[file].binding_at((line, column)) if file in self._outlines else None

    def _is_in_binding(self, block: Block) -> bool:
        """Return False for code that has no position, or that of a type or an instance's head."""
        return bool(self._namer.function_at(block.position)) or not self._function_of(block)

    def _has_more_lines(self, packed: Position) -> bool:
        """Return whether the function or expression at a position may go on to another line."""
        file, line, column = split_position(packed)
        if file not in self._outlines:
            return False
        if self._namer.is_head(packed):
            return self._outlines[file].last_line_from((line, column)) > line
        return not self._outlines[file].statements.is_whole(line)

    def _is_result(self, block: Block) -> bool:
        """Return whether a block's line is true of all that its function does from then on."""
        file, line, column = split_position(block.position)
        if not self._is_in_binding(block):
            return False
        if file not in self._outlines:
            return True
        statements = self._outlines[file].statements
        return statements.is_in_result((line, column)) and not self._is_followed(block)

    def _is_followed(self, block: Block) -> bool:
        """Return whether a block's position is in a statement that its function goes on from."""
        file, line, _ = split_position(block.position)
        head = self._namer.heads.get(self._namer.function_at(block.position))
        if head is None or file not in self._outlines:
            return False
        return self._outlines[file].statements.is_followed(line, split_position(head)[1])

    def _outlasts_position(self, host: Block) -> bool:
        """Return whether a host's code may go on to the statements after its own.

        The code after a loop, or after the branches of a statement, is put into that procedure.
        """
        if host not in self._outlasting:
            outlasts = host.owner.is_function and self._is_followed(host)
            if outlasts and host.is_entry and not self._is_between_effects(host):
                outlasts = self._loops(host.owner) or self._leaves_statement(host)
            self._outlasting[host] = outlasts
        return self._outlasting[host]

    def _loops(self, member: Member) -> bool:
        code = self._unit.code
        start = code.after_checks(member.entry, member.entry, member.end)
        targets = code.jump_targets(member.last_return(member.return_points[0]), member.end)
        return any(member.entry <= target <= start for target in targets)

    def _leaves_statement(self, entry: Block) -> bool:
        """Return whether a procedure has code of its function from after its first statement."""
        member, function_at = entry.owner, self._namer.function_at
        file, line, _ = split_position(entry.position)
        encloses = self._outlines[file].statements.encloses
        return any(
            not encloses(line, split_position(part.position)[1])
            for part in (*member.blocks, *self._clues.get(member, ()))
            if part.position > entry.position
            and function_at(part.position) == function_at(entry.position)
            and self._namer.is_in_effect(part.position)
        )

    def _anywhere_in(self, host: Block, address: int) -> Spot:
        """Return a spot that is true of all the code that a host leads to."""
        function = self._function_of(host)
        if function and (not self._is_in_binding(host) or self._outlasts_position(host)):
            return address, function, self._namer.heads[function], 0
        return address, host.name, host.position, 0

    def _function_of(self, block: Block) -> str:
        namer = self._namer
        return namer.function_at(block.position) or namer.function_at(
            namer.heads.get(block.name, 0)
        )

    def _host_of(self, block: Block) -> Block:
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

    def _is_outside(self, block: Block, host: Block) -> bool:
        """Return whether a block's code cannot be part of a call that its host makes."""
        namer = self._namer
        function, first = namer.function_at(block.position), self._function_of(host)
        if not function or function == first or block.copies or block.inlined_at:
            return False
        if block.position >> FILE_SHIFT not in self._outlines:
            return False
        if not first:  # It is nameless, or a record's selector, which calls nothing.
            if host.position:
                return namer.is_outlined(host.position)
            return bool(owner_in(host.name)) or not is_label(host.name)
        if first.startswith(f"{function}."):
            return block.name == function
        if function.startswith(f"{first}.") or namer.reaches(first, function):
            return False
        # An instance's method is called without being mentioned.
        is_whole = host.is_entry and host.owner.is_function and namer.is_head(host.position)
        return namer.reaches(function, first) or not (is_whole or ".(" in function)

    def _spot(self, block: Block, address: int) -> Spot:
        caller = self._caller_of(block)
        return address, block.name, block.position, self._pc_in(caller) if caller else 0

    def _caller_of(self, block: Block) -> Block | None:
        host = self._host_of(block)
        if block.name == host.name:
            return None
        caller = self._namer.caller_of(block)
        if host.is_entry:
            return caller
        if self._function_of(block) in ("", self._function_of(host)):
            return None
        return caller if caller and self._host_of(caller) is host else host

    def _pc_in(self, block: Block) -> int:
        """Return the start of an instruction, where the byte before it has a block's name."""
        if block.inlined_at:
            return block.high
        is_named = not block.is_entry and (block.scope is block or self._is_confined(block.scope))
        if is_named and (after := self._after_start(block)):
            return after
        return block.owner.entry if self._host_of(block).is_entry else 0

    def _after_start(self, block: Block) -> int:
        """Return the end of a block's first instruction after its checks; zero if it jumps."""
        code, member = self._unit.code, block.owner
        first = code.after_checks(block.low, member.entry, member.end)
        return code.following_instruction(first, member.end)

    def _owner(self, block: Block) -> Block:
        """Return the nearest block whose position is sure to hold for all of this one's code."""
        if self._is_confined(block.scope):
            return block
        host = self._host_of(block)
        while block is not host and block.parent:
            block = block.parent
            if block.name == host.name:
                break
        return block

    def _is_confined(self, scope: Block) -> bool:
        """Return whether all the code that has a block's position belongs to that binding."""
        if scope not in self._confined:
            self._confined[scope] = scope.name == self._host_of(scope).name or self._check(scope)
        return self._confined[scope]

    def _check(self, scope: Block) -> bool:
        namer, member = self._namer, scope.owner
        function = namer.function_at(scope.position)
        if not function or not member.return_points or not self._function_of(self._host_of(scope)):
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
