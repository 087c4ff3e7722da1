"""Chooses threads by their label, their state and the functions on their stacks."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from gdb_ext.errors import InspectError
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.threads import ThreadInfo, ThreadState


def _spelling(state: str) -> str:
    return "".join(filter(str.isalnum, state)).lower()


def states_named(names: str) -> frozenset[ThreadState]:
    """Return the states in a list such as `mvar,black-hole`. Case and punctuation do not matter."""
    known = {_spelling(state.value): state for state in ThreadState}
    for name in names.split(","):
        if _spelling(name) not in known:
            raise InspectError(f'No state is called "{name}"; there are {", ".join(known)}.')
    return frozenset(known[_spelling(name)] for name in names.split(","))


def _matches(text: str, pattern: str) -> bool:
    return pattern in text or fnmatchcase(text, pattern)


class ThreadFilter(NamedTuple):
    """A label or a function is a part of the name, or a pattern for all of it, with * and ?."""

    label: str = ""
    states: frozenset[ThreadState] = frozenset()
    function: str = ""

    def chosen(self, program: Program, threads: Sequence[ThreadInfo]) -> Sequence[ThreadInfo]:
        """Return the threads that meet every condition."""

        @cache
        def is_in_function(site: Site) -> bool:
            return any(_matches(frame.name, self.function) for frame in describe(program, site))

        if self.label:
            threads = [thread for thread in threads if _matches(thread.label, self.label)]
        if self.states:
            threads = [thread for thread in threads if thread.state in self.states]
        if self.function:
            stacks = {thread.representative for thread in threads}
            stacks = {first for first in stacks if any(map(is_in_function, first.trace().sites))}
            threads = [thread for thread in threads if thread.representative in stacks]
        return threads
