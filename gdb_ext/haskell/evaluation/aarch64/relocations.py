"""The relocations and the few instructions that linker.py needs. See AAELF64, section 5.7."""

from __future__ import annotations

import struct
from functools import partial

from gdb_ext.haskell.evaluation.relocating import Relocation

REACH = 1 << 31  # That of an info table's offsets. An ADRP reaches twice as far.
_ADDRESS, _NEAR, _INSTRUCTION = struct.Struct("<q"), struct.Struct("<i"), struct.Struct("<I")
_PAGE_BITS = 12  # ADRP's, whatever the kernel's pages are.


def _fits(value: int, bits: int) -> bool:
    return -(1 << bits - 1) <= value < 1 << bits - 1


def _with_bits(instruction: int, value: int, lowest: int, bits: int) -> int:
    mask = (1 << bits) - 1 << lowest
    return instruction & ~mask | value << lowest & mask


def _word_offset(lowest: int, bits: int, instruction: int, target: int, at: int) -> int | None:
    words, rest = divmod(target - at, _INSTRUCTION.size)
    if rest or not _fits(words, bits):
        return None
    return _with_bits(instruction, words, lowest, bits)


def _split_offset(shift: int, instruction: int, target: int, at: int) -> int | None:
    """ADR and ADRP keep the lowest two bits apart from the rest."""
    distance = (target >> shift) - (at >> shift)
    if not _fits(distance, 21):
        return None
    return _with_bits(_with_bits(instruction, distance, 29, 2), distance >> 2, 5, 19)


def _page_offset(scale: int, instruction: int, target: int, at: int) -> int | None:
    offset, rest = divmod(target % (1 << _PAGE_BITS), scale)
    return None if rest else _with_bits(instruction, offset, 10, 12)


_IN_INSTRUCTION = partial(Relocation, _INSTRUCTION, is_relative=True)
_PAGE = _IN_INSTRUCTION(encode=partial(_split_offset, _PAGE_BITS))
# These count as relative, so that each is led to the same jump as its ADRP, if that is too far.
_IN_PAGE = {size: _IN_INSTRUCTION(encode=partial(_page_offset, size)) for size in (1, 2, 4, 8, 16)}
_NINETEEN_BITS = _IN_INSTRUCTION(encode=partial(_word_offset, 5, 19))
_BRANCH = _IN_INSTRUCTION(encode=partial(_word_offset, 0, 26), is_call=True, reach=1 << 27)
RELOCATIONS = {
    257: Relocation(_ADDRESS, is_relative=False),  # R_AARCH64_ABS64
    258: Relocation(struct.Struct("<I"), is_relative=False),  # ABS32
    260: Relocation(_ADDRESS, is_relative=True),  # PREL64
    261: Relocation(_NEAR, is_relative=True),  # PREL32
    273: _NINETEEN_BITS,  # LD_PREL_LO19
    274: _IN_INSTRUCTION(encode=partial(_split_offset, 0)),  # ADR_PREL_LO21
    275: _PAGE,  # ADR_PREL_PG_HI21
    277: _IN_PAGE[1],  # ADD_ABS_LO12_NC
    278: _IN_PAGE[1],  # LDST8_ABS_LO12_NC
    279: _IN_INSTRUCTION(encode=partial(_word_offset, 5, 14)),  # TSTBR14
    280: _NINETEEN_BITS,  # CONDBR19
    282: _BRANCH,  # JUMP26
    283: _BRANCH,  # CALL26
    284: _IN_PAGE[2],  # LDST16_ABS_LO12_NC
    285: _IN_PAGE[4],  # LDST32_ABS_LO12_NC
    286: _IN_PAGE[8],  # LDST64_ABS_LO12_NC
    299: _IN_PAGE[16],  # LDST128_ABS_LO12_NC
    311: _PAGE._replace(is_indirect=True),  # ADR_GOT_PAGE
    312: _IN_PAGE[8]._replace(is_indirect=True),  # LD64_GOT_LO12_NC
    1025: Relocation(_ADDRESS, is_relative=False),  # GLOB_DAT
    1026: Relocation(_ADDRESS, is_relative=False),  # JUMP_SLOT
    1027: Relocation(_ADDRESS, is_relative=False),  # RELATIVE, whose symbol is the library's start
}


def _code(*instructions: int) -> bytes:
    return b"".join(map(_INSTRUCTION.pack, instructions))


REFUSED_CALL = _code(0x92800008, 0xD4000001)  # mov x8, #-1; svc #0


def far_jump(target: int) -> bytes:
    """Return a veneer. AAPCS64 lets one use x16, which is none of GHC's registers either."""
    return _code(0x58000050, 0xD61F0200) + _ADDRESS.pack(target)  # ldr x16, .+8; br x16


def resolving_jump(resolver: int) -> bytes:
    """Return code that asks an indirect function's resolver, and jumps to its answer.

    The resolver is told of no optional feature, and so picks code that any processor can run.
    """
    pairs = [first | second << 10 for first, second in ((0, 1), (2, 3), (4, 5), (6, 7), (8, 30))]
    save = [0xA9BF03E0 | pair for pair in pairs]  # stp first, second, [sp, #-16]!
    restore = [0xA8C103E0 | pair for pair in reversed(pairs)]  # ldp first, second, [sp], #16
    # mov x0, #0; ldr x16, the word after the code; blr x16; mov x16, x0
    call = [0xD2800000, 0x58000010 | len(restore) + 4 << 5, 0xD63F0200, 0xAA0003F0]
    return _code(*save, *call, *restore, 0xD61F0200) + _ADDRESS.pack(resolver)  # br x16
