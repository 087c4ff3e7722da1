"""Indexes the modules of a debug build. They have no DWARF: their records say everything."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gdb_ext.binary.dwarf_lines import Position, position
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import (
    WAYS_OF_WAITING,
    ProbedModule,
    ProbeSites,
    SiteTrait,
)
from gdb_ext.haskell.indexer.block_names import aliases_of
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.symbol_table import Extent
from gdb_ext.haskell.indexer.unit_headers import is_library
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import code_in, code_of
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.site_table import NONE, ProbeSite, Role, Use, read_site_table
from gdb_ext.index.builder import IndexBuilder, Routine
from gdb_ext.index.schema import FOR_BREAK, Origin, SourceFile
from gdb_ext.model.image import Image

_MAIN_UNIT = "main"


class ProbedModules:
    """Collects what the modules add to an index, besides what goes straight into its builder."""

    def __init__(self, image: Image, out: IndexBuilder) -> None:
        self.extents: list[Extent] = []
        self.modules: list[ProbedModule] = []
        self.targets: dict[str, list[int]] = {}
        self.aliases: dict[str, set[str]] = {}
        self.span_ends: dict[int, Position] = {}  # By the address of a line range.
        self.sources: dict[str, str] = {}  # By module: the path of its source, if that matches.
        self.files: dict[int, int] = {}  # By the offset of a record: its source file.
        self.sites: list[tuple[int, int, int, int]] = []  # The rows of `ProbeSites`.
        self.image = image
        self.out = out

    def add(self, record: ModuleRecord, data: bytes) -> None:
        """Index one module. Nothing is added if its record is damaged."""
        _Module(self, record, data).add()

    def site_columns(self) -> ProbeSites:
        columns = list(zip(*sorted(self.sites), strict=True)) or [()] * len(ProbeSites._fields)
        return ProbeSites(*columns)


class _Module:
    def __init__(self, whole: ProbedModules, record: ModuleRecord, data: bytes) -> None:
        self._whole = whole
        self._record = record
        self._module = record.summary.module
        self._table = table = read_site_table(data)
        self._start, *self._bounds = debug_fun.addresses_in(data) or (0,)
        ends = [self._waiting(site) + WAYS_OF_WAITING for site in table.sites]
        starts = [self._start + site.offset for site in table.sites]
        limits = zip([self._start, *ends], [*starts, self._start + table.size], strict=True)
        overlaps = bool(table.sites) and any(end >= start for end, start in limits)
        if len(self._bounds) != 2 * len(table.procedures) or overlaps:
            raise BadDataError(f"the record of {self._module} in {debug_fun.SECTION} is damaged")
        self._file = SourceFile(record.summary.file, table.directory)
        self._group = whole.out.file_number(self._file)
        self._files = [
            whole.out.file_number(SourceFile(os.path.normpath(name), table.directory))
            for name in table.files
        ]
        self._package = "" if table.unit == _MAIN_UNIT else demangle.package_name(table.unit)
        self._is_library = bool(self._package) and is_library(table.unit, table.directory)
        self._names: dict[int, str] = {}

    def add(self) -> None:
        whole, record = self._whole, self._record
        whole.files[record.offset] = self._group
        self._find_source()
        for routine in self._routines():
            whole.extents.append(
                Extent(routine.start, routine.end, routine, self._package, self._module)
            )
        for number, place in enumerate(self._table.places):
            if place.role in (Role.ENTRY, Role.VALUE):  # One with no stop was dropped as unused.
                whole.targets.setdefault(self._name(number), [])
        start = self._start if self._has_stubs else 0
        end = start + self._table.size if start else 0
        whole.modules.append((self._group, record.offset, record.size, start, end))

    @property
    def _has_stubs(self) -> bool:
        """False if the linker has discarded them."""
        image, last = self._whole.image, self._start + self._table.size - 1
        return bool(self._table.sites) and image.is_code(self._start) and image.is_code(last)

    def _find_source(self) -> None:
        whole, file = self._whole, self._file
        beside = os.path.abspath(os.path.join(os.path.dirname(whole.image.elf.path), file.name))
        for path in dict.fromkeys((file.path, beside, *whole.image.search.paths(*file))):
            if self._record.was_compiled_from(path):
                whole.sources[self._module] = path
                return
            whole.out.depend_on_change_of(path)
        if not self._is_library:
            whole.out.missing_files.append(file)

    def _waiting(self, site: ProbeSite) -> int:
        table = self._table
        return self._start + site.offset + table.stop_size * len(site.stops) + table.jump_size

    def _name(self, place: int) -> str:
        """Return the full name of the binding that a place is in."""
        binding = self._table.places[place].binding
        if binding not in self._names:
            named = self._record.bindings.binding_at(self._table.places[binding].span[:2])
            name = code_in(self._module)
            if named:
                name = demangle.qualified(self._module, named.path)
                self._whole.aliases[name] = aliases_of(self._module, named.path)
            self._names[binding] = name
        return self._names[binding]

    def _add_range(self, routine: Routine, address: int, place: int, name: str = "") -> Position:
        known = self._table.places[place]
        start = position(self._files[known.file], *known.span[:2])
        routine.line_ranges.append((address, name or self._name(place), start, 0))
        self._whole.span_ends[address] = position(0, *known.span[2:])
        return start

    def _routines(self) -> Iterator[Routine]:
        origin = Origin.LIBRARY if self._is_library else Origin.SOURCE
        if self._has_stubs:
            yield self._stubs(origin)
        bounds = zip(self._table.procedures, self._bounds[::2], self._bounds[1::2], strict=True)
        for place, entry, end in bounds:
            if entry < end and self._whole.image.is_code(entry):
                yield from self._procedure(place, entry, end, origin)

    def _procedure(self, place: int, entry: int, end: int, origin: Origin) -> Iterator[Routine]:
        """A closure is named by its code's first byte. Marks stand for the frames of the rest."""
        first = Routine(entry - 1, entry, entry + 1, origin, group=self._group)
        rest = Routine(first.end, first.end, end, Origin.RUNTIME, group=self._group)
        if place == NONE:
            first.line_ranges.append((first.start, code_in(self._module), 0, 0))
            rest.line_ranges.append((rest.start, code_in(self._module), 0, 0))
        else:
            self._add_range(first, first.start, place)
            rest.line_ranges.append((rest.start, code_of(self._name(place)), 0, 0))
        yield first
        yield rest

    def _stubs(self, origin: Origin) -> Routine:
        whole, table, start = self._whole, self._table, self._start
        routine = Routine(start, start, start + table.size, origin, group=self._group)
        routine.line_ranges.append((start, code_in(self._module), 0, 0))
        for site in table.sites:
            address, waiting = start + site.offset, table.places[site.place]
            traits = SiteTrait.THUNK if site.is_thunk else 0
            traits |= SiteTrait.LAST if waiting.is_last and waiting.role != Role.GUARD else 0
            whole.sites.append((address, self._waiting(site), start + waiting.frame, int(traits)))
            for place, use in site.stops:
                # A constant has no code, and so its line is shown in the frame that allocates it.
                stop = self._add_range(routine, address, place, self._name(site.place))
                if use & Use.LINE:
                    whole.out.stops.append((address, stop, FOR_BREAK))
                if use & Use.CALL:
                    whole.targets.setdefault(self._name(place), []).append(address)
                address += table.stop_size
            self._add_range(routine, address, site.place)
        return routine
