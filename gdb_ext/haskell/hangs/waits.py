"""The threads sorted by what they wait for, which most diagnoses start from."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.hangs.mvar_holders import HeldMVar, likely_holders
from gdb_ext.haskell.threads.phrases import Where, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Awaited, ThreadState
from gdb_ext.model.values import Limits

MAX_LISTED = 12
BRIEFLY = Limits(elements=10, depth=3)


class Waits:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # A thread that waits on a structure, such as a Chan, is only in `on_structures`.
        self.by_state: dict[ThreadState, list[Thread]] = defaultdict(list)
        self.on_mvars: dict[int, list[Thread]] = defaultdict(list)
        self.on_structures: dict[Awaited, list[Thread]] = defaultdict(list)
        for thread in threads.all:
            with contextlib.suppress(BadDataError):
                is_on_variable = thread.state in (ThreadState.MVAR, ThreadState.STM)
                if is_on_variable and thread.wait.structure:
                    self.on_structures[thread.wait].append(thread)
                elif not thread.is_helper:
                    self.by_state[thread.state].append(thread)
                    if thread.state is ThreadState.MVAR:
                        self.on_mvars[thread.mvar].append(thread)

    @cached_property
    def holders(self) -> dict[int, list[HeldMVar]]:
        """The likely holders of the MVars that threads wait for."""
        holders: dict[int, list[HeldMVar]] = {}
        if self.on_mvars:
            for held in likely_holders(self._threads, self._threads.inspector, self.on_mvars):
                holders.setdefault(held.mvar, []).append(held)
        return holders

    def mvar_text(self, mvar: int) -> str:
        name = self._threads.neighbourhood.name(mvar)
        return f"MVar {mvar:#x}" + (f" ({name})" if name else "")

    def doing(self, thread: Thread) -> str:
        """Return what a thread is doing and where, to follow "is"."""
        return f"{thread.activity}{thread.detail}{where_is(self._threads, thread)}"

    def grouped(
        self, threads: Iterable[Thread], by_operation: bool = False
    ) -> Iterator[tuple[list[Thread], Where]]:
        """Group the threads that wait in the same place, and perhaps in the same MVar operation."""
        groups: dict[tuple[Where, str], list[Thread]] = defaultdict(list)
        places: dict[Thread, Where] = {}
        for thread in threads:
            if thread.representative not in places:
                places[thread.representative] = where_is(self._threads, thread)
            operation = thread.mvar_operation if by_operation else ""
            groups[places[thread.representative], operation].append(thread)
        return ((group, where) for (where, _), group in groups.items())
