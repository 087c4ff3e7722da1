"""Which raises a catchpoint stops at."""

from __future__ import annotations

import re

from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.type_and_message import LOOP_TYPE, UNKNOWN_EXCEPTION
from gdb_ext.model.exceptions import Raise

_TYPE = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_SYNONYMS = {"IOError": "IOException", "SomeException": ""}


class ExceptionFilter:
    def __init__(self, type_name: str, only_uncaught: bool) -> None:
        """Make a filter for one type or, if the name is empty, for every type."""
        name = _TYPE.fullmatch(type_name)
        if type_name and name is None:
            raise InspectError(
                "Usage: hs catch [-uncaught] [TYPE], where TYPE is a name such as ErrorCall."
            )
        given = name[1] if name else ""
        self._type = _SYNONYMS.get(given, given)
        self._only_uncaught = only_uncaught
        self.description = f"{'uncaught ' if only_uncaught else ''}{given or 'Haskell'} exceptions"
        self.needs_pauses = self._type in ("", LOOP_TYPE)

    def matches(self, found: Raise) -> bool:
        types = found.exception.types
        if self._type and self._type not in types and types != (UNKNOWN_EXCEPTION,):
            return False
        if not self._only_uncaught:
            return not found.is_rethrow
        # `exitWith` works by an exception that nothing catches, which is no failure.
        return found.is_uncaught and ("ExitCode" not in types or self._type == "ExitCode")
