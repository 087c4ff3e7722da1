"""Decodes the instruction that has just triggered a hardware watchpoint.

The processor stops before the store, and gdb steps over it, so the pc is just after.
"""

from __future__ import annotations

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.decoder import field, signed_field
from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.backend import Store
from gdb_ext.haskell.rts.layout import WORD

_WORD_MASK = (1 << 64) - 1


def store_before(code: bytes, registers: Registers, address: int) -> Store | None:
    word = int.from_bytes(code[-a64.SIZE :], "little")

    def value(low: int) -> int:
        return registers.get(f"x{field(word, low, 5)}", 0)  # Number 31 is the zero register.

    def is_target(offset: int) -> bool:
        return value(5) + offset & _WORD_MASK == address

    if (offset := _plain_offset(word, value(16))) is not None:
        return Store(new=value(0)) if is_target(offset) else None
    if word & 0xFE400000 == 0xA8000000:  # stp. If it writes its base back first, that is the place.
        offset = WORD * signed_field(word, 15, 7)
        offset = (offset, -offset, offset, 0)[field(word, 23, 2)]
        if is_target(offset) or is_target(offset + WORD):
            return Store(new=value(0 if is_target(offset) else 10))
    if not is_target(0):
        return None
    if word & 0xFFE07C00 == 0xC8007C00:  # stxr and stlxr, which set a register if they fail.
        return Store(new=value(0), has_failed=bool(value(16) & 1))
    if word & 0xFF20FC00 == 0xF8208000:  # swp.
        return Store(old=value(0), new=value(16) if field(word, 16, 5) != field(word, 0, 5) else 0)
    if word & 0xFFA07C00 == 0xC8A07C00:  # cas, whose registers do not say whether it stored.
        return Store(old=value(16))
    return None


def _plain_offset(word: int, index: int) -> int | None:
    """Return where a 64-bit `str`, `stur` or `stlr` stored, from its base as that is now."""
    if word & 0xFFC00000 == 0xF9000000:
        return WORD * field(word, 10, 12)
    if word & 0xFFE00000 == 0xF8000000:
        offset = signed_field(word, 12, 9)
        return (offset, -offset, offset, 0)[field(word, 10, 2)]
    if word & 0xFFE0EC00 == 0xF8206800:
        return index * WORD if field(word, 12, 1) else index
    return 0 if word & 0xFFFFFC00 == 0xC89FFC00 else None
