"""Unwinds C frames by their call frame information, without a debugger."""

from __future__ import annotations

import operator
from collections.abc import Callable

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import leb128
from gdb_ext.errors import DECODING_ERRORS, BadDataError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

Registers = dict[str, int]

DWARF_REGISTERS = (
    *("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"),
    *(f"r{number}" for number in range(8, 16)),
    "rip",
)
CALLEE_SAVED = ("rbx", "rbp", "r12", "r13", "r14", "r15")
# What a caller's frame still has; fs_base tells one thread from another.
PRESERVED = ("rip", "rsp", *CALLEE_SAVED, "fs_base")
# Without these, no language can find its stack.
_ESSENTIAL = frozenset(("rsp", "rbp", "r13"))

_MASK = (1 << 64) - 1
_BINARY_OPERATIONS: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x22: operator.add,
    0x24: lambda value, shift: value << (shift & 63),
    0x2A: operator.ge,
}


def has_essentials(registers: Registers) -> bool:
    return registers.keys() >= _ESSENTIAL


def caller_of(
    program: Program, memory: Memory, registers: Registers, interrupted: bool
) -> tuple[Registers, bool] | None:
    """The caller's registers, and whether a signal interrupted it; None at the outermost frame.

    The pc of a frame that was not interrupted is a return address, just past the call.
    """
    pc = registers["rip"] - (not interrupted)
    mapping = program.mapping_at(pc)
    if mapping is None:
        return None
    try:
        entry = mapping.image.call_frames.entry_at(pc - mapping.bias)
        if entry is None:
            return None
        caller = _apply(entry.row_at(pc - mapping.bias), registers, memory)
    except DECODING_ERRORS:
        return None
    rises = caller["rsp"] > registers["rsp"] or entry.is_signal_frame
    return (caller, entry.is_signal_frame) if caller.get("rip") and rises else None


def has_rows(program: Program, pc: int) -> bool:
    mapping = program.mapping_at(pc)
    try:
        return (
            mapping is not None
            and mapping.image.call_frames.entry_at(pc - mapping.bias) is not None
        )
    except DECODING_ERRORS:
        return False


def _apply(row: cfi.Row, registers: Registers, memory: Memory) -> Registers:
    if isinstance(row.cfa, bytes):
        cfa = _evaluate(row.cfa, [], registers, memory)
    else:
        cfa = registers[DWARF_REGISTERS[row.cfa[0]]] + row.cfa[1]
    caller = {name: registers[name] for name in PRESERVED[2:] if name in registers}
    caller["rsp"] = cfa
    for number, (kind, operand) in row.rules.items():
        if number >= len(DWARF_REGISTERS) or kind == cfi.SAME:
            continue
        name = DWARF_REGISTERS[number]
        if isinstance(operand, bytes):
            value = _evaluate(operand, [cfa], registers, memory)
        elif kind == cfi.IN_REGISTER:
            value = registers[DWARF_REGISTERS[operand]]
        else:
            value = cfa + operand
        if kind == cfi.UNDEFINED:
            caller.pop(name, None)
        else:
            caller[name] = (
                memory.word(value) if kind in (cfi.AT_OFFSET, cfi.AT_EXPRESSION) else value
            )
    return caller


def _evaluate(expression: bytes, stack: list[int], registers: Registers, memory: Memory) -> int:
    """Run the few DWARF operations that signal frames and linkage tables use."""
    at = 0
    while at < len(expression):
        opcode = expression[at]
        at += 1
        if 0x30 <= opcode < 0x50:
            stack.append(opcode - 0x30)
        elif 0x70 <= opcode < 0x90:
            offset, at = leb128.signed(expression, at)
            stack.append(registers[DWARF_REGISTERS[opcode - 0x70]] + offset)
        elif opcode == 0x06:
            stack.append(memory.word(stack.pop()))
        elif opcode == 0x23:
            offset, at = leb128.unsigned(expression, at)
            stack[-1] += offset
        elif opcode in _BINARY_OPERATIONS:
            right = stack.pop()
            stack[-1] = _BINARY_OPERATIONS[opcode](stack[-1], right) & _MASK
        else:
            raise BadDataError(f"unknown DWARF operation {opcode:#x}")
    return stack[-1]
