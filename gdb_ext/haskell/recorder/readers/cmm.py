"""Reads the Cmm that GHC makes from STG, before it is optimised. Its locals are STG's variables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.recorder.readers.core import NOTE, note_span
from gdb_ext.haskell.rts.layout import TAG_MASK

_PROCEDURE = re.compile(r"(?m)^[\[ ]?(\S+)\(\) \{ //")
_LOCAL = re.compile(r"\b_(\w+)::(\w+)")
_BLOCK = re.compile(r"(?m)^ +(\w+): //.*\n")
_NOTE = re.compile(NOTE)
_ASSIGNMENT = re.compile(r"(?m)^ +(?:_(\w+)::\w+|\w+\[Hp(?: - (\d+))?\]) =\s+([^;]*);")
_JUMP = re.compile(r"(?:goto|returns\s+to)\s+(\w+)")
_RETURN_ADDRESS = re.compile(rf"{NOTE}|\(young<(\w+)> \+ 8\)\] = |returns\s+to\s+(\w+)")
_OPERAND = r"(?:_(\w+)::\w+|\(?(-?[\d.e-]+)\)?(?: :: W\d+)?)"
_VALUE = re.compile(
    r"""(?P<copy>_(\w+)::\w+)$
    |(?P<register>[RDF]\d)$
    |(?P<stack>\w+\[\(old\ \+\ (\d+)\)\])$
    |(?P<load>\w+\[_(\w+)::\w+(?:\ \+\ (\d+))?\])$
    |(?P<heap>Hp(?:\ ([-+])\ (\d+))?)$
    |(?P<constant>-?\d+)(?:\ ::\ W\d+)?$""",
    re.VERBOSE,
)
_INFIX = re.compile(rf"{_OPERAND}\s+([-+*])\s+{_OPERAND}$")
_REAL = re.compile(rf"%MO_F_(Add|Sub|Mul|Quot)_W\d+\({_OPERAND},\s+{_OPERAND}\)$")
_REAL_OPERATORS = {"Add": "+", "Sub": "-", "Mul": "*", "Quot": "/"}
REAL_LITERAL = "#real"


class CmmOperand(Enum):
    """Where an assignment takes its value from. Each comment says what its operands are."""

    COPY = auto()  # A local.
    REGISTER = auto()  # A name such as R2.
    STACK = auto()  # The distance from the caller's frame, as `old + N`.
    LOAD = auto()  # A local, and an offset from it.
    HEAP = auto()  # An offset from Hp.
    OPERATION = auto()  # An operator, and two locals or constants. A constant is like `#12`.
    OTHER = auto()


class Assignment(NamedTuple):
    local: str
    source: CmmOperand
    name: str = ""
    number: int = 0
    operands: tuple[str, ...] = ()


class CmmBlock(NamedTuple):
    assignments: list[Assignment]
    stores: dict[int, str]  # What is written to new objects, by offset from Hp: a label or a local.
    successors: list[str]
    is_call: bool  # If so, the successor is where the call returns.
    checks_stack: bool


class CmmProcedure(NamedTuple):
    name: str
    is_thunk: bool
    tag: int  # The tag of the pointer to its own closure: a function's arity, if that is small.
    argument_bytes: int  # On the stack, with the return address.
    blocks: dict[str, CmmBlock]  # The entry comes first.
    representations: dict[str, str]  # By local.


def procedure_texts(dump: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the label of the entry and the text of each procedure."""
    _, *parts = _PROCEDURE.split(dump)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        if entry := _BLOCK.search(text):
            yield name.removesuffix("_entry"), entry[1], text.partition("\n\n")[0]


def locals_in(text: str) -> dict[str, str]:
    """Return the representation of each local that a procedure mentions."""
    return dict(_LOCAL.findall(text))


def calls_in(text: str) -> Iterator[tuple[str, str, int, int]]:
    """Yield the label that each call returns to, and the start of the last note before it."""
    for body in _BLOCK.split(text)[2::2]:
        note = None
        for match in _RETURN_ADDRESS.finditer(body):
            if match[1]:
                note = _NOTE.match(match[0])
            elif note:
                yield match[9] or match[10], note[1], *note_span(note)[:2]


def parse(name: str, text: str) -> CmmProcedure:
    head, *parts = _BLOCK.split(text)
    space = re.search(r"arg_space: (\d+)", head)
    if space is None or not parts:
        raise BadDataError(f"the Cmm of {name} is not of a form that is known")
    blocks = {label: _block(body) for label, body in zip(parts[::2], parts[1::2], strict=True)}
    is_thunk = re.search(r"\{\s*Thunk", head) is not None
    arity = re.search(r"arity: (\d+)", head)
    tag = int(arity[1]) if arity and int(arity[1]) <= TAG_MASK else 0
    return CmmProcedure(name, is_thunk, tag, int(space[1]), blocks, locals_in(text))


def _block(text: str) -> CmmBlock:
    assignments, stores = [], {}
    for local, offset, value in _ASSIGNMENT.findall(text):
        if local:
            assignments.append(_assignment(local, value))
        else:
            stored = _LOCAL.fullmatch(value)
            stores[-int(offset or 0)] = stored[1] if stored else value
    is_call = re.search(r"returns\s+to", text) is not None
    return CmmBlock(assignments, stores, _JUMP.findall(text), is_call, "<highSp>" in text)


def _assignment(local: str, value: str) -> Assignment:
    if match := _VALUE.match(value):
        if match["copy"]:
            return Assignment(local, CmmOperand.COPY, match[2])
        if match["register"]:
            return Assignment(local, CmmOperand.REGISTER, value)
        if match["stack"]:
            return Assignment(local, CmmOperand.STACK, number=int(match[5]))
        if match["load"]:
            return Assignment(local, CmmOperand.LOAD, match[7], int(match[8] or 0))
        if match["heap"]:
            return Assignment(
                local, CmmOperand.HEAP, number=int(f"{match[10] or ''}{match[11] or 0}")
            )
        return Assignment(local, CmmOperand.COPY, f"#{match['constant']}")
    if match := _INFIX.match(value):
        operands = match[1] or f"#{match[2]}", match[4] or f"#{match[5]}"
        return Assignment(local, CmmOperand.OPERATION, match[3], operands=operands)
    if match := _REAL.match(value):
        operands = match[2] or REAL_LITERAL, match[4] or REAL_LITERAL
        return Assignment(local, CmmOperand.OPERATION, _REAL_OPERATORS[match[1]], operands=operands)
    return Assignment(local, CmmOperand.OTHER)
