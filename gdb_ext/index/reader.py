"""What a language knows about the code in one binary, looked up by link-time address.

A *routine* is one piece of compiled code. It is divided into *spots*, each with a source name and
position. A *stop* is an address at which a source line begins to run, and a *target* is one at
which a named binding does.
"""

from __future__ import annotations

import json
import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from gdb_ext.binary.dwarf_lines import Position, split_position
from gdb_ext.index.columns import Tables, TablesBuilder
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.text import encode, printable

# What a stop is for. A line has many places to step to, but a breakpoint must fire just once.
FOR_STEP, FOR_BREAK = 1, 2
# The generated symbol file has small units, so that gdb reads little to name one frame.
_MAX_UNIT_ROUTINES = 2000


class Origin(IntEnum):
    FOREIGN = -1  # C code, which is here only so that gdb has another name for it.
    RUNTIME = 0
    LIBRARY = 1
    PROGRAM = 2  # The user's own code, without debug data.
    SOURCE = 3  # Code with debug data.


class SourceFile(NamedTuple):
    name: str
    directory: str

    @property
    def path(self) -> str:
        return os.path.join(self.directory, self.name)


class Location(NamedTuple):
    file: SourceFile
    line: int
    column: int
    end_line: int = 0  # The end is exclusive, and zero where it is not known.
    end_column: int = 0

    def __str__(self) -> str:
        return f"{printable(self.file.name)}:{self.line}"


class Variable(NamedTuple):
    """A word that native gdb commands can show. Its type's name chooses the pretty-printer."""

    name: str
    type_name: str
    register: int  # By its DWARF number.
    offset: int | None = None  # If given, the word is in memory, this far from the register.
    is_argument: bool = False


# Address, name, position, and for inlined code an address just past its caller's spot.
Spot = tuple[int, str, Position, int]


class Routine:
    """A routine while the index is being built."""

    __slots__ = (
        "end",
        "entry",
        "group",
        "links",
        "origin",
        "preceded_by",
        "spots",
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
        self.group = group  # The number of its own source file, if it has one.
        self.spots: list[Spot] = []
        self.links: tuple[int, ...] = ()  # For the language's own columns.
        self.preceded_by: Packed | None = None  # The routines that lead up to it without a gap.


class Packed(NamedTuple):
    """Routines as columns, which pass between processes and are joined at next to no cost."""

    numbers: dict[str, bytes]
    symbols: list[str]
    spot_names: list[str]

    def column(self, name: str) -> Sequence[int]:
        return memoryview(self.numbers[name]).cast("q")


def pack(routines: Sequence[Routine], links: Sequence[str] = ()) -> Packed:
    """`links` names the language's own columns, which are zero for a routine without links."""
    columns: dict[str, Iterable[int]] = {
        field: list(map(attrgetter(field), routines))
        for field in ("start", "entry", "end", "origin", "group")
    }
    spots = [spot for routine in routines for spot in routine.spots]
    for field, name in ((0, "spot_address"), (2, "spot_position"), (3, "spot_caller")):
        columns[name] = list(map(itemgetter(field), spots))
    nothing = (0,) * len(links)
    rows = [routine.links or nothing for routine in routines]
    for field, name in enumerate(links):
        columns[name] = list(map(itemgetter(field), rows))
    return Packed(
        {name: array("q", values).tobytes() for name, values in columns.items()},
        [routine.symbol for routine in routines],
        list(map(itemgetter(1), spots)),
    )


def join(routines: Sequence[Routine], links: Sequence[str] = ()) -> Packed:
    """Like `pack`, with the routines that some of these are preceded by."""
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
        list(chain.from_iterable(part.spot_names for part in parts)),
    )


