"""Routines for the Haskell code that has no debug data: from symbols, and the gaps between them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from gdb_ext.binary.elf import SHF_EXECINSTR, STT_FUNC, SYMBOL, Elf
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import (
    FRAME_LABELS,
    UNKNOWN_CODE,
    callback_through,
    code_in,
    shared_by,
)
from gdb_ext.haskell.rts.layout import FATAL_FUNCTIONS, SCHEDULER_ENTRIES
from gdb_ext.index.builder import Packed, Routine
from gdb_ext.index.schema import Origin

_PACKAGE_ORIGINS: dict[str | None, Origin] = {"rts": Origin.RUNTIME, "": Origin.PROGRAM}
# Anything less between two routines is just padding and the second one's info table.
SMALLEST_GAP = 32
CODE_SUFFIXES = ("_info", "_slow")  # Of the symbols of procedures.
_ALWAYS_NEEDED = (
    *SCHEDULER_ENTRIES,
    "main",
    "_start",
    "stg_raisezh",
    "raiseAsync",
    *FATAL_FUNCTIONS,
    "stg_BLACKHOLE_info",
)
# The start-up functions of the C library have neither a size nor unwind rows.
_UNSIZED_FUNCTION = 64


class Extent(NamedTuple):
    """A range of code whose owner is known; C code has no routine."""

    start: int
    end: int
    routine: Routine | None = None
    package: str | None = None
    module: str = ""


class StrippedRuntime(NamedTuple):
    """What the machine code tells of a runtime that has no symbols."""

    after: int  # Haskell code that starts beyond this is the runtime's; zero if that is not known.
    symbols: dict[str, int]


class SymbolReader:
    """Call `read` first, and then `complete` with the routines that have debug data."""

    def __init__(self, elf: Elf, symbols: Elf, code: Code, runtime: StrippedRuntime) -> None:
        self.sharers: dict[int, set[str]] = {}  # The functions that a linker folded together.
        self._runtime = runtime
        self.other_names: set[str] = set()  # The names of all the symbols that are not Haskell's.
        self.noted: dict[str, tuple[int, int] | None] = dict.fromkeys(_ALWAYS_NEEDED)
        self._elf = elf
        self._symbols = symbols
        self._code = code
        self._extents: list[Extent] = []
        self._haskell: dict[int, tuple[int, str, demangle.Symbol]] = {}  # Size and symbol.
        self._names: dict[int, str] = {}
        self._targets: dict[int, int] = {}

    def read(self, c_code: Iterable[tuple[int, int]]) -> None:
        self._extents = [Extent(start, end) for start, end in c_code]
        c_starts = {extent.start for extent in self._extents}
        scanner = backend_for(self._code.arch).scanner
        if self._runtime.after and scanner:
            with_rows = [(extent.start, extent.end) for extent in self._extents]
            without_rows = scanner.c_without_rows(self._elf, self._runtime.after, with_rows)
            self._extents += [Extent(start, end) for start, end in without_rows]
        table, raw_names = self._symbols.symbol_tables()
        strings = raw_names.decode("latin-1")
        sections = enumerate(self._symbols.all_sections)
        executable = {number for number, section in sections if section.flags & SHF_EXECINSTR}
        for name_at, kind, _, section, address, size in SYMBOL.iter_unpack(table):
            name = strings[name_at : strings.find("\0", name_at)]
            if name in self.noted and section:
                self.noted[name] = self.noted[name] or (address, size)
            if section not in executable or address in c_starts:
                if section in executable and (wrapper := demangle.wrapper_import(name)):
                    self._add_c(address, size, callback_through(wrapper))
                elif not name.endswith(("_closure", "_bytes")):
                    self.other_names.add(name.partition("@")[0])
            elif size and name.endswith(CODE_SUFFIXES) and (symbol := demangle.parse_symbol(name)):
                if address in self._haskell:
                    both = map(demangle.demangle, (name, self._haskell[address][1]))
                    self.sharers.setdefault(address, set()).update(filter(None, both))
                self._haskell[address] = size, name, symbol
            elif size and name.startswith(("stg_", "__stg_")):
                self._add_runtime(name, address, size)
            elif kind & 15 == STT_FUNC and not name.endswith("_info"):
                self.other_names.add(name)
                # `frame_dummy` has no size, and Haskell code may follow it at once.
                if size or name != "frame_dummy":
                    self._extents.append(Extent(address, address + (size or _UNSIZED_FUNCTION)))
        # musl's _start has no unwind rows. gdb would end a backtrace in a routine that began there.
        entry = self._elf.entry
        if self._runtime.after and not self.noted["_start"] and entry not in c_starts:
            self._extents.append(Extent(entry, entry + _UNSIZED_FUNCTION))
        for name, address in self._runtime.symbols.items():
            self._add_runtime(name, address, 1)
        self._name_symbols(raw_names)
        self._choose_targets()

    def add_recognised(self, name: str, address: int, size: int) -> None:
        """Add a C function that has lost its symbol."""
        self.noted[name] = address, size
        self._add_c(address, size, name)

    def named_at(self, address: int) -> tuple[str, str]:
        """Return the symbol and the source name of a procedure; both are empty if it has none."""
        if address not in self._haskell:
            return "", ""
        return self._haskell[address][1], self._names[address]

    def matching(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the addresses of the procedures whose symbols match."""
        return [
            address for address, (_, name, _) in self._haskell.items() if pattern.fullmatch(name)
        ]

    def _add_runtime(self, name: str, address: int, size: int) -> None:
        # gdb looks a caller up one byte before its return address.
        start = address - 1 if name.endswith("_info") else address
        routine = Routine(start, address, address + size, Origin.RUNTIME, name)
        routine.line_ranges.append((start, FRAME_LABELS.get(name, name), 0, 0))
        self._extents.append(Extent(start, routine.end, routine, "rts"))

    def _add_c(self, address: int, size: int, name: str) -> None:
        routine = Routine(address, address, address + size, Origin.FOREIGN)
        routine.line_ranges.append((address, name, 0, 0))
        self._extents.insert(0, Extent(address, routine.end, routine))  # Before its unwind entry.

    def _name_symbols(self, strings: bytes) -> None:
        classes, dictionaries = demangle.classes_in(strings), demangle.dictionaries_in(strings)
        for address, (_, _, symbol) in self._haskell.items():
            binding = demangle.binding_name(
                symbol.name, classes, dictionaries.get(symbol.module, ())
            )
            self._names[address] = demangle.qualified(symbol.module, binding)
        # If `f` only jumps to `f1`, then `f1` is the compiler's piece of `f`.
        for address, (size, _, symbol) in self._haskell.items():
            target = self._code.jump_target(address) if size <= self._code.jump_size else 0
            if target in self._haskell:
                piece = self._haskell[target][2]
                if piece.module == symbol.module and piece.name.removeprefix(symbol.name).isdigit():
                    self._names[target] = self._names[address]
        for address, (size, name, symbol) in self._haskell.items():
            origin = Origin.LIBRARY if symbol.package else Origin.PROGRAM
            start = address if symbol.suffix == "slow" else address - 1
            routine = Routine(start, address, address + size, origin, name)
            sharers = sorted(self.sharers.get(address, ()))
            shown = shared_by(sharers) if len(sharers) > 1 else self._names[address]
            routine.line_ranges.append((start, shown, 0, 0))
            self._extents.append(Extent(start, routine.end, routine, symbol.package, symbol.module))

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
                    and self._code.jump_target(address) not in copies
                ]
            for address in copies:
                end = address + self._haskell[address][0]
                self._targets[address] = self._code.after_checks(address, address, end)

    def complete(self, known: list[Extent]) -> list[Routine]:
        """Return all the routines of the binary, given those with debug data."""
        # The sort is stable, so at one address the routine with debug data comes first, and wins.
        extents = sorted([*known, *self._extents], key=itemgetter(0))
        routines: list[Routine] = []
        for section in self._elf.all_sections:
            if section.flags & SHF_EXECINSTR and section.name.startswith(".text"):
                start, end = section.address, section.address + section.size
                inside = [extent for extent in extents if start - 1 <= extent.start < end]
                bounded = [Extent(start, start), *inside, Extent(end, end)]
                routines += _fill_gaps(bounded, self._runtime.after or end)
        return routines

    def targets(self, routines: Packed) -> Iterator[tuple[int, str, int]]:
        """Yield each routine that a call to a binding reaches once, its name, and where to stop."""
        targets, line_ranges = self._targets, routines.line_range_addresses
        starts = routines.starts
        for number, entry in enumerate(routines.entries):
            if entry in targets:
                name = routines.line_range_names[bisect_left(line_ranges, starts[number])]
                yield number, name, targets[entry]


