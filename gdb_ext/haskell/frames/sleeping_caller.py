"""Recovers the runtime's registers for Haskell code whose foreign call is asleep in the kernel.

Such an OS thread may be read without a stop, and then only the registers that C has pushed are
known. The scheduler, which is beneath the Haskell code, holds the thread's Task, and that has the
rest, apart from the Haskell stack pointer. A safe call has saved that in the thread's stack.
"""

from __future__ import annotations

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.scheduler import tasks_among

_SCHEDULER_WORDS = 64  # The frames of `schedule` and its caller.


def with_runtime_registers(
    arch: Architecture, heap: Heap, registers: Registers, base: int, is_threaded: bool
) -> Registers | None:
    """Return the registers with BaseReg and the thread pointer; None if there is no Task."""
    backend = backend_for(arch)
    memory, saved = heap.memory, len(arch.callee_saved)
    words = memory.words(base + backend.stg_run.FRAME_SIZE - WORD * saved, saved + _SCHEDULER_WORDS)
    tasks = dict(tasks_among(heap, words))
    if not tasks:
        return None
    # A stale word may point to another Task. A Task starts with its pthread_t, which lies just
    # above its thread's stack. The exception is the main thread, whose stack is above everything.
    above = [task for task in tasks if is_threaded and memory.word(task) > base]
    task = min(above, key=memory.word, default=next(iter(tasks)))
    table = tasks[task] + layout.CAPABILITY_REGISTERS
    return {backend.registers.base: table, arch.thread_pointer: memory.word(task), **registers}
