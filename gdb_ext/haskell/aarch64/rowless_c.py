"""Finds the Haskell code beneath C functions that have no unwind rows, as musl's have none.

StgRun's return address gives the C stack pointer of the Haskell code. For a call, that code pushes
x29 and x30 just beneath it, and points x29 at them. The call's return address is then in x30, or
wherever the callee has saved that.
"""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.description import AARCH64
from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.aarch64.registers import STG
from gdb_ext.haskell.aarch64.stg_run import FRAME_SIZE
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.saved_registers import with_stg_registers
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

_MAX_C_STACK = 1 << 18
_RECORD = 2 * WORD  # A frame record: x29, and then x30.
_MAX_CALL_SETUP = 64 * a64.SIZE
_PUSHES_RECORD = 0xA9BF7BFD  # stp x29, x30, [sp, #-16]!


def haskell_caller(
    program: Program, heap: Heap, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> Registers | None:
    """Return the registers of the Haskell code that made the call; None if there is none."""
    memory, sp = heap.memory, registers[AARCH64.sp]
    try:
        if not (record := _record_above(memory, registers, returns_from_stg_run)):
            return None
        pushed = memory.words(sp, (record - sp) // WORD)[::-1]
        if not (pc := _return_address(program, memory, registers, record)):
            return None
        caller = {**registers, AARCH64.pc: pc, AARCH64.sp: record, AARCH64.frame_pointer: record}
        return with_stg_registers(program, heap, STG, caller, pushed)
    except BadDataError:
        return None


def _record_above(
    memory: Memory, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> int:
    """Return the frame record of the nearest Haskell code on this stack, or zero.

    That record points to StgRun's. Another thread's stack may be next to this one, and in between
    lies the thread's control block.
    """
    sp = registers[AARCH64.sp]
    control_block = registers.get(AARCH64.thread_pointer, 0)
    end = min(sp + _MAX_C_STACK, control_block) if control_block > sp else sp + _MAX_C_STACK
    for at in range(sp, end, _RECORD):
        word = memory.word(at)
        if word == at and not control_block:  # musl's starts with its own address.
            break
        return_slot = at + _RECORD + FRAME_SIZE
        if word == return_slot - WORD:
            if returns_from_stg_run(memory.word(return_slot) & AARCH64.return_address_mask):
                return at
    return 0


def _return_address(program: Program, memory: Memory, registers: Registers, record: int) -> int:
    """Return where the Haskell code's call returns to; zero unless that is certain."""

    def returns_to_haskell(address: int) -> bool:
        if address % a64.SIZE or program.place(address - 1) is None:
            return False
        before = list(a64.instructions(memory.read(address - _MAX_CALL_SETUP, _MAX_CALL_SETUP)))
        return a64.is_call(before[-1]) and _PUSHES_RECORD in before

    mask, sp = AARCH64.return_address_mask, registers[AARCH64.sp]
    if returns_to_haskell(link := registers.get("x30", 0) & mask):
        return link
    frame = registers.get(AARCH64.frame_pointer, 0)
    while sp <= frame < record:
        outer, link = memory.words(frame, 2)
        if outer == record and returns_to_haskell(link & mask):
            return link & mask
        frame = outer if outer > frame else 0
    # The callee keeps no frame record. Its unused words may be left from an earlier call.
    saved = {word & mask for word in memory.words(sp, (record - sp) // WORD)}
    candidates = list(filter(returns_to_haskell, saved))
    return candidates[0] if len(candidates) == 1 else 0
