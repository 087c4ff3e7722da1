"""Indexes one unit: reads its procedures, and runs the passes over them in order."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import cache, partial

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import (
    FILE_SHIFT,
    LineTable,
    Position,
    position,
    read_line_table,
    split_position,
)
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import GhcFacts, Part
from gdb_ext.haskell.indexer import do_statements, variables
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import ProcedureTree, Unit
from gdb_ext.haskell.indexer.build_facts import unoptimised_modules
from gdb_ext.haskell.indexer.folded_code import Claim
from gdb_ext.haskell.indexer.line_ranges.calls import Calls
from gdb_ext.haskell.indexer.line_ranges.finder import LineRangeFinder
from gdb_ext.haskell.indexer.optimised.inlined_calls import restore_inlined_calls
from gdb_ext.haskell.indexer.optimised.merged_calls import restore_join_points, restore_merged_calls
from gdb_ext.haskell.indexer.optimised.shared_code import rename_shared_code
from gdb_ext.haskell.indexer.optimised.source_references import SourceReferences
from gdb_ext.haskell.indexer.records import ModuleRecord, Records
from gdb_ext.haskell.indexer.sources import UnitSources
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.indexer.unit_headers import CodeSymbols, Header, read_headers
from gdb_ext.haskell.indexer.unit_result import (
    UnitResult,
    links_of,
    parts_of,
    runs_of,
    starts_binding,
)
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.dwarf_procedures import (
    Procedure,
    Shapes,
    shapes_at,
)
from gdb_ext.haskell.rts.info_table_map import Provenance
from gdb_ext.haskell.rts.layout import ClosureType, layout_of
from gdb_ext.index.builder import LineRange, Routine
from gdb_ext.model.image import Image

_STATIC_CODE = (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC)
_BINDS = tuple(
    f"{module}_{operator}_info"
    for module in ("base_GHCziBase", "ghczminternal_GHCziInternalziBase")
    for operator in ("zgzg", "zgzgze")
)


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
        self._debug = debug = image.debug
        self._code = code
        self._alignment = backend_for(code.arch).code_alignment
        self._layout = layout_of(facts)
        self._provenance = provenance
        self._classes = demangle.classes_in(debug.symbol_tables()[1])
        self._binds = {symbol[0] for name in _BINDS if (symbol := debug.symbol(name))}
        self.folded: Container[int] = ()  # The entries of procedures that are to be left out.
        self._symbols = CodeSymbols(debug)
        self._unoptimised = unoptimised_modules(debug)
        self.headers = read_headers(debug, units, self._symbols, self._alignment)
        self.sources = UnitSources(image, self.headers, records, self._classes)

    def claims(self) -> Iterator[Claim]:
        """Yield every procedure of every unit that can be read."""
        for header in self.headers:
            with contextlib.suppress(BadDataError):
                _, _, procedures = self._procedures(header)
                for procedure in procedures:
                    name = demangle.qualified(header.module, demangle.binding_name(procedure.label))
                    yield Claim(procedure.entry, procedure.end, name, header.is_library)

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
        file_number = cache(lambda name: self.sources.file_number(name, header))
        shapes, table, procedures = self._procedures(header)
        kept = [procedure for procedure in procedures if procedure.entry not in self.folded]
        unit = Unit(self._debug.data(".debug_info"), shapes, kept, table, file_number, self._code)
        for procedure in unit.procedures:
            if procedure.dwarf.is_named_by_block:
                self._restore_symbol(procedure)
        return unit

    def _procedures(self, header: Header) -> tuple[Shapes, LineTable, list[Procedure]]:
        shapes = shapes_at(self._debug, header.unit.abbreviations_at)
        table = read_line_table(self._debug, header.unit.number(dwarf.AT_STMT_LIST) or 0)
        data = self._debug.data(".debug_info")
        listed = shapes.procedures(data, header.unit, table, self._alignment)
        # The gold linker leaves discarded code in the debug data, just above address zero.
        linked = [procedure for procedure in listed if procedure.entry >= self._code.start]
        return shapes, table, linked

    def _restore_symbol(self, procedure: ProcedureTree) -> None:
        """Only an exported procedure has a symbol. Any other binding starts in the first column."""
        procedure.dwarf.symbol = self._symbols.at(procedure.entry) or procedure.dwarf.symbol
        is_static = self._code.closure_type(procedure.entry) in _STATIC_CODE
        is_binding = is_static and split_position(procedure.blocks[0].position)[2] <= 1
        has_symbol = demangle.parse_symbol(procedure.dwarf.symbol) is not None
        procedure.dwarf.is_anonymous = not is_binding and not has_symbol

    def _index(self, header: Header, unit: Unit) -> UnitResult:
        sources, file = self.sources, self.sources.files[header.file]
        unusable: list[str] = []
        entries = {procedure.entry for procedure in unit.procedures}
        record = self._records.of_unit(header.file.name, entries)
        parsed_files, recorded = sources.parse_files(unit, file, record, unusable)

        # Build the tree of blocks, and name them.
        if file in parsed_files:
            do_statements.add_bodies(unit, file, parsed_files[file])
        unit.link()
        namer = Namer(header.module, sources.modules, parsed_files, recorded, self._classes)
        namer.name_blocks(unit)
        do_statements.link_statements(unit, parsed_files, namer, self._binds)
        do_statements.mark_continuations(unit, parsed_files)
        namer.name_added_blocks(unit)

        # Restore what the optimiser hid.
        restore_inlined_calls(unit, namer)
        restore_join_points(unit, namer, parsed_files)
        references = SourceReferences(unit, namer)
        rename_shared_code(unit, namer, references)
        restore_merged_calls(unit, namer, references)

        # Choose the stops, and give each address its name and position.
        finder = StopFinder(unit, namer)
        allocations: dict[ProcedureTree, list[LineRange]] = defaultdict(list)
        for allocator, address, thunk in finder.allocations:
            allocations[allocator.owner].append((address, thunk.name, thunk.position, 0))
        bindings = {
            procedure for procedure in unit.procedures if starts_binding(procedure, finder, namer)
        }
        mapped = self._call_positions(header, unit, record)
        calls = Calls(
            unit, namer, parsed_files, references, mapped, partial(sources.callee_at, unit)
        )
        line_range_finder = LineRangeFinder(unit, namer, calls)
        routines, parts = [], parts_of(unit, bindings)
        for procedure in unit.procedures:
            entry, symbol = procedure.entry, procedure.dwarf.symbol
            routine = Routine(entry - 1, entry, procedure.end, header.origin, symbol, file)
            allocated = allocations.get(procedure, [])
            routine.line_ranges = line_range_finder.line_ranges(procedure, allocated)
            part = parts.get(procedure, Part.OTHER)
            routine.links = links_of(procedure, header.unit, finder, namer, part)
            routines.append(routine)
        for head in namer.function_heads():
            if head >> FILE_SHIFT == file:
                finder.targets.setdefault(namer.function_at(head), [])

        stopped_at = {address for address, _, _ in finder.stops}.union(*finder.targets.values())
        parameters = self._parameters(header, record)
        return {
            "runs": list(runs_of(routines)),
            "continuations": list(do_statements.static_continuations(unit, namer, self._binds)),
            "unplaced": line_range_finder.unplaced,
            "stops": sorted({*finder.stops, *line_range_finder.stops}),
            "targets": finder.targets,
            "aliases": namer.aliases,
            "scopes": variables.scopes(
                unit, bindings, stopped_at, self._layout, parsed_files, parameters
            ),
            "record_at": record.offset if record else None,
            "has_notes": unit.has_notes,
            "has_blocks": any(
                procedure.dwarf.end_at > procedure.dwarf.children_at + 2
                for procedure in unit.procedures
            ),
            "source": sources.paths.get(file, "") if file in parsed_files else "",
            "lacks_source": file not in parsed_files,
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
        if self._provenance:
            for procedure in unit.procedures:
                for label in procedure.return_points:
                    provenance = self._provenance.get(label)
                    if provenance and (bounds := provenance.bounds):
                        starts.setdefault(label, (provenance.file, *bounds[:2]))
        return {
            label: position(self.sources.file_number(file, header), line, column)
            for label, (file, line, column) in starts.items()
        }
