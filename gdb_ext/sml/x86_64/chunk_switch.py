"""Finds where a chunk goes for a frame index, by running the switch at its start.

The C compiler makes that switch into a table, a tree of comparisons or nothing, as it sees fit.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import (
    BRANCH,
    INDIRECT_JUMP,
    JUMP,
    NO_REGISTER,
    RIP,
    InstructionShape,
)
from gdb_ext.sml.x86_64.text_section import TextSection

_MAX_STEPS = 200
_ADD_REGISTER, _TEST, _COMPARE_EAX, _ADD_EAX, _SUBTRACT_EAX = 0x01, 0x85, 0x3D, 0x05, 0x2D
_LEAVE_FLAGS = (x86.STORE, x86.LOAD, x86.LEA, x86.LOAD_CONSTANT, x86.SIGN_EXTEND)
# By a branch's condition code without its lowest bit, which negates. Indices are never negative.
_CONDITIONS = {2: operator.lt, 4: operator.eq, 6: operator.le, 12: operator.lt, 14: operator.le}


def destination(
    code: TextSection,
    chunk: range,
    index: int,
    has_arrived: Callable[[InstructionShape, int], bool],
) -> int:
    """Return the first instruction for which `has_arrived` holds; zero if the way is unclear."""
    machine, at = _Machine(code, index), chunk.start
    for _ in range(_MAX_STEPS):
        if at not in chunk:
            break
        shape = code.shape_at(at)
        if has_arrived(shape, at):
            return at
        try:
            at = machine.run(shape, at)
        except _UnknownError:
            break
    return 0


class _UnknownError(Exception):
    """The switch needs a value that does not follow from the frame index."""


class _Registers(dict[int, int]):
    def __missing__(self, register: int) -> int:
        raise _UnknownError


class _Machine:
    """Runs instructions, knowing only the values that follow from the frame index."""

    def __init__(self, code: TextSection, index: int) -> None:
        self._code = code
        self._registers = _Registers({x86.RCX: index})
        self._compared: tuple[int, int] | None = None

    def run(self, shape: InstructionShape, at: int) -> int:
        """Run one instruction, and return the address of the next."""
        code = self._code.bytes
        if shape.flow == JUMP or (shape.flow == BRANCH and self._is_taken(shape)):
            return shape.target(code, at)
        if shape.flow == INDIRECT_JUMP:
            if shape.direct != NO_REGISTER:
                return self._registers[shape.direct] - self._code.start
            return self._code.tables.pointer(self._address(shape, at, 8)) - self._code.start
        if shape.flow not in (x86.NEXT, BRANCH):
            return -1
        if not shape.flow:
            self._compute(shape, at)
        return at + shape.size

    def _is_taken(self, shape: InstructionShape) -> bool:
        if (
            self._compared is None
            or shape.opcode in x86.LOOPS
            or shape.opcode & 14 not in _CONDITIONS
        ):
            raise _UnknownError
        return bool(_CONDITIONS[shape.opcode & 14](*self._compared)) != bool(shape.opcode & 1)

    def _compute(self, shape: InstructionShape, at: int) -> None:
        if shape.opcode in (_COMPARE_EAX, _ADD_EAX, _SUBTRACT_EAX):
            shape = shape._replace(
                opcode=x86.WITH_CONSTANT[0], register=shape.opcode >> 3, direct=0
            )
        if shape.opcode not in _LEAVE_FLAGS:
            self._compared = self._comparison(shape, at)
        written = x86.written_register(shape)
        if written != NO_REGISTER:
            try:
                self._registers[written] = self._result(shape, at)
            except _UnknownError:
                self._registers.pop(written, None)

    def _comparison(self, shape: InstructionShape, at: int) -> tuple[int, int] | None:
        if shape.direct not in self._registers:
            return None
        if shape.opcode in x86.WITH_CONSTANT and shape.register in (x86.COMPARE, x86.SUBTRACT):
            # Unsigned, since a range check relies on a small index wrapping round.
            return self._registers[shape.direct] % (1 << 64), shape.constant(self._code.bytes, at)
        is_test = shape.opcode == _TEST and shape.register == shape.direct
        return (self._registers[shape.direct], 0) if is_test else None

    def _result(self, shape: InstructionShape, at: int) -> int:
        registers = self._registers
        if (added := shape.added_constant(self._code.bytes, at)) is not None:
            return registers[shape.direct] + added
        if shape.opcode == x86.STORE:
            return registers[shape.register]
        if shape.opcode == x86.LOAD:
            return registers[shape.direct]
        if shape.opcode == _ADD_REGISTER:
            return registers[shape.direct] + registers[shape.register]
        if shape.opcode == x86.LEA and shape.scaled == NO_REGISTER:
            return self._address(shape, at, 1)
        if shape.opcode == x86.SIGN_EXTEND and shape.scaled != NO_REGISTER:
            entry = self._code.tables.elf.read(self._address(shape, at, 4), 4)
            return int.from_bytes(entry, "little", signed=True)
        raise _UnknownError

    def _address(self, shape: InstructionShape, at: int, scale: int) -> int:
        if shape.base == RIP:
            return self._code.start + shape.referent(self._code.bytes, at)
        address = shape.displacement(self._code.bytes, at)
        if shape.base != NO_REGISTER:
            address += self._registers[shape.base]
        if shape.scaled != NO_REGISTER:
            address += scale * self._registers[shape.scaled]
        return address
