"""Which raises a catchpoint stops at."""

from __future__ import annotations

import re

from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.type_and_message import LOOP_TYPE
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.model.certainty import Certainty
from gdb_ext.model.exceptions import Raise, Raised
from gdb_ext.model.image import Program

_NAME = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_SYNONYMS = {"IOError": "IOException", "SomeException": ""}
_EXITS = ("ExitCode", "ExitFailure", "ExitSuccess")


class ExceptionFilter:
    def __init__(self, argument: str, program: Program | None) -> None:
        """Make a filter for a type or a constructor or, if none is named, for everything.

        The name is looked up in `program`, which is None if its libraries are not loaded yet.
        """
        words = argument.split()
        only_uncaught = "-uncaught" in words
        text = " ".join(word for word in words if word != "-uncaught")
        name = _NAME.fullmatch(text)
        if text and name is None:
            raise InspectError(
                "Usage: hs catch [-uncaught] [NAME], where NAME is a type or a constructor."
            )
        given = name[1] if name else ""
        self._name = _SYNONYMS.get(given, given)
        self._only_uncaught = only_uncaught
        self.description = f"{'uncaught ' if only_uncaught else ''}{given or 'Haskell'} exceptions"
        self.needs_pauses = self._name == LOOP_TYPE
        self.warning = ""
        self._is_type = False
        if program and self._name:
            encoded = z_encode(self._name)
            instance = rf"_zdfException{encoded}[a-z]*_closure"
            self._is_type = _has_symbol(program, instance)
            if not (self._is_type or _has_symbol(program, f"_{encoded}_con_info")):
                self.warning = f"this program has no exception type or constructor named {given}"

    def matches(self, found: Raise) -> bool:
        if self._name and not self._may_be_named(found.exception):
            return False
        if not self._only_uncaught:
            return not found.is_rethrow
        # `exitWith` works by an exception that nothing catches, which is no failure.
        is_exit = (
            found.exception.certainty is Certainty.KNOWN and "ExitCode" in found.exception.types
        )
        return found.is_uncaught and (not is_exit or self._name in _EXITS)

    def _may_be_named(self, exception: Raised) -> bool:
        if exception.certainty is not Certainty.KNOWN:
            return True
        if self._name in exception.types or self._name in exception.constructors:
            return True
        return not exception.constructors and not self._is_type and not self.warning


def _has_symbol(program: Program, ending: str) -> bool:
    pattern = re.compile(ending.encode() + b"\0")
    return any(
        pattern.search(image.symbols.symbol_tables()[1]) for image, _, _ in program.indexed()
    )
