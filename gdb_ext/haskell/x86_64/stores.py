"""Decodes the instruction that has just triggered a hardware watchpoint."""

from __future__ import annotations

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import ENCODED_REGISTERS, X86_64
from gdb_ext.haskell.backend import Store

_MOVE, _MOVE_CONSTANT, _EXCHANGE, _COMPARE_EXCHANGE = b"\x89", b"\xc7", b"\x87", b"\x0f\xb1"
_REX_WIDE, _REX_REGISTER, _REX_INDEX, _REX_BASE = 0x48, 4, 2, 1
_HAS_INDEX_BYTE, _NO_INDEX, _NO_BASE = 4, 4, 5
_DISPLACEMENT_SIZES = {0: 0, 1: 1, 2: 4}  # By the mode, for an operand in memory.
_ZERO_FLAG = 0x40
_SHORTEST = 3
_WORD_MASK = (1 << 64) - 1


def store_before(code: bytes, registers: Registers, address: int) -> Store | None:
    # Code cannot be decoded backwards. So each start is tried, until an operand is the address.
    for start in reversed(range(len(code) - _SHORTEST + 1)):
        if store := _store(code[start:], registers, address):
            return store
    return None


def _store(code: bytes, registers: Registers, address: int) -> Store | None:
    """Return what `code` did, if it is exactly one instruction that stores a word at `address`."""
    prefix, opcode = code[0], code[1:3] if code[1] == _COMPARE_EXCHANGE[0] else code[1:2]
    operands = code[1 + len(opcode) :]
    constant = b""
    if opcode == _MOVE_CONSTANT:
        operands, constant = operands[:-4], operands[-4:]
    if (
        prefix & 0xF8 != _REX_WIDE
        or not operands
        or _target(prefix, operands, registers) != address
    ):
        return None
    source = registers[_register(operands[0] >> 3, prefix & _REX_REGISTER)]
    if opcode == _MOVE:
        return Store(new=source)
    if opcode == _MOVE_CONSTANT:
        return Store(new=int.from_bytes(constant, "little", signed=True) & _WORD_MASK)
    if opcode == _EXCHANGE:
        return Store(old=source)
    if opcode == _COMPARE_EXCHANGE:  # If it fails, it writes back what was there.
        return Store(registers["rax"], source, not registers[X86_64.flags] & _ZERO_FLAG)
    return None


def _register(number: int, is_extended: int) -> str:
    return ENCODED_REGISTERS[number & 7 | (8 if is_extended else 0)]


def _target(prefix: int, operands: bytes, registers: Registers) -> int | None:
    """Return the address in a ModRM byte and what follows it; None if they are not just that."""
    mode, base, rest, indexed = operands[0] >> 6, operands[0] & 7, operands[1:], 0
    if base == _HAS_INDEX_BYTE:
        if not rest:
            return None
        scale, index, base, rest = rest[0] >> 6, rest[0] >> 3 & 7, rest[0] & 7, rest[1:]
        if index != _NO_INDEX or prefix & _REX_INDEX:
            indexed = registers[_register(index, prefix & _REX_INDEX)] << scale
    if len(rest) != _DISPLACEMENT_SIZES.get(mode) or (mode == 0 and base == _NO_BASE):
        return None
    displacement = int.from_bytes(rest, "little", signed=True)
    return registers[_register(base, prefix & _REX_BASE)] + indexed + displacement & _WORD_MASK
