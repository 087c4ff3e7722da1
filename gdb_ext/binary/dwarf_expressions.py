"""Writes DWARF expressions, which are programs for a stack machine. See DWARF 4, section 2.5."""

from __future__ import annotations

import struct

from gdb_ext.binary import leb128

DEREF, DUP, DROP, SWAP = b"\x06", b"\x12", b"\x13", b"\x16"
AND, MINUS, OR, PLUS, SHIFT_LEFT, SHIFT_RIGHT = b"\x1a", b"\x1c", b"\x21", b"\x22", b"\x24", b"\x25"
TIMES, XOR = b"\x1e", b"\x27"
EQUAL, GREATER_OR_EQUAL, LESS = b"\x29", b"\x2a", b"\x2d"
STACK_VALUE = b"\x9f"  # What is on top is the value, and not its address.
_CONSTANT, _BRANCH, _SKIP, _LITERAL = 0x11, 0x28, 0x2F, 0x30
_REGISTER, _BASE_REGISTER, _PIECE, _DEREF_SIZE, _CALL = 0x90, 0x92, 0x93, 0x94, 0x99
_ADDRESS, _BIT_PIECE, _CONVERT, _REINTERPRET = 0x03, 0x9D, 0xA8, 0xA9
_OVER = b"\x14"
_LITERALS = range(32)


def constant(number: int) -> bytes:
    if number in _LITERALS:
        return bytes([_LITERAL + number])
    return bytes([_CONSTANT]) + leb128.encode_signed(number)


def address(linked_at: int) -> bytes:
    """Push an address, which the debugger relocates."""
    return struct.pack("<BQ", _ADDRESS, linked_at)


def plus(number: int) -> bytes:
    return constant(number) + PLUS if number else b""


def deref(size: int) -> bytes:
    return bytes([_DEREF_SIZE, size])


def in_register(register: int) -> bytes:
    """Return the location that is a register itself."""
    return bytes([_REGISTER, register])


def register_plus(register: int, offset: int = 0) -> bytes:
    """Push a register's value, plus an offset."""
    return bytes([_BASE_REGISTER, register]) + leb128.encode_signed(offset)


def piece(size: int) -> bytes:
    """Take the location on top as the value's next bytes. With none, they are optimised out."""
    return bytes([_PIECE]) + leb128.encode_unsigned(size)


def bit_piece(bits: int) -> bytes:
    return bytes([_BIT_PIECE, bits, 0])


def convert(base_type: int) -> bytes:
    """Convert the number on top to the type with that entry. This is from DWARF 5."""
    return bytes([_CONVERT]) + leb128.encode_unsigned(base_type)


def reinterpret(base_type: int = 0) -> bytes:
    """Give the bits on top another type of the same size, by default that of an address."""
    return bytes([_REINTERPRET]) + leb128.encode_unsigned(base_type)


def call(entry: int) -> bytes:
    """Run the expression of the entry at this offset in the unit."""
    return struct.pack("<BI", _CALL, entry)


def choice(if_true: bytes, if_zero: bytes = b"") -> bytes:
    """Pop a number. Run `if_zero` if it is zero, and otherwise `if_true`."""
    if if_true:
        if_zero += struct.pack("<Bh", _SKIP, len(if_true))
    return struct.pack("<Bh", _BRANCH, len(if_zero)) + if_zero + if_true


def repeat(step: bytes) -> bytes:
    """Run `step` on the number on top, as often as the one beneath it says, and drop that count."""
    counted = step + SWAP + constant(1) + MINUS + SWAP
    jump = struct.calcsize("<Bh")
    test = _OVER + struct.pack("<BhBh", _BRANCH, jump, _SKIP, len(counted) + jump)
    back = struct.pack("<Bh", _SKIP, -len(test + counted) - jump)
    return test + counted + back + SWAP + DROP


def is_within(numbers: range) -> bytes:
    """Replace the number on top with whether it is in a range."""
    at_least = constant(numbers.start) + GREATER_OR_EQUAL
    return DUP + at_least + SWAP + constant(numbers.stop) + LESS + AND
