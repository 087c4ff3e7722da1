"""Builds the index of a binary that GHC made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter

from gdb_ext.binary.dwarf_frames import CallFrames, debug_frame_offsets
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for, code_of
from gdb_ext.haskell.index_schema import MappedSpans, Procedures, UnplacedCalls, Unwinding
from gdb_ext.haskell.indexer.build_facts import describe_build, map_of
from gdb_ext.haskell.indexer.folded_code import folded_extents
from gdb_ext.haskell.indexer.mapped_code import MappedCode
from gdb_ext.haskell.indexer.module import UnitIndexer
from gdb_ext.haskell.indexer.probed_modules import ProbedModules
from gdb_ext.haskell.indexer.records import Records
from gdb_ext.haskell.indexer.runtime_functions import runtime_functions
from gdb_ext.haskell.indexer.symbol_table import Extent, SymbolReader
from gdb_ext.haskell.indexer.unit_headers import Header, haskell_units
from gdb_ext.haskell.indexer.unit_result import UnitResult, extents_of
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.frameworks import LANDMARK
from gdb_ext.haskell.names.labels import (
    BOTTOM_OF_STACK,
    FAILURE_TARGET,
    RAISE_TARGET,
    TYPED_TYPE,
)
from gdb_ext.haskell.rts.layout import COLLECTOR, FATAL_FUNCTIONS
from gdb_ext.haskell.rts.marks import MARK_SYMBOL
from gdb_ext.index.builder import IndexBuilder, Packed, Routine, join
from gdb_ext.index.schema import FOR_LIBRARY_STEP, FOR_STEP, Origin
from gdb_ext.model.image import Image
from gdb_ext.parallel import map_forked
from gdb_ext.text import printable

# Less debug data than this is read sooner than a process is forked.
_WORTH_SHARING = 1 << 20


def build_index(image: Image, progress: Callable[[float], None]) -> bytes:
    return _Indexer(image).build(progress)


class _Indexer:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._elf = image.elf
        self._debug = image.debug
        self._code = code_of(image.elf)
        self._out = IndexBuilder()
        self._facts, runtime = describe_build(image.elf, image.debug)
        self._symbols = SymbolReader(image.elf, image.symbols, self._code, runtime)
        self._mapped = map_of(image, self._facts)
        self._facts["has_info_table_map"] = bool(self._mapped)
        self._extents: list[Extent] = []
        self._continuations: dict[int, int] = {}
        self._unplaced: list[int] = []
        self._record_files: dict[int, int] = {}  # By offset in .debug_fun.
        self._unwind_rows: dict[int, int] = {}
        self._targets: dict[str, list[int]] = defaultdict(list)
        self._aliases: dict[str, set[str]] = defaultdict(set)

    def build(self, progress: Callable[[float], None]) -> bytes:
        out = self._out
        units = haskell_units(self._debug, out.warn)
        records = Records(self._debug, out.warn)
        indexer = UnitIndexer(self._image, self._code, units, self._facts, records, self._mapped)
        out.files = indexer.sources.files
        if sum(unit.end - unit.offset for unit in units) > _WORTH_SHARING:
            results = map_forked(indexer.index, len(units), self._read_the_rest, progress)
        else:
            self._read_the_rest()
            results = [indexer.index(number) for number in range(len(units))]
        if self._symbols.sharers:  # The linker has folded code, perhaps that of these units too.
            indexer.folded = folded = folded_extents(indexer.claims(), self._symbols.sharers)
            if folded:
                self._extents += folded.values()
                results = map_forked(indexer.index, len(units), lambda: None, progress)
        for header, result in zip(indexer.headers, results, strict=True):
            if isinstance(result, str):
                out.warn(f"the debug data of {printable(header.file.name)} is damaged: {result}")
            else:
                self._add_unit(header, result)
        probed = self._add_probed(records)
        files = self._record_files | probed.files
        self._facts["records"] = [
            (record.summary.module, record.offset, record.size, files.get(record.offset, -1))
            for record in records.all
        ]
        mapped = MappedCode(self._mapped, self._code, self._symbols, out)
        self._extents += list(mapped.extents(self._extents))
        ends = sorted((mapped.span_ends | probed.span_ends).items())
        out.add_columns(MappedSpans([start for start, _ in ends], [end for _, end in ends]))
        loose = [*self._symbols.complete(self._extents), *self._synthetic_pcs()]
        routines = join(sorted(loose, key=attrgetter("start")), Procedures._fields)
        self._add_targets(routines)
        out.add_columns(self._unwinding(routines))
        out.add_columns(UnplacedCalls(sorted(self._unplaced)))
        out.more_types.add(TYPED_TYPE)
        out.symbols = self._symbols.noted
        return out.finish(routines, self._facts)

    def _add_probed(self, records: Records) -> ProbedModules:
        out, facts = self._out, self._facts
        probed, missing = ProbedModules(self._image, out), len(out.missing_files)
        for record in records.all:
            if record.summary.has_probes:
                try:
                    probed.add(record, records.data_of(record))
                except BadDataError as error:
                    out.warn(f"{error}; {printable(record.summary.module)} goes without its lines")
        self._extents += probed.extents
        for name, addresses in probed.targets.items():
            self._targets[name] += addresses
            self._aliases[name].update(probed.aliases.get(name, ()))
        out.add_columns(probed.site_columns())
        facts["probed"] = sorted(probed.modules)
        facts["has_probe_runtime"] = bool(
            probed.modules and self._image.symbols.symbol(MARK_SYMBOL)
        )
        facts["units"] += len(probed.modules)
        facts["sources"].update(probed.sources)
        facts["lacks_own_source"] |= len(out.missing_files) > missing
        return probed

    def _unwinding(self, routines: Packed) -> Unwinding:
        rows, bounds = self._unwind_rows, zip(routines.starts, routines.entries, strict=True)
        continuations = sorted(pair for pair in self._continuations.items() if pair[1])
        return Unwinding(
            rows_at=[rows.get(start) or rows.get(entry, 0) for start, entry in bounds],
            continuation_closure=[closure for closure, _ in continuations],
            continuation_action=[action for _, action in continuations],
        )

    def _read_the_rest(self) -> None:
        """Do the work that does not depend on the units, while other processes read those."""
        c_code = []
        try:
            c_code = list(CallFrames(self._elf).ranges())
            self._unwind_rows = debug_frame_offsets(self._debug)
        except BadDataError:
            self._out.warn("the unwind rows are damaged")
        self._symbols.read(c_code)
        scanner = backend_for(self._image.arch).scanner
        if scanner and self._facts["stg_run"] and COLLECTOR not in self._symbols.other_names:
            functions = runtime_functions(self._elf, scanner, self._facts, c_code)
            for name in sorted(functions.keys() - self._symbols.other_names):
                address, size = functions[name]
                self._symbols.add_recognised(name, address, size)
                self._out.targets.append((address, name))

    def _add_unit(self, header: Header, result: UnitResult) -> None:
        out, group = self._out, self._out.files[header.file]
        self._extents += extents_of(header, group, result)
        for closure, action in result["continuations"]:
            # A closure that follows two different actions cannot tell us which one is running.
            self._continuations[closure] = 0 if closure in self._continuations else action
        out.stops += map(_in_library, result["stops"]) if header.is_library else result["stops"]
        self._unplaced += result["unplaced"]
        out.scopes += result["scopes"]
        for name, addresses in result["targets"].items():
            self._targets[name] += addresses
            self._aliases[name].update(result["aliases"].get(name, ()))
        self._facts["units"] += 1
        self._facts["has_notes"] |= result["has_notes"]
        self._facts["has_blocks"] |= result["has_blocks"]
        for path in result["unusable"]:
            out.depend_on_change_of(path)
        if result["record_at"] is not None:
            self._record_files[result["record_at"]] = group
        if result["source"]:
            self._facts["sources"][header.module] = result["source"]
        elif result["lacks_source"] and not header.is_library:
            out.missing_files.append(header.file)
            self._facts["lacks_own_source"] |= not header.package

    def _add_targets(self, routines: Packed) -> None:
        targets, origins = self._targets, routines.origins
        lost = [name for name, addresses in targets.items() if not addresses]
        for name in lost:
            del targets[name]
        named = {*targets, *(alias for name in targets for alias in self._aliases.get(name, ()))}
        for routine, name, address in self._symbols.targets(routines):
            if name not in named:
                targets[name].append(address)
                is_own = origins[routine] >= Origin.PROGRAM
                if is_own and (symbol := demangle.parse_symbol(routines.symbols[routine])):
                    binding = name.removeprefix(demangle.qualified(symbol.module, ""))
                    self._aliases[name].add(demangle.bare_name(binding))
        # A short name must not take over a C function's, nor a top-level binding's.
        taken = self._symbols.other_names | targets.keys() | {"main"}
        add = self._out.targets.append
        for name, addresses in targets.items():
            if not name.startswith(("<", ":")):
                aliases = self._aliases.get(name)
                for alias in (name, *(aliases - taken)) if aliases else (name,):
                    for address in addresses:
                        add((address, alias))
        # A function with no start is given one that never runs, so that `break` can say why.
        if (start := self._symbols.noted["_start"]) and start[1]:
            taken |= {name for _, name in self._out.targets}
            for name in lost:
                for alias in {name, *self._aliases[name]} - taken:
                    add((sum(start) - 1, alias))

    def _synthetic_pcs(self) -> Iterator[Routine]:
        """Yield the synthetic pcs: single bytes of the runtime's C code that we rename."""
        names_at = {}
        if stg_run := self._facts["stg_run"]:
            offsets = backend_for(self._image.arch).stg_run.SYNTHETIC_PCS
            names_at = {stg_run + at - 1: (name, Origin.RUNTIME) for name, at in offsets.items()}
        # gdb ends a backtrace only in a function like _start, whose last byte is never run.
        if (entry := self._symbols.noted["_start"]) and entry[1]:
            names_at[sum(entry) - 1] = BOTTOM_OF_STACK, Origin.FOREIGN
        for name in ("stg_raisezh", "raiseAsync", *FATAL_FUNCTIONS):
            if symbol := self._symbols.noted[name]:
                self._out.targets.append((symbol[0], RAISE_TARGET))
                if name != "stg_raisezh":
                    names_at[symbol[0]] = name, Origin.FOREIGN
        if raising := self._symbols.noted["stg_raisezh"]:
            self._out.targets.append((raising[0], FAILURE_TARGET))
        self._out.targets += [(at, FAILURE_TARGET) for at in self._symbols.matching(LANDMARK)]
        for start, (name, origin) in names_at.items():
            routine = Routine(start, start, start + 1, origin)
            routine.line_ranges.append((start, name, 0, 0))
            yield routine


def _in_library(stop: tuple[int, int, int]) -> tuple[int, int, int]:
    """Return a stop with FOR_STEP changed to FOR_LIBRARY_STEP."""
    address, position, purpose = stop
    if purpose & FOR_STEP:
        purpose ^= FOR_STEP | FOR_LIBRARY_STEP
    return address, position, purpose
