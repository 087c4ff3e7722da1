"""A transaction that other threads' writes keep restarting.

The runtime counts no restarts, and a loop of transactions that commit has the same stack. But if
nothing else refers to the action in the `atomically` frame, it is dropped at the commit. So while
that very object is there, the call is the same one, and each change to a TVar that it has read is
a restart. So is each look that finds a TVar changed since it was read.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Container, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.hangs.referrers import near, objects_from
from gdb_ext.haskell.hangs.waits import BRIEFLY, MAX_LISTED, Waits
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.blocks import descriptor_of, has_survived
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.stack import pointer_slots
from gdb_ext.haskell.rts.thread_list import expected_values, generations
from gdb_ext.haskell.threads.fork_sites import place_text, users_code_in
from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, problem, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values.top_level import evaluated_values
from gdb_ext.index.schema import Origin
from gdb_ext.model.threads import Cause, ThreadList, ThreadState
from gdb_ext.render.value import show

RANK = 25
_CURE = (
    "keep the transaction short: read the TVars in one, compute outside it, and write in another; "
    "or leave the result unevaluated until after the commit"
)
_RESTARTS_NEEDED, _LOOKS_FOR_A_LOOP, _MAX_LOOKS = 3, 12, 40
_DOOMED_NEEDED = 8
_MAX_FRAMES, _MAX_THREADS, _MAX_NESTING, _MAX_SEARCHED = 2000, 50, 8, 1000
_MAX_READS = 4000
_TVAR_UPDATES = 2  # The slot of StgTVar's num_updates, which only the threaded runtime counts.


class _Read(NamedTuple):
    tvar: int
    version: int | str | None  # It changes with each write. None if that cannot be told.
    is_stale: bool  # Whether the TVar has changed since it was read.


class _Call(NamedTuple):
    """One call of `atomically`. No other has its action's address until a collection moves that."""

    action: int
    is_old: bool  # Then only a major collection moves it.
    collections: int


class _Look(NamedTuple):
    thread: int
    code: int  # That of the action.
    call: _Call | None
    reads: dict[int, _Read]  # By their place in the order of reading.
    is_collecting: bool  # A collection moves the action before it is counted.


class _History(NamedTuple):
    last: _Look
    looks: int
    changes: Counter[int]  # By the number of the read: the looks that found a new version.
    restarts: Counter[int]  # Those of the changes that were within one call.
    stale: int  # The looks that found the attempt doomed.
    new_calls: int = 0  # The looks that found another action.
    private: int = 0  # The later looks that found an old action, which nothing else held.


def find(threads: Threads) -> Iterator[Cause]:
    by_state = threads.shared(Waits).by_state
    busy = [*by_state[ThreadState.RUNNING], *by_state[ThreadState.RUNNABLE]][:_MAX_THREADS]
    findings = (_first_finding(threads, thread) for thread in busy)
    yield from islice(filter(None, findings), MAX_NAMED)


def _first_finding(threads: Threads, thread: Thread) -> Cause | None:
    with contextlib.suppress(BadDataError):
        if look := _look(threads, thread, None):
            history = _History(look, 1, Counter(), Counter(), _is_doomed(look))
            if finding := _verdict(threads, thread, history):
                return finding._replace(recheck=partial(_recheck, finding, history))
    return None


def _is_doomed(look: _Look) -> bool:
    return any(read.is_stale for read in look.reads.values())


def _look(threads: Threads, thread: Thread, last: _Look | None) -> _Look | None:
    """Return a thread's transaction, if any. A first look passes over a short, new one."""
    heap = threads.heap
    record, table = heap.closure(heap.field(thread.address, heap.layout.transaction))
    if table.type != ClosureType.MUT_PRIM:  # It is stg_NO_TREC.
        return None
    callers: list[int] = []  # What the frames beneath the `atomically` frame hold.
    for frame, table in islice(_frames_upwards(threads, thread), _MAX_FRAMES):
        if table.type == ClosureType.ATOMICALLY_FRAME:
            if frame == thread.stack.sp and not thread.running:  # It has been woken from `retry`.
                return None
            action = threads.inspector.closure(heap.field(frame, 0))
            is_static = threads.program.mapping_at(action.address) is not None
            reads = _reads(threads, record, last.reads if last else ())
            is_short = len(reads) < MAX_LISTED
            if last is None and is_short and not is_static and _is_new(threads, action.address):
                return None
            call = None if is_static else _call(threads, action.address, callers)
            return _Look(thread.id, action.table.address, call, reads, _is_collecting(threads))
        callers += map(heap.memory.word, pointer_slots(heap, frame, table))
    return None


