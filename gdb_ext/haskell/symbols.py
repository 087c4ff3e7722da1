"""Routines for the Haskell code that has no debug data: from symbols, and the gaps between them."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gdb_ext.binary.elf import SHF_EXECINSTR, STT_FUNC, SYMBOL, Elf
from gdb_ext.binary.index import Origin, Routine
from gdb_ext.haskell import names
from gdb_ext.haskell.code import Code
from gdb_ext.haskell.labels import FRAME_LABELS, UNKNOWN_CODE
from gdb_ext.haskell.layout import FRAMES
from gdb_ext.haskell.naming import code_in

_PACKAGE_ORIGINS: dict[str | None, Origin] = {"rts": Origin.RUNTIME, "": Origin.PROGRAM}
# Anything less between two routines is just padding and the second one's info table.
_SMALLEST_GAP = 32
# The start-up functions of the C library have neither a size nor unwind rows.
_UNSIZED_FUNCTION = 64


class Extent(NamedTuple):
    """A stretch of code whose owner is known; C code has no routine."""

    start: int
    end: int
    routine: Routine | None = None
    package: str | None = None
    module: str = ""


class SymbolReader:
    def __init__(self, elf: Elf, symbols: Elf, code: Code) -> None:
        self.classes = set(names.STANDARD_CLASSES)
        self.other_names: set[str] = set()
        self._elf = elf
        self._code = code
        self._haskell: dict[int, tuple[int, str, names.Symbol]] = {}
        self._runtime: dict[int, tuple[int, str]] = {}
        self._foreign: list[Extent] = []
        self._dictionaries: dict[str, set[str]] = defaultdict(set)
        self._read(symbols)

    def _read(self, symbols: Elf) -> None:
        table, raw_names = symbols.symbol_tables()
        strings = raw_names.decode("latin-1")
        sections = enumerate(symbols.all_sections)
        executable = {number for number, section in sections if section.flags & SHF_EXECINSTR}
        for name_at, kind, _, section, address, size in SYMBOL.iter_unpack(table):
            name = strings[name_at : strings.find("\0", name_at)]
            if section not in executable:
                if not name.endswith(("_closure", "_bytes")):
                    self.other_names.add(name.partition("@")[0])
                elif "_zdf" in name or "_zdtczqCZC" in name:
                    self._note_class(names.parse_symbol(name))
            elif name.endswith(("_info", "_slow")) and (symbol := names.parse_symbol(name)):
                self._haskell[address] = size, name, symbol
                if "_CZC" in name:
                    self._note_class(symbol)
            elif name.startswith(("stg_", "__stg_")) and size:
                self._runtime[address] = size, name
            elif kind & 15 == STT_FUNC and not name.endswith("_info"):
                self.other_names.add(name)
                if size or name != "frame_dummy":  # Haskell code may follow that one at once.
                    self._foreign.append(Extent(address, address + (size or _UNSIZED_FUNCTION)))

    def _note_class(self, symbol: names.Symbol | None) -> None:
        if symbol and symbol.name.startswith("$f"):
            self._dictionaries[symbol.module].add(symbol.name)
        elif symbol:
            self.classes.add(symbol.name.partition("C:")[2])

    def complete(self, known: list[Extent], foreign: Iterable[tuple[int, int]]) -> list[Routine]:
        """All the routines of the binary, given those with debug data and where C code is."""
        c_code = [Extent(start, end) for start, end in foreign]
        c_starts = {extent.start for extent in c_code}
        entries = {extent.routine.entry for extent in known if extent.routine}
        extents = [*known, *c_code, *self._foreign]
        extents += self._symbol_extents(entries | c_starts)
        extents.sort(key=lambda extent: extent.start)
        routines: list[Routine] = []
        for section in self._elf.all_sections:
            if section.flags & SHF_EXECINSTR and section.name.startswith(".text"):
                end = section.address + section.size
                inside = [each for each in extents if section.address - 1 <= each.start < end]
                routines += _fill_gaps(
                    [Extent(section.address, section.address), *inside, Extent(end, end)]
                )
        return routines

    def _symbol_extents(self, taken: set[int]) -> Iterator[Extent]:
        for address, (size, name) in self._runtime.items():
            if address not in taken:
                # gdb looks a caller up one byte before its return address.
                start = address - name.endswith("_info")
                routine = Routine(start, address, address + size, Origin.RUNTIME, name)
                is_frame = self._code.closure_type(address) in FRAMES
                routine.spots.append(
                    (start, FRAME_LABELS.get(name, name) if is_frame else name, 0, 0)
                )
                yield Extent(start, routine.end, routine, "rts")
        for address, (size, name, symbol) in self._haskell.items():
            if address not in taken and size:
                origin = Origin.LIBRARY if symbol.package else Origin.PROGRAM
                start = address - (symbol.suffix != "slow")
                routine = Routine(start, address, address + size, origin, name)
                routine.spots.append((start, self._source_name(symbol), 0, 0))
                yield Extent(start, routine.end, routine, symbol.package, symbol.module)

    def _source_name(self, symbol: names.Symbol) -> str:
        binding = names.binding_name(symbol.name, self.classes, self._dictionaries[symbol.module])
        return names.qualified(symbol.module, binding)

    def merge_splits(self, routines: list[Routine]) -> None:
        """Rename `f1` to `f` where all that `f` does is jump to it."""
        entries = [routine.entry for routine in routines]
        for address, (size, _, symbol) in self._haskell.items():
            target = self._code.jump_target(address) if size <= 5 else 0
            if target in self._haskell:
                piece = self._haskell[target][2]
                number = piece.name.removeprefix(symbol.name)
                routine = routines[bisect_right(entries, target) - 1]
                if (
                    piece.module == symbol.module
                    and number.isdigit()
                    and routine.origin != Origin.SOURCE
                ):
                    routine.spots[0] = routine.start, self._source_name(symbol), 0, 0

    def targets(self, routines: list[Routine]) -> Iterator[tuple[Routine, str]]:
        """The routines that a call to a binding reaches once, each with the binding's name."""
        by_name: dict[str, list[tuple[Routine, names.Symbol]]] = defaultdict(list)
        for routine in routines:
            found = self._haskell.get(routine.entry)
            if found and found[2].suffix == "info":
                by_name[routine.spots[0][1]].append((routine, found[2]))
        for name, copies in by_name.items():
            if len(copies) > 1:
                symbols = {symbol.name for _, symbol in copies}
                entries = {routine.entry for routine, _ in copies}
                copies = [
                    (routine, symbol)
                    for routine, symbol in copies
                    if symbols.isdisjoint(_workers_of(symbol.name))
                    and self._code.jump_target(routine.entry) not in entries
                ]
            for routine, _ in copies:
                yield routine, name


