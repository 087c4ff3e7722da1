"""Decodes the plain x86-64 instructions of GHC's code, to follow values through registers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# Registers by their number in the instruction set; xmm registers follow the sixteen others.
RBX, RBP, RSI, RDI, R8, R9, R14, XMM = 3, 5, 6, 7, 8, 9, 14, 16
_DWARF_NUMBERS = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16), *range(17, 33))

_PREFIXES = re.compile(rb"([\x66\xf2\xf3]?)([\x40-\x4f]?)(\x0f?)", re.DOTALL)
_SET_REGISTER = frozenset((0x8B, 0x8D, 0x63, 0x110, 0x128, 0x1B6, 0x1B7, 0x1BE, 0x1BF))
_SET_OPERAND = frozenset((0x89, 0x111))
_UPDATE_REGISTER = frozenset((0x03, 0x0B, 0x23, 0x2B, 0x33, 0x1AF, 0x158, 0x159, 0x15C, 0x15E))
_UPDATE_OPERAND = frozenset((0x01, 0x09, 0x21, 0x29, 0x31))
_COMPARE = frozenset((0x39, 0x3B, 0x85, 0x12E))
_IMMEDIATE_SIZES = {0x81: 4, 0x83: 1, 0xC1: 1, 0xC7: 4, 0xF6: 1}
_XMM_OPCODES = frozenset((0x110, 0x111, 0x128, 0x12E, 0x158, 0x159, 0x15C, 0x15E))
_NO_INDEX = 4
_KNOWN = _SET_REGISTER | _SET_OPERAND | _UPDATE_REGISTER | _UPDATE_OPERAND | _COMPARE


class Instruction(NamedTuple):
    end: int
    reads: tuple[int, ...] = ()
    writes: int | None = None
    is_copy: bool = False  # Of the one register that it reads.
    stack_offset: int | None = None  # Where it loads from, above Sp.
    is_single: bool = False  # Whether it moves a Float rather than a Double.


def dwarf_number(register: int) -> int:
    return _DWARF_NUMBERS[register]


def straight_line(code: bytes) -> Iterator[Instruction]:
    """The instructions from the start, past branches not taken, up to one that is not plain."""
    at = 0
    try:
        while (instruction := _decode(code, at)) and instruction.end <= len(code):
            yield instruction
            at = instruction.end
    except IndexError:
        return


def _decode(code: bytes, at: int) -> Instruction | None:
    prefixes = _PREFIXES.match(code, at)
    assert prefixes is not None
    rex, at = prefixes[2][0] if prefixes[2] else 0, prefixes.end()
    opcode = code[at] | len(prefixes[3]) << 8
    wide_immediate = 2 if prefixes[1] == b"\x66" and not rex & 8 else 4
    if opcode >> 4 in (0x7, 0x18):
        return Instruction(at + (2 if opcode < 0x100 else 5))
    if opcode >> 3 == 0xB8 >> 3:
        return Instruction(
            at + 1 + (8 if rex & 8 else wide_immediate), writes=opcode & 7 | (rex & 1) << 3
        )
    if opcode not in _KNOWN and opcode not in _IMMEDIATE_SIZES:
        return None
    mode, register, operand = code[at + 1] >> 6, code[at + 1] >> 3 & 7, code[at + 1] & 7
    extension, at = register, at + 2
    if opcode == 0xF6 and extension:  # Not a test, but arithmetic on a byte.
        return None
    bank = XMM if opcode in _XMM_OPCODES else 0
    register |= (rex & 4) << 1 | bank
    direct: int | None = None
    address: tuple[int, ...] = ()
    size = (0, 1, 4, 0)[mode]
    if mode == 3:
        direct = operand | (rex & 1) << 3 | bank
    elif operand == 4:
        base, index = code[at] & 7 | (rex & 1) << 3, code[at] >> 3 & 7 | (rex & 2) << 2
        address = () if index == _NO_INDEX else (index,)
        if mode == 0 and base & 7 == 5:
            size = 4
        else:
            address = (base, *address)
        at += 1
    elif mode == 0 and operand == 5:
        size = 4
    else:
        address = (operand | (rex & 1) << 3,)
    displacement = int.from_bytes(code[at : at + size], "little", signed=True)
    end = at + size + min(_IMMEDIATE_SIZES.get(opcode, 0), wide_immediate)
    is_whole_copy = mode == 3 and bool(bank or rex & 8)
    sources = address if direct is None else (direct,)
    if opcode in _SET_REGISTER:
        is_move = opcode in (0x8B, 0x110, 0x128)
        offset = displacement if is_move and address == (RBP,) and operand == RBP else None
        return Instruction(
            end, sources, register, is_move and is_whole_copy, offset, prefixes[1] == b"\xf3"
        )
    if opcode in _SET_OPERAND:
        return Instruction(end, (register, *address), direct, is_whole_copy)
    if opcode in _IMMEDIATE_SIZES:
        only_reads = opcode == 0xF6 or (opcode in (0x81, 0x83) and extension == 7)
        return Instruction(
            end, address if opcode == 0xC7 else sources, None if only_reads else direct
        )
    if opcode == 0x31 and direct == register:
        return Instruction(end, (), register)
    written = None if opcode in _COMPARE else register if opcode in _UPDATE_REGISTER else direct
    return Instruction(end, (register, *sources), written)


def used_before_set(code: bytes) -> set[int]:
    """The registers whose values on entry the code is seen to use."""
    used: set[int] = set()
    overwritten: set[int | None] = set()
    for instruction in straight_line(code):
        used.update(register for register in instruction.reads if register not in overwritten)
        overwritten.add(instruction.writes)
    return used
