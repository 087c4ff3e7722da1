"""Makes the survey of one function or chunk from the data flow through its code."""

from __future__ import annotations

from collections import defaultdict

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.description import X86_64, dwarf_number
from gdb_ext.sml.code_survey import FunctionSurvey
from gdb_ext.sml.index_schema import StackTopRow, Top
from gdb_ext.sml.readers.runtime_tables import MachineFunction, RuntimeTables
from gdb_ext.sml.readers.source_nests import NOWHERE
from gdb_ext.sml.rts import layout
from gdb_ext.sml.x86_64 import slots_and_fields, tail_calls
from gdb_ext.sml.x86_64.c_codegen import ChunkFlow
from gdb_ext.sml.x86_64.dataflow import DataFlow
from gdb_ext.sml.x86_64.jump_raises import jump_raises_in
from gdb_ext.sml.x86_64.native_codegen import NativeFlow
from gdb_ext.sml.x86_64.raise_sites import overflows_in, raises_in
from gdb_ext.sml.x86_64.text_section import TextSection

# The unwinder tells gdb of a frame's start in this register.
_FRAME_POINTER = X86_64.dwarf_registers.index(X86_64.frame_pointer)


class FunctionScanner:
    def __init__(self, tables: RuntimeTables) -> None:
        self._code = TextSection(tables)
        self.profile = self._code.profile

    def survey(self, function: MachineFunction, wants_spare_pcs: bool) -> FunctionSurvey:
        return _survey(self._code, function, wants_spare_pcs)


def _survey(code: TextSection, function: MachineFunction, wants_spare_pcs: bool) -> FunctionSurvey:
    if function.symbol in layout.STUBS:
        survey = _blank(function, NOWHERE, 0)
        survey.rows.extend((function.start, *StackTopRow(Top.UNKNOWN.value)))
        return survey
    flow = NativeFlow(code, function) if code.tables.is_native else ChunkFlow(code, function)
    survey = _blank(function, flow.function_nest, flow.missed_marks)
    survey.returns.extend((word, frame, at) for word, frame, at in flow.returns.values())
    if isinstance(flow, NativeFlow):
        _add_raises(survey, flow)
    _add_rows_and_line_ranges(survey, flow)
    for at in sorted(flow.calls):
        _add_call(survey, flow, at)
    _add_marks(survey, flow)
    if wants_spare_pcs:
        _add_spare_pcs(survey, flow)
    if isinstance(flow, NativeFlow):
        _add_live_slots(survey, flow)
        survey.fields.extend(slots_and_fields.initialised_fields(flow))
    return survey


def _blank(function: MachineFunction, function_nest: int, missed_marks: int) -> FunctionSurvey:
    line_ranges = {function.start: NOWHERE}
    return FunctionSurvey(
        function_nest, missed_marks, line_ranges, [], [], [], [], [], [], [], [], [], {},
        fields=[], raises=[], overflows=[], jumps=[], thread_calls=[],
    )  # fmt: skip


def _add_raises(survey: FunctionSurvey, flow: NativeFlow) -> None:
    raises = set(raises_in(flow))
    overflows = set(overflows_in(flow, raises))
    survey.raises.extend(flow.code.start + at for at in raises)
    survey.overflows.extend(flow.code.start + at for at in overflows)
    jumps = {jump.site - flow.code.start: jump for jump in jump_raises_in(flow)}
    survey.jumps.extend((*jump,) for at, jump in jumps.items() if at not in raises)
    for at in raises | overflows | jumps.keys():
        if at in flow.marks and not flow.tables.nests.entered(flow.before[at].nest, flow.marks[at]):
            del flow.during[at]  # A stop at this mark is still in the function that it leaves.


def _add_rows_and_line_ranges(survey: FunctionSurvey, flow: DataFlow) -> None:
    start, line_ranges, rows = flow.code.start, survey.line_ranges, survey.rows
    row, nest = None, NOWHERE
    for at, known in flow.changes():
        new_row = known.row() if known else flow.unreached
        new_nest = (known.nest or flow.function_nest) if known else NOWHERE
        if new_row != row:
            row = new_row
            rows.append(start + at)
            rows += row
        if new_nest != nest:
            nest = line_ranges[start + at] = new_nest


def _add_spare_pcs(survey: FunctionSurvey, flow: DataFlow) -> None:
    """Add each instruction whose previous byte can be neither a pc nor the end of a call."""
    for at, shape in flow.shapes.items():
        following = at + shape.size
        if shape.size > 1 and not shape.flow and following in flow.before:
            survey.spare_pcs[flow.code.start + following] = (
                flow.at(following).nest or flow.function_nest
            )


def _add_call(survey: FunctionSurvey, flow: DataFlow, at: int) -> None:
    """Add a call to C. Its frame has a real pc, and the registers that the C code preserves."""
    code, tables, known, shape = flow.code, flow.tables, flow.at(at), flow.shapes[at]
    end, target = code.start + at + shape.size, shape.target(code.bytes, at)
    survey.call_ends.append(end)
    if shape.constant_size and tables.nests.sources[known.nest or flow.function_nest].is_users:
        survey.callees.append(code.start + target)
    if known.top == Top.SAVED_CALL and target in code.markers:
        survey.marker_words.append(known.word)
    if shape.constant_size and target in code.thread_functions:
        survey.thread_calls.append((code.thread_functions[target], known.word))
    if known.top in (Top.SAVED_CALL, Top.UNSAVED_CALL) and known.register != x86.NO_REGISTER:
        frame = tables.frames[flow.returns[known.word].frame if tables.is_native else known.word]
        offset = known.offset if tables.is_native else known.offset - frame.size
        register = dwarf_number(known.register)
        survey.scopes.append((code.start + at, end, (frame.pointers, register, offset)))


def _add_marks(survey: FunctionSurvey, flow: DataFlow) -> None:
    nests, start, is_counted = flow.tables.nests, flow.code.start, flow.code.profile == "count"
    starts: dict[int, set[int]] = defaultdict(set)
    clauses: dict[int, set[int]] = defaultdict(set)
    for at, after in flow.marks.items():
        before = nests.parents[after] if is_counted else flow.before[at].nest
        survey.marks.append((start + at, before, after))
        for nest in nests.entered(before, after):
            part = nests.sources[nest].part
            if nests.starts_line(nest):
                survey.stops.append((start + at, nest))
            if not part:
                starts[nest].add(at)
            elif part == "case" and nests.parents[nest] == nests.functions[nest]:
                clauses[nests.parents[nest]].add(at)
    for nest, entries in starts.items():
        again = tail_calls.self_calls(flow, nest, entries, clauses[nest]) if clauses[nest] else ()
        survey.targets.extend((start + at, nest) for at in (*entries, *again))


def _add_live_slots(survey: FunctionSurvey, flow: NativeFlow) -> None:
    """Add the slots that hold pointers, at each place where a breakpoint can be."""
    sources = flow.tables.nests.sources
    stops = {flow.extent.start, *(at for at, nest in flow.marks.items() if sources[nest].is_users)}
    for at, slots in slots_and_fields.live_slots(flow, stops).items():
        known, address = flow.at(at), flow.code.start + at
        if known.top == Top.IN_REGISTER:
            survey.scopes.append((address, address + 1, (slots, _FRAME_POINTER, known.offset)))
