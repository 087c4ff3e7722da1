"""Finds the C caller of code that has no unwind rows, as musl's has none.

The caller's return address is somewhere above the stack pointer, among stale ones. A stale one
cannot be unwound far: its chain runs into a slot that a later call has overwritten. So each step of
a chain is checked against the call instruction that should have made it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

_WORD = 8
_MAX_SEARCHED = 1 << 14  # Bytes of stack. The C library's frames are small.
_MAX_FRAME, _STACK_ALIGNMENT = 1 << 10, 16
_MAX_CHAIN = 256
_MAX_WRAPPER = 32  # In bytes of code.
_MAX_JUMPER = 1 << 13  # The size of a function that is searched for a tail call.


class Chain(NamedTuple):
    caller: Registers
    sites: list[Site]  # From the caller outwards. The last is the first that has no rows.


def caller_chain(
    program: Program, memory: Memory, registers: Registers, below: int | None = None
) -> Chain | None:
    """Return the nearest caller that has rows, if it is `below` some stack address."""
    arch = program.arch
    sp = registers[arch.sp]
    kept = {name: registers[name] for name in (arch.thread_pointer,) if name in registers}
    end = min(sp + _MAX_SEARCHED, below or sp + _MAX_SEARCHED)
    search = _callers_by_record if arch.has_link_register else _callers_by_slot
    for caller in search(program, memory, registers, end):
        try:
            return _chain(program, memory, {**kept, **caller})
        except BadDataError:
            continue
    return None


def _stack_words(
    program: Program, memory: Memory, registers: Registers, end: int
) -> Iterator[tuple[int, int]]:
    """Yield the address and value of each word above the stack pointer, within this thread."""
    for slot in range(registers[program.arch.sp], end, _WORD):
        try:
            word = memory.word(slot)
        except BadDataError:
            break
        if word == slot == registers.get(program.arch.thread_pointer, slot):
            break  # This is the thread's control block.
        yield slot, word


def _callers_by_slot(
    program: Program, memory: Memory, registers: Registers, end: int
) -> Iterator[Registers]:
    """Yield the possible callers, where a call pushes its return address."""
    for slot, word in _stack_words(program, memory, registers, end):
        if c_unwinder.has_rows(program, word - 1):
            yield {program.arch.pc: word, program.arch.sp: slot + _WORD}


def _callers_by_record(
    program: Program, memory: Memory, registers: Registers, end: int
) -> Iterator[Registers]:
    """Yield the possible callers, where a callee saves its return address anywhere in its frame.

    The size of that frame is unknown, so each one is tried.
    """
    arch = program.arch
    for lowest, frame, link in _records(program, memory, registers, end):
        pc = link & arch.return_address_mask
        if c_unwinder.has_rows(program, pc - 1) and _may_be_first(program, memory, pc):
            for sp in range(lowest, min(lowest + _MAX_FRAME, end), _STACK_ALIGNMENT):
                yield {arch.pc: pc, arch.sp: sp, arch.frame_pointer: frame}


def _records(
    program: Program, memory: Memory, registers: Registers, end: int
) -> Iterator[tuple[int, int, int]]:
    """Yield a bound on each caller's stack pointer, its frame pointer, and its return address."""
    arch = program.arch
    if arch.frame_pointer not in registers:  # The thread was not stopped, so any pair may be one.
        for (_, frame), (slot, link) in pairwise(_stack_words(program, memory, registers, end)):
            above = slot + _WORD
            yield above + -above % _STACK_ALIGNMENT, frame, link
        return
    lowest, frame = registers[arch.sp], registers[arch.frame_pointer]
    in_register = registers.get(arch.return_register, 0)
    while lowest <= frame < end:
        try:
            outer, link = memory.words(frame, 2)
        except BadDataError:
            return
        if in_register not in (0, link):  # A leaf saves nothing.
            yield lowest, frame, in_register
        lowest, frame, in_register = frame + 2 * _WORD, outer, 0
        yield lowest, frame, link


def _chain(program: Program, memory: Memory, first: Registers) -> Chain:
    """Unwind from a supposed caller. Raise BadDataError if the frames do not fit together."""
    arch, registers = program.arch, first
    sites = [Site(first[arch.pc], FrameKind.NATIVE)]
    if not _may_be_first(program, memory, first[arch.pc]):
        raise BadDataError("no call of such code comes before that address")
    while function := c_unwinder.function_at(program, sites[-1].address):
        older = c_unwinder.checked_caller_of(program, memory, registers, False)
        if older is None and len(sites) > 1:  # The rows say that this is the outermost frame.
            break
        if older is None or len(sites) == _MAX_CHAIN:
            raise BadDataError("the frames lead nowhere")
        if arch.frame_pointer not in registers and c_unwinder.uses_frame_pointer(
            program, sites[-1].address
        ):
            # No frame so far has saved the frame pointer, so the first has this value too.
            first = {**first, arch.frame_pointer: older[0][arch.sp] - 2 * _WORD}
        registers = older[0]
        callee = c_unwinder.callee_before(program, memory, registers[arch.pc])
        if callee is None or (callee and not _leads_to(program, memory, callee, function.start)):
            raise BadDataError("the call before a return address is of another function")
        sites.append(Site(registers[arch.pc], FrameKind.NATIVE))
    return Chain(first, sites)


def _may_be_first(program: Program, memory: Memory, return_address: int) -> bool:
    """Return whether an address may be where code without unwind rows returns to."""
    callee = c_unwinder.callee_before(program, memory, return_address)
    if callee is None:
        return False
    if not c_unwinder.uses_frame_pointer(program, return_address - 1):
        return True
    # A frame whose size varies is found from any slot, so a stale one would pass every check. Its
    # call must be of code without rows, or of a wrapper that may end by jumping there.
    return len(c_unwinder.function_at(program, callee)) <= _MAX_WRAPPER


def _leads_to(program: Program, memory: Memory, callee: int, function: int) -> bool:
    """Return whether a call of `callee` can leave a frame of `function`, as by a tail call."""
    if callee == function:
        return True
    extent = c_unwinder.function_at(program, callee)
    extent = extent or range(callee, callee + program.arch.veneer_size)
    if not extent or len(extent) > _MAX_JUMPER:
        return False
    return program.arch.may_jump_to(memory.read(extent.start, len(extent)), extent.start, function)
