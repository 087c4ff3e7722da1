"""Infers which thread holds an MVar.

The runtime records no owner, but a thread that has taken an MVar usually has something on its stack
that will put it back.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.info_tables import InfoTable, frame_bitmap
from gdb_ext.haskell.rts.layout import THUNKS, WORD, ClosureType
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS, Closure
from gdb_ext.haskell.values.inspector import Inspector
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


def holdings(threads: Threads, inspector: Inspector, mvars: Container[int]) -> Iterator[HeldMVar]:
    """Yield the likely holders of the empty `mvars`.

    A handler that puts one back is better evidence than other code.
    """
    search = _Search(inspector)
    found: dict[tuple[int, Thread], str] = {}
    holds_nothing: set[Thread] = set()
    for thread in threads.all:
        if thread.representative in holds_nothing:
            continue
        try:
            evidences = list(search.on_stack(thread))
            if not evidences:
                holds_nothing.add(thread.representative)
            awaited = (
                inspector.heap.closure(thread.blocked_on)[0]
                if thread.state is ThreadState.MVAR
                else 0
            )
            if search.is_value_to_put_back(thread, awaited):
                evidences = [each for each in evidences if each[0] != awaited]
            for mvar, evidence in evidences:
                # A thread that still waits to take an MVar also has code to put it back, so ignore
                # that.
                is_own_wait = evidence is _PENDING and mvar == awaited
                if mvar in mvars and not is_own_wait and found.get((mvar, thread)) is not _HANDLER:
                    found[mvar, thread] = evidence
        except BadDataError:
            continue
    by_handler = {mvar for (mvar, _), evidence in found.items() if evidence is _HANDLER}
    for (mvar, thread), evidence in found.items():
        is_best = evidence is _HANDLER or mvar not in by_handler
        if is_best and inspector.closure(mvar).contents() is None:
            yield HeldMVar(mvar, thread, evidence)


def waits_as_read_chan_does(inspector: Inspector, thread: Thread) -> bool:
    """`readChan` takes one MVar, and reads the MVar that was in it. Inlined, it has no name."""
    awaited = inspector.heap.closure(thread.blocked_on)[0]
    is_read = thread.mvar_operation == "read"
    return is_read and _Search(inspector).is_value_to_put_back(thread, awaited)


class _Search:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._heap = inspector.heap
        self._puts: dict[int, bool] = {}
        self._barren: set[int] = set()  # The return addresses of frames that can hold nothing.
        self._by_handler: dict[int, list[tuple[int, str]]] = {}

    def on_stack(self, thread: Thread) -> Iterator[tuple[int, str]]:
        heap, left = self._heap, _MAX_FRAMES
        for run in thread.stack.runs():
            for offset in run.offsets[:left]:
                if run.words[offset] not in self._barren:
                    table = heap.tables.table(heap.memory, run.words[offset])
                    yield from self._in_frame(run.sp + WORD * offset, table) if table else ()
            if (left := left - len(run.offsets)) <= 0:
                return

    def is_value_to_put_back(self, thread: Thread, awaited: int) -> bool:
        """Return whether the nearest handler holds an MVar beside another, which is empty."""
        for slot, table in islice(thread.stack.frames(), _FRAMES_OF_A_WAIT if awaited else 0):
            if table.type == ClosureType.CATCH_FRAME:
                held = {mvar for mvar, _ in self._in_frame(slot, table)}
                others = map(self._inspector.closure, held - {awaited})
                return awaited in held and any(each.contents() is None for each in others)
        return False

    def _in_frame(self, slot: int, table: InfoTable) -> list[tuple[int, str]]:
        heap, inspector = self._heap, self._inspector
        if table.type == ClosureType.CATCH_FRAME:
            handler = heap.field(slot, heap.layout.catch_handler)
            if handler not in self._by_handler:
                mvars = self._put_by([inspector.closure(handler)], False, _MAX_DEPTH)
                self._by_handler[handler] = [(mvar, _HANDLER) for mvar in mvars]
            return self._by_handler[handler]
        place = inspector.program.place(table.address)
        has_slots = table.type == ClosureType.RET_SMALL and table.layout % 64
        if not has_slots or place is None or place.symbol.startswith("stg_"):
            self._barren.add(table.address)
            return []
        size, raw = frame_bitmap(heap.memory, table)
        held = [
            inspector.closure(heap.memory.word(slot + WORD * (n + 1)))
            for n in range(size)
            if not raw >> n & 1
        ]
        found = set(self._put_by(held, self._calls_put(table.address), 1))
        # If the code holds several MVars, we cannot tell which it will put.
        return [(mvar, _PENDING) for mvar in found if len(found) == 1]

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
        if start not in self._puts:
            self._puts[start] = False
            own = self._inspector.program.place(start)
            found = references.in_code(self._inspector, start)
            names = [place.name for place in (own, *found.code) if place]
            tables = (self._heap.tables.table(self._heap.memory, entry) for entry in found.entries)
            self._puts[start] = any(name.startswith(_PUTS) for name in names) or any(
                depth
                and table
                and table.type in THUNKS
                and self._calls_put(table.address, depth - 1)
                for table in tables
            )
        return self._puts[start]
