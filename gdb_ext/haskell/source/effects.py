"""Guesses, from the text alone, which statements of a do block have an effect.

GHC may reorder pure code, but not effects, so they help to order the calls that it has inlined.
The guesses go by the names of well-known actions, such as `ask` and `pure`.
"""

from __future__ import annotations

import re

from gdb_ext.haskell.source.layout import Point
from gdb_ext.haskell.source.parsed import ParsedSource

_NO_EFFECT = re.compile(r"let\s|[^=]*<-\s*(?:ask|asks|get|gets)\b")
_NO_CALL = re.compile(r"(?:let|pure|return|put|modify'?|tell|write\w*Ref|modify\w*Ref'?)(?![\w'])")


def first_effect(parsed: ParsedSource, head: Point) -> int:
    """Return the line of a function's first statement that may have an effect, or zero."""
    line, column = parsed.first_statement(head) or (0, 0)
    while line and _NO_EFFECT.match(parsed.lines[line - 1], column - 1):
        line, _ = parsed.statements.neighbour(line, 1, column - 1)
    return line


def is_in_effect(parsed: ParsedSource, point: Point) -> bool:
    """Return whether a point is in a statement of a do block that may call something."""
    line, function = point[0], parsed.function_at(point)
    if function is None or function != parsed.binding_at(point):
        return False
    if line == function.head[0] or line > len(parsed.lines):
        return False
    is_action = bool(first_effect(parsed, function.head))
    return is_action and not _NO_CALL.match(parsed.lines[line - 1].lstrip())
