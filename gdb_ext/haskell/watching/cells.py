"""Tells the program's writes to each kind of variable from the runtime's other stores.

The collector updates a variable's fields too. A cell only notes those values, and never follows
them: in the middle of a collection they may lead anywhere.
"""

from __future__ import annotations

from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.stack import top_chunk
from gdb_ext.haskell.rts.thread_list import (
    expected_values,
    is_end_of_queue,
    thread_id,
    why_blocked,
)
from gdb_ext.haskell.watching.hits import Hit
from gdb_ext.model.watching import Write

_MAX_QUEUE = 1 << 20
_PUT_FROM_C = "performTryPutMVar"  # In rts/Threads.c, for `hs_try_putmvar`.
_LAST_SEEN = "the old value is the last one seen; another core may have just written"


class Cell:
    """An IORef or STRef: StgMutVar. Every store by Haskell code is a write."""

    fields = 1  # The words after the object's header.
    words_needed = 1
    _value_offset = 0

    def __init__(self, heap: Heap, address: int, threaded: bool) -> None:
        self.trigger = address + heap.header + self._value_offset
        self._value = self._earlier = heap.memory.word(self.trigger)

    def words(self) -> list[int]:
        return [self.trigger]

    def current(self, heap: Heap) -> int:
        return self._value

    def observe(self, hit: Hit) -> Write | None:
        present = hit.memory.word(hit.word)
        if not hit.is_in_haskell:
            self._value = present
            return None
        store = hit.store
        if store.has_failed:
            return None
        came_late = store.new != present == self._value  # After another core's later write.
        if not came_late:
            self._earlier, self._value = self._value, store.new
        # Only an atomic instruction tells what it has replaced.
        note = _LAST_SEEN if not store.old and hit.may_race else ""
        return Write(store.old or self._earlier, store.new, note=note)


class TransactionalCell(Cell):
    """StgTVar, as rts/STM.c uses it.

    The threaded runtime locks it by storing a transaction record, and unlocks it with the new value
    or the old one. The other runtime stores back what a transaction has only read. In both, a
    commit is a store that leaves another value than the transaction expected.
    """

    fields = 3

    def __init__(self, heap: Heap, address: int, threaded: bool) -> None:
        super().__init__(heap, address, threaded)
        self._expected: dict[int, int] = {}  # By the OS thread that holds the lock.
        if record := heap.find(self._value, ClosureType.MUT_PRIM):
            self._value = dict(expected_values(heap, record, threaded)).get(address, 0)

    def observe(self, hit: Hit) -> Write | None:
        store = hit.store
        if store.has_failed:
            return None
        if hit.heap.find(store.new, ClosureType.MUT_PRIM):
            if store.old:
                self._expected[hit.os_thread] = store.old
            return None
        old, self._value = self._expected.pop(hit.os_thread, self._value), store.new
        if store.new == old or not hit.thread:
            return None
        return Write(old, store.new, "committed")


class SynchronisingCell(Cell):
    """StgMVar, as rts/PrimOps.cmm uses it. A lock orders its writes.

    A put to a waiting taker leaves the value field alone. It shows as that thread's leaving the
    head of the queue, and the value is then stored on the taker's stack.
    """

    fields = 3
    words_needed = 2
    _value_offset = layout.MVAR_VALUE

    def __init__(self, heap: Heap, address: int, threaded: bool) -> None:
        super().__init__(heap, address, threaded)
        self._value_word, self._head_word = self.trigger, address + heap.header
        self._head = heap.memory.word(self._head_word)
        self._woken = 0  # The id of the thread that has just left the queue.

    def words(self) -> list[int]:
        return [self.trigger, self._head_word]

    def current(self, heap: Heap) -> int:
        return 0 if is_end_of_queue(heap, self._value) else self._value

    def observe(self, hit: Hit) -> Write | None:
        if hit.word == self._head_word:
            self._head_changed(hit)
            return None
        stored, woken, self._woken = hit.store.new, self._woken, 0
        if self.trigger != self._value_word:
            self.trigger = self._value_word
            note = f"thread {woken} was waiting and has taken it, so the MVar is still empty"
            return Write(0, stored, "put", note)
        old, self._value = self.current(hit.heap), stored
        new = self.current(hit.heap)
        if not old:
            # The collector never fills an MVar, so that shows a put from C even without symbols.
            is_put = hit.is_in_haskell or hit.is_in(_PUT_FROM_C) or not hit.has_symbol(_PUT_FROM_C)
            return Write(0, new, "put") if new and is_put else None
        if not hit.is_in_haskell:
            return None
        putter = f"thread {woken}" if woken else "a thread"
        note = f"{putter} was waiting to put the new value" if new else ""
        return Write(old, new, "taken", note)

    def _head_changed(self, hit: Hit) -> None:
        heap, old_head, self._head = hit.heap, self._head, hit.store.new
        if not (hit.is_in_haskell or hit.is_in(_PUT_FROM_C)):
            return
        thread = _dequeued(heap, old_head, self._head)
        if not thread or why_blocked(heap, thread) != layout.ON_MVAR:  # A reader takes nothing.
            return
        self._woken = thread_id(heap, thread)
        if not self.current(heap):
            self.trigger = top_chunk(heap, thread).sp + WORD


def _dequeued(heap: Heap, old_head: int, new_head: int) -> int:
    """Return the thread that has left a queue of StgMVarTSOQueue; zero if one has joined it."""
    if not is_end_of_queue(heap, new_head) and heap.slot(new_head, 0) == old_head:
        return 0
    entry = old_head
    for _ in range(_MAX_QUEUE):  # An interrupted thread leaves an indirection in its place.
        if is_end_of_queue(heap, entry):
            break
        if heap.slot(entry, 0) == new_head:
            return heap.find(heap.slot(entry, 1), ClosureType.TSO)
        entry = heap.slot(entry, 0)
    return 0
