"""What one function or chunk adds to the index. It is plain data, so any process can find it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.description import X86_64, dwarf_number
from gdb_ext.parallel import map_forked
from gdb_ext.sml.indexer import tail_calls
from gdb_ext.sml.readers.runtime_tables import MachineFunction
from gdb_ext.sml.readers.source_nests import NOWHERE
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.stack_top import StackTopRow, Top
from gdb_ext.sml.x86_64 import slots_and_fields
from gdb_ext.sml.x86_64.c_codegen import ChunkFlow
from gdb_ext.sml.x86_64.dataflow import DataFlow, TextSection
from gdb_ext.sml.x86_64.native_codegen import NativeFlow
from gdb_ext.sml.x86_64.raise_sites import overflows_in, raises_in

# The unwinder tells gdb of a frame's start in this register.
FRAME_POINTER = X86_64.dwarf_registers.index(X86_64.frame_pointer)
_WORTH_SHARING = 100_000  # Less code than this is read sooner than a process is forked.

# The slots that hold pointers, and the register and the offset from it at which their frame starts.
Slots = tuple[tuple[int, ...], int, int]


class FunctionSurvey(NamedTuple):
    own_nest: int
    missed_marks: int
    line_ranges: dict[int, int]  # The nest that each address starts.
    rows: list[int]  # A flat list: each address is followed by the fields of its `StackTopRow`.
    marks: list[tuple[int, int, int]]  # Address, and the nests before and after.
    stops: list[tuple[int, int]]  # Address, and the nest whose line starts there.
    targets: list[tuple[int, int]]  # Address, and the nest of the function that is called there.
    returns: list[tuple[int, int, int]]  # The fields of each `Return`.
    scopes: list[tuple[int, int, Slots]]  # From one address to another.
    call_ends: list[int]
    callees: list[int]  # The C functions that the user's code calls.
    marker_words: list[int]  # The return words of calls to `layout.MARKERS`.
    hosts: dict[int, int]  # The addresses that can serve as synthetic pcs, and the nest at each.
    fields: list[tuple[int, str]]  # An object type, and its fields as one allocation shows them.
    raises: list[int]
    overflows: list[int]  # Those that jump to their handlers, and so are not among `raises`.


def survey_all(
    code: TextSection, functions: list[MachineFunction], progress: Callable[[float], None]
) -> list[FunctionSurvey]:
    """Survey every function.

    The first are read in this process, until they offer enough addresses for all the synthetic pcs.
    """
    tables, nests, first = code.tables, code.tables.nests, list[FunctionSurvey]()
    callers = set(map(nests.caller, range(len(nests.parents))))
    missing_hosts = len(callers) + (0 if tables.is_native else len(tables.frames))
    for function in functions:
        if missing_hosts <= 0 and functions[-1].end - function.start > _WORTH_SHARING:
            break
        progress(len(first) / len(functions))
        first.append(_survey(code, function, wants_hosts=missing_hosts > 0))
        missing_hosts -= len(first[-1].hosts)
    rest = functions[len(first) :]

    def work(number: int) -> tuple[object, ...]:
        return tuple(_survey(code, rest[number], wants_hosts=False))

    return first + list(
        map(FunctionSurvey._make, map_forked(work, len(rest), lambda: None, progress))
    )


def _survey(code: TextSection, function: MachineFunction, wants_hosts: bool) -> FunctionSurvey:
    if function.symbol in layout.STUBS:
        found = _blank(function, NOWHERE, 0)
        found.rows.extend((function.start, *StackTopRow(Top.UNKNOWN.value)))
        return found
    flow = NativeFlow(code, function) if code.tables.is_native else ChunkFlow(code, function)
    found = _blank(function, flow.own_nest, flow.missed_marks)
    found.returns.extend((word, frame, at) for word, frame, at in flow.returns.values())
    if isinstance(flow, NativeFlow):
        _add_raises(found, flow)
    _add_rows_and_line_ranges(found, flow)
    for at in sorted(flow.calls):
        _add_call(found, flow, at)
    _add_marks(found, flow)
    if wants_hosts:
        _add_hosts(found, flow)
    if isinstance(flow, NativeFlow):
        _add_live_slots(found, flow)
        found.fields.extend(slots_and_fields.initialised_fields(flow))
    return found


def _blank(function: MachineFunction, own_nest: int, missed_marks: int) -> FunctionSurvey:
    line_ranges = {function.start: NOWHERE}
    return FunctionSurvey(
        own_nest, missed_marks, line_ranges, [], [], [], [], [], [], [], [], [], {}, [], [], []
    )


def _add_raises(found: FunctionSurvey, flow: NativeFlow) -> None:
    raises = set(raises_in(flow))
    overflows = set(overflows_in(flow, raises))
    found.raises.extend(flow.code.start + at for at in raises)
    found.overflows.extend(flow.code.start + at for at in overflows)
    for at in raises | overflows:
        if at in flow.marks and not flow.tables.nests.entered(flow.before[at].nest, flow.marks[at]):
            del flow.during[at]  # A stop at this mark is still in the function that it leaves.


def _add_rows_and_line_ranges(found: FunctionSurvey, flow: DataFlow) -> None:
    start, line_ranges, rows = flow.code.start, found.line_ranges, found.rows
    row, nest = None, NOWHERE
    for at, known in flow.changes():
        new_row = known.row() if known else flow.unreached
        new_nest = (known.nest or flow.own_nest) if known else NOWHERE
        if new_row != row:
            row = new_row
            rows.append(start + at)
            rows += row
        if new_nest != nest:
            nest = line_ranges[start + at] = new_nest


def _add_hosts(found: FunctionSurvey, flow: DataFlow) -> None:
    for at, shape in flow.shapes.items():
        following = at + shape.size
        if shape.size > 1 and not shape.flow and following in flow.before:
            found.hosts[flow.code.start + following] = flow.at(following).nest or flow.own_nest


def _add_call(found: FunctionSurvey, flow: DataFlow, at: int) -> None:
    """Add a call to C. Its frame has a real pc, and the registers that the C code preserves."""
    code, tables, known, shape = flow.code, flow.tables, flow.at(at), flow.shapes[at]
    end, target = code.start + at + shape.size, shape.target(code.bytes, at)
    found.call_ends.append(end)
    if shape.constant_size and tables.nests.sources[known.nest or flow.own_nest].is_users:
        found.callees.append(code.start + target)
    if known.top == Top.SAVED_CALL and target in code.markers:
        found.marker_words.append(known.word)
    if known.top in (Top.SAVED_CALL, Top.UNSAVED_CALL) and known.register != x86.NO_REGISTER:
        frame = tables.frames[flow.returns[known.word].frame if tables.is_native else known.word]
        offset = known.offset if tables.is_native else known.offset - frame.size
        register = dwarf_number(known.register)
        found.scopes.append((code.start + at, end, (frame.pointers, register, offset)))


def _add_marks(found: FunctionSurvey, flow: DataFlow) -> None:
    nests, start, is_counted = flow.tables.nests, flow.code.start, flow.code.profile == "count"
    starts: dict[int, set[int]] = defaultdict(set)
    clauses: dict[int, set[int]] = defaultdict(set)
    for at, after in flow.marks.items():
        before = nests.parents[after] if is_counted else flow.before[at].nest
        found.marks.append((start + at, before, after))
        for nest in nests.entered(before, after):
            part = nests.sources[nest].part
            if nests.starts_line(nest):
                found.stops.append((start + at, nest))
            if not part:
                starts[nest].add(at)
            elif part == "case" and nests.parents[nest] == nests.functions[nest]:
                clauses[nests.parents[nest]].add(at)
    for nest, entries in starts.items():
        again = tail_calls.self_calls(flow, nest, entries, clauses[nest]) if clauses[nest] else ()
        found.targets.extend((start + at, nest) for at in (*entries, *again))


def _add_live_slots(found: FunctionSurvey, flow: NativeFlow) -> None:
    """Add the slots that hold pointers, at each place where a breakpoint can be."""
    sources = flow.tables.nests.sources
    stops = {flow.extent.start, *(at for at, nest in flow.marks.items() if sources[nest].is_users)}
    for at, slots in slots_and_fields.live_slots(flow, stops).items():
        known, address = flow.at(at), flow.code.start + at
        if known.top == Top.IN_REGISTER:
            found.scopes.append((address, address + 1, (slots, FRAME_POINTER, known.offset)))
