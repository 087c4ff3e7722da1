"""Indexes one unit: reads its procedures, and runs the passes over them in order."""

from __future__ import annotations

from collections import defaultdict

from gdb_ext.binary.dwarf_lines import FILE_SHIFT, Position, position, split_position
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import Part
from gdb_ext.haskell.indexer import do_statements, variables
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import ProcedureTree, Unit
from gdb_ext.haskell.indexer.contents import PartContents
from gdb_ext.haskell.indexer.line_ranges.calls import Calls
from gdb_ext.haskell.indexer.line_ranges.finder import LineRangeFinder
from gdb_ext.haskell.indexer.optimised.inlined_calls import restore_inlined_calls
from gdb_ext.haskell.indexer.optimised.merged_calls import restore_join_points, restore_merged_calls
from gdb_ext.haskell.indexer.optimised.shared_code import rename_shared_code
from gdb_ext.haskell.indexer.optimised.source_references import SourceReferences
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.sources import UnitSources
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.indexer.summary import ModuleSummary
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.indexer.unit_procedures import read_procedures
from gdb_ext.haskell.indexer.unit_routines import extents_of, links_of, parts_of, starts_binding
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.index.builder import LineRange, Routine
from gdb_ext.index.reuse import AskedSet
from gdb_ext.index.schema import FOR_LIBRARY_STEP, FOR_STEP

_STATIC_CODE = (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC)
_BINDS = tuple(
    f"{module}_{operator}_info"
    for module in ("base_GHCziBase", "ghczminternal_GHCziInternalziBase")
    for operator in ("zgzg", "zgzgze")
)


def add_unit(part: PartContents, header: Header, number: int) -> ModuleSummary:
    """Index one unit, given its number within its part. Nothing is added if it is damaged."""
    indexer = _UnitIndexer(part, header, number)
    unit = indexer.read()
    summary = indexer.add(unit)
    unit.release()
    return summary


