"""Builds the index of an MLton binary: its address-to-source map, and how to find its stack.

gdb knows a frame only by its pc, which an inlined function lacks, as does every frame of the C
generator. Each gets a *synthetic pc*: the start of some instruction, where the byte before it is
given the frame's name. That byte is never a pc, and a breakpoint at the synthetic pc is harmless.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain

from gdb_ext.binary.dwarf_lines import Position, position
from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.index import cache as index_cache
from gdb_ext.index import reuse
from gdb_ext.index.builder import FactsBuilder, PartBuilder, Routine
from gdb_ext.index.schema import (
    FOR_BREAK,
    FOR_STEP,
    IndexedVariable,
    IndexFacts,
    Origin,
    PartEntry,
    SourceFile,
)
from gdb_ext.index.source_files import read_source
from gdb_ext.sml.backend import backend_for
from gdb_ext.sml.code_survey import FunctionSurvey, ReturnPoint, Slots, survey_all
from gdb_ext.sml.index_schema import (
    RAISE_TARGET,
    CallsToC,
    JumpRaises,
    Marks,
    MltonFacts,
    NestColumns,
    Raises,
    Returns,
    StackTopRows,
    Types,
    no_facts,
)
from gdb_ext.sml.readers.runtime_tables import RuntimeTables, UnknownRuntimeError
from gdb_ext.sml.readers.source_nests import (
    NOWHERE,
    TOP_LEVEL,
    UNNAMED,
    SourceFunction,
    name_in_symbol,
)
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.layout import MltonFrameKind

_UNREADABLE = -1  # In place of a nest.
_UNREADABLE_NAME = "<SML frames that cannot be read>"
_MAX_PARENT_FOLDERS = 4
_EVERYWHERE = 1 << 62


class SmlIndexer:
    """See `Indexer` in index/builder.py. MLton compiles a program as one, so there is one part."""

    def __init__(self, elf: Elf, debug: Elf) -> None:
        self._elf = elf
        self._symbols = debug if debug.has(".symtab") else elf
        self._part = b""

    def whole(self, progress: Callable[[float], None]) -> IndexFacts:
        facts, out = no_facts(), FactsBuilder()
        facts["has_symbols"] = self._symbols.has(".symtab")
        if not facts["has_symbols"]:
            return out.finish([], facts)
        try:
            tables = RuntimeTables(self._elf, self._symbols)
        except UnknownRuntimeError as error:
            facts["layout_mismatch"] = str(error)
            return out.finish([], facts)
        self._part = _Indexer(facts, out, tables, progress).run()
        name = reuse.name_for("part", self._part)
        index_cache.store(name, self._part)
        return out.finish([PartEntry(0, _EVERYWHERE, name, has_lines=True, may_be_own=True)], facts)

    def outline(self, for_addresses: bool) -> None:
        return None

    def part(self, number: int, name: str) -> bytes:
        if not self._part:
            self.whole(lambda fraction: None)
        return self._part


def _variables(slots: Slots) -> tuple[IndexedVariable, ...]:
    offsets, register, start = slots
    return tuple(
        IndexedVariable(f"slot{at}", layout.VALUE_TYPE, register, start + at) for at in offsets
    )


class _Indexer:
    def __init__(
        self,
        facts: MltonFacts,
        whole: FactsBuilder,
        tables: RuntimeTables,
        progress: Callable[[float], None],
    ) -> None:
        self.whole = whole
        self.builder = PartBuilder()
        self.facts = facts
        self._nest_by_line_range: dict[int, int] = {}
        self.tables = tables
        self.nests = tables.nests
        self.functions = tables.functions()
        arch = tables.elf.architecture()
        # The unwinder tells gdb of a frame's start in this register.
        self._frame_pointer = arch.dwarf_registers.index(arch.frame_pointer)
        self.scanner = backend_for(arch).scanner(tables)
        self.surveys = survey_all(self.scanner, tables, self.functions, progress)
        self.line_ranges: dict[int, int] = {}  # The nest from each address on.
        self._spare_pcs = [pc for survey in self.surveys for pc in sorted(survey.spare_pcs.items())]
        self._synthetic_pcs: dict[tuple[int, tuple[int, ...]], int] = {}
        self._files: dict[str, int] = {}
        self._variables = cache(_variables)
        self._position = cache(self._find_position)

    def run(self) -> bytes:
        for survey in self.surveys:
            self._add_survey(survey)
        self._add_returns()
        self._add_facts()
        self._add_thread_facts()
        if not self.facts["has_marks"]:
            self._add_entry_targets()
        routines = sorted(
            [*self._routines(), *self._add_raises()], key=lambda routine: routine.start
        )
        self._add_columns(routines)
        part = self.builder.finish(0, routines, list(self.whole.files))
        self.whole.type_names = self.builder.type_names
        self.whole.has_source = any(routine.origin == Origin.SOURCE for routine in routines)
        return part

    def _add_survey(self, survey: FunctionSurvey) -> None:
        self.line_ranges.update(survey.line_ranges)
        sources = self.nests.sources
        for address, nest in survey.stops:
            purpose = FOR_BREAK | FOR_STEP if sources[nest].is_users else FOR_BREAK
            self.builder.stops.append((address, self._position(nest), purpose))
        for address, nest in survey.targets:
            self._add_target(address, sources[nest].function)
        for start, end, slots in survey.scopes:
            self._add_scope(start, end, slots)

    def _add_scope(self, start: int, end: int, slots: Slots) -> None:
        if variables := self._variables(slots):
            self.builder.scopes.append((start, end, variables))

    def _add_target(self, address: int, name: str) -> None:
        if name != TOP_LEVEL:
            self.builder.targets.append((address, name))

    def _add_entry_targets(self) -> None:
        """Add the targets of a build without marks.

        A function with an inlined copy gets none, because a breakpoint would miss that copy.
        """
        sources = self.nests.sources
        copies = Counter(self.tables.sources)
        compiled = Counter(
            sources[survey.function_nest] for survey in self.surveys if survey.function_nest
        )
        inlined = {
            source.function
            for source, count in copies.items()
            if source and not source.is_part and count > compiled[source]
        }
        self.facts["inlined"] = sorted(inlined)
        has_only_symbols = self.tables.is_native and not self.tables.sources
        for (start, _, symbol), survey in zip(self.functions, self.surveys, strict=True):
            nest = survey.function_nest
            if nest and sources[nest].function not in inlined:
                self._add_target(start, sources[nest].function)
                self.builder.stops.append((start, self._position(nest), FOR_BREAK))
            elif has_only_symbols and symbol not in layout.STUBS:
                self._add_target(start, name_in_symbol(symbol))

    def _add_raises(self) -> Iterator[Routine]:
        """Add the places where a catchpoint stops, and yield routines for those that are in C."""
        tables, sources = self.tables, self.nests.sources
        sites = {site for survey in self.surveys for site in survey.raises}
        self.builder.add_columns(Raises(sorted(sites)))
        jumps = sorted(jump for survey in self.surveys for jump in survey.jumps)
        fields = range(len(JumpRaises._fields))
        self.builder.add_columns(JumpRaises._make([jump[at] for jump in jumps] for at in fields))
        sites.update(site for site, _, _, _ in jumps)
        # Any other raise that jumps to a handler in its own function shows only by its mark.
        every_mark = [mark for survey in self.surveys for mark in survey.marks]
        leaving = {before for at, before, _ in every_mark if at in sites}
        raising = [(at, after) for at, _, after in every_mark if sources[after].part == "raise"]
        marks = {at for at, nest in raising if nest not in leaving} - sites
        marks.update(at for survey in self.surveys for at in survey.overflows)
        self.facts["has_raise_marks"] = bool(raising)
        self.facts["has_history"] = self._has_string(layout.HISTORY)
        marks.update(self.facts["idle_marks"])
        self.builder.targets += [(at, RAISE_TARGET) for at in sorted(sites | marks)]
        functions = [*layout.FATAL_FUNCTIONS, layout.PRINT]
        if self.facts["has_history"]:
            functions.append(layout.RECORD_HISTORY)
        if self.facts["has_cml"]:
            functions.append(layout.HALT)
        for name in functions:
            if start := tables.extent(name)[0]:
                self.whole.symbols[name] = tables.extent(name)
                self.builder.targets.append((start, RAISE_TARGET))
                routine = Routine(start, start, start + 1, Origin.FOREIGN)
                routine.line_ranges.append((start, name, 0, 0))
                yield routine

    def _has_string(self, text: bytes) -> bool:
        return any(text in self.tables.elf.data(section) for section in (".data.rel.ro", ".data"))

    def _add_thread_facts(self) -> None:
        facts = self.facts
        calls = [call for survey in self.surveys for call in survey.thread_calls]
        facts["template_words"] = [word for name, word in calls if name == layout.MAKE_TEMPLATE]
        if not facts["template_words"]:
            return
        facts["has_cml"] = self._has_string(layout.CML_MESSAGE)
        facts["idle_marks"] = [at for at, name in self.builder.targets if name == layout.CML_IDLE]
        # Signals and callbacks use threads too, but are no reason to search the heap for any.
        has_other_use = len(calls) > len(facts["template_words"])
        facts["has_threads"] = facts["has_cml"] or not has_other_use or self._mentions_threads()

    def _mentions_threads(self) -> bool:
        names = {source.file for source in self.nests.sources if source.is_users}
        paths = (os.path.join(self._folder_of(name), name) for name in sorted(names))
        return any("Thread" in line for path in paths for line in read_source(path) or ())

    def _add_returns(self) -> None:
        frames = self.tables.frames
        by_word = {}
        for survey in self.surveys:
            for point in map(ReturnPoint._make, survey.returns):
                by_word[point.word] = point
        if not self.tables.is_native:
            for number, frame in enumerate(frames):
                if frame.kind != MltonFrameKind.FUNCTION:
                    by_word.setdefault(number, ReturnPoint(number, number))
        returns = sorted(by_word.values())
        self.builder.add_columns(
            Returns(
                return_word=[point.word for point in returns],
                return_size=[frames[point.frame].size for point in returns],
                return_kind=[frames[point.frame].kind for point in returns],
                return_site=[self._return_site(point) for point in returns],
                return_resumes_at=[point.resumes_at for point in returns],
            )
        )

    def _return_site(self, point: ReturnPoint) -> int:
        """Name the frames that return to a point, and return the pc that gdb sees for them."""
        frame = self.tables.frames[point.frame]
        if not self.tables.is_native:
            return self._synthetic_pc(frame.nest, frame.pointers)
        self.line_ranges.setdefault(point.word, NOWHERE)
        self.line_ranges[point.word - 1] = frame.nest
        self._add_scope(point.word - 1, point.word, (frame.pointers, self._frame_pointer, 0))
        return point.word

    def _synthetic_pc(self, nest: int, slots: tuple[int, ...] = ()) -> int:
        if (nest, slots) not in self._synthetic_pcs:
            if len(self._synthetic_pcs) == len(self._spare_pcs):
                raise BadDataError("its tables describe more frames than it has code")
            address, real_nest = self._spare_pcs[len(self._synthetic_pcs)]
            self.line_ranges[address - 1] = nest
            self.line_ranges.setdefault(address, real_nest)
            self._add_scope(address - 1, address, (slots, self._frame_pointer, 0))
            self._synthetic_pcs[nest, slots] = address
        return self._synthetic_pcs[nest, slots]

    def _caller_synthetic_pcs(self) -> dict[int, int]:
        """Return the synthetic pc for the caller of each nest that has a line range.

        A synthetic pc is itself a line range, so its nest needs one too.
        """
        pcs = {_UNREADABLE: 0, NOWHERE: 0}
        functions = (survey.function_nest for survey in self.surveys)
        for nest in sorted({*self.line_ranges.values(), *functions}):
            while nest not in pcs:
                caller = self.nests.caller(nest)
                pcs[nest] = self._synthetic_pc(caller) if caller else 0
                nest = caller
        return pcs

    def _routines(self) -> list[Routine]:
        described = {
            nest: (self.nests.sources[nest].function, self._position(nest), caller)
            for nest, caller in self._caller_synthetic_pcs().items()
            if nest > 0
        }
        described[_UNREADABLE] = _UNREADABLE_NAME, 0, 0
        origin = Origin.SOURCE if self.tables.sources else Origin.PROGRAM
        addresses, routines = sorted(self.line_ranges), []
        for (start, end, symbol), survey in zip(self.functions, self.surveys, strict=True):
            plain_name = name_in_symbol(symbol) if self.tables.is_native else UNNAMED
            described[NOWHERE] = plain_name, 0, 0
            inside = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
            nests = [self.line_ranges[address] or survey.function_nest for address in inside]
            is_stub = symbol in layout.STUBS
            routine = Routine(start, start, end, Origin.RUNTIME if is_stub else origin, symbol)
            routine.line_ranges = [
                (at, *described[nest]) for at, nest in zip(inside, nests, strict=True)
            ]
            nests = [nest if nest > 0 else NOWHERE for nest in nests]
            routine.group = self._group(nests)
            routines.append(routine)
            self._nest_by_line_range.update(zip(inside, nests, strict=True))
        return routines

    def _group(self, nests: list[int]) -> int:
        """Choose a routine's file.

        gdb shortens file names by their unit's folder, so prefer the user's.
        """
        sources = chain(map(self.nests.sources.__getitem__, nests), self.nests.sources)
        users = next((source for source in sources if source.is_users), None)
        return self._file(users) if users else -1

    def _find_position(self, nest: int) -> Position:
        source = self.nests.sources[nest]
        return position(self._file(source), source.line, source.column)

    def _file(self, source: SourceFunction) -> int:
        if source.file and source.file not in self._files:
            folder = self._folder_of(source.file) if source.is_users else ""
            self._files[source.file] = self.whole.file_number(SourceFile(source.file, folder))
        return self._files.get(source.file, 0)

    def _folder_of(self, name: str) -> str:
        """Return the folder that a source name is relative to.

        That is where the compiler ran, which is most often above the binary.
        """
        folder = os.path.realpath(self.tables.elf.path)
        for _ in range(_MAX_PARENT_FOLDERS):
            folder = os.path.dirname(folder)
            if os.path.isfile(os.path.join(folder, name)):
                return folder
            self.whole.depend_on_change_of(os.path.join(folder, name))
        if name not in self.facts["without_source"]:
            self.facts["without_source"].append(name)
        return "."

    def _add_facts(self) -> None:
        tables, facts = self.tables, self.facts
        sources = [source for source in tables.sources if source]
        facts["state"] = tables.state
        facts["is_native"] = tables.is_native
        facts["profile"] = self.scanner.profile
        facts["has_marks"] = any(survey.marks for survey in self.surveys)
        facts["missed_marks"] = sum(survey.missed_marks for survey in self.surveys)
        facts["has_branches"] = any(source.part == "case" for source in sources)
        facts["file_count"] = len({source.file for source in sources if source.is_users})
        facts["unreadable"] = self._synthetic_pc(_UNREADABLE)
        functions = "main", layout.TEARDOWN, layout.COUNT_HISTORY, layout.SET_TIMER
        for name in ("frameInfos", "objectTypes", "c_stackP", *functions):
            if any(extent := tables.extent(name)):
                self.whole.symbols[name] = extent

    def _add_columns(self, routines: list[Routine]) -> None:
        starts = (line_range[0] for routine in routines for line_range in routine.line_ranges)
        add, nests, surveys = self.builder.add_columns, self.nests, self.surveys
        rows, width = (
            list(chain.from_iterable(survey.rows for survey in surveys)),
            len(StackTopRows._fields),
        )
        add(StackTopRows._make(rows[field::width] for field in range(width)))
        marks = sorted(mark for survey in surveys for mark in survey.marks)
        add(Marks._make([mark[field] for mark in marks] for field in range(len(Marks._fields))))
        add(
            CallsToC(
                call_end=[end for survey in surveys for end in survey.call_ends],
                c_callee=sorted({callee for survey in surveys for callee in survey.callees}),
                marker_word=[word for survey in surveys for word in survey.marker_words],
            )
        )
        add(
            NestColumns(
                nest_parent=nests.parents,
                nest_function=nests.functions,
                nest_name=self.builder.intern(source.function for source in nests.sources),
                nest_is_users=[source.is_users for source in nests.sources],
                nest_is_part=[source.is_part for source in nests.sources],
                nest_starts_line=[nests.starts_line(nest) for nest in range(len(nests.parents))],
                line_range_nest=[self._nest_by_line_range.get(start, NOWHERE) for start in starts],
            )
        )
        add(self._types())

    def _types(self) -> Types:
        """Return the object types.

        Fields are known only if all the understood allocations agree.
        """
        types = self.tables.object_types
        seen: list[set[str]] = [set() for _ in types]
        for number, fields in chain.from_iterable(survey.fields for survey in self.surveys):
            seen[number].add(fields)
        return Types(
            type_tag=[kind.tag for kind in types],
            type_is_mutable=[kind.is_mutable for kind in types],
            type_data_size=[kind.data_size for kind in types],
            type_pointer_count=[kind.pointer_count for kind in types],
            type_fields=self.builder.intern(
                min(forms) if len(forms) == 1 else "" for forms in seen
            ),
        )
