"""Which threads can reach an object. Only such a thread can fill an MVar or write a TVar.

The heap is searched breadth first from the stacks, up to a number of objects. A ThreadId is not
followed, as it gives no access to what its thread holds.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.stack import pointer_slots
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values.pointer_fields import pointer_fields
from gdb_ext.haskell.values.top_level import evaluated_thunks

NEAR, FAR = 2_000, 40_000  # The objects that a search may visit.
_OBJECTS_PER_FRAME = 4  # So that the stacks do not use up a search.
_MAX_STABLE_POINTERS = 4096
_GLOBAL = -1  # Stands for the top-level values and the stable pointers. A thread is its address.
_STATIC = (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC, ClosureType.CONSTR_NOCAF)
_APPLICATIONS = {ClosureType.PAP: 0, ClosureType.AP: 1}  # The slot that counts the arguments.


def pointers_in(heap: Heap, address: int, table: InfoTable, most: int) -> Sequence[int]:
    """Return up to `most` words of an object, which include all its pointers."""
    kind = table.type
    if kind in _STATIC:
        return ()
    if kind == ClosureType.WEAK:
        first, count = layout.WEAK_KEY // WORD, 3
    elif kind in _APPLICATIONS:  # StgPAP and StgAP in rts/storage/Closures.h.
        first = _APPLICATIONS[kind] + 1
        count = 1 + (heap.slot(address, first - 1) >> 32)
    elif kind == ClosureType.AP_STACK:
        first, count = 2, 1 + heap.slot(address, 1)
    else:
        first, count = pointer_fields(heap, address, table)
    return heap.memory.words(address + heap.header + WORD * first, min(count, most))


def objects_from(heap: Heap, roots: Iterable[int], most: int) -> Iterator[tuple[int, InfoTable]]:
    """Yield the objects that some pointers lead to, nearest first, following `most` pointers."""
    pending, seen = list(roots), set[int]()
    for pointer in islice(pending, most):
        try:
            address, table = heap.closure(pointer)
            if address in seen:
                continue
            seen.add(address)
            pending += pointers_in(heap, address, table, most - min(most, len(pending)))
        except BadDataError:
            continue
        yield address, table


class Referrers:
    def __init__(self, threads: Threads, most: int, with_globals: bool) -> None:
        self._threads = threads
        self._heap = threads.heap
        self._most = most
        self.tables: dict[int, InfoTable] = {}  # Of each object that was reached.
        self.parents: dict[int, list[int]] = {}
        self.is_complete = not threads.problems  # Whether nothing was left out for its size.
        self._has_globals = with_globals
        self._pending: deque[int] = deque()
        self._frames_left = most // _OBJECTS_PER_FRAME
        # One stack of each kind comes first, as there may be too many to read them all.
        for thread in sorted(threads.all, key=lambda thread: thread.representative is not thread):
            if self._frames_left <= 0:
                self.is_complete = False
                break
            if with_globals or not thread.is_helper:
                self._add_stack(thread)
        if with_globals:
            self._add(_GLOBAL, self._globals())
        while self._pending and len(self.tables) < most:
            address = self._pending.popleft()
            try:
                self._add(address, pointers_in(self._heap, address, self.tables[address], most))
            except BadDataError:
                self.is_complete = False
        if len(self.tables) >= most:
            self.is_complete = False

    def _add(self, parent: int, words: Iterable[int]) -> None:
        for word in words:
            try:
                address, table = self._heap.closure(word)
            except BadDataError:  # Some of the words are not pointers.
                continue
            if address not in self.tables:
                if len(self.tables) >= self._most:
                    return
                self.tables[address], self.parents[address] = table, []
                self._pending.append(address)
            self.parents[address].append(parent)

    def _add_stack(self, thread: Thread) -> None:
        heap, root = self._heap, thread.address
        try:
            if thread.running:  # The running procedure's variables are in no frame yet.
                self._add(root, thread.running.registers.values())
                # A thread that sleeps in a foreign call may have no register for its stack.
                sp = thread.running.registers.get(self._threads.unwinder.stg.sp)
                if sp and 0 < thread.stack.sp - sp < layout.BLOCK:
                    self._add(root, heap.memory.words(sp, (thread.stack.sp - sp) // WORD))
            allowed = min(self._frames_left, self._most // (4 * _OBJECTS_PER_FRAME))
            frames = list(islice(thread.stack.frames(), allowed))
            self._frames_left -= len(frames)
            if not frames or frames[-1][1].type != ClosureType.STOP_FRAME:
                self.is_complete = False
            for frame, table in frames:
                if table.type == ClosureType.RET_FUN:
                    size = min(heap.memory.word(frame + WORD), self._most)
                    self._add(root, heap.memory.words(frame + 2 * WORD, size + 1))
                self._add(root, map(heap.memory.word, pointer_slots(heap, frame, table)))
        except BadDataError:
            self.is_complete = False

    def _globals(self) -> Iterator[int]:
        program, memory = self._threads.program, self._heap.memory
        table, size = program.symbol("stable_ptr_table"), program.symbol("SPT_size")
        if not table or not program.symbol("stg_IND_STATIC_info"):
            self.is_complete = False
            return
        yield from evaluated_thunks(program, self._heap, with_libraries=True)
        # Without its size, words beyond the table are read too. They can only add referrers.
        count = memory.unsigned(size, 4) if size else _MAX_STABLE_POINTERS
        if count > _MAX_STABLE_POINTERS:
            self.is_complete = False
        with contextlib.suppress(BadDataError):
            for number in range(min(count, _MAX_STABLE_POINTERS)):
                yield memory.word(memory.word(table) + WORD * number)

    def _roots_of(self, objects: Iterable[int]) -> set[int]:
        pending, seen, roots = list(objects), set[int](), set[int]()
        while pending:
            for parent in self.parents.get(pending.pop(), ()):
                if parent == _GLOBAL or parent in self._threads.by_address:
                    roots.add(parent)
                elif parent not in seen:
                    seen.add(parent)
                    pending.append(parent)
        return roots

    def threads_of(self, objects: Iterable[int]) -> list[Thread]:
        """Return the threads whose stacks lead to any of some objects, in order of id."""
        threads = (self._threads.by_address[root] for root in self._roots_of(objects) - {_GLOBAL})
        return sorted(threads, key=lambda thread: thread.id)

    def is_private(self, objects: Iterable[int]) -> bool:
        """Return whether it is certain that only `threads_of` can reach some objects."""
        return self.is_complete and self._has_globals and _GLOBAL not in self._roots_of(objects)


def near(threads: Threads) -> Referrers:
    """Search briefly, as any program can afford."""
    return Referrers(threads, NEAR, with_globals=False)


def far(threads: Threads) -> Referrers:
    """Search further, after a sign of trouble."""
    return Referrers(threads, FAR, with_globals=True)
