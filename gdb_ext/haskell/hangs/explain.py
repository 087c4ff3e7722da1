"""Explains a hang in plain sentences, keeping what is known apart from what is inferred."""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.crashes.deaths import callback_under_unsafe_call, deaths, sent_signal
from gdb_ext.haskell.hangs.mvar_holders import HeldMVar, likely_holders, waits_as_read_chan_does
from gdb_ext.haskell.hangs.pause_requests import unanswered_request
from gdb_ext.haskell.hangs.sent_exceptions import obstacles_to_delivery
from gdb_ext.haskell.library.concurrency import unboxed
from gdb_ext.haskell.threads.phrases import (
    MAX_NAMED,
    Where,
    cause,
    name_of,
    names_of,
    verb,
    where_is,
)
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.threads.wait_text import structure_text
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.model.threads import Awaited, Cause, ThreadState
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

_MAX_LISTED = 12
_MAX_WORKERS_SEARCHED, _FIRST_FRAMES = 1000, 4
_LIMITS = Limits(elements=10, depth=3)


def explain(threads: Threads) -> list[Cause]:
    """Return why the process is dying or, if it is not, what its threads wait for."""
    return deaths(threads) or [*sent_signal(threads), *_Explainer(threads).causes()]


class _Explainer:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._heap = threads.heap
        self._program = threads.program
        self._inspector = threads.inspector
        self._by_state: dict[ThreadState, list[Thread]] = defaultdict(list)
        self._mvar_waiters: dict[int, list[Thread]] = defaultdict(list)
        self._on_structures: dict[Awaited, list[Thread]] = defaultdict(list)
        for thread in threads.all:
            with contextlib.suppress(BadDataError):
                is_on_variable = thread.state in (ThreadState.MVAR, ThreadState.STM)
                if is_on_variable and thread.wait.structure:
                    self._on_structures[thread.wait].append(thread)
                elif not thread.is_helper:
                    self._by_state[thread.state].append(thread)
                    if thread.state is ThreadState.MVAR:
                        self._mvar_waiters[thread.mvar].append(thread)
        self._holders: dict[int, list[HeldMVar]] = defaultdict(list)
        if self._mvar_waiters:
            for held in likely_holders(threads, self._inspector, self._mvar_waiters.keys()):
                self._holders[held.mvar].append(held)

    def causes(self) -> Iterator[Cause]:
        waits = self._mvars, self._structures, self._retries, self._other_waits
        for find in (self._obstacles, self._cycles, *waits):
            try:
                yield from find()
            except BadDataError as error:
                self._threads.problems.append(str(error))

    def _where(self, thread: Thread) -> Where:
        return where_is(self._threads, thread)

    def _mvar_text(self, mvar: int) -> str:
        name = self._threads.neighbourhood.name(mvar)
        return f"MVar {mvar:#x}" + (f" ({name})" if name else "")

    def _grouped(
        self, threads: Iterable[Thread], by_operation: bool = False
    ) -> Iterator[tuple[list[Thread], Where]]:
        """Group the threads that wait in the same place, and perhaps in the same MVar operation."""
        groups: dict[tuple[Where, str], list[Thread]] = defaultdict(list)
        places: dict[Thread, Where] = {}
        for thread in threads:
            if thread.representative not in places:
                places[thread.representative] = self._where(thread)
            operation = thread.mvar_operation if by_operation else ""
            groups[places[thread.representative], operation].append(thread)
        return ((group, where) for (where, _), group in groups.items())

    def _obstacles(self) -> Iterator[Cause]:
        """Yield the threads that keep the others from running."""
        if self._threads.resurrectors:
            text = (
                "the runtime has found a deadlock, and is sending an exception to each thread in "
                "it; one that has been sent its own is listed as ready to run"
            )
            yield cause(text, [])
        for thread in self._by_state[ThreadState.RUNNING]:
            if callback := callback_under_unsafe_call(self._threads, thread):
                yield callback
            elif request := unanswered_request(self._threads, thread):
                yield request

    def _waits_for(self, thread: Thread) -> tuple[Thread, str] | None:
        """Return the one thread that a thread waits for, and the words that lead up to its name."""
        if thread.state is ThreadState.MVAR and thread.mvar_operation != "put":
            holders = self._holders.get(thread.mvar, ())
            if len(holders) != 1:
                return None
            return holders[0].thread, f"{self._mvar_text(thread.mvar)}, held by"
        other = self._threads.by_address.get(thread.other_thread)
        what = "a thunk of" if thread.state is ThreadState.BLACK_HOLE else "its exception to reach"
        return (other, what) if other else None

    def _cycles(self) -> Iterator[Cause]:
        done: set[Thread] = set()
        waits = (ThreadState.MVAR, ThreadState.BLACK_HOLE, ThreadState.THROW_TO)
        for start in chain.from_iterable(self._by_state[state] for state in waits):
            path: dict[Thread, tuple[Thread, str]] = {}
            thread = start
            while thread not in done and thread not in path and (edge := self._waits_for(thread)):
                path[thread] = edge
                thread = edge[0]
            done.update(path)
            if thread in path:
                cycle = list(path)[list(path).index(thread) :]
                steps = []
                for waiter in cycle[:_MAX_LISTED]:
                    awaited, what = path[waiter]
                    steps.append(f"{name_of(waiter)} waits for {what} {name_of(awaited)}")
                if len(cycle) > _MAX_LISTED:
                    steps.append(f"and so on through {len(cycle):,} threads")
                is_inferred = any(waiter.state is ThreadState.MVAR for waiter in cycle)
                yield cause(f"a deadlock, in a cycle: {'; '.join(steps)}", cycle, is_inferred)

    def _mvars(self) -> Iterator[Cause]:
        # Threads that wait alike, each on its own MVar, as in a pool of workers, share one
        # sentence.
        alone = [
            waiters[0]
            for mvar, waiters in self._mvar_waiters.items()
            if len(waiters) == 1 and mvar not in self._holders
        ]
        pooled = set()
        for group, where in self._grouped(alone, by_operation=True):
            if len(group) > 1:
                pooled.update(group)
                yield cause(
                    f"{names_of(group)} each wait to {group[0].mvar_operation} "
                    f"an MVar of their own{where}",
                    group,
                )
        for mvar, waiters in self._mvar_waiters.items():
            if waiters[0] in pooled:
                continue
            contents = self._inspector.closure(mvar).contents()
            state = f"which holds {show(contents, _LIMITS)}" if contents else "which is empty"
            for group, where in self._grouped(waiters, by_operation=True):
                wait = f"{verb(group, 'wait')} to {group[0].mvar_operation} {self._mvar_text(mvar)}"
                yield cause(f"{names_of(group)} {wait}, {state}, {where.phrase}", group)
                if waits_as_read_chan_does(self._inspector, group[0]):
                    yield cause(
                        "that is how `readChan` waits for an item from a Chan",
                        group,
                        is_inferred=True,
                    )
            for _, holder, evidence in self._holders.get(mvar, [])[:MAX_NAMED]:
                holds = f"{name_of(holder)} holds {self._mvar_text(mvar)}, as it has {evidence}"
                yield cause(f"{holds}; it is {self._doing(holder)}", [holder], is_inferred=True)

    def _doing(self, thread: Thread) -> str:
        return f"{thread.activity}{thread.detail}{self._where(thread)}"

    def _retries(self) -> Iterator[Cause]:
        for group, where in self._grouped(self._by_state[ThreadState.STM]):
            tvars = group[0].read_set
            shown = [self._variable(tvar) for tvar in tvars[:_MAX_LISTED]]
            whose = "it" if len(group) == 1 else name_of(group[0])
            if len(tvars) > _MAX_LISTED:
                shown.append("and more")
            read = ", ".join(shown) or "no TVar, so nothing can wake it"
            yield cause(
                f"{names_of(group)} {verb(group, 'wait')} in an STM retry{where}; "
                f"{whose} read {read}",
                group,
            )
            # Inlining leaves a queue with neither a constructor nor code of its own.
            if len(tvars) == 2 and all(map(self._is_empty_list, tvars)):
                yield cause(
                    "those two TVars are what an empty TQueue is made of", group, is_inferred=True
                )

    def _variable(self, tvar: int) -> str:
        value = self._inspector.closure(self._heap.slot(tvar, 0))
        name = self._threads.neighbourhood.name(tvar)
        named = f" ({name})" if name else ""
        return f"TVar {tvar:#x}{named} = {show(value, _LIMITS)}"

    def _structures(self) -> Iterator[Cause]:
        for waiters in self._on_structures.values():
            wait = waiters[0].wait
            for group, where in self._grouped(waiters):
                waits = f"{names_of(group)} {verb(group, 'wait')} {self._purpose(group[0])}"
                yield cause(f"{waits} {structure_text(wait)}{where}", group)
                if wait.structure == "Async":
                    yield from self._workers(group[0])

    def _purpose(self, thread: Thread) -> str:
        if thread.wait.structure == "Async":
            return "for the result of"
        is_bounded = thread.wait.structure == "TBQueue"
        if is_bounded and not any(map(self._is_empty_list, thread.read_set)):
            return "for room in"
        # A transaction may have read a queue, and then have retried for some other reason.
        tvars_of_queue = 3 if is_bounded else 2
        if thread.state is ThreadState.MVAR or len(thread.read_set) <= tvars_of_queue:
            return "for an item from"
        return "in an STM retry that involves"

    def _is_empty_list(self, tvar: int) -> bool:
        return self._inspector.closure(self._heap.slot(tvar, 0)).constructor == "GHC.Types.[]"

    def _workers(self, waiter: Thread) -> Iterator[Cause]:
        """Yield the threads that will give an Async its result. Their outermost frames hold it."""
        awaited = {waiter.mvar} if waiter.state is ThreadState.MVAR else set(waiter.read_set)
        workers = (
            thread
            for thread in self._threads.all[:_MAX_WORKERS_SEARCHED]
            if thread is not waiter and not awaited.isdisjoint(self._held_at_start(thread))
        )
        for worker in islice(workers, MAX_NAMED):
            is_alike = worker.representative is waiter.representative
            if not (is_alike and worker.wait.structure == "Async"):
                text = f"{name_of(worker)} runs it, and is {self._doing(worker)}"
                yield cause(text, [waiter, worker], is_inferred=True)

    def _held_at_start(self, thread: Thread) -> Iterator[int]:
        with contextlib.suppress(BadDataError):
            frames = self._inspector.cache.probes.without_marks(thread.stack)
            for frame, table in deque(islice(frames, 1000), maxlen=_FIRST_FRAMES):
                for held in held_by_frame(self._inspector, frame, table):
                    parts = references.held_by(held) if references.has_code(held) else ()
                    yield from (unboxed(closure).address for closure in (held, *parts))

    def _other_waits(self) -> Iterator[Cause]:
        waiting: dict[tuple[ThreadState, int], list[Thread]] = defaultdict(list)
        for thread in (
            *self._by_state[ThreadState.BLACK_HOLE],
            *self._by_state[ThreadState.THROW_TO],
        ):
            waiting[thread.state, thread.other_thread].append(thread)
        for (state, address), waiters in waiting.items():
            other = self._threads.by_address.get(address)
            whom = "a thread that is gone"
            if other:
                whom = f"{name_of(other)}, which is {self._doing(other)}"
            what = "to deliver an exception to"
            if state is ThreadState.BLACK_HOLE:
                what = "for a thunk under evaluation by"
            for group, where in self._grouped(waiters):
                yield cause(f"{names_of(group)} {verb(group, 'wait')}{where}, {what} {whom}", group)
            if other and state is ThreadState.THROW_TO:
                yield from obstacles_to_delivery(self._threads, other)
