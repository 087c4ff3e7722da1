"""Explains a hang in plain sentences, keeping what is known apart from what is inferred."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.threads.mvar_holders import Holding, holdings
from gdb_ext.haskell.threads.thread import State, Thread, Threads
from gdb_ext.model.frames import Site
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.text import printable

_NOTHING_FOUND = "Nothing found: no thread waits on another, or keeps the others from running."

_MAX_NAMED = 4
_MAX_TVARS = 12
_FRAMES_READ = 200
_LIMITS = Limits(elements=10, depth=3)


class Cause(NamedTuple):
    text: str
    threads: tuple[int, ...]
    is_inferred: bool = False

    def __str__(self) -> str:
        return ("Inferred: " if self.is_inferred else "Known: ") + self.text


def explain(threads: Threads) -> list[Cause]:
    return list(_Explainer(threads).causes())


def lines(causes: Sequence[Cause], is_complete: bool) -> list[str]:
    """That nothing is wrong can be said only of all the threads."""
    return [str(cause) for cause in causes] or [_NOTHING_FOUND] * is_complete


def _name(thread: Thread) -> str:
    return f'thread {thread.id} "{thread.label}"' if thread.label else f"thread {thread.id}"


def _names(threads: Sequence[Thread]) -> str:
    names = [_name(thread) for thread in threads[:_MAX_NAMED]]
    if len(threads) > _MAX_NAMED:
        names.append(f"{len(threads) - _MAX_NAMED:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _verb(threads: Sequence[Thread], plural: str) -> str:
    return plural + "s" * (len(threads) == 1)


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
        self._program = threads.runtime.program
        self._inspector = threads.runtime.inspector(threads.heap.memory)
        self._by_state: dict[State, list[Thread]] = defaultdict(list)
        self._mvar_waiters: dict[int, list[Thread]] = defaultdict(list)
        for thread in threads.all:
            with contextlib.suppress(BadDataError):
                if not thread.is_helper:
                    self._by_state[thread.state].append(thread)
                    if thread.state is State.MVAR:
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

    def _site(self, site: Site) -> str:
        place = self._program.place(site.address)
        assert place is not None
        return printable(place.name) + (f" at {place.location}" if place.location else "")

    def _where(self, thread: Thread) -> str:
        """Its innermost frame of the user's, and the nearest caller that is another function."""
        texts = [self._site(site) for site in thread.user_sites(_FRAMES_READ)]
        if not texts:
            return ", with no frame of the program's own"
        function = texts[0].partition(" at ")[0]
        caller = next((text for text in texts if not text.startswith(function)), "")
        return f" in {texts[0]}" + (f", called from {caller}" if caller else "")

    def _grouped(
        self, threads: Iterable[Thread], detail: bool = False
    ) -> Iterator[tuple[list[Thread], str]]:
        groups: dict[tuple[str, str], list[Thread]] = defaultdict(list)
        places: dict[Thread, str] = {}
        for thread in threads:
            if thread.twin not in places:
                places[thread.twin] = self._where(thread)
            groups[places[thread.twin], thread.mvar_operation if detail else ""].append(thread)
        return ((group, where) for (where, _), group in groups.items())

    def _obstacles(self) -> Iterator[Cause]:
        """A thread is paused only when it allocates, and not at all within an unsafe call."""
        sync = self._program.symbol("pending_sync")
        is_collecting = bool(sync and self._heap.memory.word(sync))
        for thread in self._by_state[State.RUNNING]:
            if thread.running is None:
                continue
            registers = thread.running.registers
            if self._heap.memory.word(registers["r13"] + layout.REGISTER_HEAP_LIMIT):
                continue  # It has not been asked to pause.
            name, effect = _name(thread), _effect(thread, is_collecting)
            if thread.is_in_unsafe_call:
                doing = "is in an unsafe foreign call"
                result = f"while {name} stays there, {effect}"
                cure = "import that function as `safe`"
            else:
                doing = "is running"  # One look cannot tell a loop from code about to allocate.
                result = f"if {name} stays there, it is in a loop that does not allocate: {effect}"
                cure = "build it with -fno-omit-yields"
            where = self._where(thread)
            yield _cause(
                f"{name} {doing}{where}; it has been asked to pause, and has not", [thread]
            )
            yield _cause(f"{result}; to allow a pause, {cure}", [thread], True)

    def _waits_for(self, thread: Thread) -> tuple[Thread, str] | None:
        if thread.state is State.MVAR and thread.mvar_operation != "put":
            mvar = self._heap.closure(thread.blocked_on)[0]
            holders = self._holders.get(mvar, ())
            return (holders[0].thread, f"MVar {mvar:#x}, held by") if len(holders) == 1 else None
        other = self._threads.by_address.get(thread.other_thread)
        what = "a thunk of" if thread.state is State.BLACK_HOLE else "its exception to reach"
        return (other, what) if other else None

    def _cycles(self) -> Iterator[Cause]:
        done: set[Thread] = set()
        for start in (
            t
            for state in (State.MVAR, State.BLACK_HOLE, State.THROW_TO)
            for t in self._by_state[state]
        ):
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
                    for t in cycle[:_MAX_TVARS]
                ]
                steps += [f"and so on through {len(cycle):,} threads"] * (len(cycle) > _MAX_TVARS)
                is_inferred = any(each.state is State.MVAR for each in cycle)
                yield _cause(f"a deadlock, in a cycle: {'; '.join(steps)}", cycle, is_inferred)

    def _mvars(self) -> Iterator[Cause]:
        # Waits that are alike but for their MVar, as in a pool of workers, are told together.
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
                yield _cause(f"{_names(group)} {wait}, {state},{where.removeprefix(',')}", group)
            for holding in self._holders.get(mvar, [])[:_MAX_NAMED]:
                thread = holding.thread
                text = f"{_name(thread)} holds MVar {mvar:#x}, as it has {holding.evidence}"
                yield _cause(
                    f"{text}; it is {thread.activity}{self._where(thread)}", [thread], True
                )

    def _retries(self) -> Iterator[Cause]:
        for group, where in self._grouped(self._by_state[State.STM]):
            tvars = list(islice(self._read_set(group[0]), _MAX_TVARS + 1))
            shown = [self._variable(tvar) for tvar in tvars[:_MAX_TVARS]]
            whose = "it" if len(group) == 1 else _name(group[0])
            read = (
                ", ".join(shown + ["and more"] * (len(tvars) > _MAX_TVARS))
                or "no TVar, so nothing can wake it"
            )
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
        chunk = heap.find(heap.slot(record, 1), ClosureType.TREC_CHUNK)
        entry_words = 3 + self._threads.runtime.threaded
        while chunk:
            for entry in range(min(heap.slot(chunk, 1), layout.TRANSACTION_CHUNK_ENTRIES)):
                yield heap.closure(heap.field(chunk, WORD * (2 + entry * entry_words)))[0]
            chunk = heap.slot(chunk, 1) and heap.find(heap.slot(chunk, 0), ClosureType.TREC_CHUNK)

    def _other_waits(self) -> Iterator[Cause]:
        waiting: dict[tuple[State, int], list[Thread]] = defaultdict(list)
        for thread in (*self._by_state[State.BLACK_HOLE], *self._by_state[State.THROW_TO]):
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
                if state is State.BLACK_HOLE
                else "to deliver an exception to"
            )
            for group, where in self._grouped(waiters):
                yield _cause(f"{_names(group)} {_verb(group, 'wait')}{where}, {what} {whom}", group)
