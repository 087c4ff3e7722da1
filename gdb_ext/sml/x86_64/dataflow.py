"""Follows every path through a piece of generated code, to learn what holds at each instruction.

MLton emits no line table and no unwind rows. But its code says where it is in the source whenever
it pushes a frame and, with `-profile time`, at every change. It moves the stack top in few ways.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import (
    BRANCH,
    CALL,
    END,
    INDIRECT_JUMP,
    KEY_SIZE,
    NO_REGISTER,
    InstructionShape,
)
from gdb_ext.arch.x86_64.description import dwarf_number
from gdb_ext.sml.code_survey import ReturnPoint
from gdb_ext.sml.index_schema import Top
from gdb_ext.sml.readers.runtime_tables import MachineFunction
from gdb_ext.sml.readers.source_nests import NOWHERE
from gdb_ext.sml.x86_64.text_section import TextSection

_BY_REGISTER, _CALLS = (Top.IN_REGISTER, Top.UNSAVED_CALL), (Top.SAVED_CALL, Top.UNSAVED_CALL)


class FlowState(NamedTuple):
    """Where an instruction is in the source, and how the stack top is found there."""

    nest: int
    top: Top
    register: int = NO_REGISTER
    offset: int = 0
    word: int = -1  # The return word of the frame that is being pushed.

    def row(self) -> tuple[int, int, int, int]:
        """Return the fields of a `StackTopRow`, without what does not matter to it."""
        _, top, register, offset, word = self
        if top in _BY_REGISTER:
            register = dwarf_number(register)
        else:
            register = offset = 0
        return int(top), register, offset, word if top in _CALLS else 0


class DataFlow:
    """What is known before each instruction of one function, on every path that reaches it."""

    def __init__(self, code: TextSection, function: MachineFunction) -> None:
        self.code = code
        self.tables = code.tables
        self.extent = range(function.start - code.start, function.end - code.start)
        self.shapes: dict[int, InstructionShape] = {}  # Of the instructions that a path reaches.
        self.calls: set[int] = set()
        self.jumps: dict[int, list[int]] = {}  # Where each instruction that may not go on can lead.
        self.ends: set[int] = set()  # The instructions that never go on to the next.
        self.before: dict[int, FlowState] = {}
        # An instruction that is a mark or a call counts as being in its new state already.
        self.during: dict[int, FlowState] = {}
        self.marks: dict[int, int] = {}  # The nest that each mark enters.
        self.missed_marks = 0  # The marks that are in the code, but on no path that was understood.
        self.returns: dict[int, ReturnPoint] = {}
        # The nest of the whole function, used where nothing finer is known.
        self.function_nest = NOWHERE
        self.unreached = FlowState(NOWHERE, Top.UNKNOWN).row()  # For code that no path reaches.
        self._pending: list[tuple[int, FlowState]] = []
        self._addresses: dict[int, int] = {}  # The last address that each register was given.
        self._constants: dict[int, int] = {}

    def at(self, position: int) -> FlowState:
        """Return the state to report for a thread that is stopped at an instruction."""
        return self.during.get(position) or self.before[position]

    def changes(self) -> Iterator[tuple[int, FlowState | None]]:
        """Yield each offset where the state may change, with the state; None if unreached."""
        before, during, shapes = self.before, self.during, self.shapes
        previous, following = None, self.extent.start
        for at in sorted(before):
            if at > following:
                previous = None
                yield following, None
            known = during[at] if at in during else before[at]
            if known is not previous:
                previous = known
                yield at, known
            following = at + shapes[at].size
        if following < self.extent.stop:
            yield following, None

    def follow(self, start: int, known: FlowState) -> None:
        """Follow all paths from an instruction, until the states stop changing."""
        code, before, shapes, end = self.code.bytes, self.before, self.shapes, self.extent.stop
        known_shape, decode = self.code.decoder.shapes.get, self.code.decoder.decode
        advance, pending = self._advance, self._pending
        pending.append((start, known))
        while pending:
            at, known = pending.pop()
            while at < end:
                if at in before:
                    earlier = before[at]
                    known = earlier if earlier == known else self._meet(earlier, known)
                    if known == earlier:
                        break
                before[at] = known
                shape = shapes[at] = known_shape(code[at : at + KEY_SIZE]) or decode(code, at)
                known = advance(shape, at, known)
                if shape.flow and not self._transfer(shape, at, known):
                    break
                at += shape.size

    def _transfer(self, shape: InstructionShape, at: int, known: FlowState) -> bool:
        """Queue where a jump leads, and say whether the next instruction follows too."""
        if shape.flow == CALL:
            self.calls.add(at)
            goes_on = shape.target(self.code.bytes, at) not in self.code.dead_ends
        else:
            goes_on = shape.flow == BRANCH
            self.jumps[at] = targets = self._targets(shape, at)
            for target in targets:
                self._pending.append((target, known))
        if not goes_on:
            self.ends.add(at)
        return goes_on

    def _targets(self, shape: InstructionShape, at: int) -> list[int]:
        if shape.flow == INDIRECT_JUMP:
            return list(self._cases(shape, at))
        target = shape.target(self.code.bytes, at)
        # A jump to the start is a call, in which everything begins afresh.
        is_inside = self.extent.start < target < self.extent.stop
        return [target] if is_inside and shape.flow != END else []

    def successors(self, at: int) -> list[int]:
        following, targets = at + self.shapes[at].size, self.jumps.get(at, [])
        return targets if at in self.ends or following not in self.before else [*targets, following]

    def predecessors(self, at: int) -> list[int]:
        for earlier in range(at - 1, at - x86.MAX_SIZE, -1):
            if earlier in self.shapes:
                if earlier + self.shapes[earlier].size == at and earlier not in self.ends:
                    return [earlier, *self._jumps_to.get(at, ())]
                break
        return self._jumps_to.get(at, [])

    @cached_property
    def _jumps_to(self) -> dict[int, list[int]]:
        sources: dict[int, list[int]] = {}
        for at, targets in self.jumps.items():
            for target in targets:
                sources.setdefault(target, []).append(at)
        return sources

    def _meet(self, first: FlowState, second: FlowState) -> FlowState:
        """Return what holds on both of two paths."""
        nest = self.tables.nests.common(first.nest, second.nest)
        if first[1:] == second[1:]:
            return FlowState(nest, *first[1:])
        return self._meet_tops(nest, first, second)

    def _note_operands(self, shape: InstructionShape, at: int) -> None:
        """Remember what a jump table or a mark may take from a register."""
        if shape.opcode == x86.LEA and shape.base == x86.RIP:
            self._addresses[shape.register] = self.code.start + shape.referent(self.code.bytes, at)
        elif shape.opcode == x86.LOAD_CONSTANT:
            self._constants[shape.direct] = shape.constant(self.code.bytes, at)

    def _note_mark(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        """Follow a store to curSourceSeqIndex, which says where the code is in the source."""
        if shape.opcode == x86.STORE_CONSTANT:
            sequence = shape.constant(self.code.bytes, at)
        else:
            sequence = self._constants.get(shape.register, -1)
        self.marks[at] = self.tables.nest(sequence)
        self.during[at] = known = FlowState(self.marks[at], *known[1:])
        return known

    def _note_count(self, shape: InstructionShape, at: int, nest: int) -> None:
        """Note a mark of `-profile count`, which starts each function and branch with a call."""
        if shape.constant_size and shape.target(self.code.bytes, at) == self.code.counter:
            self.marks[at] = nest

    def _advance(self, shape: InstructionShape, at: int, known: FlowState) -> FlowState:
        """Return the state after an instruction."""
        raise NotImplementedError

    def _meet_tops(self, nest: int, first: FlowState, second: FlowState) -> FlowState:
        """Return the state where two paths meet that disagree about the stack top."""
        raise NotImplementedError

    def _cases(self, shape: InstructionShape, at: int) -> Iterator[int]:
        """Yield where an indirect jump can lead within the function."""
        raise NotImplementedError
