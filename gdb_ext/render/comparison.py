"""Compares a value with a number or a text. The answer is None if a thunk leaves it open."""

from __future__ import annotations

import re
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.model.values import Atom, Limits, Number, Opaque, Value, parts_of
from gdb_ext.render.value import show

COMPARED = Limits(elements=10_000, depth=100)
# Text that a thunk further on cannot change: constructors, labels and numbers. A list, a string or
# a date is written in another way until all of it is evaluated.
_SETTLED = re.compile(r"(?:\(*[A-Z][\w'.]* (?:\{\w+ = )?|\d+(?:,? )(?:\w+ = )?)*")
# A constructor's module, or else in group 1 a string literal, within which nothing is removed.
_QUALIFIER = re.compile(r"""("(?:[^"\\]|\\.)*")|\b(?:[A-Z][\w']*\.)+(?=[A-Z])""")


def is_number(value: Value, expected: float) -> bool | None:
    """Return whether a value equals a number; None if that cannot be told."""
    try:
        node = value.decode(COMPARED)
    except BadDataError:
        return None
    if isinstance(node, Number):
        return expected in node.readings
    if isinstance(node, Opaque) and (node.is_lazy or not node.parts):
        return None
    if not isinstance(node, Atom):
        return False
    # Any other atom that spells a number came from the user: as a string, or from their printer.
    try:
        return type(expected)(node.text.rstrip("#")) == expected
    except ValueError:
        return None if node.text.startswith("<") else False


def shows_as(value: Value, expected: str) -> bool | None:
    """Return whether a value prints as some text; None if that cannot be told."""
    shown = show(value, COMPARED)
    if shown in (expected, f'"{expected}"'):  # A string may be given without its own quotes.
        return True
    expected = _QUALIFIER.sub(lambda match: match[1] or "", expected)
    if shown == expected:
        return True
    if not _has_unknown_part(value) and (expected.startswith("<") or not shown.startswith("<")):
        return False
    actual, wanted = _settled_start(shown), _settled_start(expected + " ")
    may_match = actual.startswith(wanted) or wanted.startswith(actual)
    return None if may_match else False


def _settled_start(text: str) -> str:
    match = _SETTLED.match(text)
    return match[0] if match else ""


def _has_unknown_part(whole: Value) -> bool:
    """Return whether a value contains a thunk, or anything unreadable."""
    waiting, seen = [whole], set()
    for _ in range(COMPARED.elements):
        if not waiting:
            return False
        value = waiting.pop()
        if value.address and value.address in seen:
            continue
        seen.add(value.address)
        try:
            node = value.decode(COMPARED)
            if isinstance(node, Opaque) and node.is_lazy:
                return True
            if not isinstance(node, Opaque) or node.always_shows_parts:
                waiting += islice(parts_of(node), COMPARED.elements)
        except BadDataError:
            return True
    return False  # The value is longer than any text that it could equal.
