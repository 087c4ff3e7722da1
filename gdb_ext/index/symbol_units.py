"""Writes the DWARF units that stand for one part of an index in the symbol file.

gdb finds a name only among a unit's outermost functions, but names a frame after the innermost.
So every routine is nested inside one marker function, where `break` cannot see it, and each place
that `break NAME` should stop at is an outermost function one byte long.
"""

from __future__ import annotations

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby, pairwise
from operator import itemgetter

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.index.entries import OFFSET, AddressTable, EntryKind, string
from gdb_ext.index.line_programs import line_program
from gdb_ext.index.named_variables import NamedVariables
from gdb_ext.index.part import IndexPart
from gdb_ext.index.schema import C_REAL_SIZES, FOR_BREAK, POINTER_BITS, IndexedVariable, marker_name
from gdb_ext.index.symbol_schema import Dialect, PartNamer, SymbolUnit

_NO_SOURCE = "<no source>.h"  # gdb never takes a header for the default source file.
_UNIT_HEADER_SIZE = 11
# gdb moves a breakpoint past what looks like a prologue, unless the unit has a list of locations
# and a producer that it reads as GCC 4.5 or later.
_PRODUCER, _PINNING_PRODUCER = "fun-gdb", "GNU fun-gdb 5.0"


def units_of(part: IndexPart, dialect: Dialect, namer: PartNamer | None) -> list[SymbolUnit]:
    writer = _Writer(part, dialect, namer)
    return [writer.unit(range(*ends)) for ends in pairwise([*part.unit_starts, len(part.starts)])]