def _is_new(threads: Threads, address: int) -> bool:
    """Return whether an object was made since the last collection. During one, none seems older."""
    return not _is_collecting(threads) and not has_survived(threads.heap.memory, address)


def _is_collecting(threads: Threads) -> bool:
    stacks = threads.c_stacks.values()
    return any(threads.program.is_within(sites, layout.COLLECTORS) for sites in stacks)


def _frames_upwards(threads: Threads, thread: Thread) -> Iterator[tuple[int, InfoTable]]:
    """Yield a thread's frames from the outermost, as a long transaction may have a deep stack."""
    heap = threads.heap
    for run in thread.stack.runs_upwards():
        for offset in reversed(run.offsets):
            if table := heap.tables.table(heap.memory, run.words[offset]):
                yield run.sp + layout.WORD * offset, table


def _call(threads: Threads, action: int, callers: list[int]) -> _Call | None:
    """Return what identifies the call that runs an action; None if a loop could run it again."""
    heap = threads.heap
    *younger, oldest = generations(threads.program, heap.memory)
    generation = heap.memory.word(descriptor_of(action) + layout.BLOCK_GENERATION)
    is_old = bool(younger) and generation == oldest
    if not is_old and _is_collecting(threads):
        return None
    for roots in (reversed(callers), evaluated_values(threads.program, heap)):
        if any(address == action for address, _ in objects_from(heap, roots, _MAX_SEARCHED)):
            return None
    moving = [oldest] if is_old else [*younger, oldest]
    counts = (heap.memory.unsigned(at + layout.GENERATION_COLLECTIONS, 4) for at in moving)
    return _Call(action, is_old, sum(counts))


def _reads(threads: Threads, record: int, followed: Container[int]) -> dict[int, _Read]:
    """Return the first reads, the first that are stale, and those that earlier looks have had."""
    heap, inspector, is_threaded = threads.heap, threads.inspector, threads.unwinder.threaded
    records = [record]  # `orElse` and `catchSTM` nest them. The first field is the enclosing one.
    while len(records) < _MAX_NESTING:
        if not (outer := heap.find(heap.field(records[-1], 0), ClosureType.MUT_PRIM)):
            break
        records.append(outer)
    entries = chain.from_iterable(
        expected_values(heap, nested, is_threaded, oldest_first=True)
        for nested in reversed(records)
    )
    reads: dict[int, _Read] = {}
    for number, (tvar, expected) in enumerate(islice(entries, _MAX_READS)):
        may_be_stale = heap.slot(tvar, 0) != expected and len(reads) < 2 * MAX_LISTED
        if number < MAX_LISTED or number in followed or may_be_stale:
            value = inspector.closure(heap.slot(tvar, 0))
            version: int | str | None = heap.slot(tvar, _TVAR_UPDATES)
            if not is_threaded:  # Evaluating a thunk changes the text too, and is no write.
                text = show(value, BRIEFLY)
                version = None if "<" in text or "_" in text else text
            is_locked = value.table.type == ClosureType.MUT_PRIM  # By a commit, for the moment.
            is_stale = not is_locked and value.address != inspector.closure(expected).address
            reads[number] = _Read(tvar, version, is_stale)
    return reads


