"""Unwinds one C frame by its call frame information, without a debugger."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import leb128
from gdb_ext.errors import BadDataError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

# Gives the caller's registers from a frame's, without looking up unwind rows.
Shortcut = Callable[[Registers], Registers | None]

_MASK = (1 << 64) - 1
_WORD, _LONGEST_CALL = 8, 7
_MAX_FUNCTION_SIZE, _MAX_FRAME_SEARCHED = 1 << 16, 1 << 18
_MAX_WRAPPER_SIZE, _MAX_WRAPPER_FRAME = 1024, 256  # Of a function that calls a sleeping leaf.
# How far beneath the stack pointer code may touch a frame that it builds.
_MAX_STACK_PROBE = 1 << 16
# The DW_OP constants that signal frames and linkage tables use.
_DEREF, _PLUS_UCONST = 0x06, 0x23
_LITERALS, _BASE_REGISTERS = range(0x30, 0x50), range(0x70, 0x90)
_BINARY_OPERATIONS: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x22: operator.add,
    0x24: lambda value, shift: value << (shift & 63),
    0x2A: operator.ge,
}


def caller_of(
    program: Program, memory: Memory, registers: Registers, interrupted: bool
) -> tuple[Registers, bool] | None:
    """Do as `checked_caller_of` does, but return None for damage too."""
    try:
        return checked_caller_of(program, memory, registers, interrupted)
    except BadDataError:
        return None


def checked_caller_of(
    program: Program, memory: Memory, registers: Registers, interrupted: bool
) -> tuple[Registers, bool] | None:
    """Return the caller's registers, and whether a signal interrupted it; None if there is none.

    The pc of a frame that was not interrupted is a return address, just past the call. Raises
    BadDataError if there are unwind rows, and they cannot be followed.
    """
    arch = program.arch
    pc = registers[arch.pc]
    if _is_bare_signal_return(program, memory, pc):
        saved = memory.words(registers[arch.sp] + arch.signal_context, len(arch.kernel_registers))
        return {**registers, **dict(zip(arch.kernel_registers, saved, strict=True))}, True
    address = pc if interrupted else pc - 1
    mapping = program.mapping_at(address)
    entry = mapping and mapping.image.call_frames.entry_at(address - mapping.bias)
    if not mapping or not entry:
        return None
    row = entry.row_at(address - mapping.bias)
    if arch.frame_pointer not in registers and _is_based_on_frame_pointer(arch, row):
        frame_pointer = _find_frame_pointer(program, memory, registers, entry, mapping.bias)
        registers = {**registers, arch.frame_pointer: frame_pointer}
    caller = _Frame(arch, registers, memory).caller(row)
    rule, _ = row.rules.get(arch.dwarf_registers.index(arch.return_register), (cfi.SAME, 0))
    is_leaf = arch.has_link_register and interrupted and rule == cfi.SAME
    if is_leaf and arch.return_register in registers:
        caller[arch.return_register] = registers[arch.return_register]
    elif is_leaf and arch.sp in caller:
        leaf = entry.start + mapping.bias
        caller[arch.return_register] = _find_link_register(program, memory, caller, leaf)
    if not caller.get(arch.return_register) or arch.sp not in caller:
        return None
    caller[arch.pc] = caller[arch.return_register] & arch.return_address_mask
    if entry.is_signal_frame:  # A signal handler may run on another stack.
        return caller, True
    # Any other caller is higher up the same stack, and a frame that has made a call has its return
    # address on the stack. Rows that say otherwise could make a walk endless.
    has_no_frame = arch.has_link_register and interrupted and caller[arch.sp] == registers[arch.sp]
    is_higher = caller[arch.sp] > registers[arch.sp] or has_no_frame
    if is_higher and (interrupted or rule == cfi.AT_OFFSET):
        return caller, False
    raise BadDataError(f"the unwind rows at {pc:#x} lead to no caller")


def caller_of_trampoline(
    arch: Architecture, memory: Memory, registers: Registers
) -> Registers | None:
    """Return the caller of code that has no unwind rows, if the last instruction called it."""
    link, size = registers.get(arch.return_register, 0), arch.call_size
    try:
        call = memory.read(link - size, size)
    except BadDataError:
        return None
    at_call = {**registers, arch.pc: link - size}
    if arch.call_before(link, call) != 0:
        return None
    if arch.successors(call, at_call, memory.word) != {registers[arch.pc]}:
        return None
    return {name: registers[name] for name in arch.preserved if name in registers} | {arch.pc: link}


def _is_bare_signal_return(program: Program, memory: Memory, pc: int) -> bool:
    """Return whether a signal handler returns to an address, where no unwind rows say so."""
    code = program.arch.signal_return
    try:
        return bool(code) and memory.read(pc, len(code)) == code
    except BadDataError:
        return False


def _is_based_on_frame_pointer(arch: Architecture, row: cfi.UnwindRow) -> bool:
    number = arch.dwarf_registers.index(arch.frame_pointer)
    if isinstance(row.cfa, bytes) or row.cfa[0] != number:
        return False
    # With a link register, a frame may have its locals above the record that points to its caller.
    return arch.has_link_register or row.cfa[1] == 2 * _WORD


def _find_frame_pointer(
    program: Program, memory: Memory, registers: Registers, entry: cfi.FrameDescription, bias: int
) -> int:
    """Work the frame pointer out from the stack pointer, for a thread that was not stopped."""
    arch = program.arch
    pc, sp = registers[arch.pc], registers[arch.sp]

    def callee_above(frame: int) -> int | None:
        return callee_before(program, memory, memory.word(frame + _WORD) & arch.return_address_mask)

    body = bias + next(row.address for row in entry.rows if _is_based_on_frame_pointer(arch, row))
    size = arch.locals_size(memory.read(body, min(pc - body, _MAX_FUNCTION_SIZE)))
    if size is not None and callee_above(sp + size) is not None:
        return sp + size
    # The frame's size varies, so only a call of this very function shows where it ends.
    with contextlib.suppress(BadDataError):
        for frame in range(sp, sp + _MAX_FRAME_SEARCHED, _WORD):
            if callee_above(frame) == entry.start + bias:
                return frame
    raise BadDataError(f"the frame at {pc:#x} cannot be measured without stopping its thread")


def _find_link_register(program: Program, memory: Memory, caller: Registers, leaf: int) -> int:
    """Work out where a leaf returns to, for a thread that was not stopped. Zero if that is unknown.

    The caller has saved its own return address, and the call before that says which function it is.
    """
    arch = program.arch
    with contextlib.suppress(BadDataError):
        for slot in range(caller[arch.sp], caller[arch.sp] + _MAX_WRAPPER_FRAME, _WORD):
            saved = memory.word(slot) & arch.return_address_mask
            function = function_at(program, callee_before(program, memory, saved) or 0)
            if not 0 < len(function) <= _MAX_WRAPPER_SIZE:
                continue
            ends = range(function.start + 1, function.stop + 1)
            calls = [end for end in ends if callee_before(program, memory, end) == leaf]
            if len(calls) == 1:
                older = caller_of(program, memory, {**caller, arch.pc: calls[0]}, False)
                if older and older[0][arch.pc] == saved and older[0][arch.sp] > slot:
                    return calls[0]
    return 0


def callee_before(program: Program, memory: Memory, return_address: int) -> int | None:
    """Return what the call before an address calls: zero if it is indirect, and None if no call."""
    if program.mapping_at(return_address - _LONGEST_CALL) is None:
        return None
    code = memory.read(return_address - _LONGEST_CALL, _LONGEST_CALL)
    return program.arch.call_before(return_address, code)


def shortcut_at(program: Program, memory: Memory, pc: int) -> Shortcut | None:
    """Return a fast `caller_of` for one return address, if its frame is of the plainest kind."""
    arch = program.arch
    entry, linked_address = _entry_at(program, pc - 1)
    if entry is None or entry.is_signal_frame:
        return None
    _, cfa, rules = entry.row_at(linked_address)
    names = dict(enumerate(arch.dwarf_registers))
    saved = [
        (names[number], offset)
        for number, (kind, offset) in rules.items()
        if kind == cfi.AT_OFFSET and isinstance(offset, int) and number in names
    ]
    if isinstance(cfa, bytes) or cfa[0] not in names or len(saved) < len(rules):
        return None
    base, distance, word = names[cfa[0]], cfa[1], memory.word

    def caller(registers: Registers) -> Registers | None:
        older = registers.copy()
        top = older[arch.sp] = registers.get(base, 0) + distance
        try:
            for name, offset in saved:
                older[name] = word(top + offset)
        except BadDataError:
            return None
        older[arch.pc] = older[arch.return_register] & arch.return_address_mask
        return older if top > registers[arch.sp] and older[arch.pc] else None

    return caller if arch.return_register in dict(saved) else None


def is_stack_overflow(program: Program, memory: Memory, registers: Registers, fault: int) -> bool:
    """Return whether an address that the innermost frame could not reach is part of that frame."""
    sp = registers[program.arch.sp]
    older = caller_of(program, memory, registers, True)
    frame_end = older[0][program.arch.sp] if older else sp + _WORD
    return sp - _MAX_STACK_PROBE <= fault < frame_end


def has_rows(program: Program, address: int) -> bool:
    """Return whether an address has unwind rows."""
    entry, _ = _entry_at(program, address)
    return entry is not None


def function_at(program: Program, address: int) -> range:
    """Return the extent of the unwind rows that cover an address; empty if none do."""
    entry, linked_address = _entry_at(program, address)
    bias = address - linked_address
    return range(entry.start + bias, entry.end + bias) if entry else range(0)


def uses_frame_pointer(program: Program, address: int) -> bool:
    """Return whether the caller of the code at an address is found through the frame pointer."""
    entry, linked_address = _entry_at(program, address)
    if entry is None:
        return False
    return _is_based_on_frame_pointer(program.arch, entry.row_at(linked_address))


def is_signal_return(program: Program, address: int) -> bool:
    """Return whether an address is in the trampoline that a signal handler returns to."""
    entry, _ = _entry_at(program, address)
    return entry is not None and entry.is_signal_frame


def _entry_at(program: Program, address: int) -> tuple[cfi.FrameDescription | None, int]:
    """Return the unwind entry that covers an address, if any, and the address as it was linked."""
    mapping = program.mapping_at(address)
    if mapping is None:
        return None, address
    linked_address = address - mapping.bias
    try:
        return mapping.image.call_frames.entry_at(linked_address), linked_address
    except BadDataError:
        return None, linked_address


class _Frame:
    """Applies an unwind row to one frame's registers."""

    def __init__(self, arch: Architecture, registers: Registers, memory: Memory) -> None:
        self._arch = arch
        self._registers = registers
        self._memory = memory

    def caller(self, row: cfi.UnwindRow) -> Registers:
        arch, names = self._arch, self._arch.dwarf_registers
        if isinstance(row.cfa, bytes):
            cfa = self._evaluate(row.cfa, [])
        else:
            cfa = self._register(row.cfa[0]) + row.cfa[1]
        kept = (*arch.callee_saved, arch.thread_pointer)
        caller = {name: self._registers[name] for name in kept if name in self._registers}
        caller[arch.sp] = cfa & _MASK
        for number, (kind, operand) in row.rules.items():
            if number >= len(names) or kind == cfi.SAME:
                continue
            if kind == cfi.UNDEFINED:
                caller.pop(names[number], None)
                continue
            if isinstance(operand, bytes):
                value = self._evaluate(operand, [cfa])
            elif kind == cfi.IN_REGISTER:
                value = self._register(operand)
            else:
                value = cfa + operand
            is_address = kind in (cfi.AT_OFFSET, cfi.AT_EXPRESSION)
            caller[names[number]] = self._memory.word(value) if is_address else value & _MASK
        return caller

    def _register(self, number: int) -> int:
        names = self._arch.dwarf_registers
        if number >= len(names) or names[number] not in self._registers:
            raise BadDataError(f"the unwind rows need register {number}, which is not known")
        return self._registers[names[number]]

    def _evaluate(self, expression: bytes, stack: list[int]) -> int:
        def pop() -> int:
            if not stack:
                raise BadDataError("a DWARF expression lacks an operand")
            return stack.pop()

        at = 0
        while at < len(expression):
            opcode = expression[at]
            at += 1
            if opcode in _LITERALS:
                stack.append(opcode - _LITERALS.start)
            elif opcode in _BASE_REGISTERS:
                offset, at = leb128.signed(expression, at)
                stack.append(self._register(opcode - _BASE_REGISTERS.start) + offset)
            elif opcode == _DEREF:
                stack.append(self._memory.word(pop()))
            elif opcode == _PLUS_UCONST:
                offset, at = leb128.unsigned(expression, at)
                stack.append(pop() + offset)
            elif opcode in _BINARY_OPERATIONS:
                right, left = pop(), pop()
                stack.append(_BINARY_OPERATIONS[opcode](left, right) & _MASK)
            else:
                raise BadDataError(f"unknown DWARF operation {opcode:#x}")
        return pop()
