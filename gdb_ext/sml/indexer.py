"""Builds the index of an MLton binary: its address-to-source map, and how to find its stack.

gdb knows a frame only by its pc, which an inlined function lacks, as does every frame of the C
generator. Each gets a *stand-in*: the start of some instruction, where the byte before it is
given the frame's name. That byte is never a pc, and a breakpoint at the stand-in is harmless.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain

from gdb_ext.binary.elf import Elf
from gdb_ext.binary.errors import BadDataError
from gdb_ext.binary.index import (
    FOR_BREAK,
    FOR_STEP,
    IndexBuilder,
    Origin,
    Routine,
    SourceFile,
    Variable,
)
from gdb_ext.binary.lines import Position, position
from gdb_ext.model.native import DWARF_REGISTERS
from gdb_ext.sml import layout, loops, storage, x86
from gdb_ext.sml.chunk_flow import ChunkFlow
from gdb_ext.sml.flow import Code, Flow, Return
from gdb_ext.sml.layout import WORD, FrameKind
from gdb_ext.sml.native_flow import NativeFlow
from gdb_ext.sml.sources import NOWHERE, TOP_LEVEL, UNNAMED, Source, name_in_symbol
from gdb_ext.sml.tables import Function, Tables, UnknownLayoutError
from gdb_ext.sml.tops import REGISTER_NAMES, Row, Top

_UNREADABLE = -1  # In place of a nest.
_UNREADABLE_NAME = "<SML frames that cannot be read>"
_MAX_PARENT_FOLDERS = 4
_FRAME_POINTER = DWARF_REGISTERS.index("rbp")  # The unwinder puts a frame's start in it.


def build_index(elf: Elf, debug: Elf, progress: Callable[[float], None]) -> bytes:
    builder = IndexBuilder()
    symbols = debug if debug.has(".symtab") else elf
    builder.facts.update(has_symbols=symbols.has(".symtab"), layout_mismatch="", state=0)
    builder.facts.update(missed_marks=0, inlined=[])
    if not builder.facts["has_symbols"]:
        return builder.finish([])
    try:
        tables = Tables(elf, symbols)
    except UnknownLayoutError as error:
        builder.facts["layout_mismatch"] = str(error)
        return builder.finish([])
    return _Indexer(builder, tables).run(progress)


class _Indexer:
    def __init__(self, builder: IndexBuilder, tables: Tables) -> None:
        self.builder = builder
        self.tables = tables
        self.nests = tables.nests
        self.code = Code(tables)
        self.spots: dict[int, int] = {}  # The nest from each address on.
        self.rows: list[tuple[int, Row]] = []
        self.marks: list[tuple[int, int, int]] = []  # Address, and the nests before and after.
        self.returns: dict[int, Return] = {}
        self.call_ends: list[int] = []
        self.marker_words: list[int] = []  # The return words of calls to `layout.MARKERS`.
        self.callees: set[int] = set()  # The C functions that the user's code calls.
        self.entries: dict[int, int] = {}  # The nest of each function, where that is known.
        self.field_finder = storage.FieldFinder(tables.object_types)
        self._hosts: list[tuple[int, int]] = []  # Where a stand-in could be, and the nest there.
        self._stand_ins: dict[tuple[int, tuple[int, ...]], int] = {}
        self._positions: dict[int, Position] = {}
        self._files: dict[str, int] = {}

    def run(self, progress: Callable[[float], None]) -> bytes:
        functions = self.tables.functions()
        chunks = self._chunk_entries()
        for function in functions:
            progress((function.start - self.code.start) / len(self.code.bytes))
            self.spots[function.start] = NOWHERE
            if function.symbol in layout.STUBS:
                self.rows.append((function.start, Row(Top.UNKNOWN)))
            elif self.tables.is_native:
                self._add_native(NativeFlow(self.code, function))
            else:
                self._add_flow(ChunkFlow(self.code, function, chunks[function.start]))
        self._hosts.reverse()
        self._add_returns()
        self._add_entry_targets(functions)
        self._add_facts()
        for nest in range(len(self.nests.parents)):
            self._caller_stand_in(nest)
        routines = self._routines(functions)
        self._add_columns()
        return self.builder.finish(routines)

    def _chunk_entries(self) -> dict[int, list[int]]:
        """The frame indices for which each chunk is called."""
        start, size = self.tables.extent("nextChunks")
        entries = defaultdict(list)
        for number in range(min(size // WORD, len(self.tables.frames))):
            entries[self.tables.pointer(start + number * WORD)].append(number)
        return entries

    def _add_native(self, flow: NativeFlow) -> None:
        self._add_flow(flow)
        self.field_finder.learn(flow)
        self.entries[self.code.start + flow.extent.start] = flow.own_nest
        stops = [at for at, nest in flow.marks.items() if self.nests.sources[nest].is_users]
        live: dict[int, set[int]] = {}
        for at in sorted({flow.extent.start, *stops}, reverse=True):
            known = flow.at(at)
            if known.top == Top.IN_REGISTER:
                live[at] = storage.live_slots(flow, at, live)
                slots = sorted(live[at])
                self._add_slots(self.code.start + at, 1, slots, _FRAME_POINTER, known.offset)

    def _add_flow(self, flow: Flow) -> None:
        start, code = self.code.start, self.code.bytes
        self.returns.update(flow.returns)
        self.builder.facts["missed_marks"] += flow.missed_marks
        previous, row, nest = None, flow.unreached, NOWHERE
        self.rows.append((start + flow.extent.start, row))
        wants_hosts = len(self._hosts) <= len(self.tables.frames) + len(self.tables.sources)
        following = flow.extent.start
        for at in sorted(flow.before):
            if at != following:
                previous, row, nest = None, flow.unreached, NOWHERE
                self.rows.append((start + following, row))
                self.spots[start + following] = nest
            known, shape = flow.at(at), x86.decode(code, at)
            following = at + shape.size
            if known is not previous:
                previous = known
                if (known.nest or flow.own_nest) != nest:
                    nest = self.spots[start + at] = known.nest or flow.own_nest
                if known.row() != row:
                    row = known.row()
                    self.rows.append((start + at, row))
            if shape.flow == x86.CALL:
                self._add_call(flow, at, shape)
            elif wants_hosts and shape.size > 1 and not shape.flow and following in flow.before:
                self._hosts.append((start + following, flow.at(following).nest or flow.own_nest))
        if following < flow.extent.stop:
            self.rows.append((start + following, flow.unreached))
            self.spots[start + following] = NOWHERE
        self._add_marks(flow)

    def _add_call(self, flow: Flow, at: int, shape: x86.Shape) -> None:
        """A frame that calls C has a real pc, and the registers that the C code preserves."""
        known, size = flow.at(at), shape.size
        self.call_ends.append(self.code.start + at + size)
        if shape.constant_size and self.nests.sources[known.nest or flow.own_nest].is_users:
            self.callees.add(self.code.start + shape.target(self.code.bytes, at))
        if known.top == Top.SAVED_CALL and shape.target(self.code.bytes, at) in self.code.markers:
            self.marker_words.append(known.word)
        if known.top in (Top.SAVED_CALL, Top.UNSAVED_CALL) and known.register != x86.NO_REGISTER:
            is_native = self.tables.is_native
            frame = self.tables.frames[flow.returns[known.word].frame if is_native else known.word]
            offset = known.offset if is_native else known.offset - frame.size
            register = DWARF_REGISTERS.index(REGISTER_NAMES[known.register])
            self._add_slots(self.code.start + at, size, frame.pointers, register, offset)

    def _add_slots(
        self, address: int, size: int, slots: Iterable[int], register: int, offset: int
    ) -> None:
        variables = tuple(
            Variable(f"slot{slot}", layout.VALUE_TYPE, register, offset + slot) for slot in slots
        )
        if variables:
            self.builder.scopes.append((address, address + size, variables))

    def _add_marks(self, flow: Flow) -> None:
        nests, is_counted = self.nests, self.tables.profile == "count"
        starts: dict[int, set[int]] = defaultdict(set)
        clauses: dict[int, set[int]] = defaultdict(set)
        for at, after in flow.marks.items():
            before = nests.parents[after] if is_counted else flow.before[at].nest
            self.marks.append((self.code.start + at, before, after))
            for nest in nests.entered(before, after):
                source = nests.sources[nest]
                if nests.starts_line(nest):
                    purpose = FOR_BREAK | FOR_STEP if source.is_users else FOR_BREAK
                    self.builder.stops.append((self.code.start + at, self._position(nest), purpose))
                if not source.is_part:
                    starts[nest].add(at)
                elif source.part == "case" and nests.parents[nest] == nests.functions[nest]:
                    clauses[nests.parents[nest]].add(at)
        for nest, entries in starts.items():
            again = loops.self_calls(flow, nest, entries, clauses[nest]) if clauses[nest] else ()
            for at in (*entries, *again):
                self._add_target(self.code.start + at, nests.sources[nest].function)

    def _add_target(self, address: int, name: str) -> None:
        if name != TOP_LEVEL:
            self.builder.targets.append((address, name))

    def _add_entry_targets(self, functions: list[Function]) -> None:
        """Without marks, a breakpoint is offered only if no inlined copy could slip past it."""
        if self.marks:
            return
        copies = Counter(self.tables.sources)
        compiled = Counter(self.nests.sources[nest] for nest in self.entries.values() if nest)
        inlined = {
            source.function
            for source, count in copies.items()
            if source and not source.is_part and count > compiled[source]
        }
        self.builder.facts["inlined"] = sorted(inlined)
        for function in functions:
            nest = self.entries.get(function.start, NOWHERE)
            source = self.nests.sources[nest]
            if nest and source.function not in inlined:
                self._add_target(function.start, source.function)
                self.builder.stops.append((function.start, self._position(nest), FOR_BREAK))
            elif function.start in self.entries and not self.tables.sources:
                self._add_target(function.start, name_in_symbol(function.symbol))

    def _add_returns(self) -> None:
        frames = self.tables.frames
        if not self.tables.is_native:
            for number, frame in enumerate(frames):
                if frame.kind != FrameKind.FUNCTION:
                    self.returns.setdefault(number, Return(number, number))
        returns = [self.returns[word] for word in sorted(self.returns)]
        self.builder.add_numbers("return_word", [each.word for each in returns])
        self.builder.add_numbers("return_size", [frames[each.frame].size for each in returns])
        self.builder.add_numbers("return_kind", [frames[each.frame].kind for each in returns])
        self.builder.add_numbers("return_resumes_at", [each.resumes_at for each in returns])
        self.builder.add_numbers("return_site", map(self._return_site, returns))

    def _return_site(self, point: Return) -> int:
        frame = self.tables.frames[point.frame]
        if not self.tables.is_native:
            return self._stand_in(frame.nest, frame.pointers)
        self.spots.setdefault(point.word, NOWHERE)
        self.spots[point.word - 1] = frame.nest
        self._add_slots(point.word - 1, 1, frame.pointers, _FRAME_POINTER, 0)
        return point.word

    def _stand_in(self, nest: int, slots: tuple[int, ...] = ()) -> int:
        if (nest, slots) not in self._stand_ins:
            if not self._hosts:
                raise BadDataError("its tables describe more frames than it has code")
            address, own_nest = self._hosts.pop()
            self.spots[address - 1], self.spots[address] = nest, own_nest
            self._add_slots(address - 1, 1, slots, _FRAME_POINTER, 0)
            self._stand_ins[nest, slots] = address
        return self._stand_ins[nest, slots]

    def _caller_stand_in(self, nest: int) -> int:
        caller = self.nests.caller(max(nest, NOWHERE))
        return self._stand_in(caller) if caller else 0

    def _routines(self, functions: list[Function]) -> list[Routine]:
        addresses, routines, nests = sorted(self.spots), [], []
        for start, end, symbol in functions:
            origin = Origin.SOURCE if self.tables.sources else Origin.PROGRAM
            is_stub = symbol in layout.STUBS
            routine = Routine(start, start, end, Origin.RUNTIME if is_stub else origin, symbol)
            own = self.entries.get(start, NOWHERE)
            unnamed = name_in_symbol(symbol) if self.tables.is_native else UNNAMED
            for address in addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]:
                nest = self.spots[address] or own
                name = self.nests.sources[nest].function if nest > 0 else unnamed
                name = _UNREADABLE_NAME if nest == _UNREADABLE else name
                place = self._position(nest)
                routine.spots.append((address, name, place, self._caller_stand_in(nest)))
                nests.append(max(nest, NOWHERE))
            routine.group = self._group(nests[-len(routine.spots) :])
            routines.append(routine)
        self.builder.add_numbers("spot_nest", nests)
        return routines

    def _group(self, nests: list[int]) -> int:
        """gdb shortens file names by their unit's folder, so it had better be the user's."""
        sources = chain(map(self.nests.sources.__getitem__, nests), self.nests.sources)
        users = next((source for source in sources if source.is_users), None)
        return self._file(users) if users else -1

    def _position(self, nest: int) -> Position:
        if nest not in self._positions:
            source = self.nests.sources[max(nest, NOWHERE)]
            self._positions[nest] = position(self._file(source), source.line, source.column)
        return self._positions[nest]

    def _file(self, source: Source) -> int:
        if source.file and source.file not in self._files:
            folder = self._folder_of(source.file) if source.is_users else ""
            self._files[source.file] = self.builder.file_number(SourceFile(source.file, folder))
        return self._files.get(source.file, 0)

    def _folder_of(self, name: str) -> str:
        """Names are relative to where the compiler ran, which is most often above the binary."""
        folder = os.path.realpath(self.tables.elf.path)
        for _ in range(_MAX_PARENT_FOLDERS):
            folder = os.path.dirname(folder)
            if os.path.isfile(os.path.join(folder, name)):
                return folder
            self.builder.depend_on_change_of(os.path.join(folder, name))
        self.builder.facts.setdefault("without_source", []).append(name)
        return "."

    def _add_facts(self) -> None:
        tables, sources = self.tables, [each for each in self.tables.sources if each]
        self.builder.facts.update(
            state=tables.state,
            is_native=tables.is_native,
            profile=tables.profile,
            has_marks=bool(self.marks),
            has_branches=any(each.part == "case" for each in sources),
            file_count=len({each.file for each in sources if each.is_users}),
            symbols={
                name: tables.extent(name)[0]
                for name in ("frameInfos", "objectTypes", "c_stackP", *layout.STUBS)
            },
            unreadable=self._stand_in(_UNREADABLE),
        )

    def _add_columns(self) -> None:
        add, nests = self.builder.add_numbers, self.nests
        add("row_address", [address for address, _ in self.rows])
        for part, name in enumerate(Row._fields):
            add(f"row_{name}", [row[part] for _, row in self.rows])
        add("call_end", self.call_ends)
        add("marker_word", self.marker_words)
        self.marks.sort()
        for part, name in enumerate(("mark_address", "mark_before", "mark_after")):
            add(name, [mark[part] for mark in self.marks])
        add("nest_parent", nests.parents)
        add("nest_function", nests.functions)
        add("nest_is_users", [source.is_users for source in nests.sources])
        add("nest_is_part", [source.is_part for source in nests.sources])
        add("nest_starts_line", map(nests.starts_line, range(len(nests.parents))))
        self.builder.add_strings("nest_name", [source.function for source in nests.sources])
        add("c_callee", sorted(self.callees))
        types = self.tables.object_types
        for part, name in enumerate(layout.ObjectType._fields[:-1]):
            add(f"type_{name}", [int(each[part]) for each in types])
        self.builder.add_strings("type_fields", map(self.field_finder.fields, range(len(types))))
