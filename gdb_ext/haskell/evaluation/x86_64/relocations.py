"""The relocations and the few instructions that linker.py needs. See the x86-64 psABI."""

from __future__ import annotations

import struct

from gdb_ext.haskell.evaluation.relocating import Relocation

REACH = 1 << 31
_ADDRESS, _NEAR = struct.Struct("<q"), struct.Struct("<i")
_THROUGH_TABLE = Relocation(_NEAR, is_relative=True, is_indirect=True)
RELOCATIONS = {
    1: Relocation(_ADDRESS, is_relative=False),  # R_X86_64_64
    2: Relocation(_NEAR, is_relative=True),  # PC32
    4: Relocation(_NEAR, is_relative=True, is_call=True),  # PLT32
    6: Relocation(_ADDRESS, is_relative=False),  # GLOB_DAT
    7: Relocation(_ADDRESS, is_relative=False),  # JUMP_SLOT
    8: Relocation(_ADDRESS, is_relative=False),  # RELATIVE, whose symbol is the library's start
    9: _THROUGH_TABLE,  # GOTPCREL
    10: Relocation(struct.Struct("<I"), is_relative=False),  # 32
    11: Relocation(_NEAR, is_relative=False),  # 32S
    24: Relocation(_ADDRESS, is_relative=True),  # PC64
    41: _THROUGH_TABLE,  # GOTPCRELX
    42: _THROUGH_TABLE,  # REX_GOTPCRELX
}
# mov $-1,%eax; syscall. It fits in the eight bytes that any Haskell function has.
REFUSED_CALL = bytes.fromhex("b8ffffffff 0f05")


def far_jump(target: int) -> bytes:
    return bytes.fromhex("ff2500000000") + _ADDRESS.pack(target)  # jmp *0(%rip)


def resolving_jump(resolver: int) -> bytes:
    """Return code that asks an indirect function's resolver, and jumps to its answer."""
    save, restore = "57 56 52 51 4150 4151 50", "59 4159 4158 59 5a 5e 5f"
    call = bytes.fromhex("48b8") + _ADDRESS.pack(resolver) + bytes.fromhex("ffd0")
    return bytes.fromhex(save) + call + bytes.fromhex(f"{restore} ffe0")
