"""The commands and convenience functions that show or compare a value, such as `hs print`."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.commands.evaluate import run_eval
from gdb_ext.debugger.expressions.library_names import library_with, selected_place
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.inferior import code_address
from gdb_ext.debugger.host.words import key_of
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.debugger.values.forced_conditions import evaluate_forced
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Atom, Known, Limits, Stored, Value, select_part
from gdb_ext.render.comparison import COMPARED, is_number, shows_as
from gdb_ext.render.value import show
from gdb_ext.text import printable

_SELECTOR = re.compile(r"(.+)\.([\w']+)")
_NAME = re.compile(r"[^\W\d][\w']*#*|[!#%&*+/<=>?@\\^|~-]+")
_OPTION = re.compile(r"-captured\s+")
_QUALIFIED = re.compile(r"[A-Z][\w']*\.")


class ExpressionEvaluator:
    """Turns a command's argument into one of a language's values."""

    def __init__(self, session: Session, language: str, memory: Memory) -> None:
        self.runtime = session.runtime(language)
        self.memory = memory
        self.is_forcing = memory.unforced is not memory
        self._session = session
        self._value_type = language_named(language).value_type
        self.caution = ""  # Why the latest value may be wrong, if it may.
        self.is_lost = False  # Whether the latest value is no longer there.

    def from_gdb(self, value: gdb.Value) -> Value:
        """Decode a gdb value of one of our types, or take an integer or pointer for an address."""
        reading = pretty_printers.decoded(self._session, value, self.memory)
        if reading is not None:
            self.caution, self.is_lost = reading.doubt, reading.is_lost
            return reading.value
        if value.type.strip_typedefs().code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
            raise InspectError(f"A value of type {value.type} is not an address.")
        return self._at(int(value) % (1 << 64))

    def _at(self, address: int) -> Value:
        value = self.runtime.value(self.memory, self._value_type, address)
        assert value is not None
        return value

    def evaluate(self, text: str) -> Value:
        """Evaluate a gdb expression or a top-level name, followed by any number of `.field`."""
        failure = f'No top-level value "{text}": it may be inlined, or data that is not exported.'
        selected = _SELECTOR.fullmatch(text)
        if not _QUALIFIED.match(text) and not selected:
            try:
                return self._from_expression(text)
            except gdb.error as error:
                failure = str(error)
        if (value := self._top_level(text)) is not None:
            return value
        if selected and not re.fullmatch(r"[A-Z][\w'.]*", selected[1].rpartition(".")[2]):
            return select_part(self.evaluate(selected[1]), selected[2])
        raise InspectError(failure)

    def _from_expression(self, text: str) -> Value:
        if _NAME.fullmatch(text) and selected_place(self._session):
            block = gdb.block_for_pc(code_address(gdb.selected_frame()))
            if library_with(self._session, text, block):
                raise gdb.error(f'No symbol "{text}" in current context.')
        value = _variable_named(text)
        if value is None:
            value = gdb.parse_and_eval(text)
        if value.type.code == gdb.TYPE_CODE_FUNC:  # The symbol is only a name for `break`.
            raise gdb.error(f'"{text}" is not a top-level value.')
        return self.from_gdb(value)

    def _top_level(self, name: str) -> Value | None:
        address = self.runtime.names.top_level(name) if self.runtime.names else None
        return None if address is None else self._at(address)


def _variable_named(name: str) -> gdb.Value | None:
    """Return a variable of the selected frame. gdb's parser would reject a name such as `x'`."""
    try:
        return gdb.selected_frame().read_var(name) if _NAME.fullmatch(name) else None
    except (ValueError, gdb.error):
        return None


def run(extension: Extension, language: str, argument: str) -> None:
    _print(extension.session, language, argument, extension.session.memory_for_values())


def run_force(extension: Extension, language: str, argument: str) -> None:
    if gdb.selected_thread() is None:
        raise InspectError("There is no process or core.")
    try:
        _print(extension.session, language, argument, extension.session.forcing.fresh())
    except (InspectError, gdb.error):
        # What gdb cannot compute, such as a sum with a thunk, may be the language's own.
        is_compound = re.search(r"\s", argument) and not _OPTION.match(argument)
        if not (is_compound and extension.evaluation(language).has_scope(gdb.selected_frame())):
            raise
        run_eval(extension, language, argument)


def _print(session: Session, language: str, argument: str, memory: Memory) -> None:
    option = _OPTION.match(argument)
    expression = argument[option.end() :] if option else argument
    if not expression:
        raise InspectError("Argument required: an address, a variable or a top-level name.")
    evaluator = ExpressionEvaluator(session, language, memory)
    value, limits = evaluator.evaluate(expression), pretty_printers.limits()
    text = show(value, limits._replace(captured=True) if option else limits)
    if isinstance(value, Stored) and not evaluator.is_forcing:
        text = f"${gdb.add_history(pretty_printers.as_gdb_value(session, value))} = {text}"
    notes = [evaluator.caution]
    if names := evaluator.runtime.names:
        notes.append(names.origin_of(evaluator.memory, value))
    session.console.write([text, *(f"  ({printable(note)})" for note in notes if note)])


def call_forced(extension: Extension, language: str, *arguments: gdb.Value) -> gdb.Value:
    """Evaluate `$PREFIX_forced("EXPRESSION")`."""
    if len(arguments) != 1 or not _is_text(arguments[0]):
        prefix = declaration_named(language).prefix
        raise InspectError(f"${prefix}_forced needs an expression in quotes.")
    return evaluate_forced(extension.session, arguments[0].string())


def _is_text(value: gdb.Value) -> bool:
    return value.type.code == gdb.TYPE_CODE_ARRAY


def _is_real(value: gdb.Value) -> bool:
    return value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT


def call_value(
    extension: Extension, language: str, value: gdb.Value | None = None, *fields: gdb.Value
) -> gdb.Value:
    """Evaluate `$PREFIX(VALUE [, FIELD]...)`."""
    if value is None:
        prefix = declaration_named(language).prefix
        raise InspectError(f"${prefix} needs an address, a variable, or a name in quotes.")
    evaluator = ExpressionEvaluator(
        extension.session, language, extension.session.memory_for_values()
    )
    part = evaluator.evaluate(value.string()) if _is_text(value) else evaluator.from_gdb(value)
    for field in fields:
        part = select_part(part, field.string() if _is_text(field) else str(int(field)))
    if evaluator.is_forcing and fields:  # The part may exist only in the sandbox.
        return pretty_printers.text_value(show(part, COMPARED))
    return pretty_printers.as_gdb_value(extension.session, part)


def call_is(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate `$PREFIX_is(VALUE, NUMBER | "TEXT")`."""
    name = f"${declaration_named(language).prefix}_is"
    if len(arguments) != 2:
        raise InspectError(f"{name} needs a value, and the number or text to compare it with.")
    given, expected = arguments
    if _is_real(given) and not key_of(given):
        return bool(given == expected)
    value: Value
    is_lost = False
    if _is_text(given):  # `$hs` gives a part that has no word of its own as a string.
        value = Known(Atom(given.string()))
    else:
        session = extension.session
        evaluator = ExpressionEvaluator(session, language, session.memory_for_values())
        value, is_lost = evaluator.from_gdb(given), evaluator.is_lost
    if _is_text(expected):
        answer = shows_as(value, expected.string())
    else:
        answer = is_number(value, float(expected) if _is_real(expected) else int(expected))
    if answer is None:
        shown = show(value, Limits(elements=8, depth=3))
        message = f"{name} cannot tell, as the value is {shown}"
        if not (is_lost or settings.is_on("force")):
            message += f"; `{settings.command_to_enable('force')}` evaluates thunks"
        raise InspectError(message)
    return answer
