"""Follows values through registers in straight-line code, to find arguments and results.

Registers go by their numbers in instructions here: their indices in `REGISTER_NAMES`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import ESCAPE, NO_REGISTER, InstructionShape
from gdb_ext.arch.x86_64.description import XMM
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.x86_64.registers import REGISTER_NAMES, STG

STACK_POINTER = REGISTER_NAMES.index(STG.sp)
_WORD_ARGUMENTS = tuple(map(REGISTER_NAMES.index, STG.arguments))
_REAL_ARGUMENTS = tuple(map(REGISTER_NAMES.index, STG.reals))

_MOVE_REAL, _STORE_REAL, _MOVE_ALIGNED, _COMPARE_REALS = (ESCAPE + n for n in (16, 17, 40, 46))
_REAL_ARITHMETIC = {ESCAPE + code for code in (0x58, 0x59, 0x5C, 0x5E)}
_EXTENDED_BITS = {
    **dict.fromkeys((ESCAPE + 0xB6, ESCAPE + 0xBE), 8),
    **dict.fromkeys((ESCAPE + 0xB7, ESCAPE + 0xBF), 16),
    x86.SIGN_EXTEND: 32,
}
_XOR, _STORE_BYTE, _SHIFT, _TEST_BYTE, _SINGLE = 0x31, 0x88, 0xC1, 0xF6, 0xF3

_MOVES = {x86.LOAD, _MOVE_REAL, _MOVE_ALIGNED}
_SET_REGISTER = {*_MOVES, x86.LEA, *_EXTENDED_BITS}
_SET_OPERAND = {x86.STORE, _STORE_REAL}
_UPDATE_REGISTER = {0x03, 0x0B, 0x23, 0x2B, 0x33, ESCAPE + 0xAF, *_REAL_ARITHMETIC}
_UPDATE_OPERAND = {0x01, 0x09, 0x21, 0x29, _XOR}
_COMPARE = {0x39, 0x3B, 0x85, _COMPARE_REALS}
_WITH_CONSTANT = {*x86.WITH_CONSTANT, _SHIFT, x86.STORE_CONSTANT, _TEST_BYTE}
_ON_REALS = {_MOVE_REAL, _STORE_REAL, _MOVE_ALIGNED, _COMPARE_REALS, *_REAL_ARITHMETIC}
_KNOWN = _SET_REGISTER | _SET_OPERAND | _UPDATE_REGISTER | _UPDATE_OPERAND | _COMPARE
_COPY_OPCODE = re.compile(rb"[\x89\x8b\x10\x28]")


class RegisterUse(NamedTuple):
    """What one instruction does to the registers."""

    end: int  # The offset after the instruction.
    reads: tuple[int, ...] = ()
    writes: int | None = None
    is_copy: bool = False  # Whether it copies the one register that it reads.
    stack_offset: int | None = None  # Where it loads from, above Sp.
    is_single: bool = False  # Whether it moves a Float rather than a Double.


def straight_line(code: bytes) -> Iterator[RegisterUse]:
    """Yield the instructions from the start, past branches, up to one whose effect is not known."""
    at = 0
    while (shape := x86.try_decode(code, at)) and at + shape.size <= len(code):
        instruction = _effect(shape, code, at)
        if instruction is None:
            return
        yield instruction
        at = instruction.end


def _effect(shape: InstructionShape, code: bytes, at: int) -> RegisterUse | None:
    opcode, end = shape.opcode, at + shape.size
    if shape.is_exotic:
        return None
    if shape.flow == x86.BRANCH and opcode not in x86.LOOPS:
        return RegisterUse(end)
    if opcode == x86.LOAD_CONSTANT:
        return RegisterUse(end, writes=shape.direct)
    bank = XMM if opcode in _ON_REALS else 0
    direct = None if shape.direct == NO_REGISTER else shape.direct + bank
    address = tuple(part for part in (shape.base, shape.scaled) if 0 <= part < x86.RIP)
    sources = address if direct is None else (direct,)
    if opcode in _WITH_CONSTANT:
        operation = shape.register & 7
        if opcode == _TEST_BYTE and operation:  # The opcode is shared with arithmetic on bytes.
            return None
        only_reads = opcode == _TEST_BYTE or (
            opcode in x86.WITH_CONSTANT and operation == x86.COMPARE
        )
        reads = address if opcode == x86.STORE_CONSTANT else sources
        return RegisterUse(end, reads, None if only_reads else direct)
    if opcode not in _KNOWN:
        return None
    register = shape.register + bank
    is_whole_copy = direct is not None and (bool(bank) or shape.is_wide)
    if opcode in _SET_REGISTER:
        is_move = opcode in _MOVES
        is_from_stack = is_move and (shape.base, shape.scaled) == (STACK_POINTER, NO_REGISTER)
        offset = shape.displacement(code, at) if is_from_stack else None
        is_single = shape.prefix == _SINGLE
        return RegisterUse(end, sources, register, is_move and is_whole_copy, offset, is_single)
    if opcode in _SET_OPERAND:
        return RegisterUse(end, (register, *address), direct, is_whole_copy)
    if opcode == _XOR and direct == register:
        return RegisterUse(end, (), register)
    if opcode in _COMPARE:
        return RegisterUse(end, (register, *sources))
    return RegisterUse(
        end, (register, *sources), register if opcode in _UPDATE_REGISTER else direct
    )


def used_before_set(code: bytes) -> set[int]:
    """Return the registers whose values on entry the code is seen to use."""
    used: set[int] = set()
    overwritten: set[int | None] = set()
    for instruction in straight_line(code):
        used.update(register for register in instruction.reads if register not in overwritten)
        overwritten.add(instruction.writes)
    return used


def bits_used(code: bytes, register: int) -> int:
    """Return the width at which code first extends, compares or stores a register, or zero.

    Only a comparison shows that all 64 bits count, because GHC copies narrow values whole.
    """
    at = 0
    while (shape := x86.try_decode(code, at)) and not shape.is_exotic:
        if shape.direct == register and shape.opcode in _EXTENDED_BITS:
            return _EXTENDED_BITS[shape.opcode]
        if shape.register == register and shape.opcode == _STORE_BYTE:
            return 8
        if shape.register == register and shape.opcode == x86.STORE and not shape.is_wide:
            return 16 if shape.prefix else 32
        instruction = _effect(shape, code, at)
        if instruction is None or instruction.writes == register:
            break
        is_operand = register == shape.direct or (
            register == shape.register and shape.opcode in _COMPARE
        )
        is_comparison = shape.opcode in _COMPARE - _ON_REALS or (
            shape.opcode in x86.WITH_CONSTANT and shape.register & 7 == x86.COMPARE
        )
        if is_operand and is_comparison and shape.is_wide:
            return 64
        at = instruction.end
    return 0


def moved_registers(code: bytes) -> tuple[tuple[int, int | None], ...]:
    """For each register that the code disturbs, return where its value is now, or None if lost."""
    return _moved_registers(code) if _COPY_OPCODE.search(code) else ()


@lru_cache(maxsize=4096)
def _moved_registers(code: bytes) -> tuple[tuple[int, int | None], ...]:
    homes: dict[int, int | None] = {}
    for instruction in straight_line(code):
        target = instruction.writes
        if target is not None:
            owners = {homes.get(register, register): register for register in range(2 * XMM)}
            if target in owners:
                homes[owners[target]] = None
            if instruction.is_copy and instruction.reads[0] in owners:
                homes[owners[instruction.reads[0]]] = target
    return tuple(homes.items())


@lru_cache(maxsize=1024)
def argument_loads(slow_entry: bytes) -> tuple[tuple[int, int, bool], ...]:
    """Return the stack slot, the register and `is_single` of each argument of a function.

    A function's slow entry loads each argument from the stack into its register. That is the only
    record of which raw words are Doubles, and so travel in other registers.
    """
    held: dict[int, tuple[int, bool] | None] = {}
    for use in straight_line(slow_entry):
        if use.writes is not None and use.stack_offset is not None:
            held[use.writes] = use.stack_offset // WORD, use.is_single
        elif use.writes is not None:
            held[use.writes] = held.get(use.reads[0]) if use.is_copy else None
    registers = (*_WORD_ARGUMENTS, *_REAL_ARGUMENTS)
    loads = []
    last_slot, last_rank = -1, 0
    for rank, register in enumerate(registers):
        if load := held.get(register):
            slot, is_single = load
            # Registers are filled in order. A register out of order was used in passing.
            is_first = register in (_WORD_ARGUMENTS[0], _REAL_ARGUMENTS[0])
            if is_first or (slot > last_slot and rank == last_rank + 1):
                loads.append((slot, register, is_single))
            last_slot, last_rank = slot, rank
    return tuple(loads)
