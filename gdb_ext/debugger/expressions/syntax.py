"""The little of C's syntax that we need. Each pattern skips string and character literals."""

from __future__ import annotations

import re
from collections.abc import Iterator

STRING = r'"(?:[^"\\]|\\.)*"'
_LITERAL = rf"{STRING}|'(?:[^'\\]|\\.)*'"
_DIVIDE_AND_ASSIGN = re.compile(rf"{_LITERAL}|(/=)")
_BRACKET_OR_COMMA = re.compile(rf"{_LITERAL}|[()\[\]{{}},]")
_WORD = re.compile(rf"{_LITERAL}|(?:\$|\.|->|::)\s*\w+|\d[\w.]*|([^\W\d]\w*)(?!\w|\s*(?:\(|::))")
_PATH = r"(?<![\w$.)])([^\W\d][\w.]*)"
_COMPARISON = r"(?:[=!<>]=|[<>])"
_OPERAND = re.compile(rf"{_LITERAL}|{_PATH}(?![\w.]|\s*\()")
_COMPARED_WITH_CONSTANT = re.compile(
    rf"""{_LITERAL}|{_PATH}\s*{_COMPARISON}\s*(?=-?\d{{1,6}}\b|["'])"""
)
_REAL = re.compile(rf"{_LITERAL}|(?<![\w.])(\d+\.\d+(?:e-?\d+)?)(?![\w.])")
_CARET = re.compile(rf"{_LITERAL}|(\^)")


def with_c_not_equal(expression: str) -> str:
    """Write Haskell's `/=` as C's `!=`. To C it would divide and assign."""
    return _DIVIDE_AND_ASSIGN.sub(lambda match: "!=" if match[1] else match[0], expression)


def variables_in(expression: str) -> list[str]:
    """Return the bare names in an expression, other than those of fields and called functions."""
    return [name for name in _WORD.findall(expression) if name]


def operands_in(expression: str) -> list[str]:
    """Return the variables in an expression, each with the fields that are taken from it."""
    return [path for path in _OPERAND.findall(expression) if path]


def compared_with_constants(expression: str) -> list[str]:
    """Return the operands that are compared with text, or a number too small to be an address."""
    return [path for path in _COMPARED_WITH_CONSTANT.findall(expression) if path]


def with_single_precision(expression: str) -> str:
    """Make each real number a C `float`."""
    return _REAL.sub(lambda match: f"{match[1]}f" if match[1] else match[0], expression)


def has_caret(expression: str) -> bool:
    return any(_CARET.findall(expression))


def split_arguments(text: str) -> Iterator[str]:
    """Yield the expressions of a list that is separated by commas."""
    depth = start = 0
    for token in _BRACKET_OR_COMMA.finditer(text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "," and not depth:
            yield text[start : token.start()]
            start = token.end()
    if text[start:].strip():
        yield text[start:]
