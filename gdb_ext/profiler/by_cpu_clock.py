"""Samples each thread when a clock of its own processor time says so.

The clock signals the thread itself, which therefore stops where it is. The signal is one that the
program ignores, so it does no harm if it arrives after all.
"""

from __future__ import annotations

import contextlib
import math
import random
import signal
import threading
import time
from collections.abc import Callable

from gdb_ext.errors import InspectError
from gdb_ext.profiler.sampler import Copy, Sampler
from gdb_ext.targets.attachment import EXEC_EVENT, STOP_EVENT, Attachment, Stop, while_attached
from gdb_ext.targets.cpu_clock import CpuClock
from gdb_ext.targets.live import ENDED_STATES, ProcessEndedError
from gdb_ext.targets.ptrace import registers_of

_IGNORED_BY_DEFAULT = (signal.SIGURG, signal.SIGWINCH)
# A thread that has a use for both is stopped by us, a moment after we get this.
_WAKES_US = signal.SIGRTMIN
SIGNALS: set[int] = {signal.SIGCHLD, _WAKES_US}  # The caller blocks these.
_JITTER = 0.3  # Keeps samples from falling into step with the program's own rhythm.
_REVIEW_SECONDS = 0.25
# Beyond these shares of a thread's time, and of our own, samples are spaced out.
_MAX_PAUSED, _MAX_BUSY = 0.2, 0.8
_SAMPLES_TO_JUDGE = 100


