"""Samples when our own timer says so: the threads that are running, or all of a runtime's."""

from __future__ import annotations

import math
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator

from gdb_ext.errors import InspectError
from gdb_ext.languages import languages_in
from gdb_ext.model.image import Program
from gdb_ext.model.threads import Surroundings, ThreadAccess, ThreadState
from gdb_ext.model.trace import Trace
from gdb_ext.profiler.followed import Followed
from gdb_ext.profiler.sampler import Sampler
from gdb_ext.targets.live import PausedProcess, ProcessEndedError
from gdb_ext.targets.procfs import ENDED_STATES

# A thread may be paused for this share of its time; beyond that, samples are spaced out.
_MAX_SHARE = 0.1
# A sample's cost is the median of this many, since the first look at any code is slow.
_RECENT_ROUNDS = 6
_JITTER = 0.3  # Keeps samples from falling into step with a timer of the program's.
# Libraries are loaded in bursts, so after a change the mappings are watched closely for a while.
_EAGER_ROUNDS = 20
_ROUNDS_BETWEEN_CHECKS = 50
_MAX_OWED = 4  # Samples that a thread may catch up on.
_WAITS = {ThreadState.RUNNING: "", ThreadState.RUNNABLE: "its turn to run"}


class ByWallClock:
    def __init__(self, followed: Followed, rate: float, with_waiting: bool) -> None:
        self._followed = followed
        self._interval = 1 / rate
        self._with_waiting = with_waiting
        self._processes: dict[Sampler, _PolledProcess] = {}

    def run(self, wait: Callable[[float, set[int]], int | None]) -> None:
        """Sample until `wait` returns None."""
        due = time.monotonic()
        costs = deque([0.0] * _RECENT_ROUNDS, maxlen=_RECENT_ROUNDS)
        while True:
            # A sample that comes after a longer wait stands for all of that time.
            weight = max(math.ceil(statistics.median_low(costs) / _MAX_SHARE / self._interval), 1)
            now, gap = time.monotonic(), weight * self._interval
            # The time that a sample takes is part of the gap, unless it was most of it.
            due = max(due + gap, now + gap / 2)
            if wait(due - now + self._interval * random.uniform(-_JITTER, _JITTER), set()) is None:
                return
            self._processes = {
                sampler: self._processes.get(sampler) or _PolledProcess(sampler, self._interval)
                for sampler in self._followed.samplers
            }
            cost = 0.0
            for sampler, process in self._processes.items():
                with self._followed.minding(sampler):
                    cost = max(cost, process.take(weight, self._with_waiting))
            costs.append(cost)


class _PolledProcess:
    def __init__(self, sampler: Sampler, interval: float) -> None:
        self._sampler = sampler
        self._process = sampler.process
        self._interval = interval
        self._charged: dict[int, float] = {}  # By thread, the processor time that samples cover.
        self._access: tuple[Program, list[ThreadAccess]] | None = None
        self._program, self._rounds = sampler.program, 0  # The rounds since the program changed.

    def take(self, weight: int, with_waiting: bool) -> float:
        """Take one round of samples, and return its cost."""
        self._rounds = self._rounds + 1 if self._program is self._sampler.program else 0
        self._program = self._sampler.program
        if self._rounds <= _EAGER_ROUNDS or self._rounds % _ROUNDS_BETWEEN_CHECKS == 0:
            self._sampler.is_stale = True
        return self._take_all(weight) if with_waiting else self._take_running(weight)

    def _take_running(self, weight: int) -> float:
        """Sample each running thread, and return the cost of the slowest."""
        process, sampler, cost = self._process, self._sampler, 0.0
        states = {thread: process.state(thread) for thread in process.threads()}
        if all(state in ENDED_STATES for state in states.values()):
            raise ProcessEndedError(process.pid)
        for thread, state in states.items():
            if state != "R" or not self._has_earned(thread, weight * self._interval):
                continue
            if sampler.is_stale and not (sampler.may_hold and process.has_remapped()):
                sampler.refresh()
            # The collector waits for a paused thread, so the others need not be paused too.
            start = time.process_time()
            with process.paused([thread]) as paused:
                copy = None
                # The thread may have gone to sleep instead of stopping.
                if thread in paused.registers and process.state(thread) == "t":
                    copy = sampler.copy(thread, paused.registers[thread], weight)
            cost = max(cost, time.process_time() - start)
            if copy:
                sampler.decode(copy)
        return cost

    def _has_earned(self, thread: int, seconds: float) -> bool:
        """Return whether a thread has used enough processor time to be due a sample.

        The kernel also calls a thread running while it waits for a processor, as a ticker often
        does.
        """
        used = self._process.tasks.processor_seconds(thread)
        if used is None:
            return True
        charged = max(self._charged.get(thread, used), used - _MAX_OWED * seconds)
        has_earned = used - charged > seconds / 2
        self._charged[thread] = charged + seconds if has_earned else charged
        return has_earned

    def _take_all(self, weight: int) -> float:
        """Sample every thread of the runtime, the waiting ones too, and return the cost."""
        sampler = self._sampler
        if sampler.is_stale:
            sampler.refresh()
        accesses = self._accesses()
        if not accesses:  # A wrapper has yet to start the program, or its threads are the OS's.
            return self._take_running(weight)
        start = time.monotonic()
        with self._process.paused() as paused:
            stacks = list(self._read_threads(accesses, paused))
            while paused.has_changed():
                stacks = list(self._read_threads(accesses, paused))
        for trace, label, waits_for in stacks:
            sampler.add(sampler.program, trace, weight, label, waits_for)
        return time.monotonic() - start

    def _read_threads(
        self, accesses: list[ThreadAccess], paused: PausedProcess
    ) -> Iterator[tuple[Trace, str, str]]:
        """Yield each thread's frames and label, and what it waits for."""
        for access in accesses:
            try:
                threads = access.read(self._process.memory(), paused.registers, Surroundings())
            except InspectError:  # The runtime is starting or ending.
                continue
            for thread in threads.all:
                if thread.is_helper:
                    continue
                waits_for = _WAITS.get(thread.state, thread.state.value)
                trace = thread.representative.trace(self._sampler.depth)
                if thread.state is ThreadState.FOREIGN_CALL and trace.sites:
                    waits_for = ""
                if trace.sites or waits_for:
                    yield trace, thread.label, waits_for

    def _accesses(self) -> list[ThreadAccess]:
        program = self._sampler.program
        if self._access is None or self._access[0] is not program:
            languages = languages_in(program)
            runtimes = (language.runtime(program, lambda error: None) for language in languages)
            self._access = program, [runtime.threads for runtime in runtimes if runtime.threads]
            for access in self._access[1]:
                access.prepare()
        return self._access[1]
