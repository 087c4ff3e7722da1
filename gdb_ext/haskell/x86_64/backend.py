"""GHC's back end for x86-64. haskell/backend.py says what each part means."""

from __future__ import annotations

from gdb_ext.haskell.backend import Backend, DwarfScanner, Scanner
from gdb_ext.haskell.x86_64 import stg_run
from gdb_ext.haskell.x86_64.registers import STG


def _jump(start: int, target: int) -> bytes:
    return b"\xe9" + (target - start - 5).to_bytes(4, "little", signed=True)


def _load_scanner() -> Scanner:
    from gdb_ext.haskell.x86_64 import scanner

    return scanner


def _load_dwarf_scanner() -> DwarfScanner:
    from gdb_ext.haskell.x86_64 import scanner

    return scanner


BACKEND = Backend(
    STG,
    stg_run,
    code_alignment=8,
    jump=_jump,
    has_dwarf=True,
    load_scanner=_load_scanner,
    load_dwarf_scanner=_load_dwarf_scanner,
)
