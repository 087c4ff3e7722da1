"""`sml break`: a `break` that completes a short name, and says why when it cannot stop."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger import session
from gdb_ext.errors import InspectError
from gdb_ext.sml.break_locations import find_function, require_line
from gdb_ext.sml.unwinder import SmlRuntime

_ARGUMENT = re.compile(r"(\S.*?)(\s+(?:if|thread)\b.*)?")
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")


def run_break(argument: str) -> None:
    parts = _ARGUMENT.fullmatch(argument)
    if parts is None:
        raise InspectError("Usage: sml break FUNCTION | FILE:LINE [if CONDITION]")
    indexes = [unit.index for unit in session.runtime_of(SmlRuntime, "Standard ML").units.values()]
    if not indexes:
        raise InspectError("This program's SML code cannot be read; `sml info` says why.")
    location = parts[1]
    if by_line := _FILE_AND_LINE.fullmatch(location):
        require_line(indexes, by_line[1], int(by_line[2]))
    else:
        location = find_function(indexes, location)
    gdb.execute(f"break {location}{parts[2] or ''}")
