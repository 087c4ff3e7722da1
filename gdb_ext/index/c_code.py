"""Functions and lines for code that no language has indexed: C, and whatever has DWARF like it.

A unit is decoded when an address first falls in it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import LineTable, Position, read_line_table, split_position
from gdb_ext.binary.elf import SHF_EXECINSTR, Elf
from gdb_ext.binary.function_symbols import FunctionSymbols
from gdb_ext.errors import BadDataError
from gdb_ext.index.schema import Location, SourceFile

if TYPE_CHECKING:
    from gdb_ext.binary.dwarf_c_scopes import Scope, ScopeReader

Owner = TypeVar("Owner")
_LIMIT = 1 << 63


class CFunction(NamedTuple):
    name: str  # Empty if it is not known.
    linkage_name: str
    location: Location | None


class RangeMap(Generic[Owner]):
    """Maps ranges of addresses to their owners. Where ranges overlap, the later one wins."""

    def __init__(self, ranges: Sequence[tuple[int, int, Owner]]) -> None:
        self.boundaries = sorted({bound for start, end, _ in ranges for bound in (start, end)})
        self._owners: list[Owner | None] = [None] * (len(self.boundaries) + 1)
        for start, end, owner in ranges:
            first, last = bisect_left(self.boundaries, start), bisect_left(self.boundaries, end)
            self._owners[first + 1 : last + 1] = [owner] * (last - first)

    def at(self, address: int) -> Owner | None:
        return self._owners[bisect_right(self.boundaries, address)]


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

    def functions_at(self, address: int) -> list[CFunction]:
        """Return the known functions at an address, the innermost inlined one first."""
        offset = self.units.at(address)
        unit = _NO_UNIT if offset is None else self._unit(offset)
        location = unit.location(*split_position(unit.positions.at(address) or 0))
        scope = unit.scopes.at(address)
        functions = []
        while scope is not None and scope.caller is not None:
            functions.append(CFunction(scope.name, scope.linkage_name, location))
            location, scope = unit.location(*scope.call), scope.caller
        if scope is not None and scope.name:
            return [*functions, CFunction(scope.name, scope.linkage_name, location)]
        symbol = self.symbols.name_at(address)
        if symbol or location:
            functions.append(CFunction(symbol, symbol, location))
        return functions

    def boundaries_in(self, offset: int) -> set[int]:
        """Return the addresses at which a unit's answers may change."""
        unit = self._unit(offset)
        return {*unit.positions.boundaries, *unit.scopes.boundaries}

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    @cached_property
    def units(self) -> RangeMap[int]:
        """The offset of the unit that covers each address."""
        ranges = []
        try:
            # .debug_aranges is quicker to read, but does not tell a unit's language.
            listed = {} if self._indexed_language else dwarf.listed_ranges(self._debug)
            for offset, _ in dwarf.unit_extents(self._debug, self._warn):
                covered = listed.get(offset) or self._ranges_of(offset)
                ranges += [(start, end, offset) for start, end in self._linked(covered)]
        except BadDataError as error:
            self._warn(str(error))
        return RangeMap(ranges)

    def _ranges_of(self, offset: int) -> list[tuple[int, int]]:
        try:
            unit = self._reader.unit(offset)
            language = unit.header.number(dwarf.AT_LANGUAGE)
            return [] if language and language == self._indexed_language else unit.ranges()
        except BadDataError:
            self._warn("damaged units in .debug_info were skipped")
            return []

    @cached_property
    def _reader(self) -> ScopeReader:
        from gdb_ext.binary.dwarf_c_scopes import ScopeReader

        return ScopeReader(self._debug)

    def _linked(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Drop the ranges of code that the linker discarded, which start near address zero."""
        return [
            (start, end)
            for start, end in ranges
            for code in self._code
            if code.start <= start < end <= code.stop
        ]

    def _unit(self, offset: int) -> _Unit:
        if offset not in self._decoded:
            try:
                self._decoded[offset] = self._decode(offset)
            except BadDataError:
                self._warn("damaged units in .debug_info were skipped")
                self._decoded[offset] = _NO_UNIT
        return self._decoded[offset]

    def _decode(self, offset: int) -> _Unit:
        reader = self._reader.unit(offset)
        if (lines_at := reader.header.number(dwarf.AT_STMT_LIST)) is None:
            return _NO_UNIT
        ranges = []
        kept: set[int] = set()
        for scope in reader.scopes():
            if scope.caller is None or id(scope.caller) in kept:
                for start, end in self._linked(scope.ranges):
                    ranges.append((start, end, scope))
                    kept.add(id(scope))
        table = read_line_table(self._debug, lines_at)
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
