"""Gathers the functions that make up `Scanner` and `DwarfScanner` in haskell/backend.py."""

from __future__ import annotations

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.table_shapes import end_of_packages
from gdb_ext.haskell.x86_64 import register_flow
from gdb_ext.haskell.x86_64.code_references import (
    addresses_in,
    call_targets,
    is_straight,
    literal_call,
    may_move_sp,
    mentions,
    offsets_that_mention,
    up_to_collector_entry,
)
from gdb_ext.haskell.x86_64.patterns import X86Code
from gdb_ext.haskell.x86_64.registers import REGISTER_NAMES
from gdb_ext.haskell.x86_64.rowless_c import haskell_caller
from gdb_ext.haskell.x86_64.runtime_shapes import c_without_rows, runtime_symbols
from gdb_ext.haskell.x86_64.stores import store_before

__all__ = [
    "addresses_in", "argument_loads", "bits_used", "c_without_rows", "call_targets", "code_of",
    "end_of_packages", "haskell_caller", "is_straight", "literal_call", "may_move_sp",
    "mentions", "moved_registers", "offsets_that_mention", "registers_read",
    "runtime_symbols", "store_before", "up_to_collector_entry",
]  # fmt: skip


def code_of(elf: Elf) -> X86Code:
    return X86Code(elf)


# register_flow.py numbers registers as instructions do. Shared code knows them by name.


def registers_read(code: bytes) -> set[str]:
    return {REGISTER_NAMES[number] for number in register_flow.used_before_set(code)}


def bits_used(code: bytes, register: str) -> int:
    return register_flow.bits_used(code, REGISTER_NAMES.index(register))


def moved_registers(code: bytes) -> tuple[tuple[str, str | None], ...]:
    return tuple(
        (REGISTER_NAMES[number], None if home is None else REGISTER_NAMES[home])
        for number, home in register_flow.moved_registers(code)
    )


def argument_loads(slow_entry: bytes) -> tuple[tuple[int, str, bool], ...]:
    loads = register_flow.argument_loads(slow_entry)
    return tuple((slot, REGISTER_NAMES[number], is_single) for slot, number, is_single in loads)