class IndexBuilder(TablesBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.files: dict[SourceFile, int] = {SourceFile("", ""): 0}
        self.stops: list[tuple[int, Position, int]] = []
        self.targets: list[tuple[int, str]] = []
        # Start, end, and the variables there. A scope lies within one spot's name.
        self.scopes: list[tuple[int, int, tuple[Variable, ...]]] = []
        self.facts.update(warnings=[], unusable_sources={}, sought=[], symbols={})

    def file_number(self, file: SourceFile) -> int:
        return self.files.setdefault(file, len(self.files))

    def warn(self, message: str) -> None:
        if message not in self.facts["warnings"]:
            self.facts["warnings"].append(message)

    def depend_on_change_of(self, path: str) -> None:
        """Have the index rebuilt once a missing or unusable source file changes."""
        self.facts["unusable_sources"][path] = source_stamp(path)

    def _add_fields(self, rows: Sequence[tuple[Any, ...]], *names: str) -> None:
        for field, name in enumerate(names):
            self.add_numbers(name, list(map(itemgetter(field), rows)))

    def finish(self, routines: Sequence[Routine] | Packed) -> bytes:
        """Serialise the index. The routines are in order of address and do not overlap."""
        packed = routines if isinstance(routines, Packed) else pack(routines)
        for name, column in packed.numbers.items():
            self.add_numbers(name, column)
        self.add_numbers("unit_start", _unit_starts(packed))
        self.add_strings("symbol", packed.symbols)
        self.add_strings("spot_name", packed.spot_names)
        self.stops.sort()
        self._add_fields(self.stops, "stop_address", "stop_position", "stop_purpose")
        self.scopes.sort(key=itemgetter(0))
        self._add_fields(self.scopes, "scope_start", "scope_end")
        # Most scopes share the very same tuple, which is slow to hash each time.
        shapes: dict[tuple[Variable, ...], int] = {}
        used = list(map(itemgetter(2), self.scopes))
        distinct = dict(zip(map(id, used), used, strict=True))
        numbers = {key: shapes.setdefault(shape, len(shapes)) for key, shape in distinct.items()}
        self.add_numbers("scope_shape", list(map(numbers.__getitem__, map(id, used))))
        self.add_strings("shape", list(map(json.dumps, shapes)))
        targets = sorted(dict.fromkeys(self.targets))
        self._add_fields(targets, "target_address")
        self.add_strings("target_name", list(map(itemgetter(1), targets)))
        self.facts["type_names"] = sorted({each[1] for shape in shapes for each in shape})
        self.facts["files"] = list(self.files)
        return self.to_bytes()


class Index(Tables):
    def __init__(self, data: bytes | memoryview) -> None:
        super().__init__(data)
        self.starts = self.column("start")
        self.entries = self.column("entry")
        self.ends = self.column("end")
        self.origins = self.column("origin")
        self.spot_addresses = self.column("spot_address")
        self.spot_positions = self.column("spot_position")
        self.spot_callers = self.column("spot_caller")
        self.stop_addresses = self.column("stop_address")
        self.stop_positions = self.column("stop_position")
        self.stop_purposes = self.column("stop_purpose")
        self._spot_names = self.column("spot_name")

    @cached_property
    def files(self) -> list[SourceFile]:
        return [SourceFile(*file) for file in self.facts["files"]]

    def is_current(self, search: SourceSearch) -> bool:
        """False if a source that it lacked may now be found."""
        stamps = self.facts["unusable_sources"]
        further = (path for file in self.facts["sought"] for path in search.paths(*file))
        return all(source_stamp(path) == stamps.get(path, 0) for path in (*stamps, *further))

    def routine_at(self, address: int) -> int | None:
        number = bisect_right(self.starts, address) - 1
        is_inside = number >= 0 and address < self.ends[number]
        return number if is_inside and self.origins[number] != Origin.FOREIGN else None

    def symbol(self, routine: int) -> str:
        """The compiler's own name for a routine."""
        return self.string(self.column("symbol")[routine])

    def spot_at(self, address: int) -> int:
        """The spot at an address that lies in some routine."""
        return bisect_right(self.spot_addresses, address) - 1

    def spot_name(self, spot: int) -> str:
        return self.string(self._spot_names[spot])

    def location(self, packed: Position) -> Location | None:
        if not packed:
            return None
        file, line, column = split_position(packed)
        return Location(self.files[file], line, column)

    def stops_between(self, start: int, end: int) -> range:
        return range(bisect_left(self.stop_addresses, start), bisect_left(self.stop_addresses, end))

    def shape(self, number: int) -> list[Variable]:
        return [
            Variable(*fields) for fields in json.loads(self.string(self.column("shape")[number]))
        ]

    def type_names(self) -> set[str]:
        return set(self.facts["type_names"])

    @cached_property
    def steps_by_name(self) -> dict[str, list[int]]:
        """The addresses of the stops for stepping, by the binding that they are in."""
        found: dict[str, list[int]] = {}
        for address, purpose in zip(self.stop_addresses, self.stop_purposes, strict=True):
            if purpose & FOR_STEP:
                found.setdefault(self.spot_name(self.spot_at(address)), []).append(address)
        return found

    def is_target(self, address: int) -> bool:
        addresses = self.column("target_address")
        number = bisect_left(addresses, address)
        return number < len(addresses) and addresses[number] == address

    def targets(self) -> Iterable[tuple[int, str]]:
        names = map(self.string, self.column("target_name"))
        return zip(self.column("target_address"), names, strict=True)


def source_stamp(path: str) -> int:
    try:
        return os.stat(encode(path)).st_ctime_ns
    except (OSError, ValueError):
        return 0


def marker_name(first_routine: int) -> str:
    """The function that gdb is asked for to make it read the unit that starts at a routine."""
    return f"<unit {first_routine}>"


def _unit_starts(routines: Packed) -> list[int]:
    """The first routine of each unit. A unit never spans code that is not in the index."""
    starts, ends, groups = map(routines.column, ("start", "end", "group"))
    neighbours = zip(starts[1:], ends, groups[1:], groups, strict=False)
    breaks = [
        number
        for number, (start, reached, group, before) in enumerate(neighbours, start=1)
        if start != reached or group != before
    ]
    return [
        first
        for low, high in zip([0, *breaks], [*breaks, len(starts)], strict=True)
        for first in range(low, high, _MAX_UNIT_ROUTINES)
    ]
