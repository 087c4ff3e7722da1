"""Finds the threads that run between two idle collections, by their allocation counters."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import islice

from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.thread_list import all_threads, thread_id
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Surroundings, ThreadInfo, ThreadState
from gdb_ext.text import printable

_MAX_THREADS, _FRAMES, _NAMED = 5000, 100, 3
_WAKENED_FROM_OUTSIDE = {
    ThreadState.DELAY: "sleeps",
    ThreadState.IO: "waits for I/O",
    ThreadState.FOREIGN_CALL: "waits in a foreign call",
}


class Wakers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._counters: dict[int, int] = {}  # By thread id, at the last look.
        self._seen: Counter[str] = Counter()

    @cached_property
    def _runtime(self) -> HaskellRuntime:
        return HaskellRuntime(self._program, lambda error: None)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._seen.most_common(_NAMED)]

    def read(self, memory: Memory) -> tuple[dict[int, int], list[str]]:
        """Return the counters and the wakers. They hold only if nothing was collected meanwhile."""
        heap = self._runtime.unwinder.heap(memory)
        # In StgTSO, alloc_limit and tot_stack_size come before the field for profiling.
        offset = heap.layout.cost_stack - 2 * WORD
        threads = islice(all_threads(self._program, heap), _MAX_THREADS)
        counters = {thread_id(heap, thread): heap.field(thread, offset) for thread in threads}
        ran = {number for number, now in counters.items() if self._counters.get(number, now) != now}
        if not ran or len(counters) == _MAX_THREADS:
            return counters, []
        everyone = self._runtime.threads.read(memory, {}, Surroundings()).all
        wakers = [thread for thread in everyone if thread.id in ran and not thread.is_helper]
        return counters, [
            self._name(thread) for thread in wakers if thread.state in _WAKENED_FROM_OUTSIDE
        ]

    def accept(self, counters: dict[int, int], names: list[str]) -> None:
        self._counters = counters
        self._seen.update(names)

    def _name(self, thread: ThreadInfo) -> str:
        text = f"thread {thread.id}"
        if thread.label:
            text += f' "{printable(thread.label)}"'
        text += f", which {_WAKENED_FROM_OUTSIDE[thread.state]}"
        places = (self._program.place(site.address) for site in thread.user_sites(_FRAMES))
        if place := next(filter(None, places), None):
            text += f" in {place.name}"
            if place.location:
                text += f" at {place.location}"
        return text
