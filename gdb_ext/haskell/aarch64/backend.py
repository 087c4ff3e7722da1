"""GHC's back end for AArch64. haskell/backend.py says what each part means."""

from __future__ import annotations

from gdb_ext.haskell.aarch64 import stg_run
from gdb_ext.haskell.aarch64.registers import STG
from gdb_ext.haskell.backend import Backend, Scanner

_B, _DISTANCE_MASK = 0x14000000, (1 << 26) - 1


def _jump(start: int, target: int) -> bytes:
    return (_B | (target - start) // 4 & _DISTANCE_MASK).to_bytes(4, "little")


def _load_scanner() -> Scanner:
    from gdb_ext.haskell.aarch64 import scanner

    return scanner


BACKEND = Backend(
    STG, stg_run, code_alignment=4, jump=_jump, has_dwarf=False, load_scanner=_load_scanner
)