class _UnitIndexer:
    def __init__(self, part: PartContents, header: Header, number: int) -> None:
        self._part = part
        self._binary = binary = part.binary
        self._header = header
        self._number = number
        self._sources = UnitSources(binary, header, part.inquiry)
        self._binds = {symbol[0] for name in _BINDS if (symbol := binary.debug.symbol(name))}

    def read(self) -> Unit:
        binary, plan = self._binary, self._part.plan
        shapes, lines, procedures, references = read_procedures(binary, self._header)
        self._part.unit_references[self._number] = references
        kept = [procedure for procedure in procedures if procedure.entry not in plan.folded]
        if kept and not (kept[0].entry - 1 in plan.code and kept[-1].entry in plan.code):
            raise BadDataError("its procedures are not where .debug_aranges has them")
        data = binary.debug.data(".debug_info")
        unit = Unit(data, shapes, kept, lines, self._sources.file_number, binary.code)
        for procedure in unit.procedures:
            if procedure.dwarf.is_named_by_block:
                self._restore_symbol(procedure)
        return unit

    def _restore_symbol(self, procedure: ProcedureTree) -> None:
        """Only an exported procedure has a symbol. Any other binding starts in the first column."""
        binary, dwarf = self._binary, procedure.dwarf
        dwarf.symbol = binary.symbols.procedure_at(procedure.entry) or dwarf.symbol
        is_static = binary.code.closure_type(procedure.entry) in _STATIC_CODE
        is_binding = is_static and split_position(procedure.blocks[0].position)[2] <= 1
        has_symbol = demangle.parse_symbol(dwarf.symbol) is not None
        dwarf.is_anonymous = not is_binding and not has_symbol

    def _own_record(self, unit: Unit) -> ModuleRecord | None:
        entries = {procedure.entry for procedure in unit.procedures}
        records = self._binary.records.of_file(self._header.file.name)
        return next(
            (record for record in records if not entries.isdisjoint(record.addresses)), None
        )

    def add(self, unit: Unit) -> ModuleSummary:
        part, header, sources = self._part, self._header, self._sources
        file, record = sources.own_file, self._own_record(unit)
        parsed_files, recorded = sources.parse_files(unit, record)
        modules, classes = self._binary.sources.modules, AskedSet(part.inquiry, "class")

        # Build the tree of blocks, and name them.
        if file in parsed_files:
            do_statements.add_bodies(unit, file, parsed_files[file])
        unit.link()
        namer = Namer(header.module, modules, parsed_files, recorded, classes)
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
        mapped = self._call_positions(unit, record)
        calls = Calls(unit, namer, parsed_files, references, mapped, sources.callee_at)
        line_range_finder = LineRangeFinder(unit, namer, calls)
        routines, parts = [], parts_of(unit, bindings)
        for procedure in unit.procedures:
            entry, symbol = procedure.entry, procedure.dwarf.symbol
            routine = Routine(entry - 1, entry, procedure.end, header.origin, symbol, file)
            allocated = allocations.get(procedure, [])
            routine.line_ranges = line_range_finder.line_ranges(procedure, allocated)
            role = parts.get(procedure, Part.OTHER)
            routine.links = links_of(procedure, header.unit, self._number, finder, namer, role)
            routines.append(routine)
        for head in namer.function_heads():
            if head >> FILE_SHIFT == file:
                finder.targets.setdefault(namer.function_at(head), [])

        stopped_at = {address for address, _, _ in finder.stops}.union(*finder.targets.values())
        layout, parameters = self._binary.layout, self._parameters(record)
        scopes = variables.scopes(unit, bindings, stopped_at, layout, parsed_files, parameters)
        continuations = list(do_statements.static_continuations(unit, namer, self._binds))

        stops = {*finder.stops, *line_range_finder.stops}
        part.out.stops += map(_in_library, stops) if header.is_library else stops
        part.out.scopes += scopes
        part.extents += extents_of(header, routines)
        part.continuations += continuations
        part.unplaced += line_range_finder.unplaced
        for name, addresses in finder.targets.items():
            part.targets[name] += addresses
            part.aliases[name].update(namer.aliases.get(name, ()))
        if routines:
            part.unit_code.append((routines[0].entry, min(routines[-1].end, part.plan.end)))
        return ModuleSummary(
            source=sources.paths.get(file, "") if file in parsed_files else "",
            lacks_source=file not in parsed_files,
            doubtful=sources.doubtful,
            record=record.digest if record else "",
            has_notes=unit.has_notes,
            has_blocks=any(
                procedure.dwarf.end_at > procedure.dwarf.children_at + 2
                for procedure in unit.procedures
            ),
            stubs_size=0,
        )

    def _parameters(self, record: ModuleRecord | None) -> variables.Parameters:
        """Return which functions are sure to take the parameters that their source shows."""
        if record or self._sources.own_file in self._sources.unchecked:
            return variables.Parameters.NONE
        is_plain = (self._header.package, self._header.module) in self._binary.unoptimised
        return variables.Parameters.ALL if is_plain else variables.Parameters.EXPORTED

    def _call_positions(self, unit: Unit, record: ModuleRecord | None) -> dict[int, Position]:
        """Return the position that `fun-ghc` or `-finfo-table-map` gives to each return point."""
        starts = {call.address: call[1:] for call in record.summary.calls} if record else {}
        if self._binary.mapped:
            for procedure in unit.procedures:
                for label in procedure.return_points:
                    provenance = self._binary.mapped.get(label)
                    if provenance and (bounds := provenance.bounds):
                        starts.setdefault(label, (provenance.file, *bounds[:2]))
        return {
            label: position(self._sources.file_number(file), line, column)
            for label, (file, line, column) in starts.items()
        }


def _in_library(stop: tuple[int, int, int]) -> tuple[int, int, int]:
    """Return a stop with FOR_STEP changed to FOR_LIBRARY_STEP."""
    address, packed, purpose = stop
    if purpose & FOR_STEP:
        purpose ^= FOR_STEP | FOR_LIBRARY_STEP
    return address, packed, purpose
