"""Finds the deadlocked threads while the runtime sends them their exceptions, one at a time.

`resurrectThreads` in rts/Schedule.c puts each back on a list as it comes to it. Until then, only a
local variable of that function leads to the others.
"""

from __future__ import annotations

from collections.abc import Container, Iterator

from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import why_blocked

RESURRECTOR = "resurrectThreads"
_STACK_WORDS = 64  # The variable is in a register, or was saved by one of a few callees.


def waiting_their_turn(
    heap: Heap, registers: Registers, sp: int, listed: Container[int]
) -> Iterator[int]:
    """Yield the blocked threads that are on no list, given the registers of the OS thread."""
    seen = set()
    for pointer in (*registers.values(), *heap.memory.words(sp, _STACK_WORDS)):
        while (thread := heap.find(pointer, ClosureType.TSO)) and why_blocked(heap, thread):
            if thread in listed or thread in seen:
                break
            seen.add(thread)
            yield thread
            pointer = heap.field(thread, layout.TSO_GLOBAL_LINK)
