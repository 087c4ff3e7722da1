"""The code of MLton's amd64 generator.

That code keeps the stack top in rbp, which is the start of the running function's frame except
around a call. There it adds the frame's size, stores a return address below the new top, and
jumps. The four bytes before a return address hold the frame's index.
"""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import CALL, INDIRECT_JUMP, RBP, RIP, InstructionShape
from gdb_ext.sml.code_survey import ReturnPoint
from gdb_ext.sml.index_schema import Top
from gdb_ext.sml.readers.runtime_tables import FrameInfo, MachineFunction
from gdb_ext.sml.readers.source_nests import NOWHERE, could_be_symbol_of
from gdb_ext.sml.rts.layout import WORD, MltonFrameKind, State
from gdb_ext.sml.x86_64.dataflow import DataFlow, FlowState
from gdb_ext.sml.x86_64.text_section import TextSection

_INDEX_SIZE = 4
_FRAMED = (Top.IN_REGISTER, Top.SAVED_CALL)
_STORES = (x86.STORE, x86.STORE_CONSTANT)


class NativeFlow(DataFlow):
    def __init__(self, code: TextSection, function: MachineFunction) -> None:
        super().__init__(code, function)
        self.pushes: dict[int, FrameInfo] = {}  # By the instruction that names the return address.
        self.header_stores: set[int] = set()
        self.slot_stores: set[int] = set()
        self._stack_top = self.tables.state - code.start + State.STACK_TOP
        self._current_sources = self.tables.state - code.start + State.CURRENT_SOURCES
        self._is_timed = code.profile == "time"
        self.follow(self.extent.start, FlowState(NOWHERE, Top.IN_REGISTER, RBP))
        self.function_nest = self._function_nest(function.symbol)

    def _function_nest(self, symbol: str) -> int:
        """Return the first source that the code names, unless it jumped to that function."""
        nests = self.tables.nests
        named = self.marks or {at: frame.nest for at, frame in self.pushes.items()}
        nest = nests.outermost(named[min(named)]) if named else NOWHERE
        if self._is_timed or could_be_symbol_of(symbol, nests.sources[nest]):
            return nest
        return NOWHERE

    def _advance(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        _, opcode, flow, _, is_wide, register, direct, base = shape[:8]
        if base == RIP:
            return self._use_global(shape, at, known)
        if base == RBP and opcode != x86.LOAD and x86.writes_operand(shape):
            self.slot_stores.add(at)
        if direct == RBP or register == RBP:
            return self._use_top(shape, at, known)
        if opcode == x86.LOAD_CONSTANT:
            self._note_operands(shape, at)
        elif opcode == x86.STORE_CONSTANT and is_wide and base != RBP:
            if shape.displacement(self.code.bytes, at) == -WORD and shape.scaled == x86.NO_REGISTER:
                self.header_stores.add(at)
        elif flow == CALL:
            self._note_count(shape, at, known.nest)
        elif flow == INDIRECT_JUMP and base == RBP and known.offset:
            # The code is switching to another thread.
            self.during[at] = FlowState(known.nest, Top.UNKNOWN)
        return known

    def _use_global(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        if shape.opcode in _STORES:
            referent = shape.referent(self.code.bytes, at)
            if referent == self._current_sources and self._is_timed:
                return self._note_mark(shape, at, known)
            is_saved = referent == self._stack_top and shape.opcode == x86.STORE and known.word >= 0
            if is_saved and self._frame(known.word).kind == MltonFrameKind.C_RETURN:
                return known._replace(top=Top.SAVED_CALL)
            return known
        if shape.opcode == x86.LEA:
            if (referent := shape.referent(self.code.bytes, at)) in self.extent:
                return self._name_return(at, referent, known)
            self._note_operands(shape, at)
        return self._use_top(shape, at, known) if shape.register == RBP else known

    def _use_top(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        if x86.written_register(shape) != RBP:
            return known
        added = shape.added_constant(self.code.bytes, at)
        if added is None and known.word >= 0:
            # Reloaded after a call, or, in code that is not optimised, advanced by way of a copy.
            return known._replace(offset=-self._frame(known.word).size)
        if added is None or known.top not in _FRAMED:
            return FlowState(known.nest, Top.RAISING)
        nest = known.nest
        if added < 0 and not self._is_timed:
            nest = self.tables.nests.outermost(nest)  # Nothing will tell when inlined code ends.
        return FlowState(nest, Top.IN_REGISTER, RBP, known.offset - added)

    def _name_return(self, at: int, label: int, known: FlowState) -> FlowState:
        """Follow an instruction that takes the address of a return point or a handler."""
        number = int.from_bytes(self.code.bytes[label - _INDEX_SIZE : label], "little")
        if number >= len(self.tables.frames):
            return known
        word, frame = self.code.start + label, self.tables.frames[number]
        self.returns[word] = ReturnPoint(word, number, word)
        self._pending.append((label, FlowState(frame.nest, Top.IN_REGISTER, RBP, -frame.size)))
        if frame.kind == MltonFrameKind.HANDLER or known.offset not in (0, -frame.size):
            return known
        self.pushes[at] = frame
        return FlowState(frame.nest, known.top, known.register, known.offset, word)

    def _frame(self, word: int) -> FrameInfo:
        return self.tables.frames[self.returns[word].frame]

    def _meet_tops(self, nest: int, first: FlowState, second: FlowState) -> FlowState:
        if first.top in _FRAMED and second.top in _FRAMED and first.offset == second.offset:
            return FlowState(nest, Top.IN_REGISTER, RBP, first.offset)
        return FlowState(nest, Top.UNKNOWN)

    def _cases(self, shape: InstructionShape, at: int) -> Iterator[int]:
        if shape.scaled != x86.NO_REGISTER:
            table = self._addresses.get(shape.base, 0) + shape.displacement(self.code.bytes, at)
            yield from self.code.cases(table, WORD, self.extent)
