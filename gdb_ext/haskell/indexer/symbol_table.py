"""Routines and targets for one part's symbols, which stand for code that has no debug data."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container
from functools import cache

from gdb_ext.binary.elf import STT_FUNC
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.code_symbols import CODE_SUFFIXES, Symbols
from gdb_ext.haskell.indexer.gaps import Extent
from gdb_ext.haskell.indexer.other_code import UNSIZED_FUNCTION
from gdb_ext.haskell.indexer.unit_headers import is_library
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import FRAME_LABELS, callback_through, shared_by
from gdb_ext.index.builder import Routine
from gdb_ext.index.reuse import AskedSet, Inquiry
from gdb_ext.index.schema import Origin


def runtime_extent(name: str, address: int, end: int) -> Extent:
    # gdb looks a caller up one byte before its return address.
    start = address - 1 if name.endswith("_info") else address
    routine = Routine(start, address, end, Origin.RUNTIME, name)
    routine.line_ranges.append((start, FRAME_LABELS.get(name, name), 0, 0))
    return Extent(start, end, routine, "rts")


def named_c_extent(name: str, address: int, end: int) -> Extent:
    routine = Routine(address, address, end, Origin.FOREIGN)
    routine.line_ranges.append((address, name, 0, 0))
    return Extent(address, end, routine)


class SymbolReader:
    def __init__(
        self, binary: Binary, symbols: Symbols, c_starts: Container[int], inquiry: Inquiry
    ) -> None:
        """`c_starts` are the functions that have unwind rows."""
        self.wrappers: list[Extent] = []  # C functions that we rename.
        self.extents: list[Extent] = []
        self.targets: dict[int, int] = {}  # Where `break` stops, by the procedure's entry.
        self._code = binary.code
        self._sharers = binary.symbols.sharers
        self._inquiry = inquiry
        self._haskell: dict[int, tuple[int, str, demangle.Symbol]] = {}  # Size and symbol.
        self._names: dict[int, str] = {}
        for address, size, kind, name in zip(*symbols, strict=True):
            if address in c_starts:
                if wrapper := demangle.wrapper_import(name):
                    shown = callback_through(wrapper)
                    self.wrappers.append(named_c_extent(shown, address, address + size))
            elif size and name.endswith(CODE_SUFFIXES) and (symbol := demangle.parse_symbol(name)):
                self._haskell[address] = size, name, symbol
            elif size and name.startswith(("stg_", "__stg_")):
                self.extents.append(runtime_extent(name, address, address + size))
            # `frame_dummy` has no size, and Haskell code may follow it at once.
            elif kind & 15 == STT_FUNC and not name.endswith("_info"):
                if size or name != "frame_dummy":
                    self.extents.append(Extent(address, address + (size or UNSIZED_FUNCTION)))
        self._name_symbols()
        self._add_procedures()
        self._choose_targets()

    def named_at(self, address: int) -> tuple[str, str]:
        """Return the symbol and the source name of a procedure; both are empty if it has none."""
        if address not in self._haskell:
            return "", ""
        return self._haskell[address][1], self._names[address]

    def changeable(self) -> list[tuple[int, int]]:
        """Return the entry and size of each procedure that is not an installed library's."""
        is_installed = cache(lambda prefix: is_library(demangle.unit_of(prefix)))
        return [
            (address, size)
            for address, (size, name, symbol) in self._haskell.items()
            if not (symbol.package and is_installed(name.partition("_")[0]))
        ]

    def matching(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the addresses of the procedures whose symbols match."""
        return [
            address for address, (_, name, _) in self._haskell.items() if pattern.fullmatch(name)
        ]

    def _name_symbols(self) -> None:
        classes = AskedSet(self._inquiry, "class")
        for address, (_, name, symbol) in self._haskell.items():
            dictionaries: Container[str] = ()
            if "$f" in symbol.name:
                prefix = demangle.module_prefix(name, symbol)
                dictionaries = AskedSet(self._inquiry, "dictionary", prefix)
            binding = demangle.binding_name(symbol.name, classes, dictionaries)
            self._names[address] = demangle.qualified(symbol.module, binding)
        # If `f` only jumps to `f1`, then `f1` is the compiler's piece of `f`.
        for address, (size, _, symbol) in self._haskell.items():
            target = self._jump_within(address) if size <= self._code.jump_size else 0
            if target:
                piece = self._haskell[target][2]
                if piece.module == symbol.module and piece.name.removeprefix(symbol.name).isdigit():
                    self._names[target] = self._names[address]

    def _jump_within(self, address: int) -> int:
        """Return the procedure of this part that another starts by jumping to, or zero."""
        target = self._code.jump_target(address)
        return target if target in self._haskell else 0

    def _add_procedures(self) -> None:
        for address, (size, name, symbol) in self._haskell.items():
            origin = Origin.LIBRARY if symbol.package else Origin.PROGRAM
            start = address if symbol.suffix == "slow" else address - 1
            routine = Routine(start, address, address + size, origin, name)
            sharers = self._sharers.get(address, ())
            shown = shared_by(sorted(sharers)) if len(sharers) > 1 else self._names[address]
            routine.line_ranges.append((start, shown, 0, 0))
            self.extents.append(Extent(start, routine.end, routine, symbol.package, symbol.module))

    def _choose_targets(self) -> None:
        """Of the routines that share a name, choose those that a call reaches once."""
        by_name: dict[str, list[int]] = defaultdict(list)
        for address, name in self._names.items():
            if self._haskell[address][2].suffix == "info":
                by_name[name].append(address)
        for copies in by_name.values():
            if len(copies) > 1:
                symbols = {self._haskell[address][2].name for address in copies}
                copies = [
                    address
                    for address in copies
                    if symbols.isdisjoint(_workers_of(self._haskell[address][2].name))
                    and self._jump_within(address) not in copies
                ]
            for address in copies:
                end = address + self._haskell[address][0]
                self.targets[address] = self._code.after_checks(address, address, end)


def _workers_of(name: str) -> tuple[str, str]:
    return "$w" + name, "$w" + name.rstrip("0123456789")
