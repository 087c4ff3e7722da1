"""Which raises a catchpoint stops at."""

from __future__ import annotations

import re

from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.type_and_message import LOOP_TYPE
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.model.exceptions import Raise, Raised
from gdb_ext.model.image import Program
from gdb_ext.model.values import Certainty

_NAME = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_SYNONYMS = {"IOError": "IOException", "SomeException": ""}
_USAGE = (
    "Usage: hs catch [-all | -uncaught | -escaping] [NAME]... [-except NAME...], "
    "where NAME is a type or a constructor; hs catch -failure; or hs catch -nan."
)
_EXITS = ("ExitCode", "ExitFailure", "ExitSuccess")


class _Name:
    """A type or a constructor. `program` is None if its libraries are not loaded yet."""

    def __init__(self, word: str, program: Program | None) -> None:
        parsed = _NAME.fullmatch(word)
        if parsed is None:
            raise InspectError(_USAGE)
        self.given = parsed[1]
        self.text = _SYNONYMS.get(self.given, self.given)
        self.is_type = self.is_missing = False
        if program and self.text:
            encoded = z_encode(self.text)
            self.is_type = _has_symbol(program, rf"_zdfException{encoded}[a-z]*_closure")
            self.is_missing = not (self.is_type or _has_symbol(program, f"_{encoded}_con_info"))

    def is_sure_of(self, exception: Raised) -> bool:
        is_named = self.text in exception.types or set(exception.constructors) == {self.text}
        return not self.text or (exception.certainty is Certainty.KNOWN and is_named)

    def may_be(self, exception: Raised) -> bool:
        if self.is_sure_of(exception) or exception.certainty is not Certainty.KNOWN:
            return True
        if exception.constructors:
            return self.text in exception.constructors
        return not self.is_type and not self.is_missing


class ExceptionFilter:
    """Chooses exceptions by `hs catch`'s arguments. Where a type is in doubt, it is chosen."""

    def __init__(self, argument: str, program: Program | None) -> None:
        words = argument.split()
        self._only_uncaught, self._only_escaping = "-uncaught" in words, "-escaping" in words
        self._with_internal = "-all" in words
        if self._with_internal and (self._only_uncaught or self._only_escaping):
            raise InspectError(_USAGE)
        words = [word for word in words if word not in ("-all", "-uncaught", "-escaping")]
        cut = words.index("-except") if "-except" in words else len(words)
        self._wanted = [_Name(word, program) for word in words[:cut]]
        self._excepted = [_Name(word, program) for word in words[cut + 1 :]]
        if words[cut:] == ["-except"]:
            raise InspectError(_USAGE)
        self.description = self._describe()
        self.needs_pauses = any(name.text == LOOP_TYPE for name in self._wanted)
        self.warning = ""
        if missing := [name.given for name in self._wanted + self._excepted if name.is_missing]:
            names = " or ".join(missing)
            self.warning = f"this program has no exception type or constructor named {names}"
            if "NaN" in missing:
                self.warning += "; `hs catch -nan` stops where one is made"

    def _describe(self) -> str:
        kinds = " or ".join(name.given for name in self._wanted) or "Haskell"
        text = f"uncaught {kinds} exceptions" if self._only_uncaught else f"{kinds} exceptions"
        if self._only_escaping:
            text += " that leave the program's own code"
        if self._with_internal:
            text += ", even those that a library handles by itself"
        if self._excepted:
            text += f", except {', '.join(name.given for name in self._excepted)}"
        return text

    def matches(self, found: Raise) -> bool:
        exception = found.exception
        if found.is_internal and not self._with_internal:
            return False
        if self._wanted and not any(name.may_be(exception) for name in self._wanted):
            return False
        if any(name.is_sure_of(exception) for name in self._excepted):
            return False
        if not self._only_uncaught and not self._only_escaping:
            return not found.is_rethrow
        # `exitWith` works by an exception that nothing catches, which is no failure.
        is_exit = exception.certainty is Certainty.KNOWN and "ExitCode" in exception.types
        if is_exit and not any(name.text in _EXITS for name in self._wanted):
            return False
        if self._only_uncaught and not found.is_uncaught:
            return False
        return found.is_escaping or not self._only_escaping


def _has_symbol(program: Program, ending: str) -> bool:
    pattern = re.compile(ending.encode() + b"\0")
    return any(
        pattern.search(image.symbols.symbol_tables()[1]) for image, _, _ in program.indexed()
    )
