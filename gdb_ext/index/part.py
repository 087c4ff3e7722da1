"""Looks things up in one part of an index, by link-time address. schema.py defines the terms.

A part may have been built for an earlier binary, in which its code was at another address and its
files had other numbers. Each column is brought up to date when it is first read.
"""

from __future__ import annotations

import json
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gdb_ext.binary.dwarf_lines import FILE_SHIFT, Position, split_position
from gdb_ext.index.columns import Column, ColumnReader, find_row
from gdb_ext.index.schema import (
    IndexedVariable,
    IndexFacts,
    Location,
    Origin,
    PartEntry,
    PartFacts,
    SourceFile,
)

_MAX_INLINED_CALLERS = 99
_POSITION_COLUMNS = ("line_range_position", "stop_position")


def _column(name: str) -> cached_property[Column]:
    return cached_property(lambda part: part.column(name))


class IndexPart(ColumnReader):
    # These columns have a row for each routine.
    starts = _column("start")
    entries = _column("entry")
    ends = _column("end")
    origins = _column("origin")
    groups = _column("group")
    _symbols = _column("symbol")
    # The first routine of each unit of the symbol file.
    unit_starts = _column("unit_start")
    # The rest are by line range, stop and scope. A name is a number for `string`.
    line_range_addresses = _column("line_range_address")
    line_range_positions = _column("line_range_position")
    line_range_callers = _column("line_range_caller")
    line_range_names = _column("line_range_name")
    stop_addresses = _column("stop_address")
    stop_positions = _column("stop_position")
    stop_purposes = _column("stop_purpose")
    scope_starts = _column("scope_start")
    scope_ends = _column("scope_end")
    scope_variables = _column("scope_variables")  # Numbers in `variable_lists`.

    def __init__(
        self,
        data: bytes | memoryview,
        entry: PartEntry,
        facts: IndexFacts,
        files: Sequence[SourceFile],
        file_numbers: Mapping[SourceFile, int],
    ) -> None:
        """`facts` and the files are those of the whole index."""
        super().__init__(data)
        self._own: PartFacts = self.header
        self.facts = facts
        self.entry = entry
        self.files = files
        self.type_names = self._own["type_names"]
        self._distance = entry.start - self._own["start"]
        self._new_numbers = {
            number: file_numbers[SourceFile(*file)] for number, file in self._own["files"]
        }

    def column(self, name: str) -> Column:
        stored, distance, numbers = super().column(name), self._distance, self._new_numbers
        if name in self._own["address_columns"]:
            if distance:  # Zero stands for no address.
                return array("q", [address and address + distance for address in stored])
        elif all(old == new for old, new in numbers.items()):
            return stored
        elif name == "group":
            return array("q", [numbers.get(file, file) for file in stored])
        elif name in _POSITION_COLUMNS:
            shifts = {old: new - old << FILE_SHIFT for old, new in numbers.items()}
            return array("q", [packed + shifts[packed >> FILE_SHIFT] for packed in stored])
        return stored

    def routine_at(self, address: int) -> int | None:
        """Return the number of the routine at an address; None for C code, or outside the part."""
        number = bisect_right(self.starts, address) - 1
        is_inside = number >= 0 and address < self.ends[number]
        return number if is_inside and self.origins[number] != Origin.FOREIGN else None

    def foreign_name(self, address: int) -> str:
        """Return the name that a language gives to a whole C function; empty if it gives none."""
        number = bisect_right(self.starts, address) - 1
        if number < 0 or address >= self.ends[number] or self.origins[number] != Origin.FOREIGN:
            return ""
        if self.ends[number] - self.starts[number] <= 1:  # A synthetic pc.
            return ""
        return self.line_range_name(self.line_range_at(address))

    def symbol(self, routine: int) -> str:
        """Return the compiler's own name for a routine."""
        return self.string(self._symbols[routine])

    def line_range_at(self, address: int) -> int:
        """Return the line range at an address, which must lie in some routine."""
        return bisect_right(self.line_range_addresses, address) - 1

    def line_range_name(self, line_range: int) -> str:
        return self.string(self.line_range_names[line_range])

    def inlined_callers(self, line_range: int) -> list[int]:
        """Return a pc for each function that a line range was inlined into, innermost first.

        Each pc is looked up like a return address, at the byte before it.
        """
        callers: list[int] = []
        while len(callers) < _MAX_INLINED_CALLERS:
            caller = self.line_range_callers[line_range]
            if not caller or self.routine_at(caller - 1) is None:
                break
            callers.append(caller)
            line_range = self.line_range_at(caller - 1)
        return callers

    def location(self, packed: Position) -> Location | None:
        if not packed:
            return None
        file, line, column = split_position(packed)
        return Location(self.files[file], line, column)

    def stops_between(self, start: int, end: int) -> range:
        """Return the numbers of the stops from `start` up to, but not including, `end`."""
        return range(bisect_left(self.stop_addresses, start), bisect_left(self.stop_addresses, end))

    def is_stop(self, address: int, purposes: int) -> bool:
        stops = self.stops_between(address, address + 1)
        return any(self.stop_purposes[stop] & purposes for stop in stops)

    def variable_lists(self) -> list[list[IndexedVariable]]:
        return [
            [IndexedVariable(*fields) for fields in json.loads(self.string(text))]
            for text in self.column("variable_list")
        ]

    @cached_property
    def _targets(self) -> tuple[Sequence[int], Sequence[str]]:
        """The addresses and the names of the targets, as the rest of the binary leaves them."""
        addresses = self.column("target_address")
        names = list(map(self.string, self.column("target_name")))
        dropped, added = set(self.entry.dropped_targets), self.entry.added_targets
        if not dropped and not added:
            return addresses, names
        conditions = map(self.string, self.column("target_condition"))
        rows: set[tuple[Any, ...]] = set(map(tuple, added))
        for address, name, condition in zip(addresses, names, conditions, strict=True):
            if not condition or dropped.isdisjoint((name, condition)):
                rows.add((address, name))
        ordered = sorted(rows)
        return [address for address, _ in ordered], [name for _, name in ordered]

    def is_target(self, address: int) -> bool:
        return find_row(self._targets[0], address) is not None

    def targets(self) -> Iterable[tuple[int, str]]:
        """Return the address and the name of each target, in order."""
        return zip(*self._targets, strict=True)

    def targets_between(self, start: int, end: int) -> Iterable[tuple[int, str]]:
        addresses, names = self._targets
        rows = slice(bisect_left(addresses, start), bisect_left(addresses, end))
        return zip(addresses[rows], names[rows], strict=True)


class PartRoutine(NamedTuple):
    """One routine, for walks that go from part to part."""

    part: IndexPart
    number: int

    @property
    def start(self) -> int:
        return self.part.starts[self.number]

    @property
    def entry(self) -> int:
        return self.part.entries[self.number]

    @property
    def end(self) -> int:
        return self.part.ends[self.number]

    @property
    def origin(self) -> int:
        return self.part.origins[self.number]

    @property
    def symbol(self) -> str:
        return self.part.symbol(self.number)
