"""Indexes one unit. The result is plain data, so that units can be shared among processes."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TypedDict

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import (
    FILE_SHIFT,
    LineTable,
    Position,
    position,
    read_file_names,
    read_line_table,
    split_position,
)
from gdb_ext.binary.elf import SYMBOL, Elf, string_at
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import GhcFacts, Part, Procedures
from gdb_ext.haskell.indexer import do_statements, variables
from gdb_ext.haskell.indexer.block_names import Namer, source_fits
from gdb_ext.haskell.indexer.blocks import Member, Unit
from gdb_ext.haskell.indexer.build_facts import unoptimised_modules
from gdb_ext.haskell.indexer.clues import Clues
from gdb_ext.haskell.indexer.folded_code import Claim
from gdb_ext.haskell.indexer.inlined_calls import restore_inlined_calls
from gdb_ext.haskell.indexer.line_ranges.calls import Calls
from gdb_ext.haskell.indexer.line_ranges.finder import LineRangeFinder
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee, Mentions
from gdb_ext.haskell.indexer.merged_calls import restore_hosts, restore_merged_calls
from gdb_ext.haskell.indexer.ownership import is_library
from gdb_ext.haskell.indexer.records import ModuleRecord, Records
from gdb_ext.haskell.indexer.shared_code import rename_shared_code
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.indexer.symbol_table import CODE_SUFFIXES, SMALLEST_GAP, Extent
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.dwarf_procedures import (
    LANGUAGE_HASKELL,
    Procedure,
    Shapes,
    entries_named_by_block,
    exported_symbols,
    shapes_at,
)
from gdb_ext.haskell.readers.ghc_paths import LineTablePaths, real_path
from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
from gdb_ext.haskell.rts.info_table_map import Provenance
from gdb_ext.haskell.rts.layout import ClosureType, layout_of
from gdb_ext.haskell.source.parsed import ParsedSource, parse_source
from gdb_ext.index.builder import LineRange, Packed, Routine, pack
from gdb_ext.index.schema import Origin, SourceFile
from gdb_ext.model.image import Image

_STATIC_CODE = (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC)
_BINDS = tuple(
    f"{module}_{operator}_info"
    for module in ("base_GHCziBase", "ghczminternal_GHCziInternalziBase")
    for operator in ("zgzg", "zgzgze")
)


class Header(NamedTuple):
    unit: dwarf.CompilationUnit
    file: SourceFile
    package: str
    module: str
    is_library: bool

    @property
    def origin(self) -> Origin:
        return Origin.LIBRARY if self.is_library else Origin.SOURCE


# A run of routines with no gap between them. The fields are the run's start; the entry, end,
# symbol, line ranges and links of its last routine; and the fields of a `Packed` with any others.
Run = tuple[
    int,
    tuple[int, int, str, list[LineRange], tuple[int, ...]],
    tuple[dict[str, bytes], list[str], list[str]] | None,
]


class UnitResult(TypedDict):
    runs: list[Run]
    continuations: list[tuple[int, int]]  # As `static_continuations` yields them.
    unplaced: list[int]  # The return addresses of the calls whose line is unknown.
    stops: list[tuple[int, int, int]]
    targets: dict[str, list[int]]  # A function that has no start here has an empty list.
    aliases: dict[str, set[str]]  # The shorter names that `break` takes for each binding.
    scopes: list[Any]  # As the builder has them, but with plain tuples for variables.
    has_notes: bool
    has_blocks: bool
    source: str  # The path of its own source, if that matches the binary.
    lacks_source: bool
    record_at: int | None  # Its offset in .debug_fun.
    unusable: list[str]  # The paths at which sources were missing, or did not match.


def haskell_units(debug: Elf, warn: Callable[[str], None]) -> list[dwarf.CompilationUnit]:
    try:
        units = list(dwarf.read_units(debug, warn))
    except BadDataError as error:
        warn(str(error))
        return []
    return [unit for unit in units if unit.number(dwarf.AT_LANGUAGE) == LANGUAGE_HASKELL]


def extents_of(header: Header, group: int, result: UnitResult) -> Iterator[Extent]:
    """Yield an extent for each run of a unit, whose own file has the number `group`."""
    for start, (entry, end, symbol, line_ranges, links), rest in result["runs"]:
        last = Routine(entry - 1, entry, end, header.origin, symbol, group)
        last.line_ranges, last.links = line_ranges, links
        last.preceded_by = Packed(*rest) if rest else None
        yield Extent(start, end, last, header.package, header.module)


class UnitIndexer:
    def __init__(
        self,
        image: Image,
        code: Code,
        units: list[dwarf.CompilationUnit],
        facts: GhcFacts,
        records: Records,
        provenance: Mapping[int, Provenance],
    ) -> None:
        self._records = records
        self.files: dict[SourceFile, int] = {SourceFile("", ""): 0}
        self._image = image
        self._debug = debug = image.debug
        self._search = image.search
        self._code = code
        self._alignment = backend_for(code.arch).code_alignment
        self._layout = layout_of(facts)
        self._provenance = provenance
        self._classes = demangle.classes_in(debug.symbol_tables()[1])
        self._binds = {found[0] for name in _BINDS if (found := debug.symbol(name))}
        self.folded: Container[int] = ()  # The entries of procedures that are to be left out.
        headers = [self._header(unit) for unit in units]
        self._line_table_paths = LineTablePaths(
            (header.unit.text(dwarf.AT_NAME), header.file.directory) for header in headers
        )
        own = {each.file.directory for each in headers if not each.package}
        self.headers = [
            each._replace(is_library=False) if each.file.directory in own else each
            for each in headers
        ]
        self._module_files = {(header.package, header.module): header.file for header in headers}
        self._callees: dict[int, Callee] = {}
        self._mentions: dict[int, Mentions | None] = {}
        self._modules: dict[int, str] = {}
        self._by_name: dict[str, list[SourceFile]] = defaultdict(list)
        self._paths: dict[int, str] = {}
        self._sources: dict[str, ParsedSource | None] = {}
        self._unoptimised = unoptimised_modules(debug)
        for header in self.headers:
            self._modules[self.files.setdefault(header.file, len(self.files))] = header.module
            self._by_name[header.file.name].append(header.file)
        for header in self.headers:
            try:
                for name in read_file_names(debug, header.unit.number(dwarf.AT_STMT_LIST) or 0):
                    self.files.setdefault(self._locate(name, header.file), len(self.files))
            except BadDataError:
                continue  # It is reported when the unit is read.
        self._file_list = list(self.files)

    def _header(self, unit: dwarf.CompilationUnit) -> Header:
        directory = os.path.normpath(real_path(unit.text(dwarf.AT_COMP_DIR)))
        name = os.path.normpath(real_path(unit.text(dwarf.AT_NAME), directory))
        file = SourceFile(name, directory)
        data = self._debug.data(".debug_info")
        by_address = (
            self._symbols.get(each, "")
            for each in entries_named_by_block(data, unit, self._alignment)
        )
        for symbol in chain(exported_symbols(data, unit), by_address):
            if (own := demangle.parse_symbol(symbol)) and not own.module.startswith(":"):
                is_foreign = own.package and is_library(demangle.unit_of(symbol), file.directory)
                return Header(unit, file, own.package, own.module, bool(is_foreign))
        return Header(unit, file, "", os.path.basename(name).partition(".")[0], False)

    @cached_property
    def _symbol_names(self) -> dict[int, int]:
        """Where the name of the symbol at each address is in the string table."""
        rows = SYMBOL.iter_unpack(self._debug.symbol_tables()[0])
        return {row[4]: row[0] for row in rows}

    def _callee_at(self, unit: Unit, address: int) -> Callee:
        """Return the function at an address, if the source of its module is here."""
        if address not in self._callees:
            name = string_at(self._debug.symbol_tables()[1], self._symbol_names.get(address, 0))
            symbol, callee = demangle.parse_symbol(name), Callee()
            file = self._module_files.get((symbol.package, symbol.module)) if symbol else None
            # A numbered piece may serve other functions too.
            if symbol and file and not symbol.name[-1:].isdigit():
                number = self.files[file]
                if number not in self._mentions:
                    parsed = self._parse_file(number, unit, False, self._record_of(number), [])
                    self._mentions[number] = Mentions({number: parsed}) if parsed else None
                if mentions := self._mentions[number]:
                    bare = demangle.bare_name(demangle.binding_name(symbol.name, self._classes))
                    callee = Callee(bare, frozenset(mentions.leads_to(bare)))
            self._callees[address] = callee
        return self._callees[address]

    @cached_property
    def _symbols(self) -> dict[int, str]:
        """The symbols of procedures by their address, for debug data that does not have them."""
        table, names = self._debug.symbol_tables()
        found = ((row[4], string_at(names, row[0])) for row in SYMBOL.iter_unpack(table))
        return {address: name for address, name in found if name.endswith(CODE_SUFFIXES)}

    def claims(self) -> Iterator[Claim]:
        """Yield every procedure of every unit that can be read."""
        for header in self.headers:
            with contextlib.suppress(BadDataError):
                for each in self._procedures(header)[2]:
                    name = demangle.qualified(header.module, demangle.binding_name(each.label))
                    yield Claim(each.entry, each.end, name, header.is_library)

    def _locate(self, name: str, host: SourceFile) -> SourceFile:
        """Find a source file.

        Code inlined from another package names it relative to that package.
        """
        file = SourceFile(self._line_table_paths.real(name, host.directory), host.directory)
        known = self._by_name.get(file.name, ())
        return known[0] if known and file not in known else file

    def index(self, number: int) -> UnitResult | str:
        """Index one unit, or return how its debug data is damaged."""
        try:
            unit = self._read(self.headers[number])
            result = self._index(self.headers[number], unit)
        except BadDataError as error:
            return str(error)
        unit.release()
        return result

    def _read(self, header: Header) -> Unit:
        numbers: dict[str, int] = {}

        def file_number(name: str) -> int:
            if name not in numbers:
                numbers[name] = self.files.get(self._locate(name, header.file), 0)
            return numbers[name]

        shapes, table, procedures = self._procedures(header)
        kept = [each for each in procedures if each.entry not in self.folded]
        unit = Unit(self._debug.data(".debug_info"), shapes, kept, table, file_number, self._code)
        for member in unit.members:
            if member.procedure.is_named_by_block:
                self._restore_symbol(member)
        return unit

    def _procedures(self, header: Header) -> tuple[Shapes, LineTable, list[Procedure]]:
        shapes = shapes_at(self._debug, header.unit.abbreviations_at)
        table = read_line_table(self._debug, header.unit.number(dwarf.AT_STMT_LIST) or 0)
        found = shapes.procedures(
            self._debug.data(".debug_info"), header.unit, table, self._alignment
        )
        # The gold linker leaves discarded code in the debug data, at small offsets from address
        # zero.
        return shapes, table, [each for each in found if each.entry >= self._code.start]

    def _restore_symbol(self, member: Member) -> None:
        """Only an exported procedure has a symbol. Any other binding starts in the first column."""
        procedure = member.procedure
        procedure.symbol = self._symbols.get(member.entry, procedure.symbol)
        is_static = self._code.closure_type(member.entry) in _STATIC_CODE
        is_binding = is_static and split_position(member.blocks[0].position)[2] <= 1
        procedure.is_anonymous = not is_binding and not demangle.parse_symbol(procedure.symbol)

    def _index(self, header: Header, unit: Unit) -> UnitResult:
        own = self.files[header.file]
        unusable: list[str] = []
        record = self._records.of_unit(header.file.name, {each.entry for each in unit.members})
        parsed_files, recorded = self._sources_of(unit, own, record, unusable)
        if own in parsed_files:
            do_statements.add_bodies(unit, own, parsed_files[own])
        unit.link()
        namer = Namer(header.module, self._modules, parsed_files, recorded, self._classes)
        namer.name_blocks(unit)
        do_statements.link_statements(unit, parsed_files, namer, self._binds)
        do_statements.mark_continuations(unit, parsed_files)
        namer.name_added_blocks(unit)
        restore_inlined_calls(unit, namer)
        restore_hosts(unit, namer, parsed_files)
        clues = Clues(unit, namer)
        rename_shared_code(unit, namer, clues)
        restore_merged_calls(unit, namer, clues)
        finder = StopFinder(unit, namer)
        allocations: dict[Member, list[LineRange]] = defaultdict(list)
        for host, address, thunk in finder.allocations:
            allocations[host.owner].append((address, thunk.name, thunk.position, 0))
        calls = {member for member in unit.members if _starts_binding(member, finder, namer)}
        mapped = self._call_positions(header, unit, record)
        placed = Calls(unit, namer, parsed_files, clues, mapped, partial(self._callee_at, unit))
        line_range_finder = LineRangeFinder(unit, namer, placed)
        routines, parts = [], _parts(unit, calls)
        for member in unit.members:
            entry, symbol = member.entry, member.procedure.symbol
            routine = Routine(entry - 1, entry, member.end, header.origin, symbol, own)
            routine.line_ranges = line_range_finder.line_ranges(member, allocations.get(member, []))
            routine.links = (*_links(member, header.unit, finder, namer), int(parts.get(member, 0)))
            routines.append(routine)
        for head in namer.function_heads():
            if head >> FILE_SHIFT == own:
                finder.targets.setdefault(namer.function_at(head), [])
        targets = (address for addresses in finder.targets.values() for address in addresses)
        stopped_at = {*targets, *(stop[0] for stop in finder.stops)}
        return {
            "runs": list(_runs(routines)),
            "continuations": list(do_statements.static_continuations(unit, namer, self._binds)),
            "unplaced": line_range_finder.unplaced,
            "stops": sorted({*finder.stops, *line_range_finder.stops}),
            "targets": finder.targets,
            "aliases": namer.aliases,
            "scopes": variables.scopes(
                unit,
                calls,
                stopped_at,
                self._layout,
                parsed_files,
                self._parameters(header, record),
            ),
            "record_at": record.offset if record else None,
            "has_notes": unit.has_notes,
            "has_blocks": any(
                m.procedure.end_at > m.procedure.children_at + 2 for m in unit.members
            ),
            "source": self._paths.get(own, "") if own in parsed_files else "",
            "lacks_source": own not in parsed_files,
            "unusable": unusable,
        }

    def _parameters(self, header: Header, record: ModuleRecord | None) -> variables.Parameters:
        """Return which functions are sure to take the parameters that their source shows."""
        if record:
            return variables.Parameters.NONE
        is_plain = (header.package, header.module) in self._unoptimised
        return variables.Parameters.ALL if is_plain else variables.Parameters.EXPORTED

    def _call_positions(
        self, header: Header, unit: Unit, record: ModuleRecord | None
    ) -> dict[int, Position]:
        """Return the position that `fun-ghc` or `-finfo-table-map` gives to each return point."""
        starts = {call.address: call[1:] for call in record.summary.calls} if record else {}
        for member in unit.members if self._provenance else ():
            for label in member.return_points:
                if (known := self._provenance.get(label)) and (bounds := known.bounds):
                    starts.setdefault(label, (known.file, *bounds[:2]))
        return {
            label: position(self.files.get(self._locate(file, header.file), 0), line, column)
            for label, (file, line, column) in starts.items()
        }

    def _sources_of(
        self, unit: Unit, own: int, own_record: ModuleRecord | None, unusable: list[str]
    ) -> tuple[dict[int, ParsedSource], dict[int, RecordedBindings]]:
        """Return each of a unit's files parsed or, failing that, its recorded bindings."""
        parsed_files, recorded = {}, {}
        files = {own, *(block.position >> FILE_SHIFT for m in unit.members for block in m.blocks)}
        for file in files & self._modules.keys():
            record = (own_record if file == own else None) or self._record_of(file)
            if record and record.parsed_source:
                parsed_files[file] = record.parsed_source
            elif parsed := self._parse_file(file, unit, file == own, record, unusable):
                parsed_files[file] = parsed
            elif record:
                recorded[file] = record.bindings
        return parsed_files, recorded

    def _record_of(self, file: int) -> ModuleRecord | None:
        name = self._file_list[file].name
        return self._records.only_of(name) if len(self._by_name[name]) == 1 else None

    def _parse_file(
        self,
        number: int,
        unit: Unit,
        is_own: bool,
        record: ModuleRecord | None,
        unusable: list[str],
    ) -> ParsedSource | None:
        file = self._file_list[number]
        beside = os.path.join(os.path.dirname(self._image.elf.path), file.name)
        for path in dict.fromkeys((file.path, os.path.abspath(beside), *self._search.paths(*file))):
            if path not in self._sources:
                self._sources[path] = parse_source(path)
            if parsed := self._sources[path]:
                is_newer = not self._image.is_newer_than(path)
                if record:
                    fits = record.was_compiled_from(path)
                else:  # Inlined code has too few positions to check a changed source against.
                    is_checkable = is_own or not is_newer
                    fits = is_checkable and source_fits(parsed, unit, number, is_newer)
                if fits:
                    self._paths[number] = path
                    return parsed
            unusable.append(path)
        return None


