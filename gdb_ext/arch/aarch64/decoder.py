"""Decodes the A64 instructions that branch, or that build a frame.

The encodings are those of the Arm Architecture Reference Manual, chapter C4. Every instruction is
one little-endian word, so code can be decoded from any aligned address.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

SIZE = 4
FRAME_POINTER, LINK, SP = 29, 30, 31  # Where an instruction cannot name sp, 31 is zero.


def instructions(code: bytes) -> Iterator[int]:
    """Yield the whole instructions in some code."""
    return (word for (word,) in struct.iter_unpack("<I", code[: len(code) // SIZE * SIZE]))


def field(word: int, low: int, width: int) -> int:
    return word >> low & (1 << width) - 1


def signed_field(word: int, low: int, width: int) -> int:
    value = field(word, low, width)
    return value - (value >> width - 1 << width)


def jump_distance(word: int) -> int | None:
    """Return how far a `b` goes."""
    return SIZE * signed_field(word, 0, 26) if word >> 26 == 0b000101 else None


def call_distance(word: int) -> int | None:
    """Return how far a `bl` goes."""
    return SIZE * signed_field(word, 0, 26) if word >> 26 == 0b100101 else None


def branch_distance(word: int) -> int | None:
    """Return how far a `b.cond`, `cbz`, `cbnz`, `tbz` or `tbnz` goes if it is taken."""
    if word >> 24 == 0x54 or field(word, 25, 6) == 0b011010:
        return SIZE * signed_field(word, 5, 19)
    return SIZE * signed_field(word, 5, 14) if field(word, 25, 6) == 0b011011 else None


def target_register(word: int) -> int | None:
    """Return where a `br`, `blr` or `ret` has its target, with or without a signature."""
    if word & 0xFE9F0000 != 0xD61F0000:
        return None
    is_signed_return = word & 0xFFFFFBFF == 0xD65F0BFF
    return LINK if is_signed_return else field(word, 5, 5)


def is_indirect_call(word: int) -> bool:
    return word & 0xFEFF0000 == 0xD63F0000


def is_sequential(word: int) -> bool:
    """Return whether the next instruction always runs next."""
    ways = jump_distance, call_distance, branch_distance, target_register
    return all(way(word) is None for way in ways)


def added_constant(word: int) -> tuple[int, int, int] | None:
    """Return the destination, source and addend of a 64-bit `add` or `sub` of a constant."""
    if word & 0xBF800000 != 0x91000000:
        return None
    amount = field(word, 10, 12) << 12 * field(word, 22, 1)
    return field(word, 0, 5), field(word, 5, 5), -amount if field(word, 30, 1) else amount


def stack_change(word: int) -> int | None:
    """Return what an instruction adds to sp; None if sp gets a value from another register."""
    if (added := added_constant(word)) and added[0] == SP:
        return added[2] if added[1] == SP else None
    if word & 0xBFE0001F == 0x8B20001F:  # An add or sub of a register, into sp.
        return None
    if field(word, 5, 5) != SP:
        return 0
    is_vector = field(word, 26, 1)
    if word & 0x3A800000 == 0x28800000:  # A load or store of a pair, which writes its base back.
        scale = 2 + (word >> 30 if is_vector else word >> 31)
        return signed_field(word, 15, 7) << scale
    return signed_field(word, 12, 9) if word & 0x3B200400 == 0x38000400 else 0


def frame_record_offset(word: int) -> int | None:
    """Return how far above sp an instruction points the frame pointer."""
    added = added_constant(word)
    return added[2] if added and added[:2] == (FRAME_POINTER, SP) else None


def page_of(word: int, address: int) -> int | None:
    """Return the page that an `adrp` at some address puts in its register."""
    if word & 0x9F000000 != 0x90000000:
        return None
    return (address >> 12) + (signed_field(word, 5, 19) << 2 | field(word, 29, 2)) << 12


def address_distance(word: int) -> int | None:
    """Return how far away the address is that an `adr` puts in its register."""
    if word & 0x9F000000 != 0x10000000:
        return None
    return signed_field(word, 5, 19) << 2 | field(word, 29, 2)


def loaded_word(word: int) -> tuple[int, int, int] | None:
    """Return the destination, base and offset of a 64-bit `ldr` or `ldur` with a fixed offset."""
    if word & 0xFFC00000 == 0xF9400000:
        return field(word, 0, 5), field(word, 5, 5), 8 * field(word, 10, 12)
    if word & 0xFFE00C00 == 0xF8400000:
        return field(word, 0, 5), field(word, 5, 5), signed_field(word, 12, 9)
    return None


def loaded_pair(word: int) -> tuple[int, int, int, int] | None:
    """Return the two destinations, base and offset of a 64-bit `ldp` that leaves its base alone."""
    if word & 0xFFC00000 != 0xA9400000:
        return None
    return field(word, 0, 5), field(word, 10, 5), field(word, 5, 5), 8 * signed_field(word, 15, 7)


def copied_register(word: int) -> tuple[int, int] | None:
    """Return the destination and source of a 64-bit `mov` between general registers."""
    return (field(word, 0, 5), field(word, 16, 5)) if word & 0xFFE0FFE0 == 0xAA0003E0 else None


def compared_registers(word: int) -> tuple[int, int] | None:
    """Return the operands of a 64-bit `cmp` of two registers."""
    return (field(word, 5, 5), field(word, 16, 5)) if word & 0xFFE0FC1F == 0xEB00001F else None


def veneer_target(code: bytes, start: int) -> int | None:
    """Return where code leads if it starts as a linker's veneer does: `adrp`, `add`, `br x16`."""
    if code[2 * SIZE : 3 * SIZE] != bytes.fromhex("00021fd6"):
        return None
    first, second = instructions(code[: 2 * SIZE])
    page, added = page_of(first, start), added_constant(second)
    return None if page is None or added is None else page + added[2]


def is_jump(word: int) -> bool:
    """Return whether an instruction is a `b`, `br` or `ret`, and so never leads to the next."""
    is_indirect = target_register(word) is not None and not is_indirect_call(word)
    return is_indirect or jump_distance(word) is not None


def is_call(word: int) -> bool:
    return call_distance(word) is not None or is_indirect_call(word)


def is_return(word: int) -> bool:
    return word & 0xFFFFF000 == 0xD65F0000
