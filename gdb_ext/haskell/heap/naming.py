"""Names for the rows of the census, and for the steps of a path through the heap."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.frames.mark_frames import MarkedSites
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, owner_in
from gdb_ext.haskell.rts import marks, stack
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import label_of, thread_id
from gdb_ext.haskell.values import pointer_names
from gdb_ext.haskell.values.closure import ARRAYS, MVARS, SMALL_ARRAYS, VARIABLES
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.probes import procedure_of
from gdb_ext.heap.graph import RowLabel
from gdb_ext.index.schema import Origin
from gdb_ext.model.heap_report import ObjectKind
from gdb_ext.text import listed

BYTES, STACK, THREAD = "byte array", "stack", "thread"
_RUNTIME_NAMES: dict[int, str] = {
    **dict.fromkeys([*ARRAYS, *SMALL_ARRAYS], "array"),
    **dict.fromkeys(MVARS, "MVar"),
    **{int(kind): name for kind, name in VARIABLES.items()},
    **dict.fromkeys(
        [ClosureType.BLACKHOLE, ClosureType.IND, ClosureType.IND_STATIC], "indirection"
    ),
    ClosureType.ARR_WORDS: BYTES,
    ClosureType.STACK: STACK,
    ClosureType.TSO: THREAD,
    ClosureType.WEAK: "weak pointer",
    ClosureType.BCO: "interpreted code",
    ClosureType.TREC_CHUNK: "STM log",
    **dict.fromkeys([ClosureType.PRIM, ClosureType.MUT_PRIM], "runtime's queue entry or record"),
}
_OTHER_CODE = {
    ClosureType.THUNK_SELECTOR: RowLabel("thunk selecting a field", ObjectKind.THUNK),
    ClosureType.AP: RowLabel("thunk applying a function", ObjectKind.THUNK),
    ClosureType.AP_STACK: RowLabel("thunk that was interrupted", ObjectKind.THUNK),
    ClosureType.PAP: RowLabel("partial application", ObjectKind.FUNCTION),
}
_CONSTRUCTOR_NAMES = {"GHC.Types.:": "list cell"}
_MAX_PLACES = 3
_FRAMES_SEARCHED = 1 << 16


def row_of(inspector: Inspector, table: InfoTable) -> RowLabel:
    """Return the census row of the objects that have an info table."""
    provenance = inspector.provenance(table.address)
    type_name, span = (provenance.type, provenance.span) if provenance else ("", "")
    if table.type in CONSTRUCTORS:
        try:
            name = inspector.constructor(table)
        except BadDataError:
            return RowLabel("<a constructor without a name>", ObjectKind.CONSTRUCTOR)
        type_name = type_name or inspector.declarations.type_of(name)
        text = _CONSTRUCTOR_NAMES.get(name.qualified, name.qualified)
        return RowLabel(
            text, ObjectKind.CONSTRUCTOR, span, type_name if type_name != name.name else ""
        )
    if table.type not in THUNKS and table.type not in FUNCTIONS:
        return _OTHER_CODE.get(table.type) or RowLabel(
            _RUNTIME_NAMES.get(table.type, table.type.name), ObjectKind.RUNTIME
        )
    kind = ObjectKind.THUNK if table.type in THUNKS else ObjectKind.FUNCTION
    place = inspector.program.place(table.address)
    if place and place.symbol.startswith("stg_ap_"):
        return _OTHER_CODE[ClosureType.AP]
    if place is None or place.name == UNKNOWN_CODE or owner_in(place.name):
        if provenance:
            owner = f"{provenance.module}.{provenance.label}"
        else:
            owner = owner_in(place.name) if place else ""
        return RowLabel(f"{kind.value} in {owner or 'unnamed code'}", kind, span, type_name)
    return RowLabel(f"{kind.value} {place.name}", kind, str(place.location or span), type_name)


def places_that_make(inspector: Inspector, table: InfoTable) -> str:
    """Return the program's own code that stores a constructor's table, if there is little."""
    program, makers = inspector.program, dict[str, None]()
    mapping = program.mapping_at(table.address)
    text = mapping and mapping.image.elf.sections.get(".text")
    scanner = backend_for(program.arch).scanner
    if table.type not in CONSTRUCTORS or not mapping or not text or not scanner:
        return ""
    if inspector.constructor(table).module.startswith("GHC."):  # Libraries make these everywhere.
        return ""
    for address in scanner.code_of(mapping.image.elf).references_to(table.address, mapping.bias):
        if place := program.place(address):
            place = procedure_of(program, place)
        name = inspector.constructor(table).name
        is_named = place and not place.name.startswith("<") and not place.name.endswith(f".{name}")
        if place and is_named and place.origin >= Origin.PROGRAM:
            makers[f"{place.name} at {place.location}" if place.location else place.name] = None
    return listed([*makers]) if len(makers) <= _MAX_PLACES else ""


def _step_text(name: str, location: object, variable: str) -> str:
    text = f"{name} at {location}" if location else name
    return f"{text}, variable {variable}" if variable else text


class PathNamer:
    def __init__(
        self, inspector: Inspector, unwinder: HaskellUnwinder, stack_tops: Sequence[int]
    ) -> None:
        self._inspector = inspector
        self._heap = inspector.heap
        self._unwinder = unwinder
        self._stack_tops = stack_tops
        self._probes = inspector.cache.probes
        self._sites = MarkedSites(inspector.program)

    def step(self, address: int, following: int) -> str:
        """Describe an object, and how it holds the next. An empty text is left out."""
        try:
            return self._step(address, following)
        except BadDataError:
            return "<unreadable>"

    def _step(self, address: int, following: int) -> str:
        inspector = self._inspector
        _, table = self._heap.closure(address)
        if inspector.program.mapping_at(address):
            name = pointer_names.top_level_name(inspector, address)
            return f"the top-level value {name}" if name else "a top-level value"
        if table.type == ClosureType.TSO:
            label = label_of(self._heap, address)
            return f"thread {thread_id(self._heap, address)}" + (f' "{label}"' if label else "")
        if table.type == ClosureType.STACK and following:
            return self._frame_pointing_to(address, following)
        if table.type in (ClosureType.BLACKHOLE, ClosureType.IND) and following:
            return ""
        row = row_of(inspector, table)
        if table.type in CONSTRUCTORS:
            record = inspector.closure(address)
            label = pointer_names.field_pointing_to(record, following) if following else ""
            return f"{row.name.rpartition('.')[2]}.{label}" if label else row.name
        variable = following and pointer_names.variable_in_closure(inspector, address, following)
        return _step_text(row.name, row.place, variable or "")

    def _frame_pointing_to(self, address: int, target: int) -> str:
        heap, chunk = self._heap, stack.read_chunk(self._heap, address)
        sp = next((top for top in self._stack_tops if chunk.start <= top <= chunk.end), chunk.sp)
        words = heap.memory.words(sp, (chunk.end - sp) // WORD)
        offsets, _ = stack.frame_offsets(heap, words, 0, _FRAMES_SEARCHED)
        marked = [sp + WORD * at for at in offsets if words[at] == self._probes.mark_table]
        for start, end in zip(offsets, [*offsets[1:], len(words)], strict=True):
            for offset in range(start + 1, end):
                if pointer_names.points_to(self._inspector, words[offset], target):
                    return self._frame_step(sp + WORD * start, sp + WORD * offset, marked, target)
        return ""

    def _frame_step(self, frame: int, slot: int, marked: list[int], target: int) -> str:
        """Describe the frame that has a slot, given the addresses of the stack's marks."""
        program, code = self._inspector.program, self._heap.memory.word(frame)
        place = program.place(code - 1)
        is_hidden = place is None or place.origin == Origin.RUNTIME or place.name == UNKNOWN_CODE
        if is_hidden or self._unwinder.namer.is_bind(self._heap, code):
            if step := self._marked_step(marked, bisect_right(marked, frame), target):
                return step
        place = place and procedure_of(program, place)
        if place is None or place.origin == Origin.RUNTIME or place.name == UNKNOWN_CODE:
            return ""
        variable = pointer_names.variable_in_frame(self._inspector, frame, slot)
        return _step_text(f"the frame of {place.name}", place.location, variable)

    def _marked_step(self, marked: list[int], number: int, target: int) -> str:
        """Describe the call that has some mark. As in a backtrace, its newest mark has its line."""
        if number == len(marked) or (call := self._call_of(marked[number])) is None:
            return ""
        while number and self._call_of(marked[number - 1]) == call:
            number -= 1
        site = self._sites.get(marks.mark_at(self._heap, marked[number]).site_word)
        place = site and self._inspector.program.place(site.waiting[0].address)
        if not place:
            return ""
        variables = self._probes.variables_of_mark(self._heap, marked[number])
        variable = pointer_names.name_among(self._inspector, variables, target)
        return _step_text(f"the frame of {place.name}", place.location, variable)

    def _call_of(self, slot: int) -> tuple[int, int] | None:
        mark = marks.mark_at(self._heap, slot)
        site = self._sites.get(mark.site_word)
        return (site.frame, marks.call_number(self._heap, mark.node)) if site else None
