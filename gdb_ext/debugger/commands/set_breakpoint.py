"""`sml break`: a `break` that completes a short name, and says why when it cannot stop."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.errors import InspectError

_ARGUMENT = re.compile(r"(\S.*?)(\s+(?:if|thread)\b.*)?")
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")


def run_break(extension: Extension, language: str, argument: str) -> None:
    parts = _ARGUMENT.fullmatch(argument)
    if parts is None:
        raise InspectError("Usage: sml break FUNCTION | FILE:LINE [if CONDITION]")
    locations = extension.session.runtime(language).locations
    assert locations is not None  # Only a language that has this has the command.
    location = parts[1]
    if by_line := _FILE_AND_LINE.fullmatch(location):
        locations.require_line(by_line[1], int(by_line[2]))
    else:
        location = locations.function(location)
    gdb.execute(f"break {location}{parts[2] or ''}")
