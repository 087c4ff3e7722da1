"""`hs print`, `sml print`, `$hs()` and `$hs_is()`."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import console
from gdb_ext.debugger.views import pretty_printers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.values import unboxed
from gdb_ext.model.language import Language, NamesValues
from gdb_ext.model.values import Limits, Stored, Value, select_part
from gdb_ext.render.value import show
from gdb_ext.text import printable

_SELECTOR = re.compile(r"(.+)\.([\w']+)")
_OPTION = re.compile(r"-c(?:aptured)?\s+")
_QUALIFIED = re.compile(r"[A-Z][\w']*\.")
_CONDITION_LIMITS = Limits(elements=10_000, depth=100)


class _Evaluator:
    def __init__(self, language_name: str) -> None:
        self.language: Language = session.language_named(language_name)
        self.runtime = session.runtime_named(language_name)
        self.memory = session.memory()
        self.caution = ""

    def from_gdb(self, value: gdb.Value) -> Value:
        if (found := pretty_printers.decoded(value)) is not None:
            return found
        if value.type.strip_typedefs().code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
            raise InspectError(f"A value of type {value.type} is not an address.")
        return self._at(int(value) % (1 << 64))

    def _at(self, address: int) -> Value:
        value = self.runtime.value(self.memory, self.language.value_type, address)
        assert value is not None
        return value

    def evaluate(self, text: str) -> Value:
        """A gdb expression or a top-level name, and after it any number of `.field`."""
        failure = f'No top-level value "{text}": it may be inlined, or data that is not exported.'
        selected = _SELECTOR.fullmatch(text)
        if not _QUALIFIED.match(text) and not selected:
            try:
                return self._from_expression(text)
            except gdb.error as error:
                failure = str(error)
        if (found := self._top_level(text)) is not None:
            return found
        if selected and not re.fullmatch(r"[A-Z][\w'.]*", selected[1].rpartition(".")[2]):
            return select_part(self.evaluate(selected[1]), selected[2])
        raise InspectError(failure)

    def _from_expression(self, text: str) -> Value:
        value = gdb.parse_and_eval(text)
        if value.type.code == gdb.TYPE_CODE_FUNC:  # It is one of the names that `break` takes.
            raise gdb.error(f'"{text}" is not a top-level value.')
        return self.from_gdb(value)

    def _top_level(self, name: str) -> Value | None:
        if not isinstance(self.runtime, NamesValues):
            return None
        found = self.runtime.top_level(self.memory, name)
        if found is None:
            return None
        address, self.caution = found
        return self._at(address)


def _print(language_name: str, argument: str) -> None:
    option = _OPTION.match(argument)
    expression = argument[option.end() :] if option else argument
    if not expression:
        raise InspectError("Argument required: an address, a variable or a top-level name.")
    evaluator = _Evaluator(language_name)
    value, limits = evaluator.evaluate(expression), pretty_printers.limits()
    text = show(value, limits._replace(captured=True) if option else limits)
    if isinstance(value, Stored):
        text = f"${gdb.add_history(pretty_printers.as_gdb_value(value))} = {text}"
    notes = [evaluator.caution]
    if isinstance(evaluator.runtime, NamesValues):
        notes.append(evaluator.runtime.origin_of(value))
    console.write([text, *(f"  ({printable(note)})" for note in notes if note)])


def run_hs(argument: str) -> None:
    _print("Haskell", argument)


def run_sml(argument: str) -> None:
    _print("Standard ML", argument)


def _is_text(value: gdb.Value) -> bool:
    return value.type.code == gdb.TYPE_CODE_ARRAY


def _argument(value: gdb.Value) -> Value:
    evaluator = _Evaluator("Haskell")
    return evaluator.evaluate(value.string()) if _is_text(value) else evaluator.from_gdb(value)


def call_hs(value: gdb.Value | None = None, *fields: gdb.Value) -> gdb.Value:
    if value is None:
        raise InspectError("$hs needs an address, a variable, or a name in quotes.")
    found = _argument(value)
    for field in fields:
        found = select_part(found, field.string() if _is_text(field) else str(int(field)))
    return pretty_printers.as_gdb_value(found)


def call_hs_is(*arguments: gdb.Value) -> bool:
    if len(arguments) != 2:
        raise InspectError("$hs_is needs a value, and the number or text to compare it with.")
    value, expected = arguments
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT:
        return bool(value == expected)
    # A part without a word of its own reaches here as its text.
    shown = value.string() if _is_text(value) else show(_argument(value), _CONDITION_LIMITS)
    if _is_text(expected):
        return shown == expected.string()
    try:
        if expected.type.strip_typedefs().code == gdb.TYPE_CODE_FLT:
            return float(shown) == float(expected)
        return int(expected) in unboxed.readings(shown)
    except ValueError:
        return False