def _runs(routines: list[Routine]) -> Iterator[Run]:
    first = 0
    for number, routine in enumerate(routines):
        following = routines[number + 1] if number + 1 < len(routines) else None
        if following and 0 <= following.start - routine.end < SMALLEST_GAP:
            routine.end = following.start
            continue
        last = routine.entry, routine.end, routine.symbol, routine.line_ranges, routine.links
        rest = pack(routines[first:number], Procedures._fields)[:] if first < number else None
        yield routines[first].start, last, rest
        first = number + 1


def _links(
    member: Member, unit: dwarf.CompilationUnit, finder: StopFinder, namer: Namer
) -> tuple[int, ...]:
    """Return a procedure's row of `Procedures`, but for the last column."""
    procedure, entry = member.procedure, member.blocks[0]
    parent = entry.parent.owner.entry if entry.parent else 0
    is_head = namer.heads.get(entry.name, 0 if parent else entry.position) == entry.position
    is_binding = (is_head and entry in finder.entered) or not (parent or procedure.is_anonymous)
    return (
        procedure.offset,
        procedure.end_at,
        unit.abbreviations_at,
        parent,
        member.action,
        member.is_continuation,
        is_binding,
    )


def _starts_binding(member: Member, finder: StopFinder, namer: Namer) -> bool:
    """Return whether a procedure is a binding's own code, and not a lambda or a thunk within it."""
    entry = member.blocks[0]
    if entry.position and namer.heads.get(entry.name, entry.position) != entry.position:
        return False
    is_shared = entry.name.startswith("<")
    return entry in finder.entered or not (
        entry.parent or member.procedure.is_anonymous or is_shared
    )


def _parts(unit: Unit, bindings: set[Member]) -> dict[Member, Part]:
    found = dict.fromkeys(bindings, Part.WHOLE)
    for member in unit.parents_first:
        parent = member.blocks[0].parent
        is_in_body = parent and (found.get(parent.owner) is Part.WHOLE or parent.inlined_at)
        if is_in_body and (member.is_bound or member.is_action):
            found.setdefault(member, Part.STATEMENT if member.is_action else Part.WHOLE)
    return found
