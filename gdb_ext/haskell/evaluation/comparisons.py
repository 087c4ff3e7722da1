"""Tests a condition such as `count > 10 && name == "ann"` without running any code.

GHC has checked the condition first. This only takes those whose meaning cannot be the user's own:
the Prelude's operators, on numbers, characters and strings that are already evaluated.
"""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable
from typing import Any

from gdb_ext.haskell.evaluation.compiler import Checked
from gdb_ext.haskell.evaluation.scopes import FrameScope, Variable
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, WORD
from gdb_ext.haskell.values.closure import INDIRECTIONS
from gdb_ext.haskell.values.recorded_types import STRING

# Given the heap and a reader of variables, returns a value; None if a thunk leaves it open.
Test = Callable[[Heap, Callable[[Variable], int]], Any]

_COMPARISONS = {
    "==": operator.eq,
    "/=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERAND = r"""[^\W\d][\w']*|\d+(?:\.\d+)?|\(-\d+(?:\.\d+)?\)|"[^"\\&|]*"|'[^'\\&|]'"""
_COMPARISON = re.compile(rf"\s*([^\W\d][\w']*)\s*(==|/=|<=?|>=?)\s*({_OPERAND})\s*")
_PRELUDES = re.compile(
    r"GHC\.(?:Internal\.)?(?:Classes|Types|Num|Real|Data\.String)\.|Data\.String\."
)
_FORMATS = {"Int": "<q", "Integer": "<q", "Word": "<Q", "Double": "<d", "Char": "<I"}
_MAX_STRING, _MAX_INDIRECTIONS = 200, 8


def simple_test(text: str, scope: FrameScope, checked: Checked) -> Test | None:
    """Return a test for comparisons that are joined by `&&` and `||`; None for any other text."""
    mentioned = (name for name in checked.mentioned if "'fun" not in name)
    is_plain = all(map(_PRELUDES.match, mentioned)) and not scope.is_optimised
    if not is_plain or "RebindableSyntax" in scope.module.extensions:
        return None
    if not scope.variables.keys().isdisjoint([*_COMPARISONS, "&&", "||"]):
        return None
    choices = [[_comparison(part, scope) for part in run.split("&&")] for run in text.split("||")]
    if not all(map(all, choices)):
        return None

    def test(heap: Heap, read: Callable[[Variable], int]) -> bool | None:
        for choice in choices:
            for comparison in filter(None, choice):
                outcome = comparison(heap, read)
                if outcome is None:
                    return None
                if not outcome:
                    break
            else:
                return True
        return False

    return test


def _comparison(text: str, scope: FrameScope) -> Test | None:
    parts = _COMPARISON.fullmatch(text)
    left = scope.variables.get(parts[1]) if parts else None
    if parts is None or left is None:
        return None
    of = scope.runtime.cache.types.expanded(left.type)
    kind = "String" if of == STRING else of[0]
    compare, right = _COMPARISONS[parts[2]], scope.variables.get(parts[3])
    constant = None if right else _literal(parts[3], kind)
    if kind not in (*_FORMATS, "String", "Bool") or (right is None and constant is None):
        return None

    def test(heap: Heap, read: Callable[[Variable], int]) -> bool | None:
        first = _value(heap, read(left), kind)
        second = _value(heap, read(right), kind) if right else constant
        return None if first is None or second is None else bool(compare(first, second))

    return test


def _literal(text: str, kind: str) -> Any:
    if kind == "Bool":
        return {"False": 0, "True": 1}.get(text)
    if text[0] in "\"'":
        return text[1:-1] if kind == "String" else ord(text[1])
    if not re.match(r"[(0-9]", text) or not text.isascii():
        return None
    if kind == "Double":
        return float(text.strip("()"))
    # A literal that its type cannot hold wraps around.
    number = int(text.strip("()")) if "." not in text else 1 << 64
    return number if (0 if kind == "Word" else -(1 << 63)) <= number < 1 << 63 else None


def _constructor(heap: Heap, pointer: int) -> tuple[int, int] | None:
    """Return the address and the number of a small type's constructor; None for a thunk."""
    for _ in range(_MAX_INDIRECTIONS):
        if not pointer or pointer & TAG_MASK:
            break
        address, table = heap.closure(pointer)
        if table.type in CONSTRUCTORS:
            return address, table.tag
        pointer = heap.slot(address, 0) if table.type in INDIRECTIONS else 0
    return (pointer & ~TAG_MASK, (pointer & TAG_MASK) - 1) if pointer & TAG_MASK else None


def _value(heap: Heap, pointer: int, kind: str) -> Any:
    found = _constructor(heap, pointer)
    if found is None:
        return None
    address, number = found
    if kind == "Bool":
        return number
    if kind == "String":
        return _string(heap, address, number)
    if number:  # The Integer is a large one.
        return None
    return struct.unpack_from(_FORMATS[kind], heap.memory.read(address + WORD, WORD))[0]


def _string(heap: Heap, address: int, number: int) -> str | None:
    text = ""
    while number:
        code, rest = _value(heap, heap.slot(address, 0), "Char"), heap.slot(address, 1)
        found = _constructor(heap, rest)
        if code is None or found is None or len(text) == _MAX_STRING:
            return None
        text += chr(code)
        address, number = found
    return text
