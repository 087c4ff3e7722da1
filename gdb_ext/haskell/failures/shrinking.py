"""Follows QuickCheck as it shrinks, to know which part of the history has the last failing test.

A test is known to be the last that fails only after all smaller ones have passed. So the history is
made long enough to keep it, and is cut into runs at the end of each test. Nothing is run twice.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.rts import events, layout
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.image import Program

_STATE = "Test.QuickCheck.State.MkState"
_LENGTH = "fun_history_length"
# In events. A longer history slows the collector, so it is long only while QuickCheck shrinks.
_LENGTH_FOR_ONE_TEST, _LENGTH_FOR_SEARCH = 8192, 1 << 18


class Counts(NamedTuple):
    """The last three fields of `State` in Test.QuickCheck.State."""

    shrinks: int
    tries: int  # Since the last shrink.
    all_tries: int


@dataclass
class Search:
    """One property's search for a smaller counterexample."""

    counts: Counts
    next_run: int  # The run in which the next test starts.
    failing: range | None  # The runs that have the latest failing test, if they are known.


def counts_in(inspector: Inspector, pointer: int) -> Counts | None:
    """Return the counts of a search's state; None for a word that is anything else."""
    state = inspector.closure(pointer)
    try:
        constructor = state.constructor
    except BadDataError:
        return None
    if constructor != _STATE or len(state.raw) < len(Counts._fields):
        return None
    return Counts(*state.raw[-len(Counts._fields) :])


class Searches:
    """The searches of one process. Each method that returns a dictionary returns writes to make."""

    def __init__(self) -> None:
        self._first_runs: dict[int, int] = {}  # Where each thread's latest property began.
        self._searches: dict[int, Search] = {}
        self._usual_length = b""  # Empty unless a search is under way.
        self._has_begun = False

    def begin_property(self, stopped: StoppedThread) -> dict[int, bytes]:
        # After its pause the thread starts the function again, and must not be paused once more.
        self._first_runs[stopped.thread_id], writes = _cut(stopped, even_if_empty=False)
        # An interrupt or a timeout may have ended the thread's last search.
        writes |= self.end(stopped)[1]
        # The first test that fails may also be the last, and is over before anything is known.
        if not self._has_begun and has_history(stopped.unwinder.program):
            self._has_begun = True
            length = stopped.unwinder.program.symbol(_LENGTH)
            if stopped.memory.word(length) < _LENGTH_FOR_ONE_TEST:
                writes[length] = _LENGTH_FOR_ONE_TEST.to_bytes(WORD, "little")
        return writes

    def note_test(self, stopped: StoppedThread, counts: Counts) -> dict[int, bytes]:
        """Note that a search has begun, or has the result of a further test."""
        search = self._searches.get(stopped.thread_id)
        if search and search.counts == counts:
            return {}
        run, writes = _cut(stopped, even_if_empty=True)
        if search is None:
            first = self._first_runs.pop(stopped.thread_id, 0)
            failing = None if any(counts) else range(first, run)
        elif counts == (search.counts.shrinks + 1, 0, search.counts.all_tries):
            failing = range(search.next_run, run)
        else:
            failing = search.failing if counts.shrinks == search.counts.shrinks else None
        self._searches[stopped.thread_id] = Search(counts, run, failing)
        if writes and not self._usual_length:
            length = stopped.unwinder.program.symbol(_LENGTH)
            self._usual_length = stopped.memory.read(length, WORD)
            if stopped.memory.word(length) < _LENGTH_FOR_SEARCH:
                writes[length] = _LENGTH_FOR_SEARCH.to_bytes(WORD, "little")
        return writes

    def end(self, stopped: StoppedThread) -> tuple[Search | None, dict[int, bytes]]:
        """Return the thread's search, if it had one. The history shortens at its next pause."""
        search = self._searches.pop(stopped.thread_id, None)
        if self._searches or not self._usual_length:
            return search, {}
        usual, self._usual_length = self._usual_length, b""
        return search, {stopped.unwinder.program.symbol(_LENGTH): usual}


def has_history(program: Program) -> bool:
    return bool(program.symbol(_LENGTH) and program.symbol(events.RECORDERS_SYMBOL))


def _cut(stopped: StoppedThread, even_if_empty: bool) -> tuple[int, dict[int, bytes]]:
    """Return the number of the thread's next run, and the write that has it start at once.

    A heap limit of zero is how the runtime's own timer asks a thread to pause.
    """
    program, base = stopped.unwinder.program, stopped.registers[stopped.unwinder.stg.base]
    if has_history(program):
        for recorder in events.recorders(program, stopped.memory):
            if recorder.registers == base:
                pause = {base + layout.REGISTER_HEAP_LIMIT: bytes(WORD)}
                if events.has_empty_run(stopped.memory, recorder):  # Such a run is not counted.
                    return recorder.run, pause if even_if_empty else {}
                return recorder.run + 1, pause
    return 0, {}
