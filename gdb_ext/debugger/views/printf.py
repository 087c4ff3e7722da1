"""`printf`, and so `dprintf`, for source variables.

To gdb a boxed number is a reference, and its own `printf` would give the address. Replacing that
command loses it, but `eval` formats its arguments in the same way.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from functools import partial

import gdb

from gdb_ext.debugger.host.registration import Command
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.views.pretty_printers import limits
from gdb_ext.debugger.views.source_variables import key_of, read_variable
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.values import Number, Value
from gdb_ext.render.value import show

_WRITE = "maintenance fun-gdb-write"
_STRING = r'"((?:[^"\\]|\\.)*)"'
_CONVERSION = re.compile(r"%%|%(-?)[-+ #0']*(\d*)[.\dhlLzHD]*([a-zA-Z])")
_TOKEN = re.compile(rf"{_STRING}|'(?:[^'\\]|\\.)*'|[()\[\]{{}},]")
_HELP = """Formatted printing, like the C "printf" function.
Usage: printf "format string", ARG1, ARG2, ARG3, ..., ARGN
This supports most C printf format strings, like %s, %d, etc.
A Haskell variable is shown as "print" shows it, under %s or if it is not an evaluated number."""


def register(session: Session) -> None:
    Command(_WRITE, "Used by fun-gdb's printf.", lambda text: gdb.write(text[1:-1]))
    Command("printf", _HELP, partial(_run, session), gdb.COMMAND_DATA)


def _run(session: Session, argument: str) -> None:
    parts = re.fullmatch(rf"{_STRING}\s*(?:,(.*))?", argument, re.DOTALL)
    if parts is None:
        raise InspectError("Bad format string")
    expressions, names = _split(parts[2] or ""), list[str]()

    def converted(conversion: re.Match[str]) -> str:
        if not conversion[3] or (expression := next(expressions, None)) is None:
            return conversion[0]
        value = _plain(session, gdb.parse_and_eval(expression), conversion[3])
        names.append(f"$_printf{len(names)}")
        gdb.set_convenience_variable(names[-1][1:], value)
        return f"%{conversion[1]}{conversion[2]}s" if isinstance(value, str) else conversion[0]

    form = _CONVERSION.sub(converted, parts[1])
    # The bars keep gdb from trimming the text, which reaches our command only as its argument.
    gdb.execute(", ".join([f'eval "{_WRITE} |{form}|"', *names, *expressions]))


def _split(text: str) -> Iterator[str]:
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and not depth:
            yield text[start : token.start()]
            start = token.end()
    if text[start:].strip():
        yield text[start:]


def _plain(session: Session, value: gdb.Value, conversion: str) -> gdb.Value | float | str:
    """Return what gdb can format in place of a value."""
    reading = read_variable(session, value, session.memory_for_values()) if key_of(value) else None
    if reading is None:
        return value
    number = None if conversion == "s" else _number(reading.value)
    if number is not None and abs(number) < 1 << 64:
        return number
    if conversion != "s" and value.type.strip_typedefs().code != gdb.TYPE_CODE_STRUCT:
        with contextlib.suppress(gdb.MemoryError):  # It may be a Char, a Bool or a newtype.
            return int(value + 0) if conversion in "cdiouxX" else float(value + 0)
    return session.console.encodable(show(reading.value, limits()))


def _number(value: Value) -> float | None:
    try:
        node = value.decode(limits())
    except BadDataError:
        return None
    return node.readings[0] if isinstance(node, Number) and node.readings else None
