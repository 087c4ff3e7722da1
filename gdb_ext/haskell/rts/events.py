"""The history and the trace of a debug build, as recorder/runtime/history.c keeps them.

Each capability has a *recorder*, with a ring of events. A *run* is a stretch of one thread's
events.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

RECORDERS_SYMBOL = "fun_capabilities"
EVENT_BYTES, RECORD_BYTES, RECORD_COUNT = 40, 48, 4096
CAPABILITY_BYTES, MAX_CAPABILITIES, RUN_COUNTS = 128, 4096, 16384
IS_FIRST_RUN, UNKNOWN_HEIGHT = 8, 1 << 30
MAX_LENGTH = 1_000_000
_EVENT = struct.Struct("<4QHBxI")
_RECORD = struct.Struct("<4QHBxIII")
_RECORDER = struct.Struct("<16x3Q8x2I3Q")


class Kind(IntEnum):
    PUSH = 1
    MOVE = 2
    EXIT = 3
    WRAP = 4
    RAISE = 5
    RESUME = 6


class Event(NamedTuple):
    slot: int  # Its address, at which it can be read as a mark.
    first: int
    site_word: int
    second: int
    node: int
    flags: int
    kind: int  # A `Kind`, perhaps with IS_FIRST_RUN.
    height: int


class Record(NamedTuple):
    """An event of the trace."""

    serial: int
    thread: int
    slot: int
    site_word: int
    second: int
    node: int
    flags: int
    kind: int
    height: int


class Recorder(NamedTuple):
    next: int
    first: int
    end: int
    thread: int  # That of the latest run.
    run: int
    registers: int  # The capability's register table.
    records: int
    written: int


class Run(NamedTuple):
    thread: int
    number: int
    has_start: bool
    events: list[Event]


def recorders(program: Program, memory: Memory) -> list[Recorder]:
    """Return the recorder of each capability. One that has run no thread is all zeros."""
    count = min(memory.unsigned(program.symbol("n_capabilities"), 4), MAX_CAPABILITIES)
    data = memory.read(program.symbol(RECORDERS_SYMBOL), count * CAPABILITY_BYTES)
    return [Recorder(*_RECORDER.unpack_from(data, CAPABILITY_BYTES * own)) for own in range(count)]


def events_of(memory: Memory, recorder: Recorder) -> list[Event]:
    """Return a ring's events from the oldest, but for the one that a probe may be writing over."""
    first, end, following = recorder.first, recorder.end, recorder.next
    is_aligned = not (end - first) % EVENT_BYTES and not (following - first) % EVENT_BYTES
    if not (is_aligned and first <= following < end <= first + MAX_LENGTH * EVENT_BYTES):
        raise BadDataError("the history is damaged")
    events = []
    for start, stop in ((following + EVENT_BYTES, end), (first, following)):
        rows = _EVENT.iter_unpack(memory.read(start, stop - start))
        slots = range(start, stop, EVENT_BYTES)
        events += [Event(slot, *row) for slot, row in zip(slots, rows, strict=True) if row[5]]
    return events


def records_of(memory: Memory, recorder: Recorder, start: int) -> list[Record]:
    """Return the records from the one with a number on."""
    records = []
    while start < recorder.written:
        position = start % RECORD_COUNT
        count = min(recorder.written - start, RECORD_COUNT - position)
        slot = recorder.records + position * RECORD_BYTES
        for row in _RECORD.iter_unpack(memory.read(slot, count * RECORD_BYTES)):
            records.append(Record(row[8], row[7], slot, *row[1:7]))
            slot += RECORD_BYTES
        start += count
    return records


def _runs(memory: Memory, recorder: Recorder) -> Iterator[Run]:
    """Yield the runs that have events, the newest first."""
    events = events_of(memory, recorder)
    thread, number, end = recorder.thread, recorder.run, len(events)
    for start in reversed(range(len(events))):
        resume = events[start]
        if resume.kind == Kind.RESUME:
            if start + 1 < end:
                yield Run(*_split(resume.first), True, events[start:end])
            (thread, number), end = _split(resume.second), start
    if end:
        yield Run(thread, number, False, events[:end])


def _split(run: int) -> tuple[int, int]:
    number, thread = divmod(run, 1 << 32)
    return thread, number


def latest_thread(program: Program, memory: Memory) -> int | None:
    """Return a thread that was the last to have an event on its capability."""
    used = (recorder for recorder in recorders(program, memory) if recorder.first)
    return next((run.thread for recorder in used for run in _runs(memory, recorder)), None)


def thread_events(program: Program, memory: Memory, thread: int) -> tuple[list[Event], bool]:
    """Return a thread's latest events, with no gap among them, and whether they are all it had."""
    runs, is_complete = thread_runs(program, memory, thread)
    return [event for run in runs for event in run.events], is_complete


def has_empty_run(memory: Memory, recorder: Recorder) -> bool:
    """Return whether the running thread has had no event since it was resumed."""
    last = (recorder.end if recorder.next == recorder.first else recorder.next) - EVENT_BYTES
    return Event(last, *_EVENT.unpack(memory.read(last, EVENT_BYTES))).kind == Kind.RESUME


def thread_runs(program: Program, memory: Memory, thread: int) -> tuple[list[Run], bool]:
    """Do as `thread_events` does, but keep the runs apart. The oldest is first."""
    used = [recorder for recorder in recorders(program, memory) if recorder.first]
    own = thread % (1 << 32)
    runs = [run for recorder in used for run in _runs(memory, recorder) if run.thread == own]
    if len(used) > 1:  # A busier capability may have lost some of the runs.
        counted = memory.unsigned(program.symbol("fun_run_counts") + own % RUN_COUNTS * 4, 4)
        runs = list(_without_gaps(sorted(runs, key=lambda run: -run.number), counted))
    is_complete = bool(runs) and runs[-1].has_start and not runs[-1].number
    return runs[::-1], is_complete


def _without_gaps(newest_first: list[Run], counted: int) -> Iterator[Run]:
    expected = (counted, counted - 1)  # A run is counted when the next one starts.
    for run in newest_first:
        if run.number not in expected:
            return
        yield run
        if not run.has_start:
            return
        expected = (run.number - 1, run.number - 1)


def replaced_slot(move: Event) -> int:
    """Return the address at which the mark that a move has replaced can be read."""
    return move.slot - WORD
