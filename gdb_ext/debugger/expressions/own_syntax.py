"""Carries an expression of a language's own within one of gdb's, so that gdb can save it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import gdb

from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.text import decode, encode

PREFIXES = "|".join(language.prefix for language in DECLARATIONS if language.has_evaluator)
LAST_NAME = re.compile(r"(?:[A-Z][\w']*\.)*[\w']*$")  # The one to complete, with its module.


def quoted(text: str) -> str:
    """Return a C string. gdb would convert any byte above ASCII to the target's character set."""
    escaped = re.sub(rb'["\\]', lambda match: b"\\" + match[0], encode(text))
    return '"' + re.sub(rb"[^ -~]", lambda match: b"\\%03o" % match[0][0], escaped).decode() + '"'


def condition_for(prefix: str, text: str) -> str:
    return f"${prefix}_if({quoted(text)})"


def text_of(arguments: Sequence[gdb.Value]) -> str:
    """Return the one argument of a convenience function, which `quoted` may have written."""
    if len(arguments) != 1 or arguments[0].type.code != gdb.TYPE_CODE_ARRAY:
        raise InspectError("The function needs an expression in quotes.")
    return decode(arguments[0].string("latin-1").encode("latin-1"))
