"""Finds the Haskell code beneath C functions that have no unwind rows, as musl's have none.

StgRun's return address gives the C stack pointer of the Haskell code. For a call, GHC's own code
generator pushes x29 and x30 just beneath that. The call's return address is then in x30, or
wherever the callee has saved that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.description import AARCH64
from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.aarch64.code_references import is_tail_call
from gdb_ext.haskell.aarch64.registers import STG
from gdb_ext.haskell.aarch64.stg_run import FRAME_SIZE
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.saved_registers import with_stg_registers
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

_MAX_C_STACK = 1 << 18
_RECORD = 2 * WORD  # A frame record: x29, and then x30.


def haskell_caller(
    program: Program, heap: Heap, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> Registers | None:
    """Return the registers of the Haskell code that made the call; None if there is none."""
    memory, sp = heap.memory, registers[AARCH64.sp]
    try:
        if not (base := _base_above(memory, registers, returns_from_stg_run)):
            return None
        pushed = memory.words(sp, (base - sp) // WORD)[::-1]
        if not (pc := _return_address(program, memory, registers, base, pushed)):
            return None
        record = base - _RECORD
        # LLVM's code pushes no record, and the callee's may be in its place.
        has_record = record >= sp and _is_haskells_record(memory, record)
        has_record = has_record and pushed[0] & AARCH64.return_address_mask != pc
        caller = {**registers, AARCH64.pc: pc, AARCH64.sp: record if has_record else base}
        return with_stg_registers(program, heap, STG, caller, pushed)
    except BadDataError:
        return None


def _base_above(
    memory: Memory, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> int:
    """Return the C stack pointer of the nearest Haskell code on this stack, or zero.

    Another thread's stack may be next to this one. In between lies the thread's control block.
    """
    sp = registers[AARCH64.sp]
    control_block = registers.get(AARCH64.thread_pointer, 0)
    end = min(sp + _MAX_C_STACK, control_block) if control_block > sp else sp + _MAX_C_STACK
    for at in range(sp, end, WORD):
        word = memory.word(at)
        if word == at and not control_block:  # musl's starts with its own address.
            break
        if at >= sp + FRAME_SIZE and returns_from_stg_run(word & AARCH64.return_address_mask):
            # Haskell code leaves StgRun's return address in x30, and so pushes a copy of it.
            return at + WORD if _is_haskells_record(memory, at - WORD) else at - FRAME_SIZE
    return 0


def _is_haskells_record(memory: Memory, record: int) -> bool:
    """Return whether a frame record points to where StgRun's own would be."""
    return memory.word(record) == record + _RECORD + FRAME_SIZE - WORD


def _return_address(
    program: Program, memory: Memory, registers: Registers, base: int, pushed: Sequence[int]
) -> int:
    """Return where the Haskell code's call returns to; zero if several addresses fit."""

    def returns_to_haskell(address: int) -> bool:
        place = program.place(address - 1)
        if address % a64.SIZE or place is None or place.origin == Origin.FOREIGN:
            return False
        call, following = a64.instructions(memory.read(address - a64.SIZE, 2 * a64.SIZE))
        return a64.is_call(call) and not is_tail_call(call, following)

    mask, sp = AARCH64.return_address_mask, registers[AARCH64.sp]
    if returns_to_haskell(link := registers.get("x30", 0) & mask):
        return link
    frame = registers.get(AARCH64.frame_pointer, 0)
    while sp <= frame < base:
        outer, link = memory.words(frame, 2)
        if returns_to_haskell(link & mask):
            return link & mask
        frame = outer if outer > frame else 0
    # The callee keeps no frame record. Its unused words may be left from an earlier call.
    candidates = list(filter(returns_to_haskell, {word & mask for word in pushed}))
    return candidates[0] if len(candidates) == 1 else 0
