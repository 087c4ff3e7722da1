"""Finds the one place in a function's source that can have led to a call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import Position, position, split_position
from gdb_ext.haskell.names.demangle import bare_name
from gdb_ext.haskell.source.parsed import ParsedSource


class Callee(NamedTuple):
    name: str = ""  # Without its module, and empty if it is not known.
    # For a callee in another module: the functions there that lead to it, and may be inlined.
    callers: frozenset[str] = frozenset()


class Mentions:
    """Finds where functions use a name. A function is given by the position of its head."""

    def __init__(self, parsed_files: Mapping[int, ParsedSource]) -> None:
        self._parsed_files = parsed_files
        self._leads: dict[str, set[str]] = {}
        self._uses: dict[tuple[Position, Callee], Position] = {}

    def has(self, function: Position, name: str) -> bool:
        return name in self._words.get(function, ())

    def may_call(self, function: Position, callee: Callee) -> bool:
        """Return False if neither a function nor anything that it uses mentions a callee."""
        if function not in self._words or callee.name in ("", self._names[function]):
            return True
        names = (callee.name, *callee.callers)
        return any(self.leads_to(name) & self._words[function] for name in names)

    def only_use(self, function: Position, callee: Callee) -> Position:
        """Return the one place in a function that can lead to a call, or zero."""
        if not callee.name or function not in self._words:
            return 0
        if (function, callee) not in self._uses:
            self._uses[function, callee] = self._find_use(function, callee)
        return self._uses[function, callee]

    def _find_use(self, function: Position, callee: Callee) -> Position:
        file, line, column = split_position(function)
        parsed, own_name, words = (
            self._parsed_files[file],
            self._names[function],
            self._words[function],
        )
        names = (callee.name, *callee.callers)
        leads = {lead for name in names for lead in self.leads_to(name) & words} - {own_name}
        # Code that goes by the function's own name may be a piece of it, and not a recursive call.
        if callee.name == own_name or not leads:
            return 0
        binding = parsed.function_at((line, column))
        uses = parsed.uses_from((line, column), leads)
        direct = [use for use in uses if parsed.function_at(use) == binding]
        return position(file, *direct[0]) if len({line for line, _ in direct}) == 1 else 0

    def leads_to(self, name: str) -> set[str]:
        """Return a name, and those of the functions that use it, directly or through others."""
        if name not in self._leads:
            leads = self._leads[name] = {name}
            pending = [name]
            while pending:
                users = self._users.get(pending.pop(), set()) - leads
                leads |= users
                pending += users
        return self._leads[name]

    @cached_property
    def _names(self) -> dict[Position, str]:
        return {
            position(file, *function.head): bare_name(function.path)
            for file, parsed in self._parsed_files.items()
            for function in parsed.functions
        }

    @cached_property
    def _words(self) -> dict[Position, set[str]]:
        return {
            position(file, *function.head): parsed.words_from(function.head)
            for file, parsed in self._parsed_files.items()
            for function in parsed.functions
        }

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        users = defaultdict(set)
        for function, words in self._words.items():
            for word in words:
                users[word].add(self._names[function])
        return users
