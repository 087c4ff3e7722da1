"""The raises in the amd64 generator's code. Each moves the stack top to a handler, and jumps."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.description import ENCODED_REGISTERS, X86_64
from gdb_ext.errors import BadDataError
from gdb_ext.sml.backend import HandlerJump, Read
from gdb_ext.sml.index_schema import JumpRaise, Top
from gdb_ext.sml.rts.layout import WORD, State
from gdb_ext.sml.x86_64.dataflow import DataFlow

LONGEST_RAISE = 32  # In instructions.
# What holds an exception is a register's number, or this number plus the offset of a slot.
FIRST_SLOT = 32
_HANDLER_INSTRUCTIONS, _HANDLER_BYTES = 8, 64  # How much of a handler is read.
_ADD_TO_OPERAND, _ADD_TO_REGISTER = 0x01, 0x03
EXCLUSIVE_OR = (0x31, 0x33)
_ON_OVERFLOW = (b"\x70", b"\x0f\x80")  # The short and the long form of `jo`.


def raises_in(flow: DataFlow) -> Iterator[int]:
    """Yield where each raise starts: before the mark with which it leaves its function."""
    for at in flow.jumps:
        if flow.shapes[at].flow == x86.INDIRECT_JUMP and flow.before[at].top == Top.RAISING:
            run = list(islice(_straight_run_to(flow, at), LONGEST_RAISE))
            loads = [earlier for earlier in run if _loads_stack_bottom(flow, earlier)]
            if loads:
                yield from _marks_before(flow, loads[0], LONGEST_RAISE) or loads[:1]


def overflows_in(flow: DataFlow, raises: Collection[int]) -> Iterator[int]:
    """Yield the marks by which an arithmetic overflow jumps to a handler in its own function.

    `-profile-raise` gives these no mark of their own. An overflow that only calls for a big
    integer stays where it is in the source.
    """
    for at, nest in flow.marks.items():
        jumps = flow.predecessors(at)
        is_overflow = jumps and all(
            flow.code.bytes.startswith(_ON_OVERFLOW, jump) and flow.jumps[jump] == [at]
            for jump in jumps
        )
        if is_overflow and nest != flow.before[at].nest:
            run = islice(_straight_run_from(flow, at), LONGEST_RAISE)
            if not any(later in raises for later in run):
                yield at


def _straight_run_from(flow: DataFlow, at: int) -> Iterator[int]:
    yield at
    while only_goes_on(flow, at) and (following := flow.successors(at)):
        at = following[0]
        yield at


def _straight_run_to(flow: DataFlow, at: int) -> Iterator[int]:
    while len(before := flow.predecessors(at)) == 1 and only_goes_on(flow, before[0]):
        at = before[0]
        yield at


def only_goes_on(flow: DataFlow, at: int) -> bool:
    return flow.shapes[at].flow in (x86.NEXT, x86.JUMP)


def _loads_stack_bottom(flow: DataFlow, at: int) -> bool:
    shape, field = flow.shapes[at], flow.tables.state + State.STACK_BOTTOM
    return shape.base == x86.RIP and flow.code.start + shape.referent(flow.code.bytes, at) == field


def _marks_before(flow: DataFlow, at: int, reach: int) -> list[int]:
    """Return the last mark on each path to an instruction; none if a path has a choice after it."""
    last_marks = []
    for before in flow.predecessors(at):
        if not reach or not only_goes_on(flow, before):
            return []
        marks = [before] if before in flow.marks else _marks_before(flow, before, reach - 1)
        if not marks:
            return []
        last_marks += marks
    return last_marks


def handler_jump(
    read_code: Read, read_data: Read, registers: Registers, jump: JumpRaise | None
) -> HandlerJump:
    """Work out what a raise is about to do, without running it."""
    machine, pc = _Machine(read_data, registers), registers[X86_64.pc]
    for _ in range(2 * LONGEST_RAISE + 1):
        code = read_code(pc, x86.MAX_SIZE)
        if (shape := x86.try_decode(code, 0)) is None:
            break
        has_arrived = pc == jump.handler if jump else shape.flow == x86.INDIRECT_JUMP
        if has_arrived and x86.RBP in machine.values:
            at_jump = {**registers, X86_64.pc: pc}
            for number, value in machine.values.items():
                if 0 <= number < x86.RIP:
                    at_jump[ENCODED_REGISTERS[number]] = value
            holder = jump.holder if jump else FIRST_SLOT
            if holder < FIRST_SLOT:
                exception = machine.values.get(holder)
            else:
                exception = machine.stored.get(machine.values[x86.RBP] + holder - FIRST_SLOT)
            return HandlerJump(at_jump, machine.stored, exception)
        pc += shape.target(code, 0) if shape.flow == x86.JUMP else shape.size
        machine.values[x86.RIP] = pc
        machine.run(shape, code)
    raise BadDataError("the code of a raise is not understood")


class _UnknownValueError(Exception):
    pass


class _Values(dict[int, int]):
    def __missing__(self, register: int) -> int:
        raise _UnknownValueError


class _Machine:
    """Follows moves and additions. What any other instruction changes becomes unknown."""

    def __init__(self, read: Read, registers: Registers) -> None:
        self._read = read
        self.values = _Values(enumerate(registers[name] for name in ENCODED_REGISTERS))
        self.values[x86.NO_REGISTER] = 0
        self.stored: dict[int, int] = {}

    def run(self, shape: x86.InstructionShape, code: bytes) -> None:
        written, mask = x86.written_register(shape), (1 << (64 if shape.is_wide else 32)) - 1
        try:
            result = self._result(shape, code) & mask
            if written == x86.NO_REGISTER:
                address = self._address(shape, code)
                self.stored[address] = self._word(address) & ~mask | result
            else:
                self.values[written] = result
        except _UnknownValueError:
            if written != x86.NO_REGISTER:
                self.values.pop(written, None)

    def _result(self, shape: x86.InstructionShape, code: bytes) -> int:
        if shape.opcode == x86.LEA:
            return self._address(shape, code)
        if shape.opcode in (x86.LOAD_CONSTANT, x86.STORE_CONSTANT):
            return shape.constant(code, 0)
        if shape.opcode == x86.STORE:
            return self.values[shape.register]
        if shape.opcode == x86.LOAD:
            return self._operand(shape, code)
        if shape.opcode in EXCLUSIVE_OR and shape.direct == shape.register:
            return 0
        if shape.opcode in (_ADD_TO_OPERAND, _ADD_TO_REGISTER):
            return self._operand(shape, code) + self.values[shape.register]
        if (added := shape.added_constant(code, 0)) is not None:
            return self._operand(shape, code) + added
        raise _UnknownValueError

    def _operand(self, shape: x86.InstructionShape, code: bytes) -> int:
        is_direct = shape.direct != x86.NO_REGISTER
        return self.values[shape.direct] if is_direct else self._word(self._address(shape, code))

    def _address(self, shape: x86.InstructionShape, code: bytes) -> int:
        scaled = self.values[shape.scaled] * shape.scale
        return (self.values[shape.base] + scaled + shape.displacement(code, 0)) % (1 << 64)

    def _word(self, address: int) -> int:
        return self.stored.get(address, int.from_bytes(self._read(address, WORD), "little"))


def loads_exception(read_code: Read, handler: int, frame_size: int) -> bool:
    """Return whether a handler starts by loading the exception, which lies just past its frame."""
    code, at = read_code(handler, _HANDLER_BYTES), 0
    for _ in range(_HANDLER_INSTRUCTIONS):
        if (shape := x86.try_decode(code, at)) is None:
            break
        is_slot = shape.opcode == x86.LOAD and shape.base == x86.RBP
        if is_slot and shape.displacement(code, at) == frame_size:
            return True
        at += shape.size
    return False
