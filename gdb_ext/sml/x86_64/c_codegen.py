"""The code that a C compiler makes of the chunks of MLton's C generator.

A chunk is a C function that holds many SML functions, and starts with a switch on a frame index. A
frame ends with its index instead of an address. The stack top is a C variable, which is copied to
gcState before most calls to the runtime and, only with `-profile time`, at every change.
"""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import CALL, NO_REGISTER, RIP, RSP, InstructionShape
from gdb_ext.sml.code_survey import ReturnPoint
from gdb_ext.sml.index_schema import Top
from gdb_ext.sml.readers.runtime_tables import MachineFunction
from gdb_ext.sml.readers.source_nests import NOWHERE
from gdb_ext.sml.rts.layout import WORD, MltonFrameKind, State
from gdb_ext.sml.x86_64.chunk_switch import destination
from gdb_ext.sml.x86_64.dataflow import DataFlow, FlowState
from gdb_ext.sml.x86_64.text_section import TextSection

_CALLEE_SAVED = (x86.RBX, x86.RBP, x86.R12, x86.R13, x86.R14, x86.R15)
_CALLS = (Top.SAVED_CALL, Top.UNSAVED_CALL)
_FIRST_ARGUMENT = x86.RDI  # A chunk is given gcState in this register.


class ChunkFlow(DataFlow):
    """Follows a chunk. While a frame is being pushed, it will end at `register` plus `offset`."""

    def __init__(self, code: TextSection, function: MachineFunction) -> None:
        super().__init__(code, function)
        self._is_timed = code.profile == "time"
        self._idle = FlowState(NOWHERE, Top.SAVED if self._is_timed else Top.UNKNOWN)
        mark_stores = self._find_mark_stores() if self._is_timed else {}
        self._state_registers = {store.base for store in mark_stores.values()} or {_FIRST_ARGUMENT}
        self.unreached = self._idle.row()
        self._table = 0  # The address of the jump table that was last read.
        self._resumed: dict[int, int] = {}  # The nest that each pop of a frame returns to.
        entered_for = self.tables.chunk_entries.get(function.start, [])
        starts = [self._find_resumption(number) for number in entered_for] if self._is_timed else []
        for start in (self.extent.start, *filter(None, starts)):
            self.follow(start, self._idle)
        self.missed_marks = len(mark_stores.keys() - self.marks.keys())
        if not self._is_timed:
            # Without marks, only the call that follows shows that a store was of the top.
            saved = (at for at in self.before if self.at(at).top == Top.SAVED)
            self.during.update(dict.fromkeys(saved, self._idle))

    def _find_mark_stores(self) -> dict[int, InstructionShape]:
        at, stores = self.extent.start, {}
        while at in self.extent:
            shape = self.code.shape_at(at)
            if shape.displacement_size == 4 and self._is_mark(shape, at):
                stores[at] = shape
            at += shape.size
        return stores

    def _find_resumption(self, number: int) -> int:
        """Return where a frame's code resumes.

        That code starts by popping the frame and saving the top.
        """
        at = destination(self.code, self.extent, number, self._is_event)
        frame = self.tables.frames[number]
        shape = self.code.shape_at(at)
        if at and frame.kind != MltonFrameKind.FUNCTION and self._saves_top(shape, at):
            shared = self._resumed.get(at, frame.nest)
            self._resumed[at] = self.tables.nests.common(shared, frame.nest)
            self.returns[number] = ReturnPoint(number, number, self.code.start + at + shape.size)
        return at

    def _is_event(self, shape: InstructionShape, at: int) -> bool:
        return self._is_mark(shape, at) or self._saves_top(shape, at)

    def _stores_at(self, shape: InstructionShape, at: int, field: State) -> bool:
        is_plain = shape.base not in (NO_REGISTER, RIP, RSP) and shape.scaled == NO_REGISTER
        return is_plain and shape.displacement(self.code.bytes, at) == field

    def _is_mark(self, shape: InstructionShape, at: int) -> bool:
        is_store = shape.opcode in (x86.STORE_CONSTANT, x86.STORE) and not shape.is_wide
        return is_store and self._is_timed and self._stores_at(shape, at, State.CURRENT_SOURCES)

    def _saves_top(self, shape: InstructionShape, at: int) -> bool:
        is_state = shape.base in self._state_registers or not self._is_timed
        is_store = shape.opcode == x86.STORE and shape.is_wide
        return is_store and is_state and self._stores_at(shape, at, State.STACK_TOP)

    def _advance(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        if shape.flow == CALL:
            return self._call(shape, at, known)
        has_returned = known.top in _CALLS
        if has_returned and not self._is_timed:
            known, has_returned = self._idle, False
        if shape.flow:
            return known if has_returned else self._idle._replace(nest=known.nest)
        if self._is_mark(shape, at):
            return self._note_mark(shape, at, self._idle)
        if self._saves_top(shape, at):
            return self._save_top(at, known)
        if has_returned:
            return known
        self._note_operands(shape, at)
        if shape.opcode == x86.SIGN_EXTEND and shape.scaled != NO_REGISTER:
            self._table = self._addresses.get(shape.base, 0)
        elif shape.opcode == x86.STORE_CONSTANT and shape.is_wide and shape.direct == NO_REGISTER:
            return self._store_constant(shape, at, known)
        elif known.register != NO_REGISTER and x86.written_register(shape) == known.register:
            added = shape.added_constant(self.code.bytes, at)
            if added is None:
                return known._replace(register=NO_REGISTER, offset=0)
            return known._replace(offset=known.offset - added)
        return known

    def _store_constant(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        """Note a constant that is stored. The last one before a call is the frame's index."""
        number, frames = shape.constant(self.code.bytes, at), self.tables.frames
        idle = self._idle._replace(nest=known.nest)
        if not 0 <= number < len(frames) or frames[number].kind != MltonFrameKind.C_RETURN:
            return idle
        if shape.base not in _CALLEE_SAVED or shape.scaled != NO_REGISTER:
            return idle._replace(word=number)
        end = shape.displacement(self.code.bytes, at) + WORD
        return idle._replace(register=shape.base, offset=end, word=number)

    def _save_top(self, at: int, known: FlowState) -> FlowState:
        if at in self._resumed:
            return self._idle._replace(nest=self._resumed[at])
        if known.top in _CALLS:
            return self._idle._replace(nest=known.nest)
        if known.word >= 0:
            # The saved stack holds this code's frame too, so the code must not be named again.
            return known._replace(nest=NOWHERE, top=Top.SAVED)
        return self._idle

    def _call(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        self.during.pop(at, None)
        is_saved = known.top == Top.SAVED
        if known.word < 0 or known.top in _CALLS or not (is_saved or known.register >= 0):
            self.during[at] = self._idle._replace(nest=known.nest if self._is_timed else NOWHERE)
            return self.during[at]
        nest = self.tables.frames[known.word].nest
        self._note_count(shape, at, nest)
        top = Top.SAVED_CALL if is_saved else Top.UNSAVED_CALL
        self.during[at] = known._replace(nest=nest, top=top)
        return self.during[at]

    def _meet_tops(self, nest: int, first: FlowState, second: FlowState) -> FlowState:
        is_pushed = first.top in _CALLS or second.top in _CALLS
        return self._idle._replace(nest=NOWHERE if is_pushed else nest)

    def _cases(self, shape: InstructionShape, at: int) -> Iterator[int]:
        if shape.direct != NO_REGISTER:
            return self.code.cases(self._table, 4, self.extent)
        return self.code.cases(shape.displacement(self.code.bytes, at), WORD, self.extent)