class ByCpuClock:
    def __init__(self, sampler: Sampler, rate: float) -> None:
        self._sampler = sampler
        self._process = sampler.process
        self._interval = 1e9 / rate
        self._weight = 1
        self._attachment = Attachment()
        self._clocks: dict[int, CpuClock] = {}
        self._labels: dict[int, str] = {}  # What each OS thread last ran, for its kernel time.
        # How far the scheduler's count was ahead of each clock: at first, and most recently.
        self._leads: dict[int, tuple[float, float]] = {}
        self._interrupted: set[int] = set()
        self._pauses: list[float] = []
        self._since = time.monotonic(), time.process_time()

    def run(self, wait: Callable[[float, set[int]], int | None]) -> None:
        """Sample until `wait`, which returns a signal or zero, returns None instead.

        It also returns when files must be indexed, so that the process need not wait for that.
        """
        if not self._sampler.may_hold:
            self._sampler.refresh()
        try:
            while_attached(lambda: self._run(wait))
        finally:
            self._process.note_exits(self._attachment.exit_statuses)

    def _run(self, wait: Callable[[float, set[int]], int | None]) -> None:
        review_at = 0.0
        try:
            while True:
                is_behind = self._sampler.is_stale and not self._sampler.may_hold
                if is_behind or time.monotonic() >= review_at:
                    if not self._review():
                        return
                    review_at = time.monotonic() + _REVIEW_SECONDS
                if (received := wait(_REVIEW_SECONDS, SIGNALS)) is None:
                    return
                if received == _WAKES_US:
                    self._interrupt_overdue()
                self._serve()
        finally:
            for thread in list(self._clocks):
                self._drop(thread)

    def _review(self) -> bool:
        """Look for new threads, signal handlers and files. Returns whether to stay attached."""
        process, sampler = self._process, self._sampler
        living = [each for each in process.threads() if process.state(each) not in ENDED_STATES]
        if not living:
            raise ProcessEndedError(process.pid)
        for thread in living:
            if thread not in self._clocks:
                self._seize(thread)
            self._aim(thread)
            self._note_lead(thread)
        sampler.is_stale = process.has_remapped()
        return sampler.may_hold or not sampler.is_stale

    def _seize(self, thread: int) -> None:
        try:
            self._attachment.seize(thread)
        except OSError as error:
            is_ours = self._process.is_traced_by(thread, threading.get_native_id())
            if not is_ours and self._process.state(thread) not in ENDED_STATES:
                raise self._process.refusal(thread, error) from None

    def _aim(self, thread: int) -> None:
        """See that a thread has a clock, and that this sends a signal that is free."""
        if thread not in self._clocks:
            try:
                self._clocks[thread] = CpuClock(thread, self._period())
            except ProcessLookupError:
                return
            except OSError as error:
                raise InspectError(f"cannot time thread {thread}: {error.strerror}") from None
        in_use = self._process.signals_in_use(thread)
        free = next((each for each in _IGNORED_BY_DEFAULT if each not in in_use), None)
        with contextlib.suppress(ProcessLookupError):
            self._clocks[thread].send(
                *((free, thread) if free else (_WAKES_US, threading.get_native_id()))
            )

    def _period(self) -> int:
        return int(self._weight * self._interval * random.uniform(1 - _JITTER, 1 + _JITTER))

    def _note_lead(self, thread: int) -> None:
        """A clock misses part of each switch of threads, which adds up if the bursts are short."""
        if thread in self._clocks and (used := self._process.processor_seconds(thread)):
            lead = used * 1e9 - self._clocks[thread].nanoseconds()
            self._leads[thread] = self._leads.get(thread, (lead,))[0], lead

    def _drop(self, thread: int) -> None:
        first, last = self._leads.pop(thread, (0, 0))
        samples = int(self._clocks.pop(thread).close()) * self._weight
        samples += int(max(last - first, 0) / self._interval)
        self._sampler.add_kernel_time(samples, self._labels.pop(thread, ""))

    def _interrupt_overdue(self) -> None:
        for thread, clock in self._clocks.items():
            if clock.receiver != thread and thread not in self._interrupted and clock.is_due():
                self._interrupted.add(thread)
                self._attachment.interrupt(thread)

    def _serve(self) -> None:
        """Let every stopped thread go on before anything is decoded."""
        copies = [(stop.thread, self._copy_and_resume(stop)) for stop in self._attachment.stops()]
        for thread, copy in copies:
            if copy:
                self._labels[thread] = self._sampler.decode(copy)
        for thread in self._clocks.keys() & self._attachment.exit_statuses.keys():
            self._drop(thread)
        if self._process.pid in self._attachment.exit_statuses:
            raise ProcessEndedError(self._process.pid)
        self._attachment.exit_statuses.clear()
        if len(self._pauses) >= _SAMPLES_TO_JUDGE:
            self._pace()

    def _copy_and_resume(self, stop: Stop) -> Copy | None:
        start, thread, clock = time.monotonic(), stop.thread, self._clocks.get(stop.thread)
        if clock is None and thread not in self._process.threads():
            self._attachment.leave(stop)  # It was cloned, but is a process of its own.
            return None
        sender = (
            self._attachment.descriptor_behind(stop) if stop.signal in _IGNORED_BY_DEFAULT else -1
        )
        is_tick = clock is not None and sender == clock.descriptor
        is_asked = stop.event == STOP_EVENT and thread in self._interrupted
        self._interrupted.discard(thread)  # Any stop answers an interrupt.
        try:
            if clock is None:
                self._aim(thread)
            elif stop.event == EXEC_EVENT:
                self._sampler.is_stale = True
            elif (is_tick or is_asked) and (registers := registers_of(thread)):
                weight = self._weight
                # The periods that ended in the kernel sent no signal.
                missed = round(clock.restart(self._period())) - 1
                self._sampler.add_kernel_time(missed * weight, self._labels.get(thread, ""))
                copy = self._sampler.copy(registers, weight)
                self._pauses.append(time.monotonic() - start)
                return copy
        finally:
            self._attachment.resume(stop, is_ours=is_tick)
        return None

    def _pace(self) -> None:
        now = time.monotonic(), time.process_time()
        busy = (now[1] - self._since[1]) / (now[0] - self._since[0])
        paused = sorted(self._pauses)[len(self._pauses) // 2] * 1e9 / self._interval / self._weight
        self._weight = max(math.ceil(self._weight * max(busy / _MAX_BUSY, paused / _MAX_PAUSED)), 1)
        self._since, self._pauses = now, []