def _recheck(first: Cause, history: _History, later: ThreadList) -> Cause | None:
    assert isinstance(later, Threads)
    last = history.last
    thread = next((thread for thread in later.all if thread.id == last.thread), None)
    if thread is None or thread.state not in (ThreadState.RUNNING, ThreadState.RUNNABLE):
        return None
    try:
        look = _look(later, thread, last)
    except BadDataError:  # The collector is moving its parts, so this look tells nothing.
        return first._replace(recheck=partial(_recheck, first, history))
    if look is None or look.code != last.code:
        return None
    changed = Counter(
        number
        for number, new in look.reads.items()
        if (old := last.reads.get(number))
        if None not in (old.version, new.version) and old.version != new.version
    )
    restarts, new_calls = history.restarts, history.new_calls
    if look.call and last.call and look.call[1:] == last.call[1:]:
        if look.call == last.call:
            restarts = restarts + changed
        elif not look.is_collecting:
            new_calls += 1
    looks, stale = history.looks + 1, history.stale + _is_doomed(look)
    is_private = look.call is not None and look.call.is_old
    changes, private = history.changes + changed, history.private + is_private
    history = _History(look, looks, changes, restarts, stale, new_calls, private)
    if new_calls >= _RESTARTS_NEEDED and new_calls > sum(restarts.values()):
        return None
    may_be_proved = 2 * private >= looks and history.changes and looks < _MAX_LOOKS
    if _is_starved(history) or (looks >= _LOOKS_FOR_A_LOOP and not may_be_proved):
        return _verdict(later, thread, history) if history.changes else None
    return first._replace(recheck=partial(_recheck, first, history))


def _is_starved(history: _History) -> bool:
    # The heap may be collected too often for one call to be followed. Then the doomed attempts
    # tell, unless a loop holds the action: that may commit between the looks.
    is_often_doomed = history.stale >= _DOOMED_NEEDED and 3 * history.stale >= history.looks
    if is_often_doomed and 4 * history.private >= 3 * history.looks and not history.new_calls:
        return bool(history.changes)
    return max(history.restarts.values(), default=0) >= _RESTARTS_NEEDED + history.new_calls


def _verdict(threads: Threads, thread: Thread, history: _History) -> Cause | None:
    reads, referrers = history.last.reads, threads.shared(near)
    start = f"{name_of(thread)} is in a transaction{_where(threads, thread, history.last)}"

    def others(read: _Read) -> list[Thread]:
        return [other for other in referrers.threads_of([read.tvar]) if other is not thread]

    def suspicion(number: int) -> tuple[int, bool, bool]:
        return history.changes[number], reads[number].is_stale, bool(others(reads[number]))

    number = max(reads, key=suspicion, default=None)
    if number is None or not any(suspicion(number)):
        return cause(start, [thread]) if history.looks == 1 else None
    writers = others(reads[number])[:2]
    variable = threads.shared(Waits).tvar_text(reads[number].tvar)
    involved = [thread, *writers]
    by = " or by ".join(_writer_text(threads, writer) for writer in writers) or "another thread"
    if _is_starved(history):
        text = f"{start}, which keeps restarting: it reads {variable}, which is written by {by}"
        return problem(text, involved, is_inferred=True, cure=_CURE)
    if history.looks > 1:
        text = (
            f"{start}, as at each of {history.looks} looks; {variable}, which it reads, changed "
            f"{history.changes[number]} times, and may be written by {by}. It was about to "
            f"restart at {history.stale} of them. Either it never commits, or a loop runs it anew"
        )
        return cause(text, involved, is_inferred=True)._replace(cure=_CURE)
    if reads[number].is_stale:
        text = f"{start}, which must restart: since it read {variable}, that was written by {by}"
    else:
        text = f"{start}; it has read {variable}, so it restarts if that is written by {by}"
    return cause(text, involved, is_inferred=True)


def _where(threads: Threads, thread: Thread, look: _Look) -> str:
    place = threads.program.place(look.code)
    if place and place.origin >= Origin.PROGRAM:
        return f" in {place_text(place)}"
    return str(where_is(threads, thread))


def _writer_text(threads: Threads, writer: Thread) -> str:
    code = next(users_code_in(threads.inspector, writer.stack), None)
    return name_of(writer) + (f" in {place_text(code[1])}" if code else "")
