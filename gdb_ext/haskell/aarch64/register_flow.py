"""Says which registers an instruction reads and writes, and follows them in straight-line code.

The classes of instructions are those of the Arm Architecture Reference Manual, section C4.1.
Registers go by number here: x0 to x30 are 0 to 30, and v0 to v31 start at `VECTOR`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.decoder import field

VECTOR = 32
_ZERO_OR_SP = 31
_NOP = 0xD503201F
_EXTENSIONS = {7: 8, 15: 16, 31: 32}  # The width that sxtb, uxth and so on keep, by `imms`.


class RegisterUse(NamedTuple):
    """What one instruction does to the registers, other than sp and the flags."""

    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()


def name_of(number: int) -> str:
    return f"x{number}" if number < VECTOR else f"v{number - VECTOR}"


def number_of(name: str) -> int:
    return int(name[1:]) + VECTOR * name.startswith("v")


@lru_cache(maxsize=1 << 14)
def effect(word: int) -> RegisterUse | None:
    """Return what an instruction does; None for a jump, a call, and any that GHC does not emit."""
    if word & 0x1C000000 == 0x10000000:
        use = _with_constant(word)
    elif word & 0x1C000000 == 0x14000000:
        use = _branch_or_system(word)
    elif word & 0x0A000000 == 0x08000000:
        use = _load_or_store(word)
    elif word & 0x0E000000 == 0x0A000000:
        use = _on_registers(word)
    else:
        use = _on_reals(word)
    if use is None:
        return None
    reads, writes = (tuple(number for number in part if number != _ZERO_OR_SP) for part in use)
    return RegisterUse(reads, writes)


def _operands(word: int) -> tuple[int, int, int, int]:
    """Return the fields that the manual calls Rd or Rt, Rn, Rm or Rs, and Ra or Rt2."""
    return field(word, 0, 5), field(word, 5, 5), field(word, 16, 5), field(word, 10, 5)


def _with_constant(word: int) -> RegisterUse | None:
    result, first, second, _ = _operands(word)
    kind, operation = field(word, 23, 3), field(word, 29, 2)
    if kind < 2:  # adr and adrp.
        return RegisterUse((), (result,))
    if kind == 5:  # Of the wide moves, movk keeps the other bits.
        return RegisterUse((result,) if operation == 3 else (), (result,))
    if kind == 6 and operation == 1:  # So does bfm.
        return RegisterUse((first, result), (result,))
    return RegisterUse((first, second) if kind == 7 else (first,), (result,))


def _branch_or_system(word: int) -> RegisterUse | None:
    if a64.branch_distance(word) is not None:
        return RegisterUse(() if word >> 24 == 0x54 else (field(word, 0, 5),))
    is_barrier = word & 0xFFFFF01F == 0xD503301F
    return RegisterUse() if is_barrier or word == _NOP else None


def _load_or_store(word: int) -> RegisterUse | None:
    value, base, index, other = _operands(word)
    bank = VECTOR * field(word, 26, 1)
    values, address = [value + bank], [base]
    is_load, moves_base = bool(field(word, 22, 1)), False
    if word & 0x3A000000 == 0x28000000:  # A pair.
        values.append(other + bank)
        moves_base = bool(field(word, 23, 1))
    elif word & 0x3A000000 == 0x38000000:
        is_load = is_load or (not bank and bool(field(word, 23, 1)))  # It extends the sign.
        if word & 0x01200C00 == 0x00200800:
            address.append(index)
        elif word & 0x01200000 == 0x00200000:  # An atomic operation.
            return None
        moves_base = word & 0x01200400 == 0x00000400
    elif word & 0x3FA00000 != 0x08800000:  # Neither ldar nor stlr.
        return None
    moved = (base,) if moves_base else ()
    if is_load:
        return RegisterUse(tuple(address), (*values, *moved))
    return RegisterUse((*values, *address), moved)


def _on_registers(word: int) -> RegisterUse | None:
    result, first, second, third = _operands(word)
    if word & 0x1F400000 == 0x1B000000:  # A product and a sum.
        return RegisterUse((first, second, third), (result,))
    if word & 0x5FE00000 == 0x5AC00000:  # rbit, rev, clz and the like.
        return RegisterUse((first,), (result,))
    if word & 0x1FE00000 == 0x1A400000:  # A conditional comparison, perhaps with a constant.
        return RegisterUse((first,) if field(word, 11, 1) else (first, second))
    return RegisterUse((first, second), (result,))


def _on_reals(word: int) -> RegisterUse | None:
    result, first, second, third = (number + VECTOR for number in _operands(word))
    if word & 0x7F000000 == 0x1F000000:  # A fused product and sum.
        return RegisterUse((first, second, third), (result,))
    if word & 0xBFE0FC00 == 0x0EA01C00:  # A vector's orr, which is its mov.
        return RegisterUse((first, second), (result,))
    if word & 0x7F200000 != 0x1E200000:
        return None
    if not field(word, 10, 6):  # To or from a general register.
        if field(word, 16, 3) in (2, 3, 7):
            return RegisterUse((first - VECTOR,), (result,))
        return RegisterUse((first,), (result - VECTOR,))
    if field(word, 10, 5) == 0b10000:  # One operand.
        return RegisterUse((first,), (result,))
    if field(word, 10, 4) == 0b1000:  # A comparison, perhaps with zero.
        return RegisterUse((first,) if field(word, 3, 1) else (first, second))
    if field(word, 10, 3) == 0b100:  # A constant.
        return RegisterUse((), (result,))
    is_comparison = field(word, 10, 2) == 0b01
    return RegisterUse((first, second), () if is_comparison else (result,))


def straight_line(code: bytes) -> Iterator[tuple[int, RegisterUse]]:
    """Yield the instructions from the start, past branches, up to one whose effect is not known."""
    for word in a64.instructions(code):
        if (use := effect(word)) is None:
            return
        yield word, use


def registers_read(code: bytes) -> set[str]:
    used: set[int] = set()
    overwritten: set[int] = set()
    for _, use in straight_line(code):
        used.update(number for number in use.reads if number not in overwritten)
        overwritten.update(use.writes)
    return set(map(name_of, used))


def bits_used(code: bytes, register: str) -> int:
    """Return the width at which code first extends, compares or stores a register, or zero.

    Only a comparison shows that all 64 bits count, because GHC copies narrow values whole. It
    starts most blocks by copying their arguments, so copies are followed.
    """
    holders = {number_of(register)}
    for word, use in straight_line(code):
        if holders.intersection(use.reads) and (width := _width(word, holders)):
            return width
        copy = a64.copied_register(word)
        if copy and copy[1] in holders:
            holders.add(copy[0])
        else:
            holders.difference_update(use.writes)
    return 0


def _width(word: int, holders: set[int]) -> int:
    if word & 0x3F3F0000 == 0x13000000:  # An sbfm or ubfm from bit zero.
        return _EXTENSIONS.get(field(word, 10, 6), 0)
    if word & 0x3EC00000 == 0x38000000 and field(word, 0, 5) in holders:  # A store.
        return (8 << (word >> 30)) % 64
    is_wide_comparison = word & 0xBF80001F == 0xB100001F or a64.compared_registers(word)
    return 64 if is_wide_comparison else 0
