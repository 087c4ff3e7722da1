"""Indexes the modules of a debug build. They have no DWARF: their records say everything."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.binary.dwarf_lines import Position, position
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import WAYS_OF_WAITING, SiteTrait
from gdb_ext.haskell.indexer.contents import PartContents
from gdb_ext.haskell.indexer.gaps import Extent
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.summary import ModuleSummary
from gdb_ext.haskell.indexer.unit_headers import is_probed_library, package_of_unit
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import code_in, code_of
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.site_table import NONE, ProbeSite, Role, Use
from gdb_ext.index.builder import Routine
from gdb_ext.index.schema import FOR_BREAK, Origin


def add_probed(part: PartContents, record: ModuleRecord) -> ModuleSummary:
    """Index one module. Nothing is added if its record is damaged."""
    return _Module(part, record).add()


class _Module:
    def __init__(self, part: PartContents, record: ModuleRecord) -> None:
        self._part = part
        self._record = record
        self._module = record.summary.module
        self._table = table = record.site_table
        self._start, *self._bounds = record.addresses or (0,)
        ends = [self._waiting(site) + WAYS_OF_WAITING for site in table.sites]
        starts = [self._start + site.offset for site in table.sites]
        limits = zip([self._start, *ends], [*starts, self._start + table.size], strict=True)
        overlaps = bool(table.sites) and any(end >= start for end, start in limits)
        if len(self._bounds) != 2 * len(table.procedures) or overlaps:
            raise BadDataError(f"the record of {self._module} in {debug_fun.SECTION} is damaged")
        self._group, *self._files = map(part.binary.sources.numbers.__getitem__, record.files)
        self._package = package_of_unit(table.unit)
        self._is_library = is_probed_library(table.unit, table.directory)
        self._names: dict[int, str] = {}

    def add(self) -> ModuleSummary:
        for routine in self._routines():
            self._part.extents.append(
                Extent(routine.start, routine.end, routine, self._package, self._module)
            )
        for number, place in enumerate(self._table.places):
            if place.role in (Role.ENTRY, Role.VALUE):  # One with no stop was dropped as unused.
                self._part.targets.setdefault(self._name(number), [])
        source, doubtful = self._find_source()
        return ModuleSummary(
            source=source,
            lacks_source=not source,
            doubtful=doubtful,
            record=self._record.digest,
            has_notes=False,
            has_blocks=False,
            stubs_size=self._table.size if self._has_stubs else 0,
        )

    @property
    def _has_stubs(self) -> bool:
        """False if the linker has discarded them."""
        code, last = self._part.plan.code, self._start + self._table.size - 1
        return bool(self._table.sites) and self._start in code and last in code

    def _find_source(self) -> tuple[str, list[str]]:
        """Return the path of the module's source, or nothing, and those that were tried in vain."""
        file, doubtful = self._record.files[0], list[str]()
        while candidate := self._part.inquiry.ask("source", file[:], len(doubtful)):
            path = candidate[0]
            contents = self._part.binary.sources.contents(path)
            if contents and self._record.was_compiled_from(path, contents):
                return path, doubtful
            doubtful.append(path)
        return "", doubtful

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
                self._part.aliases[name] = demangle.aliases_of(self._module, named.path)
            self._names[binding] = name
        return self._names[binding]

    def _add_range(self, routine: Routine, address: int, place: int, name: str = "") -> Position:
        known = self._table.places[place]
        start = position(self._files[known.file], *known.span[:2])
        routine.line_ranges.append((address, name or self._name(place), start, 0))
        self._part.span_ends[address] = position(0, *known.span[2:])
        return start

    def _routines(self) -> Iterator[Routine]:
        origin = Origin.LIBRARY if self._is_library else Origin.SOURCE
        if self._has_stubs:
            yield self._stubs(origin)
        bounds = zip(self._table.procedures, self._bounds[::2], self._bounds[1::2], strict=True)
        for place, entry, end in bounds:
            if entry < end and entry - 1 in self._part.plan.code:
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
        part, table, start = self._part, self._table, self._start
        routine = Routine(start, start, start + table.size, origin, group=self._group)
        routine.line_ranges.append((start, code_in(self._module), 0, 0))
        for site in table.sites:
            address, waiting = start + site.offset, table.places[site.place]
            traits = SiteTrait.THUNK if site.is_thunk else 0
            traits |= SiteTrait.LAST if waiting.is_last and waiting.role != Role.GUARD else 0
            part.sites.append((address, self._waiting(site), start + waiting.frame, int(traits)))
            for place, use in site.stops:
                # A constant has no code, and so its line is shown in the frame that allocates it.
                stop = self._add_range(routine, address, place, self._name(site.place))
                if use & Use.LINE:
                    part.out.stops.append((address, stop, FOR_BREAK))
                if use & Use.CALL:
                    part.targets.setdefault(self._name(place), []).append(address)
                address += table.stop_size
            self._add_range(routine, address, site.place)
        return routine
