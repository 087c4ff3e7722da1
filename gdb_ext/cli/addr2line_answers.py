"""What addr2line says of an address: worked out one at a time, or from a table of all answers."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

from gdb_ext.binary import cxx_names
from gdb_ext.cli.main import say
from gdb_ext.index import cache
from gdb_ext.index.columns import Column, ColumnReader, TablesBuilder
from gdb_ext.index.part import IndexPart
from gdb_ext.index.schema import Location, Origin
from gdb_ext.index_loader import load_for_addresses, load_whole_index
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.parallel import map_forked
from gdb_ext.render.progress import Progress
from gdb_ext.text import printable

# This many addresses touch most units anyway, so a table of all answers costs little more.
_WORTH_A_TABLE = 1000
_JOBS = 64  # Building the table is split into this many jobs, for the processors to share.
_ADDRESS_LIMIT = 1 << 63


class AnswerOptions(NamedTuple):
    """The options that change an answer."""

    functions: bool
    inlines: bool
    pretty_print: bool
    basenames: bool
    demangle: bool
    compiler_names: bool


class _Table(NamedTuple):
    """The answer for every address, as it is cached."""

    start: Column  # The addresses at which the answer changes.
    answer: Column  # Has one more row than `start`: the first row is for addresses below them all.


def _named_address(part: IndexPart, address: int) -> int:
    """Return the address whose name and line stand for another.

    A debug build's procedure has them at its first byte. Its rest is a routine of its own, which
    counts as the runtime's so that backtraces hide it.
    """
    routine = part.routine_at(address)
    if routine and part.origins[routine] == Origin.RUNTIME:
        first = routine - 1
        is_head = part.entries[first] + 1 == part.ends[first] == part.starts[routine]
        if is_head and part.groups[first] == part.groups[routine] >= 0:
            return part.entries[first]
    return address


class Answers:
    """The answers for one file, under one set of options."""

    def __init__(self, image: Image, options: AnswerOptions) -> None:
        self._image = image
        self._language = language_of(image.elf)
        self._options = options
        self._paths: dict[tuple[str, str], str] = {}
        self._warned: set[str] = set()
        self._cache_name = ""  # The table's name in the cache; empty until the whole index loads.
        self._is_loaded = False
        self._table: ColumnReader | None = None
        self.unknown = self._render([])  # The answer for an address that is in no function.

    def of(self, addresses: Sequence[int]) -> list[str]:
        """Return the lines for each address."""
        if not addresses:
            return []
        is_bulk = len(addresses) >= _WORTH_A_TABLE
        if not self._is_loaded or (is_bulk and not self._cache_name):
            self._load(is_bulk)
        if self._table is None and is_bulk:
            data = self._build_table(Progress(f"reading the lines of {self._image.name}", say))
            cache.store(self._cache_name, data)
            self._table = ColumnReader(data)
        if self._table is None:
            answers = [self._render(self._frames(address)) for address in addresses]
            self._warn(self._image.c_code.warnings)
            return answers
        self._warn(self._table.header["warnings"])
        starts, texts = self._table.read(_Table)
        if len(addresses) * 10 > len(starts):
            starts = list(starts)  # Searching a list takes half the time.
        rows = map(bisect_right, repeat(starts), addresses)
        return list(map(self._table.string, map(texts.__getitem__, rows)))

    def _load(self, is_bulk: bool) -> None:
        """For a few addresses, only the parts of the index that hold them are built."""
        image, self._is_loaded = self._image, True
        if self._language:
            load = load_whole_index if is_bulk else load_for_addresses
            if not load(image, self._language, say).facts["is_whole"]:
                return
        flags = "".join(str(int(flag)) for flag in self._options)
        self._cache_name = f"{image.cache_name or image.cache_key}.answers{flags}"
        data = cache.load(self._cache_name)
        self._table = ColumnReader(data) if data else None

    def _warn(self, more: list[str]) -> None:
        index = self._image.index
        for warning in (*(index.facts["warnings"] if index else ()), *more):
            if warning not in self._warned:
                self._warned.add(warning)
                say(f"{self._image.name}: {warning}")

    def _build_table(self, progress: Callable[[float], None]) -> bytes:
        code = self._image.c_code
        edges = {*code.units.boundaries, *code.symbols.boundaries()}
        if index := self._image.index:
            for part in index.parts():
                edges.update(part.starts, part.ends, part.line_range_addresses)
        by_unit: dict[int | None, list[int]] = defaultdict(list)
        for address in edges:
            by_unit[code.units.at(address)].append(address)
        outside_units = by_unit.pop(None, [])
        units = [unit for unit in by_unit if unit is not None]

        def job(number: int) -> tuple[dict[int, str], list[str]]:
            addresses = outside_units[number::_JOBS]
            for unit in units[number::_JOBS]:
                addresses += by_unit[unit]
                addresses += (at for at in code.boundaries_in(unit) if code.units.at(at) == unit)
            return {at: self._render(self._frames(at)) for at in addresses}, code.warnings

        by_address: dict[int, str] = {}
        warnings: dict[str, None] = {}
        for answered, warned in map_forked(job, _JOBS, progress):
            by_address.update(answered)
            warnings.update(dict.fromkeys(warned))
        starts, answers = [], [self.unknown]
        for address in sorted(by_address):
            if by_address[address] != answers[-1] and address < _ADDRESS_LIMIT:
                starts.append(address)
                answers.append(by_address[address])
        table = TablesBuilder()
        table.add_columns(_Table(starts, table.intern(answers)))
        return table.to_bytes({"warnings": list(warnings)})

    def _frames(self, address: int) -> list[tuple[str, Location | None]]:
        """Return the name and location of the functions at an address, the innermost first."""
        part = self._image.index.part_at(address) if self._image.index else None
        if part and part.routine_at(address) is not None:
            callers = part.inlined_callers(part.line_range_at(address))
            addresses = [address, *(pc - 1 for pc in callers)]
            return [self._indexed_frame(part, at) for at in addresses]
        return [
            (self._foreign_name(name, linkage_name), location)
            for name, linkage_name, location in self._image.c_code.functions_at(address)
        ]

    def _indexed_frame(self, part: IndexPart, address: int) -> tuple[str, Location | None]:
        line_range = part.line_range_at(_named_address(part, address))
        name = part.line_range_name(line_range)
        if self._options.compiler_names and (routine := part.routine_at(address)) is not None:
            name = part.symbol(routine) or name
        return name, part.location(part.line_range_positions[line_range])

    def _foreign_name(self, name: str, linkage_name: str) -> str:
        if self._options.demangle:
            return cxx_names.demangle(linkage_name) or name
        return linkage_name or name

    def _render(self, frames: list[tuple[str, Location | None]]) -> str:
        options = self._options
        if not frames:
            name = "?? " if options.pretty_print else "??\n"
            return (name if options.functions else "") + "??:0\n"
        lines = []
        for name, location in frames if options.inlines else frames[:1]:
            line = self._location_text(location) if location else "??:?"
            if options.functions:
                separator = " at " if options.pretty_print else "\n"
                line = printable(name or "??") + separator + line
            lines.append(line + "\n")
        return (" (inlined by) " if options.pretty_print else "").join(lines)

    def _location_text(self, location: Location) -> str:
        if location.file not in self._paths:
            path = location.file.path
            shown = os.path.basename(path) if self._options.basenames else path
            self._paths[location.file] = printable(shown)
        return f"{self._paths[location.file]}:{location.line}"
