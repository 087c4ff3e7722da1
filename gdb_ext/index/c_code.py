"""Functions and lines for code that no language has indexed: C, and whatever has DWARF like it.

A unit is decoded when an address first falls in it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import LineTable, Position, read_line_table, split_position
from gdb_ext.binary.elf import SHF_EXECINSTR, Elf
from gdb_ext.binary.function_symbols import FunctionSymbols
from gdb_ext.errors import BadDataError
from gdb_ext.index import cache
from gdb_ext.index.columns import Column, Tables, TablesBuilder
from gdb_ext.index.schema import Location, SourceFile

if TYPE_CHECKING:
    from gdb_ext.binary.dwarf_c_scopes import Scope, UnitReader

Owner = TypeVar("Owner")
_WORTH_CACHING = 50  # Ranges; the C library has thousands.
_LIMIT = 1 << 63
_AT_ADDR_BASE = 0x73  # With it, a unit's addresses are indexes into a table.


class Function(NamedTuple):
    name: str  # Empty if it is not known.
    linkage_name: str
    location: Location | None


class RangeMap(Generic[Owner]):
    """Maps ranges of addresses to their owners. Where ranges overlap, the later one wins."""

    def __init__(self, ranges: Sequence[tuple[int, int, Owner]]) -> None:
        self.boundaries = sorted({bound for each in ranges for bound in each[:2]})
        self._owners: list[Owner | None] = [None] * (len(self.boundaries) + 1)
        for start, end, owner in ranges:
            first, last = bisect_left(self.boundaries, start), bisect_left(self.boundaries, end)
            self._owners[first + 1 : last + 1] = [owner] * (last - first)

    def at(self, address: int) -> Owner | None:
        return self._owners[bisect_right(self.boundaries, address)]


class _Header(NamedTuple):
    offset: int
    lines_at: int


class _UnitRanges(NamedTuple):
    """The cached table of which unit covers which addresses."""

    start: Column
    end: Column
    offset: Column
    lines_at: Column


class _Unit(NamedTuple):
    files: list[SourceFile]
    positions: RangeMap[Position]
    scopes: RangeMap[Scope]

    def location(self, file: int, line: int, column: int) -> Location | None:
        is_known = line > 0 and 0 <= file < len(self.files) and self.files[file].name
        return Location(self.files[file], line, column) if is_known else None


_NO_UNIT = _Unit([], RangeMap([]), RangeMap([]))


class ForeignCode:
    def __init__(self, elf: Elf, debug: Elf, indexed_language: int | None = None) -> None:
        self.warnings: list[str] = []
        self.symbols = FunctionSymbols(debug if debug.has(".symtab") else elf)
        self._debug = debug
        self._indexed_language = indexed_language
        self._code = [
            range(section.address, section.address + section.size)
            for section in elf.all_sections
            if section.flags & SHF_EXECINSTR and section.address + section.size < _LIMIT
        ]
        self._decoded: dict[int, _Unit] = {}

    def functions_at(self, address: int) -> list[Function]:
        """Return the known functions at an address, the innermost inlined one first."""
        header = self._headers.at(address)
        unit = self._unit(header) if header else _NO_UNIT
        location = unit.location(*split_position(unit.positions.at(address) or 0))
        scope = unit.scopes.at(address)
        functions = []
        while scope is not None and scope.caller is not None:
            functions.append(Function(scope.name, scope.linkage_name, location))
            location, scope = unit.location(*scope.call), scope.caller
        if scope is not None and scope.name:
            return [*functions, Function(scope.name, scope.linkage_name, location)]
        symbol = self.symbols.name_at(address)
        return [*functions, Function(symbol, symbol, location)] if symbol or location else functions

    def boundaries(self, progress: Callable[[float], None]) -> set[int]:
        """Return every address at which the answer may change. This decodes all the units."""
        starts = self._headers.boundaries
        found = {*starts, *self.symbols.boundaries()}
        for number, start in enumerate(starts):
            progress(number / len(starts))
            if (header := self._headers.at(start)) is not None:
                self._unit(header)
        for unit in self._decoded.values():
            found.update(unit.positions.boundaries, unit.scopes.boundaries)
        return found

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    @cached_property
    def _headers(self) -> RangeMap[_Header]:
        name = cache.key([self._debug]) + ".units"
        if data := cache.load(name):
            table = Tables(data)
            self.warnings += table.facts["warnings"]
            rows: list[tuple[int, ...]] = list(zip(*table.read(_UnitRanges), strict=True))
        elif len(rows := self._unit_ranges()) >= _WORTH_CACHING:
            builder = TablesBuilder()
            builder.add_columns(_UnitRanges._make(zip(*rows, strict=True)))
            cache.store(name, builder.to_bytes({"warnings": self.warnings}))
        return RangeMap([(start, end, _Header(*header)) for start, end, *header in rows])

    def _unit_ranges(self) -> list[tuple[int, ...]]:
        """Return the rows of `_UnitRanges`."""
        ranges: list[tuple[int, ...]] = []
        try:
            for unit in dwarf.read_units(self._debug, self._warn):
                is_indexed = self._indexed_language is not None and (
                    unit.number(dwarf.AT_LANGUAGE) == self._indexed_language
                )
                lines_at = unit.number(dwarf.AT_STMT_LIST)
                if lines_at is not None and 0 <= lines_at < _LIMIT and not is_indexed:
                    ranges += [(*each, unit.offset, lines_at) for each in self._ranges_of(unit)]
        except BadDataError as error:
            self._warn(str(error))
        return ranges

    def _ranges_of(self, unit: dwarf.Unit) -> list[tuple[int, int]]:
        try:
            return self._linked(self._plain_range(unit) or self._reader(unit.offset).ranges())
        except BadDataError:
            self._warn("damaged units in .debug_info were skipped")
            return []

    def _plain_range(self, unit: dwarf.Unit) -> list[tuple[int, int]]:
        """Return a unit's single range from its header, at a tenth of the cost of pyelftools."""
        low, high = unit.number(dwarf.AT_LOW_PC), unit.number(dwarf.AT_HIGH_PC)
        if low is None or high is None or _AT_ADDR_BASE in unit.root:
            return []
        # From version 4 the end may be a size or an address, and only its form says which.
        if unit.version >= 4 and high > low:
            return []
        return [(low, high if unit.version < 4 else low + high)]

    def _reader(self, offset: int) -> UnitReader:
        from gdb_ext.binary.dwarf_c_scopes import UnitReader

        return UnitReader(self._debug, offset)

    def _linked(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Drop the ranges of code that the linker discarded, which start near address zero."""
        return [
            (start, end)
            for start, end in ranges
            if start < end and any(start in code and end <= code.stop for code in self._code)
        ]

    def _unit(self, header: _Header) -> _Unit:
        if header.offset not in self._decoded:
            try:
                self._decoded[header.offset] = self._decode(header)
            except BadDataError:
                self._warn("damaged units in .debug_info were skipped")
                self._decoded[header.offset] = _NO_UNIT
        return self._decoded[header.offset]

    def _decode(self, header: _Header) -> _Unit:
        reader = self._reader(header.offset)
        ranges = []
        kept: set[int] = set()
        for scope in reader.scopes():
            if scope.caller is None or id(scope.caller) in kept:
                for start, end in self._linked(scope.ranges):
                    ranges.append((start, end, scope))
                    kept.add(id(scope))
        table = read_line_table(self._debug, header.lines_at)
        starts = {start for start, _ in self._linked(reader.ranges())}
        starts.update(start for start, _, scope in ranges if scope.caller is None)
        files = [SourceFile(name, reader.directory) for name in table.files]
        return _Unit(files, RangeMap(_line_ranges(table, starts)), RangeMap(ranges))


def _line_ranges(table: LineTable, starts: set[int]) -> list[tuple[int, int, Position]]:
    """Return the ranges of a line table.

    A sequence at address zero was discarded by the linker, and the next real one begins at one of
    `starts`.
    """
    ranges = []
    is_discarded, previous = False, 0
    for start, end, position in zip(
        table.addresses, table.addresses[1:], table.positions, strict=False
    ):
        if not start:
            is_discarded = True
        elif not previous and start in starts:
            is_discarded = False
        if position and start < end and not is_discarded:
            ranges.append((start, end, position))
        previous = position
    return ranges
