"""Collects what a language finds in a binary, and serialises it as the parts of an index."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any, Protocol

from gdb_ext.binary.dwarf_lines import FILE_SHIFT, Position
from gdb_ext.index.columns import TablesBuilder
from gdb_ext.index.schema import (
    IndexFacts,
    Origin,
    PartEntry,
    PartFacts,
    SourceFile,
)
from gdb_ext.index.source_files import source_stamp

# The generated symbol file has small units, so that gdb reads little to name one frame.
_MAX_UNIT_ROUTINES = 2000
_ADDRESS_COLUMNS = (
    *("start", "entry", "end", "line_range_address", "line_range_caller"),
    *("stop_address", "target_address", "scope_start", "scope_end"),
)

# Address, name, position, and for inlined code an address just past its caller's line range.
LineRange = tuple[int, str, Position, int]


class Indexer(Protocol):
    """Builds the index of one binary. It puts each part that it builds into the cache."""

    def whole(self, progress: Callable[[float], None]) -> IndexFacts:
        """Bring every part up to date, and call `progress` with the fraction that is done."""

    def outline(self, for_addresses: bool) -> IndexFacts | None:
        """Return the facts with no part built yet; None if the facts depend on the parts.

        With `for_addresses`, such facts are left out, as only names and lines will be asked for.
        """

    def part(self, number: int, name: str) -> bytes:
        """Return a part that is not in the cache under its name."""


class Routine:
    """A routine while the index is being built."""

    __slots__ = ("end", "entry", "group", "line_ranges", "links", "origin", "start", "symbol")

    def __init__(
        self, start: int, entry: int, end: int, origin: Origin, symbol: str = "", group: int = -1
    ) -> None:
        self.start = start
        self.entry = entry
        self.end = end
        self.origin = origin
        self.symbol = symbol
        self.group = group  # The number of its module's source file, or -1.
        self.line_ranges: list[LineRange] = []
        self.links: tuple[int, ...] = ()  # Its row in the language's own columns.


class FactsBuilder:
    """Collects what holds for a whole binary."""

    def __init__(self) -> None:
        self.files: dict[SourceFile, int] = {SourceFile("", ""): 0}
        self.missing_files: list[SourceFile] = []
        self.symbols: dict[str, tuple[int, int] | None] = {}
        self.recognised: list[str] = []
        self.type_names: set[str] = set()
        self.has_source = False
        self.warnings: list[str] = []
        self.used_sources: list[str] = []
        self._doubtful_sources: dict[str, int] = {}

    def file_number(self, file: SourceFile) -> int:
        return self.files.setdefault(file, len(self.files))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def depend_on_change_of(self, path: str) -> None:
        """Have the index rebuilt once a missing or doubtful source file changes."""
        self._doubtful_sources[path] = source_stamp(path)

    def finish(
        self, parts: Iterable[PartEntry], language: Mapping[str, object], is_whole: bool = True
    ) -> IndexFacts:
        return IndexFacts(
            parts=list(parts),
            is_whole=is_whole,
            has_source=self.has_source,
            warnings=self.warnings,
            files=list(self.files),
            missing_files=list(self.missing_files),
            doubtful_sources=self._doubtful_sources,
            used_sources=self.used_sources,
            symbols=self.symbols,
            recognised=self.recognised,
            type_names=sorted(self.type_names),
            language=language,
        )


class PartBuilder(TablesBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.stops: list[tuple[int, Position, int]] = []  # Address, position and purpose.
        self.targets: list[tuple[int, str]] = []
        # Each of these is dropped if the part's entry lists its name, or the third field.
        self.conditional_targets: list[tuple[int, str, str]] = []
        # Start, end, and the fields of each `IndexedVariable` there. A scope has one source name.
        self.scopes: list[tuple[int, int, tuple[tuple[Any, ...], ...]]] = []
        self.type_names: set[str] = set()  # `finish` adds those of the variables.

    def finish(
        self,
        start: int,
        routines: Sequence[Routine],
        files: Sequence[SourceFile],
        links: Sequence[str] = (),
        address_columns: Sequence[str] = (),
    ) -> bytes:
        """Serialise the part. The routines are in order of address and do not overlap.

        `links` names the language's columns by routine, which default to zero. `address_columns`
        are those of the language's columns that must follow the code if a later link moves it.
        """
        used_files = self._add_routines(routines, links)
        self.add_fields(sorted(self.stops), "stop_address", "stop_position", "stop_purpose")
        used_files.update(packed >> FILE_SHIFT for _, packed, _ in self.stops)
        self._add_scopes()
        self._add_targets()
        return self.to_bytes(
            PartFacts(
                start=start,
                address_columns=[*_ADDRESS_COLUMNS, *address_columns],
                files=[(number, files[number]) for number in sorted(used_files - {-1})],
                type_names=sorted(self.type_names),
            )
        )

    def _add_routines(self, routines: Sequence[Routine], links: Sequence[str]) -> set[int]:
        """Add the columns by routine and by line range. Returns the files that they refer to."""
        for field in ("start", "entry", "end", "origin", "group"):
            self.add_numbers(field, list(map(attrgetter(field), routines)))
        self.add_numbers("symbol", self.intern(map(attrgetter("symbol"), routines)))
        self.add_numbers("unit_start", _unit_starts(routines))
        nothing = (0,) * len(links)
        self.add_fields([routine.links or nothing for routine in routines], *links)
        line_ranges = [line_range for routine in routines for line_range in routine.line_ranges]
        positions = list(map(itemgetter(2), line_ranges))
        self.add_fields(line_ranges, "line_range_address")
        self.add_numbers("line_range_name", self.intern(map(itemgetter(1), line_ranges)))
        self.add_numbers("line_range_position", positions)
        self.add_numbers("line_range_caller", list(map(itemgetter(3), line_ranges)))
        groups = map(attrgetter("group"), routines)
        return {*groups, *(packed >> FILE_SHIFT for packed in set(positions))}

    def _add_targets(self) -> None:
        conditions = {(address, name): on for address, name, on in self.conditional_targets}
        conditions.update(dict.fromkeys(self.targets, ""))
        targets = sorted(conditions)
        self.add_fields(targets, "target_address")
        self.add_numbers("target_name", self.intern(map(itemgetter(1), targets)))
        self.add_numbers("target_condition", self.intern(map(conditions.__getitem__, targets)))

    def _add_scopes(self) -> None:
        """Store each distinct list of variables once."""
        self.scopes.sort(key=itemgetter(0))
        self.add_fields(self.scopes, "scope_start", "scope_end")
        # Most scopes share the same tuple object, whose id is quicker to hash than its contents.
        used = list(map(itemgetter(2), self.scopes))
        by_id = dict(zip(map(id, used), used, strict=True))
        distinct: dict[tuple[Any, ...], int] = {}
        numbers = {key: distinct.setdefault(listed, len(distinct)) for key, listed in by_id.items()}
        self.add_numbers("scope_variables", [numbers[id(listed)] for listed in used])
        self.add_numbers("variable_list", self.intern(map(json.dumps, distinct)))
        self.type_names.update(variable[1] for listed in distinct for variable in listed)

    def add_fields(self, rows: Sequence[tuple[Any, ...]], *names: str) -> None:
        """Add a column for each of the first fields of some rows."""
        for field, name in enumerate(names):
            self.add_numbers(name, list(map(itemgetter(field), rows)))


def _unit_starts(routines: Sequence[Routine]) -> list[int]:
    """Return the first routine of each unit of the symbol file. No unit spans a gap."""
    breaks = [
        number
        for number, (before, routine) in enumerate(pairwise(routines), start=1)
        if routine.start != before.end or routine.group != before.group
    ]
    firsts: list[int] = []
    for low, high in pairwise([0, *breaks, len(routines)]):
        firsts += range(low, high, _MAX_UNIT_ROUTINES)
    return firsts