def _workers_of(name: str) -> tuple[str, str]:
    return "$w" + name, "$w" + name.rstrip("0123456789")


def _fill_gaps(extents: list[Extent], runtime_after: int) -> Iterator[Routine]:
    """Yield the routines of sorted extents without overlaps, and a routine for each gap."""
    before = extents[0]
    pending: Routine | None = None
    for extent in extents[1:]:
        if pending is not None:
            if extent.start <= pending.entry:
                continue
            gap = extent.start - pending.end
            if gap < 0:
                pending.line_ranges = [
                    line_range for line_range in pending.line_ranges if line_range[0] < extent.start
                ]
            if gap < 0 or (gap < SMALLEST_GAP and extent.routine is not None):
                pending.end = extent.start
            yield pending
        elif extent.routine is None and extent.end <= before.end:
            continue  # This extent is within the previous C function.
        reached = pending.end if pending is not None else before.end
        if extent.start - reached >= SMALLEST_GAP:
            yield _gap(reached, before, extent, is_runtime=reached > runtime_after)
        before, pending = extent, extent.routine
    if pending is not None:
        yield pending


def _gap(start: int, before: Extent, after: Extent, is_runtime: bool) -> Routine:
    """Return a routine for code without symbols.

    The routine is named only after its module or package, whose code the linker keeps together.
    """
    package = before.package if before.package == after.package else None
    if is_runtime:
        package = "rts"
    if package is not None and before.module and before.module == after.module:
        name = code_in(demangle.familiar_module(before.module))
    else:
        name = code_in(f"package {package}") if package else UNKNOWN_CODE
    routine = Routine(start, start, after.start, _PACKAGE_ORIGINS.get(package, Origin.LIBRARY))
    routine.line_ranges.append((start, name, 0, 0))
    if before.routine and after.routine and before.routine.group == after.routine.group:
        routine.group = before.routine.group
    return routine
