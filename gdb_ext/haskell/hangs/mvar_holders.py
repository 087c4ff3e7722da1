"""Infers which thread holds an MVar.

The runtime records no owner, but a thread that has taken an MVar usually has something on its stack
that will put it back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.hangs.held_tables import HeldTables
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS, Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.model.threads import ThreadState

_HANDLER = "a pending handler that puts it back, as modifyMVar and withMVar leave"
_PENDING = "code waiting on its stack that refers to it and calls putMVar"
_PUTS = ("stg_putMVarzh", "GHC.MVar.putMVar")
_MAX_FRAMES, _FRAMES_OF_A_WAIT = 400, 4
_MAX_DEPTH = 2
_MAX_CODE_DEPTH = 2


class HeldMVar(NamedTuple):
    mvar: int
    thread: Thread
    evidence: str


def likely_holders(
    threads: Threads, inspector: Inspector, mvars: Container[int]
) -> Iterator[HeldMVar]:
    """Yield the likely holders of the empty `mvars`.

    A handler that puts one back is better evidence than other code.
    """
    search = _Search(inspector)
    best: dict[tuple[int, Thread], str] = {}  # The best evidence that a thread holds an MVar.
    holds_nothing: set[Thread] = set()
    ignoring_damage = contextlib.suppress(BadDataError)
    for thread in threads.all:
        if thread.representative in holds_nothing:
            continue
        with ignoring_damage:
            held = search.on_stack(thread)
            if not held:
                holds_nothing.add(thread.representative)
                continue
            awaited = thread.mvar if thread.state is ThreadState.MVAR else 0
            is_mere_value = search.is_value_to_put_back(thread, awaited)
            for mvar, evidence in held:
                # A thread that still waits to take an MVar also has code to put it back.
                if mvar == awaited and (is_mere_value or evidence is _PENDING):
                    continue
                if mvar in mvars and best.get((mvar, thread)) is not _HANDLER:
                    best[mvar, thread] = evidence
    by_handler = {mvar for (mvar, _), evidence in best.items() if evidence is _HANDLER}
    for (mvar, thread), evidence in best.items():
        is_best = evidence is _HANDLER or mvar not in by_handler
        if is_best and inspector.closure(mvar).contents() is None:
            yield HeldMVar(mvar, thread, evidence)


def waits_as_read_chan_does(inspector: Inspector, thread: Thread) -> bool:
    """Return whether a thread has taken one MVar, and reads the MVar that was in it.

    `readChan` does that, and has no name once it is inlined.
    """
    awaited = thread.mvar
    is_read = thread.mvar_operation == "read"
    return is_read and _Search(inspector).is_value_to_put_back(thread, awaited)


class _Search:
    def __init__(self, inspector: Inspector) -> None:
        self._held_tables = HeldTables(inspector)
        self._inspector = inspector
        self._heap = inspector.heap
        self._probes = inspector.cache.probes
        self._puts: dict[int, bool] = {}
        self._without_mvars: set[int] = set()  # Return addresses of frames that hold none.
        self._with_slots: set[int] = set()  # Those of the program's frames that may.
        self._by_handler: dict[int, list[tuple[int, str]]] = {}

    def on_stack(self, thread: Thread) -> list[tuple[int, str]]:
        """Return each MVar that a thread's frames would put, with the evidence for that."""
        heap, left, without_mvars, held = self._heap, _MAX_FRAMES, self._without_mvars, []
        for sp, words, offsets, _, _ in thread.stack.runs():
            for offset in offsets[:left]:
                if words[offset] not in without_mvars:
                    if table := heap.tables.table(heap.memory, words[offset]):
                        held += self._in_frame(sp + WORD * offset, table)
            left -= len(offsets)
            if left <= 0:
                break
        return held

    def is_value_to_put_back(self, thread: Thread, awaited: int) -> bool:
        """Return whether the nearest handler holds an MVar beside another, which is empty."""
        if not awaited:
            return False
        for slot, table in islice(self._probes.without_marks(thread.stack), _FRAMES_OF_A_WAIT):
            if table.type == ClosureType.CATCH_FRAME:
                held = {mvar for mvar, _ in self._in_frame(slot, table)}
                others = map(self._inspector.closure, held - {awaited})
                return awaited in held and any(other.contents() is None for other in others)
        return False

    def _in_frame(self, slot: int, table: InfoTable) -> list[tuple[int, str]]:
        heap, inspector = self._heap, self._inspector
        if table.type == ClosureType.CATCH_FRAME:
            handler = heap.field(slot, heap.layout.catch_handler)
            if handler not in self._by_handler:
                mvars = self._put_by([inspector.closure(handler)], False, _MAX_DEPTH)
                self._by_handler[handler] = [(mvar, _HANDLER) for mvar in mvars]
            return self._by_handler[handler]
        if table.address not in self._with_slots:
            place = inspector.program.place(table.address)
            has_slots = table.type == ClosureType.RET_SMALL and table.layout % 64
            if not has_slots or place is None or place.symbol.startswith("stg_"):
                self._without_mvars.add(table.address)
                return []
            self._with_slots.add(table.address)
        puts = self._calls_put(table.address)
        if not puts and not any(map(self._may_put, self._held_tables.in_frame(slot, table))):
            return []
        put = set(self._put_by(held_by_frame(inspector, slot, table), puts, 1))
        # If the code holds several MVars, we cannot tell which it will put.
        return [(put.pop(), _PENDING)] if len(put) == 1 else []

    def _may_put(self, table: InfoTable) -> bool:
        if table.type in FUNCTIONS or table.type in THUNKS:
            return self._calls_put(table.address)
        return table.type == ClosureType.PAP

    def _put_by(self, closures: list[Closure], puts: bool, depth: int) -> Iterator[int]:
        """Yield the MVars that a caller of `putMVar` holds, directly or through closures."""
        for closure in closures:
            if closure.constructor == "GHC.MVar.MVar":
                closure = closure.field(0)
            if closure.table.type in MVARS:
                if puts:
                    yield closure.address
            elif depth and (references.has_code(closure) or closure.table.type == ClosureType.PAP):
                held = list(references.held_by(closure))
                code = held[0] if held and closure.table.type == ClosureType.PAP else closure
                yield from self._put_by(held, self._calls_put(code.table.address), depth - 1)

    def _calls_put(self, start: int, depth: int = _MAX_CODE_DEPTH) -> bool:
        """Return whether some code calls `putMVar`, or builds a thunk that does."""
        if start not in self._puts:
            self._puts[start] = False  # Code can refer to itself.
            self._puts[start] = self._refers_to_put(start, depth)
        return self._puts[start]

    def _refers_to_put(self, start: int, depth: int) -> bool:
        referred = references.in_code(self._inspector, start)
        places = (self._inspector.program.place(start), *referred.code)
        if any(place and place.name.startswith(_PUTS) for place in places):
            return True
        if depth:
            for entry in referred.entries:
                table = self._heap.tables.table(self._heap.memory, entry)
                if table and table.type in THUNKS and self._calls_put(table.address, depth - 1):
                    return True
        return False
