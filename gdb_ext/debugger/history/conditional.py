"""Plain breakpoints with a condition of ours, so that `save breakpoints` keeps them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

import gdb

from gdb_ext.debugger.expressions.own_syntax import quoted
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.host.inferior import breakpoints_hit
from gdb_ext.text import decode


class ConditionalBreakpoints:
    """Those whose condition is `$FUNCTION("ARGUMENT")`. A user's own condition is added to that."""

    def __init__(self, errors: Errors, function: str, on_change: Callable[[], None]) -> None:
        self._function = function
        self._pattern = re.compile(rf'\${function}\("((?:[^"\\]|\\.)*)"\)')
        self._on_change = on_change
        self._known: dict[int, tuple[str, bool]] = {}  # The argument, and whether it is enabled.
        gdb.events.breakpoint_modified.connect(errors.contained(self.adopt))
        gdb.events.breakpoint_deleted.connect(errors.contained(self._deleted))

    @property
    def enabled(self) -> list[str]:
        return [argument for argument, is_enabled in self._known.values() if is_enabled]

    def argument_of(self, breakpoint: gdb.Breakpoint) -> str | None:
        return self._known[breakpoint.number][0] if breakpoint.number in self._known else None

    def were_hit(self, event: gdb.StopEvent) -> list[gdb.Breakpoint]:
        hit = (breakpoint for breakpoint in breakpoints_hit(event) if breakpoint.is_valid())
        return [breakpoint for breakpoint in hit if breakpoint.number in self._known]

    def create(self, location: str, argument: str) -> gdb.Breakpoint:
        breakpoint = gdb.Breakpoint(location)
        self.set_argument(breakpoint, argument)
        return breakpoint

    def set_argument(self, breakpoint: gdb.Breakpoint, argument: str) -> None:
        breakpoint.condition = f"${self._function}({quoted(argument)})"

    def adopt(self, breakpoint: gdb.Breakpoint) -> None:
        """Take note of a change to a breakpoint, which may be one from a saved file."""
        if not breakpoint.is_valid():
            return
        if ours := self._pattern.match(breakpoint.condition or ""):
            argument = decode(codecs.decode(ours[1], "unicode_escape").encode("latin-1"))
            if self._known.get(breakpoint.number) != (argument, breakpoint.enabled):
                self._known[breakpoint.number] = argument, breakpoint.enabled
                self._on_change()
        elif breakpoint.number in self._known:
            condition = f"${self._function}({quoted(self._known[breakpoint.number][0])})"
            added = breakpoint.condition
            breakpoint.condition = f"{condition} && ({added})" if added else condition

    def _deleted(self, breakpoint: gdb.Breakpoint) -> None:
        if self._known.pop(breakpoint.number, None):
            self._on_change()
