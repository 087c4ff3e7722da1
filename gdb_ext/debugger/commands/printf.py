"""`hs printf` and `sml printf`, which give gdb's `printf` a string or a number for each value."""

from __future__ import annotations

import re
import sys

import gdb

from gdb_ext.debugger.expressions import syntax
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.words import contents_of, key_of
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.forced_conditions import evaluate_forced
from gdb_ext.debugger.values.pretty_printers import decoded, limits
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.values import Number, Value
from gdb_ext.render.value import show

_CONVERSION = re.compile(r"%%|%(-?)[-+ #0']*(\d*)[.\dhlLzHD]*([a-zA-Z])")
_NOT_EVALUATED = "<not evaluated, or optimized out>"


def run(extension: Extension, language: str, argument: str) -> None:
    parts = re.fullmatch(rf"({syntax.STRING})\s*(?:,(.*))?", argument, re.DOTALL)
    if parts is None:
        raise InspectError("Bad format string")
    if "_thread" in argument:
        extension.current_thread.update()
    expressions = syntax.split_arguments(parts[2] or "")
    names: list[str] = []  # Of the convenience variables that hold the converted arguments.

    def converted(conversion: re.Match[str]) -> str:
        letter = conversion[3]
        if not letter or (expression := next(expressions, None)) is None:
            return conversion[0]
        value = _argument(extension.session, syntax.with_c_not_equal(expression), letter)
        if letter == "c" and isinstance(value, int) and 0 < value <= sys.maxunicode:
            value = extension.session.console.encodable(chr(value))
        names.append(f"$_printf{len(names)}")
        gdb.set_convenience_variable(names[-1][1:], value)
        if isinstance(value, str):
            return f"%{conversion[1]}{conversion[2]}s"
        is_word = isinstance(value, int) or (
            isinstance(value, gdb.Value) and value.type.sizeof == 8
        )
        if is_word and letter in "diouxX" and conversion[0][-2] not in "hlLz":
            return f"{conversion[0][:-1]}l{letter}"  # C's %d would cut an Int to 32 bits.
        return conversion[0]

    form = _CONVERSION.sub(converted, parts[1])
    gdb.execute(", ".join([f"printf {form}", *names, *expressions]))


def call_dprintf(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    if len(arguments) != 1 or not extension.is_active:
        raise InspectError("This function is only for the conditions that fun-gdb gives a dprintf.")
    return extension.dprintfs.should_print(int(arguments[0].string()), language)


def _argument(session: Session, expression: str, letter: str) -> gdb.Value | float | str:
    """Return what gdb can format for an argument, given the letter of its conversion."""
    try:
        value = gdb.parse_and_eval(expression)
    except gdb.error as error:
        if "optimized out" not in str(error):
            raise
        # The expression computes with a thunk. An error would stop the program at a dprintf.
        if not settings.is_on("force"):
            return _NOT_EVALUATED
        value = evaluate_forced(session, expression)
    if not session.is_ours(value):
        return _c_argument(value, letter)
    try:
        reading = decoded(session, value, session.memory_for_values())
    except gdb.error:
        return "<optimized out>"
    if reading is None or letter in "pV":
        return value
    if letter != "s":
        if key_of(value) and (contents := contents_of(value)).word is None:
            return contents.number  # The variable may be a Char, a Bool or a newtype.
        if (number := _number(reading.value)) is not None:
            return number
    mark = f" <{reading.doubt}>" if reading.doubt else ""
    return session.console.encodable(show(reading.value, limits()) + mark)


def _c_argument(value: gdb.Value, letter: str) -> gdb.Value:
    """Turn an array into a pointer, as a convenience variable would hold only a copy of it."""
    if value.type.strip_typedefs().code != gdb.TYPE_CODE_ARRAY or letter == "V":
        return value
    # To give an address to an array that has none, gdb would call malloc in the program.
    with gdb.with_parameter("may-call-functions", False):
        start = value[0].address if value.address else None
    return value if start is None else start


def _number(value: Value) -> float | None:
    """Return the number that a value is, if there is no doubt and it fits in a word."""
    try:
        node = value.decode(limits())
    except BadDataError:
        return None
    if isinstance(node, Number) and len(set(node.readings)) == 1:
        return node.readings[0] if -(1 << 63) <= node.readings[0] < 1 << 64 else None
    return None