def _workers_of(name: str) -> tuple[str, str]:
    return "$w" + name, "$w" + name.rstrip("0123456789")


def _fill_gaps(extents: list[Extent]) -> Iterator[Routine]:
    before = extents[0]
    held: Routine | None = None
    for extent in extents[1:]:
        if held is None and extent.routine is None and extent.end <= before.end:
            continue  # A C function, known both by its symbol and by its unwind rows.
        if held is not None:
            if extent.start <= held.entry:
                continue
            gap = extent.start - held.end
            if gap < 0 or (gap < _SMALLEST_GAP and extent.routine is not None):
                held.end = extent.start
                held.spots = [spot for spot in held.spots if spot[0] < held.end]
            yield held
        reached = held.end if held is not None else before.end
        if extent.start - reached >= _SMALLEST_GAP:
            yield _gap(reached, before, extent)
        before, held = extent, extent.routine
    if held is not None:
        yield held


def _gap(start: int, before: Extent, after: Extent) -> Routine:
    """The linker keeps a module's code together, and a package's: nothing more is certain."""
    package = before.package if before.package == after.package else None
    origin = _PACKAGE_ORIGINS.get(package, Origin.LIBRARY)
    if package is not None and before.module and before.module == after.module:
        name = code_in(before.module)
    else:
        name = f"<code in package {package}>" if package else UNKNOWN_CODE
    routine = Routine(start, start, after.start, origin)
    routine.spots.append((start, name, 0, 0))
    if before.routine and after.routine and before.routine.group == after.routine.group:
        routine.group = before.routine.group
    return routine
