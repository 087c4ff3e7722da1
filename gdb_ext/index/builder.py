"""Collects what a language finds in a binary, and serialises it as an index."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.index.columns import TablesBuilder, as_column
from gdb_ext.index.schema import IndexedVariable, IndexFacts, Origin, SourceFile
from gdb_ext.index.source_files import source_stamp

# The generated symbol file has small units, so that gdb reads little to name one frame.
_MAX_UNIT_ROUTINES = 2000

# Address, name, position, and for inlined code an address just past its caller's line range.
LineRange = tuple[int, str, Position, int]


class Routine:
    """A routine while the index is being built."""

    __slots__ = (
        "end",
        "entry",
        "group",
        "line_ranges",
        "links",
        "origin",
        "preceded_by",
        "start",
        "symbol",
    )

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
        self.preceded_by: Packed | None = None  # The routines that lead up to it without a gap.


class Packed(NamedTuple):
    """Routines as columns, which are cheap to pass between processes and to join."""

    numbers: dict[str, bytes]
    symbols: list[str]
    line_range_names: list[str]

    def _column(self, name: str) -> Sequence[int]:
        return memoryview(self.numbers[name]).cast("q")

    @property
    def starts(self) -> Sequence[int]:
        return self._column("start")

    @property
    def entries(self) -> Sequence[int]:
        return self._column("entry")

    @property
    def origins(self) -> Sequence[int]:
        return self._column("origin")

    @property
    def line_range_addresses(self) -> Sequence[int]:
        return self._column("line_range_address")

    def unit_starts(self) -> list[int]:
        """Return the first routine of each unit of the symbol file. No unit spans a gap."""
        starts, ends, groups = self.starts, self._column("end"), self._column("group")
        neighbours = zip(starts[1:], ends, groups[1:], groups, strict=False)
        breaks = [
            number
            for number, (start, reached, group, before) in enumerate(neighbours, start=1)
            if start != reached or group != before
        ]
        firsts: list[int] = []
        for low, high in pairwise([0, *breaks, len(starts)]):
            firsts += range(low, high, _MAX_UNIT_ROUTINES)
        return firsts


def pack(routines: Sequence[Routine], links: Sequence[str] = ()) -> Packed:
    """Turn routines into columns. `links` names the language's columns, which default to zero."""
    columns: dict[str, Iterable[int]] = {
        field: list(map(attrgetter(field), routines))
        for field in ("start", "entry", "end", "origin", "group")
    }
    line_ranges = [line_range for routine in routines for line_range in routine.line_ranges]
    for field, name in (
        (0, "line_range_address"),
        (2, "line_range_position"),
        (3, "line_range_caller"),
    ):
        columns[name] = list(map(itemgetter(field), line_ranges))
    nothing = (0,) * len(links)
    rows = [routine.links or nothing for routine in routines]
    for field, name in enumerate(links):
        columns[name] = list(map(itemgetter(field), rows))
    return Packed(
        {name: as_column(values).tobytes() for name, values in columns.items()},
        [routine.symbol for routine in routines],
        list(map(itemgetter(1), line_ranges)),
    )


def join(routines: Sequence[Routine], links: Sequence[str] = ()) -> Packed:
    """Turn routines into columns, together with the routines in their `preceded_by`."""
    parts: list[Packed] = []
    first = 0
    for number, routine in enumerate(routines):
        if routine.preceded_by:
            parts += pack(routines[first:number], links), routine.preceded_by
            first = number
    parts.append(pack(routines[first:], links))
    return Packed(
        {name: b"".join(part.numbers[name] for part in parts) for name in parts[0].numbers},
        list(chain.from_iterable(part.symbols for part in parts)),
        list(chain.from_iterable(part.line_range_names for part in parts)),
    )


class IndexBuilder(TablesBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.files: dict[SourceFile, int] = {SourceFile("", ""): 0}
        self.missing_files: list[SourceFile] = []
        self.symbols: dict[str, tuple[int, int] | None] = {}
        self.stops: list[tuple[int, Position, int]] = []  # Address, position and purpose.
        self.targets: list[tuple[int, str]] = []
        # Start, end, and the variables there. All of a scope must have one source name.
        self.scopes: list[tuple[int, int, tuple[IndexedVariable, ...]]] = []
        self.more_types: set[str] = set()  # Type names that gdb needs, but no variable has.
        self._warnings: list[str] = []
        self._unusable_sources: dict[str, int] = {}

    def file_number(self, file: SourceFile) -> int:
        return self.files.setdefault(file, len(self.files))

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)

    def depend_on_change_of(self, path: str) -> None:
        """Have the index rebuilt once a missing or unusable source file changes."""
        self._unusable_sources[path] = source_stamp(path)

    def finish(self, routines: Sequence[Routine] | Packed, facts: Mapping[str, object]) -> bytes:
        """Serialise the index. The routines are in order of address and do not overlap."""
        packed = routines if isinstance(routines, Packed) else pack(routines)
        for name, column in packed.numbers.items():
            self.add_numbers(name, column)
        self.add_numbers("unit_start", packed.unit_starts())
        self.add_numbers("symbol", self.intern(packed.symbols))
        self.add_numbers("line_range_name", self.intern(packed.line_range_names))
        self._add_fields(sorted(self.stops), "stop_address", "stop_position", "stop_purpose")
        type_names = self._add_scopes()
        targets = sorted(dict.fromkeys(self.targets))
        self._add_fields(targets, "target_address")
        self.add_numbers("target_name", self.intern(map(itemgetter(1), targets)))
        return self.to_bytes(
            IndexFacts(
                warnings=self._warnings,
                files=list(self.files),
                missing_files=list(self.missing_files),
                unusable_sources=self._unusable_sources,
                symbols=self.symbols,
                type_names=type_names,
                language=facts,
            )
        )

    def _add_scopes(self) -> list[str]:
        """Store each distinct list of variables once. Returns the names of their types."""
        self.scopes.sort(key=itemgetter(0))
        self._add_fields(self.scopes, "scope_start", "scope_end")
        # Most scopes share the same tuple object, whose id is quicker to hash than its contents.
        used = list(map(itemgetter(2), self.scopes))
        by_id = dict(zip(map(id, used), used, strict=True))
        distinct: dict[tuple[IndexedVariable, ...], int] = {}
        numbers = {key: distinct.setdefault(listed, len(distinct)) for key, listed in by_id.items()}
        self.add_numbers("scope_variables", [numbers[id(listed)] for listed in used])
        self.add_numbers("variable_list", self.intern(map(json.dumps, distinct)))
        type_names = {variable[1] for listed in distinct for variable in listed}
        return sorted(self.more_types | type_names)

    def _add_fields(self, rows: Sequence[tuple[Any, ...]], *names: str) -> None:
        for field, name in enumerate(names):
            self.add_numbers(name, list(map(itemgetter(field), rows)))
