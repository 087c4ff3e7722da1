"""Gathers the functions that make up `Scanner` in haskell/backend.py, which documents them."""

from __future__ import annotations

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.aarch64.code_references import (
    addresses_in,
    call_targets,
    is_straight,
    literal_call,
    may_move_sp,
    offsets_that_mention,
    up_to_collector_entry,
)
from gdb_ext.haskell.aarch64.patterns import A64Code
from gdb_ext.haskell.aarch64.register_flow import bits_used, registers_read
from gdb_ext.haskell.aarch64.rowless_c import haskell_caller
from gdb_ext.haskell.aarch64.runtime_shapes import c_without_rows, runtime_symbols
from gdb_ext.haskell.aarch64.stores import store_before
from gdb_ext.haskell.table_shapes import end_of_packages

__all__ = [
    "addresses_in", "bits_used", "c_without_rows", "call_targets", "code_of", "end_of_packages",
    "haskell_caller", "is_straight", "literal_call", "may_move_sp", "offsets_that_mention",
    "registers_read", "runtime_symbols", "store_before", "up_to_collector_entry",
]  # fmt: skip


def code_of(elf: Elf) -> A64Code:
    return A64Code(elf)
