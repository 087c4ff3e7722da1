"""Takes samples of a live process. It records raw addresses, and leaves naming them until later."""

from __future__ import annotations

import time
from collections.abc import Iterable
from itertools import groupby

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.languages import languages_in
from gdb_ext.model.frames import Batch
from gdb_ext.model.image import Program
from gdb_ext.model.profile import TOO_DEEP, Profiling, RawSample
from gdb_ext.model.trace import Trace, Tracer, Unwinder
from gdb_ext.targets.live import ENDED_STATES, LiveProcess

# Libraries are loaded in bursts, so after a change the mappings are watched closely for a while.
_EAGER_ROUNDS = 20
_ROUNDS_BETWEEN_CHECKS = 50
_MAX_OWED = 4  # Samples that a thread may catch up on.


class _CappedTrace(Trace):
    def add_batches(self, batches: Iterable[Batch], stand_in: int = 0) -> None:
        super().add_batches(batches, stand_in)
        if TOO_DEEP in self.problems:
            self.sites.pop()  # Drop the stand-in for unreadable frames: these were only not read.
            self.limit = 0


class Sampler:
    def __init__(self, process: LiveProcess, depth: int, may_hold: bool) -> None:
        """Make a sampler.

        With `may_hold`, the process waits while its files are indexed, so that none of its time is
        missed.
        """
        self.has_ended = False
        self.cost = 0.0  # The processor time that the last round spent on its slowest thread.
        self.languages: dict[str, Profiling] = {}  # By name, for each one that has been seen.
        self._process = process
        self._depth = depth
        self._may_hold = may_hold
        self._program = Program([])
        self._unwinders: list[Unwinder] = []
        self._charged: dict[int, float] = {}
        self._rounds = self._changed_at = 0
        self._is_stale = True
        if not may_hold:
            self._refresh()

    def take(self, seconds: float) -> list[RawSample]:
        """Sample each running thread, for an interval of `seconds`.

        Sleeping threads are left alone.
        """
        process = self._process
        process.release()
        self._rounds += 1
        is_settling = self._rounds - self._changed_at <= _EAGER_ROUNDS
        self._is_stale |= is_settling or self._rounds % _ROUNDS_BETWEEN_CHECKS == 0
        self.has_ended, self.cost = True, 0.0
        samples = []
        for thread in process.threads():
            state = process.state(thread)
            self.has_ended &= state in ENDED_STATES
            if state != "R" or not self._has_earned(thread, seconds):
                continue
            if self._is_stale and not (self._may_hold and process.has_remapped()):
                self._refresh()
            # The collector waits for a paused thread, so the others need not be paused too.
            start = time.thread_time()
            with process.paused([thread]) as stopped:
                trace = self._trace(stopped[thread]) if thread in stopped else None
            self.cost = max(self.cost, time.thread_time() - start)
            if trace:
                samples.append(self._sample(trace))
        return samples

    def _has_earned(self, thread: int, seconds: float) -> bool:
        """Return whether a thread has used enough processor time to be due a sample.

        The kernel also calls a thread running while it waits for a processor, as a ticker often
        does.
        """
        used = self._process.processor_seconds(thread)
        if used is None:
            return True
        charged = max(self._charged.get(thread, used), used - _MAX_OWED * seconds)
        has_earned = used - charged > seconds / 2
        self._charged[thread] = charged + seconds if has_earned else charged
        return has_earned

    def _trace(self, registers: Registers) -> Trace:
        self._is_stale |= self._program.mapping_at(registers[NATIVE.pc]) is None
        if self._is_stale and self._may_hold:
            self._refresh()
        trace = _CappedTrace(self._depth)
        Tracer(self._program, self._unwinders, self._process.memory()).extend(
            trace, registers, True
        )
        return trace

    def _sample(self, trace: Trace) -> RawSample:
        self._is_stale |= self._program.mapping_at(trace.sites[-1].address) is None
        # Recursion would otherwise make a different sample of every depth.
        distinct = tuple(site for site, _ in groupby(trace.sites[: self._depth]))
        return RawSample(self._program, distinct, trace.is_cut)

    def _refresh(self) -> None:
        program = self._process.program()
        self._is_stale = False
        if program is not self._program:
            self._program, self._changed_at = program, self._rounds
            self._unwinders = []
            for language in languages_in(program):
                if language.name not in self.languages:
                    self.languages[language.name] = language.profiling(self._depth)
                self._unwinders.append(self.languages[language.name].unwinder(program))
