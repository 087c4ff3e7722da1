"""Explains a hang in plain sentences, keeping what is known apart from what is inferred."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.threads.mvar_holders import Holding, holdings
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.x86_64.registers import BASE_REG
from gdb_ext.model.image import Place
from gdb_ext.model.threads import Cause, ThreadState
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.text import listed, printable

_MAX_NAMED = 4
_MAX_LISTED = 12
_FRAMES_READ = 200
_LIMITS = Limits(elements=10, depth=3)


class _Where(NamedTuple):
    """A thread's innermost frame of the user's, and its nearest caller in another function."""

    frame: str = ""
    caller: str = ""

    @property
    def phrase(self) -> str:
        if not self.frame:
            return "with no frame of the program's own"
        return f"in {self.frame}" + (f", called from {self.caller}" if self.caller else "")

    def __str__(self) -> str:
        """Return the phrase as it follows a verb."""
        return f" {self.phrase}" if self.frame else f", {self.phrase}"


def explain(threads: Threads) -> list[Cause]:
    return list(_Explainer(threads).causes())


def _name(thread: Thread) -> str:
    return f'thread {thread.id} "{thread.label}"' if thread.label else f"thread {thread.id}"


def _names(threads: Sequence[Thread]) -> str:
    names = [_name(thread) for thread in threads[:_MAX_NAMED]]
    if len(threads) > _MAX_NAMED:
        names.append(f"{len(threads) - _MAX_NAMED:,} more")
    return listed(names)


def _verb(threads: Sequence[Thread], plural: str) -> str:
    return plural + "s" if len(threads) == 1 else plural


@lru_cache(maxsize=1024)
def _frame_text(place: Place) -> str:
    return printable(place.name) + (f" at {place.location}" if place.location else "")


def _cause(text: str, threads: Iterable[Thread], is_inferred: bool = False) -> Cause:
    return Cause(text + ".", tuple(thread.id for thread in threads), is_inferred)


def _effect(obstacle: Thread, is_collecting: bool) -> str:
    if is_collecting:
        return "the collector is waiting for it, and every other thread for the collector"
    return (
        f"no other thread can run on capability {obstacle.capability}, "
        "and the next collection will stop them all"
    )


class _Explainer:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._heap = threads.heap
        self._program = threads.program
        self._inspector = threads.inspector
        self._by_state: dict[ThreadState, list[Thread]] = defaultdict(list)
        self._mvar_waiters: dict[int, list[Thread]] = defaultdict(list)
        for thread in threads.all:
            with contextlib.suppress(BadDataError):
                if not thread.is_helper:
                    self._by_state[thread.state].append(thread)
                    if thread.state is ThreadState.MVAR:
                        self._mvar_waiters[self._heap.closure(thread.blocked_on)[0]].append(thread)
        self._holders: dict[int, list[Holding]] = defaultdict(list)
        if self._mvar_waiters:
            for holding in holdings(threads, self._inspector, self._mvar_waiters.keys()):
                self._holders[holding.mvar].append(holding)

    def causes(self) -> Iterator[Cause]:
        for find in (self._obstacles, self._cycles, self._mvars, self._retries, self._other_waits):
            try:
                yield from find()
            except BadDataError as error:
                self._threads.problems.append(str(error))

    def _where(self, thread: Thread) -> _Where:
        sites = thread.user_sites(_FRAMES_READ)
        places = filter(None, (self._program.place(site.address) for site in sites))
        if (first := next(places, None)) is None:
            return _Where()
        own = first.name + "."  # The function's local functions count as part of it.
        caller = next((each for each in places if not f"{each.name}.".startswith(own)), None)
        return _Where(_frame_text(first), _frame_text(caller) if caller else "")

    def _grouped(
        self, threads: Iterable[Thread], detail: bool = False
    ) -> Iterator[tuple[list[Thread], _Where]]:
        groups: dict[tuple[_Where, str], list[Thread]] = defaultdict(list)
        places: dict[Thread, _Where] = {}
        for thread in threads:
            if thread.representative not in places:
                places[thread.representative] = self._where(thread)
            groups[places[thread.representative], thread.mvar_operation if detail else ""].append(
                thread
            )
        return ((group, where) for (where, _), group in groups.items())

    def _obstacles(self) -> Iterator[Cause]:
        """Yield the threads that keep the others from running.

        The runtime can pause a thread only when it allocates, and never within an unsafe call.
        """
        sync = self._program.symbol("pending_sync")
        is_collecting = bool(sync and self._heap.memory.word(sync))
        for thread in self._by_state[ThreadState.RUNNING]:
            if thread.running is None:
                continue
            registers = thread.running.registers
            if self._heap.memory.word(registers[BASE_REG] + layout.REGISTER_HEAP_LIMIT):
                continue  # It has not been asked to pause.
            name, effect = _name(thread), _effect(thread, is_collecting)
            if thread.is_in_unsafe_call:
                doing = "is in an unsafe foreign call"
                result = f"while {name} stays there, {effect}"
                cure = "import that function as `safe`"
            else:
                # One sample cannot tell a loop from code that is about to allocate.
                doing = "is running"
                result = f"if {name} stays there, it is in a loop that does not allocate: {effect}"
                cure = "build it with -fno-omit-yields"
            where = self._where(thread)
            yield _cause(
                f"{name} {doing}{where}; it has been asked to pause, and has not", [thread]
            )
            yield _cause(f"{result}; to allow a pause, {cure}", [thread], True)

    def _waits_for(self, thread: Thread) -> tuple[Thread, str] | None:
        if thread.state is ThreadState.MVAR and thread.mvar_operation != "put":
            mvar = self._heap.closure(thread.blocked_on)[0]
            holders = self._holders.get(mvar, ())
            return (holders[0].thread, f"MVar {mvar:#x}, held by") if len(holders) == 1 else None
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
                steps = [
                    f"{_name(t)} waits for {path[t][1]} {_name(path[t][0])}"
                    for t in cycle[:_MAX_LISTED]
                ]
                if len(cycle) > _MAX_LISTED:
                    steps.append(f"and so on through {len(cycle):,} threads")
                is_inferred = any(each.state is ThreadState.MVAR for each in cycle)
                yield _cause(f"a deadlock, in a cycle: {'; '.join(steps)}", cycle, is_inferred)

    def _mvars(self) -> Iterator[Cause]:
        # Threads that wait alike, each on its own MVar, as in a pool of workers, share one
        # sentence.
        alone = [
            each[0]
            for mvar, each in self._mvar_waiters.items()
            if len(each) == 1 and mvar not in self._holders
        ]
        pooled = set()
        for group, where in self._grouped(alone, detail=True):
            if len(group) > 1:
                pooled.update(group)
                yield _cause(
                    f"{_names(group)} each wait to {group[0].mvar_operation} "
                    f"an MVar of their own{where}",
                    group,
                )
        for mvar, waiters in self._mvar_waiters.items():
            if waiters[0] in pooled:
                continue
            contents = self._inspector.closure(mvar).contents()
            state = f"which holds {show(contents, _LIMITS)}" if contents else "which is empty"
            for group, where in self._grouped(waiters, detail=True):
                wait = f"{_verb(group, 'wait')} to {group[0].mvar_operation} MVar {mvar:#x}"
                yield _cause(f"{_names(group)} {wait}, {state}, {where.phrase}", group)
            for holding in self._holders.get(mvar, [])[:_MAX_NAMED]:
                thread = holding.thread
                text = f"{_name(thread)} holds MVar {mvar:#x}, as it has {holding.evidence}"
                yield _cause(
                    f"{text}; it is {thread.activity}{self._where(thread)}", [thread], True
                )

    def _retries(self) -> Iterator[Cause]:
        for group, where in self._grouped(self._by_state[ThreadState.STM]):
            tvars = list(islice(self._read_set(group[0]), _MAX_LISTED + 1))
            shown = [self._variable(tvar) for tvar in tvars[:_MAX_LISTED]]
            whose = "it" if len(group) == 1 else _name(group[0])
            if len(tvars) > _MAX_LISTED:
                shown.append("and more")
            read = ", ".join(shown) or "no TVar, so nothing can wake it"
            yield _cause(
                f"{_names(group)} {_verb(group, 'wait')} in an STM retry{where}; "
                f"{whose} read {read}",
                group,
            )

    def _variable(self, tvar: int) -> str:
        value = self._inspector.closure(self._heap.slot(tvar, 0))
        return f"TVar {tvar:#x} = {show(value, _LIMITS)}"

    def _read_set(self, thread: Thread) -> Iterator[int]:
        heap = self._heap
        record = heap.closure(heap.field(thread.address, heap.layout.transaction))[0]
        pointer, seen = heap.field(record, layout.TRANSACTION_CHUNK), set()
        entry_size = WORD * (layout.TRANSACTION_ENTRY_WORDS + self._threads.unwinder.threaded)
        while (chunk := heap.find(pointer, ClosureType.TREC_CHUNK)) and chunk not in seen:
            seen.add(chunk)
            used = min(heap.field(chunk, layout.CHUNK_USED), layout.TRANSACTION_CHUNK_ENTRIES)
            for entry in range(used):
                yield heap.closure(heap.field(chunk, layout.CHUNK_ENTRIES + entry * entry_size))[0]
            pointer = heap.field(chunk, layout.CHUNK_PREVIOUS)

    def _other_waits(self) -> Iterator[Cause]:
        waiting: dict[tuple[ThreadState, int], list[Thread]] = defaultdict(list)
        for thread in (
            *self._by_state[ThreadState.BLACK_HOLE],
            *self._by_state[ThreadState.THROW_TO],
        ):
            waiting[thread.state, thread.other_thread].append(thread)
        for (state, address), waiters in waiting.items():
            other = self._threads.by_address.get(address)
            whom = (
                f"{_name(other)}, which is {other.activity}{self._where(other)}"
                if other
                else "a thread that is gone"
            )
            what = (
                "for a thunk under evaluation by"
                if state is ThreadState.BLACK_HOLE
                else "to deliver an exception to"
            )
            for group, where in self._grouped(waiters):
                yield _cause(f"{_names(group)} {_verb(group, 'wait')}{where}, {what} {whom}", group)