class _Writer:
    def __init__(self, part: IndexPart, dialect: Dialect, namer: PartNamer | None) -> None:
        self._part = part
        self._language = dialect.language
        self._stamping = dialect.stamping
        self._orders_by_start = dialect.orders_by_start
        self._pins_breakpoints = dialect.pins_breakpoints
        self._name_variables = namer
        self._name = cache(string)
        self._variable_lists = part.variable_lists()
        self._type_names = sorted({dialect.value_type, *part.type_names})
        # The rest is for the unit that is being written.
        self._start = 0
        self._addresses = AddressTable()
        self._markers: list[int] = []
        self._renamed: list[int] = []  # Targets that would misname their frame.
        self._line_range_addresses: list[int] = []  # A list is faster to search than a column.
        self._line_range_names: list[str] = []

    def unit(self, routines: range) -> SymbolUnit:
        part, group = self._part, self._part.groups[routines.start]
        start, end = part.starts[routines.start], part.ends[routines[-1]]
        line_ranges = slice(part.line_range_at(start), bisect_left(part.line_range_addresses, end))
        self._line_range_addresses = list(part.line_range_addresses[line_ranges])
        self._line_range_names = list(map(part.string, part.line_range_names[line_ranges]))
        self._start, self._addresses, self._markers = start, AddressTable(), []
        file = part.files[max(group, 0)]
        unit = bytearray(_UNIT_HEADER_SIZE)
        unit.append(EntryKind.BARE_UNIT if group < 0 else EntryKind.UNIT)
        table_references = [len(unit)]
        unit += bytes(OFFSET.size) + string(file.name or _NO_SOURCE)
        unit += string(_PINNING_PRODUCER if self._pins_breakpoints else _PRODUCER)
        unit += self._addresses.bounds(start, end) + struct.pack("<H", self._language)
        lines, sequences, line_references = b"", list[int](), []
        if group >= 0:
            line_references.append(len(unit))
            unit += bytes(OFFSET.size) + string(file.directory)
            lines, sequences = line_program(part, start, end, line_ranges, file.directory)
        named, scopes = self._add_types(unit, routines)
        self._add_functions(unit, routines, named, scopes)
        unit.append(0)
        struct.pack_into("<IHIB", unit, 0, len(unit) - 4, 4, 0, 8)
        has_main = any(name.endswith(".main") for _, name in part.targets_between(start, end))
        locations, ranges = named.locations, named.ranges
        return SymbolUnit(
            start,
            has_main and group >= 0,
            bytes(unit),
            [lines, bytes(locations.data), bytes(ranges.data), self._addresses.to_bytes()],
            [line_references, locations.references, ranges.references, table_references],
            self._markers,
            sequences,
            unit.find(self._stamping.code) if self._stamping else -1,
        )

    @contextmanager
    def _marker(self, unit: bytearray, address: int) -> Iterator[None]:
        """Make what is added meanwhile the children of a function, which gdb skips at its start."""
        unit.append(EntryKind.MARKER)
        self._markers.append(len(unit))
        unit += string(marker_name(self._start)) + self._addresses.bounds(address, address + 1)
        sibling_at = len(unit)
        unit += bytes(OFFSET.size)
        yield
        unit.append(0)
        OFFSET.pack_into(unit, sibling_at, len(unit))

    def _add_functions(
        self, unit: bytearray, routines: range, named: NamedVariables, scopes: list[bytes]
    ) -> None:
        part, first = self._part, routines.start
        start, end, entry = part.starts[first], part.ends[routines[-1]], part.entries[first]
        self._renamed.clear()
        targets = list(self._targets(start, end))
        pieces = [*self._pieces(routines), *map(self._own_name, sorted(named.break_stops))]
        scopes = [*map(self._own_name, (entry, *self._renamed)), *scopes]

        # gdb gives an address to the function that starts last, and on a tie to the one that it
        # read last. That would hide a function with variables behind the pieces within it. Before
        # gdb 18, one scattered block makes it take the first function that covers the address.
        if not self._orders_by_start and named.scatter():
            with self._marker(unit, entry):
                named.write_functions(unit)
                unit += b"".join(reversed(scopes))
            unit += b"".join(reversed(targets))
            with self._marker(unit, entry):
                unit += b"".join(reversed(pieces))
        else:
            with self._marker(unit, entry):
                unit += b"".join(pieces)
            unit += b"".join(targets)
            with self._marker(unit, entry):
                unit += b"".join(scopes)
                named.write_functions(unit)

    def _add_types(self, unit: bytearray, routines: range) -> tuple[NamedVariables, list[bytes]]:
        """Add the variables' types. Return the source variables, and the index's scopes.

        The type of a variable from the index, such as `arg1`, is one word or a C real.
        """
        start, end = self._part.starts[routines.start], self._part.ends[routines[-1]]
        words = {}
        for name in self._type_names:
            word = OFFSET.pack(len(unit))
            encoding = dwarf.ATE_FLOAT if name in C_REAL_SIZES else dwarf.ATE_SIGNED
            if self._stamping and name in self._stamping.pointer_types:
                unit += bytes([EntryKind.NARROW_NUMBER, 8, dwarf.ATE_UNSIGNED, POINTER_BITS])
            else:
                unit += bytes([EntryKind.NUMBER, C_REAL_SIZES.get(name, 8), encoding])
            words[name] = len(unit)
            unit += bytes([EntryKind.TYPEDEF]) + string(name) + word
        # The language's types would clash with C's, so they are local to a function. Its one byte
        # is the last of an instruction, where nothing is looked up.
        bare_size = len(unit)
        with self._marker(unit, end - 1):
            stops = self._break_stops(start, end)
            named = NamedVariables(
                self._addresses, len(unit), words, stops, self._stamping, self._orders_by_start
            )
            if self._name_variables and self._part.groups[routines.start] >= 0:
                self._name_variables(routines, named)
            scopes = list(self._scopes(start, end, named))  # This can add to `named.types`.
            unit += named.types
            if self._pins_breakpoints:
                named.write_placeholder(unit)
        if not (named.types or self._pins_breakpoints):
            del unit[bare_size:], self._markers[-1]
        named.write_unlisted(unit)
        return named, scopes

    def _scopes(self, start: int, end: int, named: NamedVariables) -> Iterator[bytes]:
        """Yield a function for each of the index's scopes that has no source variables."""
        part = self._part
        starts, ends, lists = part.scope_starts, part.scope_ends, part.scope_variables
        encoded: dict[int, bytes] = {}
        inside = slice(bisect_left(starts, start), bisect_left(starts, end))
        for low, high, number in zip(starts[inside], ends[inside], lists[inside], strict=True):
            if low in named.starts:
                continue
            if number not in encoded:
                encoded[number] = b"".join(
                    _variable(variable, named) for variable in self._variable_lists[number]
                )
            name, bounds = self._name(self._name_at(low)), self._addresses.bounds(low, high)
            yield b"%c%s%s%s\0" % (EntryKind.SCOPE, name, bounds, encoded[number])

    def _name_at(self, address: int) -> str:
        return self._line_range_names[bisect_right(self._line_range_addresses, address) - 1]

    def _own_name(self, address: int) -> bytes:
        """Return a function one byte long, with the name of the code at an address."""
        return self._function(self._name_at(address), address, address + 1)

    def _function(self, name: str, start: int, end: int) -> bytes:
        return b"%c%s%s" % (
            EntryKind.FUNCTION,
            self._name(name),
            self._addresses.bounds(start, end),
        )

    def _target(self, name: str, address: int) -> bytes:
        bounds = self._addresses.bounds(address, address + 1)
        return b"%c%s%s%c" % (EntryKind.TARGET, self._name(name), bounds, dwarf.CC_NO_CALL)

    def _pieces(self, routines: range) -> Iterator[bytes]:
        """Yield a function for each run of line ranges that share a name within a routine."""
        addresses, names = self._line_range_addresses, self._line_range_names
        line_range, count = 0, len(addresses)
        for end in self._part.ends[routines.start : routines.stop]:
            start, name = addresses[line_range], names[line_range]
            line_range += 1
            while line_range < count and addresses[line_range] < end:
                if names[line_range] != name:
                    yield self._function(name, start, addresses[line_range])
                    start, name = addresses[line_range], names[line_range]
                line_range += 1
            yield self._function(name, start, end)

    def _break_stops(self, start: int, end: int) -> set[int]:
        """Return the addresses at which `break FILE:LINE` must stop.

        Each needs a block: gdb breaks on a line once in a block, and may prefer the compiler's row.
        """
        part = self._part
        stops = part.stops_between(start, end)
        return {part.stop_addresses[stop] for stop in stops if part.stop_purposes[stop] & FOR_BREAK}

    def _targets(self, start: int, end: int) -> Iterator[bytes]:
        """Yield a function for each target. At one address, the name to be shown comes last."""
        for address, together in groupby(self._part.targets_between(start, end), itemgetter(0)):
            shown = self._name_at(address)
            aliases = [name for _, name in together]
            for name in aliases:
                if name != shown:
                    yield self._target(name, address)
            if shown in aliases:
                yield self._target(shown, address)
            else:
                self._renamed.append(address)


def _variable(variable: IndexedVariable, named: NamedVariables) -> bytes:
    location, types = named.location_of(variable), named.word_types
    kind = EntryKind.ARGUMENT if variable.is_argument else EntryKind.LOCAL
    head = bytes([kind]) + string(variable.name)
    return head + OFFSET.pack(types[variable.type_name]) + bytes([len(location)]) + location
