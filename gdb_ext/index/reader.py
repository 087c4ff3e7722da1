"""Looks things up in an index, by link-time address. schema.py defines the terms."""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property

from gdb_ext.binary.dwarf_lines import Position, split_position
from gdb_ext.index.columns import ColumnReader, find_row
from gdb_ext.index.schema import (
    FOR_LIBRARY_STEP,
    FOR_STEP,
    IndexedVariable,
    IndexFacts,
    Location,
    Origin,
    SourceFile,
)
from gdb_ext.index.source_files import SourceSearch, source_stamp

_MAX_INLINED_CALLERS = 99


class Index(ColumnReader):
    facts: IndexFacts

    def __init__(self, data: bytes | memoryview) -> None:
        super().__init__(data)
        # These columns have a row for each routine.
        self.starts = self.column("start")
        self.entries = self.column("entry")
        self.ends = self.column("end")
        self.origins = self.column("origin")
        self.groups = self.column("group")
        self._symbols = self.column("symbol")
        # The first routine of each unit of the symbol file.
        self.unit_starts = self.column("unit_start")
        # The rest are by line range, stop, target and scope. A name is a number for `string`.
        self.line_range_addresses = self.column("line_range_address")
        self.line_range_positions = self.column("line_range_position")
        self.line_range_callers = self.column("line_range_caller")
        self.line_range_names = self.column("line_range_name")
        self.stop_addresses = self.column("stop_address")
        self.stop_positions = self.column("stop_position")
        self.stop_purposes = self.column("stop_purpose")
        self.target_addresses = self.column("target_address")
        self.target_names = self.column("target_name")
        self.scope_starts = self.column("scope_start")
        self.scope_ends = self.column("scope_end")
        self.scope_variables = self.column("scope_variables")  # Numbers in `variable_lists`.

    @cached_property
    def files(self) -> list[SourceFile]:
        return [SourceFile(*file) for file in self.facts["files"]]

    def is_current(self, search: SourceSearch) -> bool:
        """Return False if a source file that the index lacks may now be found."""
        stamps = self.facts["unusable_sources"]
        further = (path for file in self.facts["missing_files"] for path in search.paths(*file))
        return all(source_stamp(path) == stamps.get(path, 0) for path in (*stamps, *further))

    def routine_at(self, address: int) -> int | None:
        """Return the number of the routine at an address; None for C code, or outside all code."""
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
    def steps_by_name(self) -> dict[str, list[int]]:
        """The addresses of the stops for stepping, by the binding that they are in."""
        steps: dict[str, list[int]] = {}
        for address, purpose in zip(self.stop_addresses, self.stop_purposes, strict=True):
            if purpose & (FOR_STEP | FOR_LIBRARY_STEP):
                name = self.line_range_name(self.line_range_at(address))
                steps.setdefault(name, []).append(address)
        return steps

    def is_target(self, address: int) -> bool:
        return find_row(self.target_addresses, address) is not None

    def targets(self) -> Iterable[tuple[int, str]]:
        """Return the address and the name of each target."""
        return zip(self.target_addresses, map(self.string, self.target_names), strict=True)
