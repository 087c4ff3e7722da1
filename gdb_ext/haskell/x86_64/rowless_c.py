"""Finds the Haskell code beneath C functions that have no unwind rows, as musl's have none.

StgRun's return address gives the C stack pointer of the Haskell code, and its call is just beneath
that. The registers that C must preserve are either still in place or pushed, so they are
recognised by what they point to.
"""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.saved_registers import with_stg_registers
from gdb_ext.haskell.x86_64.registers import STG
from gdb_ext.haskell.x86_64.stg_run import FRAME_SIZE
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

_MAX_C_STACK = 1 << 18
_MAX_STACK_ARGUMENTS = 16
_CALL_SIZES = ((5, b"\xe8"), (2, b"\xff"), (3, b"\x41\xff"))


def haskell_caller(
    program: Program, heap: Heap, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> Registers | None:
    """Return the registers of the Haskell code that made the call; None if there is none."""
    memory, sp = heap.memory, registers[X86_64.sp]
    try:
        base = _base_above(memory, registers, returns_from_stg_run)
        # The stack is aligned to two words at a call.
        slots = range(base - 2 * WORD, max(sp - 1, base - WORD * _MAX_STACK_ARGUMENTS), -2 * WORD)
        slot = next((at for at in slots if _follows_call(program, heap, memory.word(at))), 0)
        if not slot:
            return None
        pushed = memory.words(sp, (slot - sp) // WORD)[::-1]
        caller = {**registers, X86_64.pc: memory.word(slot), X86_64.sp: slot + WORD}
        return with_stg_registers(program, heap, STG, caller, pushed)
    except BadDataError:
        return None


def _base_above(
    memory: Memory, registers: Registers, returns_from_stg_run: Callable[[int], bool]
) -> int:
    """Return the C stack pointer of the nearest Haskell code on this stack, or zero.

    Another thread's stack may be next to it. In between lies the thread's control block, which
    starts with its own address.
    """
    sp, control_block = registers[X86_64.sp], registers.get(X86_64.thread_pointer)
    for at in range(sp + WORD, sp + _MAX_C_STACK, WORD):
        word = memory.word(at)
        if word == at and control_block in (at, None):
            break
        if at > sp + FRAME_SIZE and returns_from_stg_run(word):
            return at - FRAME_SIZE
    return 0


def _follows_call(program: Program, heap: Heap, address: int) -> bool:
    return program.place(address - 1) is not None and any(
        heap.memory.read(address - size, len(start)) == start for size, start in _CALL_SIZES
    )
