"""Moves a breakpoint with its line, when the source has been edited since it was set."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import gdb

from gdb_ext.debugger.host import queries, saving
from gdb_ext.debugger.host.errors import Errors, say
from gdb_ext.debugger.symbols.breakpoints import is_by_source
from gdb_ext.index.moved_lines import new_line
from gdb_ext.index.source_files import read_lines


class _Seen(NamedTuple):
    """A breakpoint's file, as the user saw it when choosing the line."""

    path: str
    lines: list[str]


class MovedLines:
    def __init__(self, errors: Errors) -> None:
        self._seen: dict[int, _Seen] = {}  # By the breakpoint's number.
        gdb.events.breakpoint_created.connect(errors.contained(self._note))
        gdb.events.breakpoint_deleted.connect(lambda deleted: self._seen.pop(deleted.number, None))

    def _note(self, breakpoint: gdb.Breakpoint) -> None:
        if is_by_source(breakpoint) and queries.line_asked_for(breakpoint) is not None:
            paths = {location.fullname for location in breakpoint.locations}
            if len(paths) == 1 and (path := paths.pop()) and (lines := read_lines(path)):
                self._seen[breakpoint.number] = _Seen(path, lines)

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Move the breakpoints around the loading of a new build."""
        moved = []
        for breakpoint in gdb.breakpoints():
            seen, old = self._seen.get(breakpoint.number), queries.line_asked_for(breakpoint)
            if seen is None or old is None or (lines := read_lines(seen.path)) is None:
                continue
            self._seen[breakpoint.number] = seen._replace(lines=lines)
            new, name = new_line(seen.lines, lines, old), os.path.basename(seen.path)
            if new is None:
                breakpoint.enabled = False
                say(f"breakpoint {breakpoint.number} is disabled, as {name}:{old} was deleted")
            elif new != old:
                moved.append((saving.saved_breakpoint(breakpoint), name, old, new))
                # At its old line, gdb would complain of a condition that means nothing there.
                breakpoint.delete()
        yield
        for saved, name, old, new in moved:
            location = re.sub(r"\d+$", str(new), saved.location)
            number = saving.restore_breakpoint(saved._replace(location=location))
            say(
                f"{name}:{old} is now line {new}, where breakpoint {number} replaces {saved.number}"
            )
