"""Recognises GHC's registers among the words that C code has pushed, by what they point to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import StgRegisters
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.model.image import Program


def with_stg_registers(
    program: Program, heap: Heap, stg: StgRegisters, registers: Registers, pushed: Sequence[int]
) -> Registers:
    """Return a Haskell caller's registers, with BaseReg and Sp as they were at its call.

    C must preserve both, so each is still in place, or among the `pushed` words, oldest first.
    """
    caller = dict(registers)
    table = next(_register_tables(program, heap, [*pushed, registers.get(stg.base, 0)]), 0)
    if not table:  # The unwinder can still find BaseReg by way of the scheduler's Task.
        return {name: value for name, value in caller.items() if name not in (stg.base, stg.sp)}
    caller[stg.base] = table
    # A safe call has saved its stack pointer, and the thread is then no longer the current one.
    if thread := heap.find(heap.memory.word(table + layout.REGISTER_CURRENT_TSO), ClosureType.TSO):
        chunk = stack.top_chunk(heap, thread)
        words = (*pushed, registers.get(stg.sp, 0))
        sp = next((word for word in words if chunk.start <= word < chunk.end), 0)
        if sp or stg.sp in registers:
            caller[stg.sp] = sp
    return caller


def without_false_base(
    program: Program, heap: Heap, stg: StgRegisters, registers: Registers
) -> Registers:
    """Drop BaseReg if it is no register table. LLVM reuses that register across a safe call."""
    if any(_register_tables(program, heap, [registers.get(stg.base, 0)])):
        return registers
    return {name: value for name, value in registers.items() if name != stg.base}


def _register_tables(program: Program, heap: Heap, words: list[int]) -> Iterator[int]:
    """Yield the words that may be BaseReg.

    A capability starts with StgFunTable, in rts/stg/Regs.h: the info table of an eager black hole,
    and two routines. Any three addresses of code would also match what lies just beneath Sp.
    """
    for word in words:
        try:
            routines = heap.memory.words(word - layout.CAPABILITY_REGISTERS, 3)
            table = heap.tables.table(heap.memory, routines[0])
        except BadDataError:
            continue
        if table and table.type == ClosureType.BLACKHOLE and all(map(program.place, routines)):
            yield word
