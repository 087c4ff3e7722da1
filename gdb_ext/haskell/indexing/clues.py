"""Where a procedure's code refers to something that has a source position of its own.

The optimiser gives a run of many statements one position, so neither rows nor notes say where each
begins. But what a statement passes to its call is made just before that call, and has the
statement's own position. It is a closure, or a constant that was floated to the top level.
The function that is called is a clue too, if only one place in the source leads to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import Position, position, split_position
from gdb_ext.haskell.indexing.block_names import Namer
from gdb_ext.haskell.indexing.blocks import Member, Unit
from gdb_ext.haskell.names.demangle import bare_name
from gdb_ext.haskell.readers.source_bindings import Outline


class Clue(NamedTuple):
    address: int
    position: Position


class Clues:
    def __init__(self, unit: Unit, namer: Namer) -> None:
        self.by_member: dict[Member, list[Clue]] = defaultdict(list)  # In order of address.
        self.users: dict[Member, list[Member]] = defaultdict(list)  # Of each floated constant.
        floated = {}
        for member in unit.members:
            entry = member.blocks[0]
            if entry.parent and entry.parent.position == entry.position:
                continue
            if entry.parent and not member.is_static:
                if entry.parent.owner.return_points:
                    self.by_member[entry.parent.owner].append(
                        Clue(member.allocated_at, entry.position)
                    )
            elif namer.function_at(entry.position) and not namer.is_head(entry.position):
                floated[member.entry] = member
        uses: dict[Member, list[int]] = defaultdict(list)
        for user in unit.members if floated else ():
            for address, code in unit.code.static_references(user.entry, user.end):
                if code in floated and floated[code] is not user:
                    self.users[floated[code]].append(user)
                    uses[floated[code]].append(address)
        # A constant that several places share has the position of just one of them.
        for constant, (address, *others) in uses.items():
            if not others:
                self.by_member[self.users[constant][0]].append(
                    Clue(address, constant.blocks[0].position)
                )
        for clues in self.by_member.values():
            clues.sort()


class Callee(NamedTuple):
    name: str = ""  # Without its module, and empty if it is not known.
    # If it is another module's: the functions there that lead to it, as they may have been inlined.
    callers: frozenset[str] = frozenset()


class Mentions:
    """Finds where functions use a name. A function is given by the position of its head."""

    def __init__(self, outlines: Mapping[int, Outline]) -> None:
        self._outlines = outlines
        self._leads: dict[str, set[str]] = {}
        self._uses: dict[tuple[Position, Callee], Position] = {}

    def has(self, function: Position, name: str) -> bool:
        return name in self._words.get(function, ())

    def only_use(self, function: Position, callee: Callee) -> Position:
        """Return the one place in a function that can lead to a call, or zero."""
        if not callee.name or function not in self._words:
            return 0
        if (function, callee) not in self._uses:
            self._uses[function, callee] = self._find_use(function, callee)
        return self._uses[function, callee]

    def _find_use(self, function: Position, callee: Callee) -> Position:
        file, line, column = split_position(function)
        outline, own, words = self._outlines[file], self._names[function], self._words[function]
        names = (callee.name, *callee.callers)
        leads = {lead for name in names for lead in self.leads_to(name) & words} - {own}
        # Code that goes by the function's own name may be a piece of it, and not a recursive call.
        if callee.name == own or not leads:
            return 0
        binding = outline.function_at((line, column))
        uses = outline.uses_from((line, column), leads)
        direct = [use for use in uses if outline.function_at(use) == binding]
        return position(file, *direct[0]) if len({line for line, _ in direct}) == 1 else 0

    def leads_to(self, name: str) -> set[str]:
        """Return a name, and those of the functions that use it, directly or through others."""
        if name not in self._leads:
            found = self._leads[name] = {name}
            pending = [name]
            while pending:
                users = self._users.get(pending.pop(), set()) - found
                found |= users
                pending += users
        return self._leads[name]

    @cached_property
    def _names(self) -> dict[Position, str]:
        return {
            position(file, *function.head): bare_name(function.path)
            for file, outline in self._outlines.items()
            for function in outline.functions
        }

    @cached_property
    def _words(self) -> dict[Position, set[str]]:
        return {
            position(file, *function.head): outline.words_from(function.head)
            for file, outline in self._outlines.items()
            for function in outline.functions
        }

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for function, words in self._words.items():
            for word in words:
                found[word].add(self._names[function])
        return found
