"""Samples each thread when a clock of its own processor time says so.

The clock signals the thread itself, which therefore stops where it is. The signal is one that the
program ignores, so it does no harm if it reaches the program. A thread that blocks or
handles all such signals, as each one does when it is born, is stopped by us instead. We may be late
for that, so its clock also records the pc.

A signal that the program ignores is dropped only if the thread that it is addressed to is not
traced. Otherwise it can make a system call fail with EINTR. So a thread that is asleep, and could
bring that about, is left untraced until it runs again.
"""

from __future__ import annotations

import contextlib
import math
import os
import random
import resource
import signal
import threading
import time
from collections.abc import Callable

from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError
from gdb_ext.profiler.clock_drift import ClockDrift
from gdb_ext.profiler.followed import Followed
from gdb_ext.profiler.sampler import Sampler, ThreadCopy
from gdb_ext.targets import ptrace
from gdb_ext.targets.backend import native_backend
from gdb_ext.targets.cpu_clock import CpuClock, Lap
from gdb_ext.targets.live import ProcessEndedError
from gdb_ext.targets.pausing.attachment import Attachment, changes
from gdb_ext.targets.pausing.restarts import Restarts
from gdb_ext.targets.pausing.sleepers import IGNORED_BY_DEFAULT
from gdb_ext.targets.procfs import ENDED_STATES, Tasks
from gdb_ext.targets.ptrace import EXEC_EVENT, STOP_EVENT, Exit, Stop

# If a thread ignores no signal, its clock sends this one to the profiler, which then stops it.
_WAKES_US = signal.SIGRTMIN
SIGNALS: set[int] = {signal.SIGCHLD, _WAKES_US}  # The caller blocks these.
_JITTER = 0.3  # Keeps samples from falling into step with the program's own rhythm.
_REVIEW_SECONDS = 0.25
_MAX_REVIEW_SHARE = 0.02  # Reviews are spaced out to take at most this share of our time.
_WAKE_NANOSECONDS = 100_000  # How long an untraced thread runs before we hear of it.
_OTHER_DESCRIPTORS = 100  # This many descriptors are kept for files, and not used for clocks.
# Beyond these shares of a thread's time, and of our own, samples are spaced out.
_MAX_PAUSED, _MAX_BUSY = 0.2, 0.8
_SAMPLES_TO_JUDGE = 100  # The spacing is adjusted after this many samples.


class ByCpuClock:
    """Traces all the processes that are sampled, from one thread."""

    def __init__(self, followed: Followed, rate: float) -> None:
        self._followed = followed
        self._rate = rate
        self._processes: dict[Sampler, _TracedProcess] = {}
        self._must_reattach = False

    def run(self, wait: Callable[[float, set[int]], int | None]) -> None:
        """Sample until `wait`, which returns a signal or zero, returns None instead.

        This also returns when files must be indexed, so that no process need wait for that.
        """
        if not self._followed.may_hold:
            for sampler in list(self._followed.samplers):
                with self._followed.minding(sampler):
                    sampler.refresh()
        self._must_reattach = True
        while self._must_reattach:
            self._must_reattach = False
            with ptrace.tracer_thread() as trace:
                trace(lambda: self._run(wait))

    def _run(self, wait: Callable[[float, set[int]], int | None]) -> None:
        try:
            while self._review() and (received := wait(_REVIEW_SECONDS, SIGNALS)) is not None:
                if received == _WAKES_US:
                    for sampler, process in self._processes.items():
                        with self._followed.minding(sampler):
                            process.heed_clocks()
                self._serve()
            self._serve()  # A thread left in a stop would not have its system call restarted.
        finally:
            for process in self._processes.values():
                process.forget_tracing()

    def _review(self) -> bool:
        """Take up new processes, and review those that are due. Return whether to stay attached."""
        samplers = self._followed.samplers
        for sampler in self._processes.keys() - samplers:
            process = self._processes.pop(sampler)
            self._must_reattach |= process.is_left_traced()
            process.forget_tracing()
        for sampler in list(samplers):
            if sampler not in self._processes:
                self._processes[sampler] = _TracedProcess(sampler, self._rate)
            process = self._processes[sampler]
            with self._followed.minding(sampler):
                if not process.review_if_due():
                    self._must_reattach |= process.must_reattach
                    return False
        return not self._must_reattach

    def _serve(self) -> None:
        """Sample the stopped threads. All of them are resumed before any sample is decoded."""
        for change in changes():
            sampler = self._owner_of(change.thread)
            if sampler and isinstance(change, Stop):
                with self._followed.minding(sampler):
                    self._processes[sampler].serve(change)
            elif sampler and isinstance(change, Exit):
                self._processes[sampler].note_exit(change)
            elif isinstance(change, Stop):
                ptrace.detach(change)  # This clone is a process of its own, and not a thread.
            elif change.thread == self._followed.first.process.pid:
                self._followed.first.process.note_exits({change.thread: change.status})
        for sampler, process in reversed(self._processes.items()):
            with self._followed.minding(sampler):
                process.finish_serving()

    def _owner_of(self, thread: int) -> Sampler | None:
        for sampler, process in self._processes.items():
            if process.knows(thread):
                return sampler
        group = Tasks(thread).status(thread, "Tgid")
        return next((found for found in self._processes if str(found.process.pid) == group), None)


class _TracedProcess:
    """The clocks of one process's threads. Call its methods in the tracer's thread."""

    def __init__(self, sampler: Sampler, rate: float) -> None:
        self._sampler = sampler
        self._process = sampler.process
        self._interval = 1e9 / rate  # In nanoseconds.
        self._weight = 1  # How many intervals one sample stands for.
        self._tasks, self._sleepers = self._process.tasks, self._process.sleepers
        self._attachment = Attachment(Restarts(self._tasks, self._sleepers))
        self._registers = ptrace.RegisterReader()
        self._traced: set[int] = set()
        self._untraced: dict[int, CpuClock] = {}  # By thread, a clock that says when it runs.
        self.must_reattach = False
        self._review_at = 0.0
        self._copies: list[ThreadCopy] = []  # Samples yet to be decoded.
        self._ended: set[int] = set()
        self._used: dict[int, float | None] = {}  # Each thread's processor time at the last review.
        self._max_clocks = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _OTHER_DESCRIPTORS
        self._clocks: dict[int, CpuClock] = {}
        self._labels: dict[int, str] = {}  # What each OS thread last ran, for its kernel time.
        self._drifts: dict[int, ClockDrift] = {}
        self._interrupted: set[int] = set()
        self._pauses: list[float] = []
        self._since = time.monotonic(), time.process_time()

    def knows(self, thread: int) -> bool:
        return thread in self._traced or thread in self._clocks

    def is_left_traced(self) -> bool:
        return any(self._tasks.state(thread) not in ENDED_STATES for thread in self._traced)

    def forget_tracing(self) -> None:
        """Forget all that ends with the tracer's thread. A clock would run on without samples."""
        for thread in list(self._clocks):
            self._drop(thread)
        for clock in self._untraced.values():
            clock.close()
        for known in (self._untraced, self._traced, self._interrupted, self._used):
            known.clear()
        self._review_at, self.must_reattach = 0.0, False

    def review_if_due(self) -> bool:
        """Return whether to stay attached."""
        is_behind = self._sampler.is_stale and not self._sampler.may_hold
        if not is_behind and time.monotonic() < self._review_at:
            return True
        start = time.thread_time()
        stays = self._review()
        cost = time.thread_time() - start
        self._review_at = time.monotonic() + max(_REVIEW_SECONDS, cost / _MAX_REVIEW_SHARE)
        return stays

    def heed_clocks(self) -> None:
        """Act on the clocks that signal us, instead of their threads."""
        self._attach_woken()
        self._interrupt_overdue()

    def _review(self) -> bool:
        """Look for new threads, signal handlers and files. Returns whether to stay attached."""
        process, sampler, tasks = self._process, self._sampler, self._tasks
        threads = tasks.ids()
        if all(tasks.state(thread) in ENDED_STATES for thread in threads):
            raise ProcessEndedError(process.pid)
        spared = set(filter(self._sleepers.is_addressee, self._sleepers.spared_among(threads)))
        if spared & self._traced:  # We can leave a sleeping thread only by leaving them all.
            self.must_reattach = True
            return False
        # The main thread comes last, as tracing it lets ignored signals wake the others.
        for thread in reversed(threads):
            if thread not in spared or not self._watch(thread):
                self._seize(thread)
        before, self._used = self._used, {}
        for thread in threads:
            self._used[thread] = tasks.processor_seconds(thread)
        active = [
            thread
            for thread in threads
            if not self._used[thread] or self._used[thread] != before.get(thread)
        ]
        idle = self._clocks.keys() - active
        for thread in sorted(active, key=lambda thread: -(self._used[thread] or 0)):
            if thread not in self._clocks and idle and not self._has_room():
                self._drop(idle.pop())
            self._arm_clock(thread)
            if thread in self._drifts:
                self._drifts[thread].compare()
        sampler.is_stale = process.has_remapped()
        return sampler.may_hold or not sampler.is_stale

    def _has_room(self) -> bool:
        return len(self._clocks) + len(self._untraced) < self._max_clocks

    def _watch(self, thread: int) -> bool:
        """Arrange to hear when an untraced thread runs. Returns whether that could be done."""
        if thread not in self._untraced:
            with contextlib.suppress(OSError):
                clock = self._untraced[thread] = CpuClock(thread, _WAKE_NANOSECONDS)
                clock.send(_WAKES_US, threading.get_native_id())
        return thread in self._untraced

    def _attach_woken(self) -> None:
        for thread, clock in list(self._untraced.items()):
            if clock.is_due():
                self._seize(thread)

    def _seize(self, thread: int) -> None:
        if clock := self._untraced.pop(thread, None):
            clock.close()
        if thread in self._traced:
            return
        try:
            self._attachment.seize(thread)
        except OSError as error:
            if self._tasks.state(thread) in ENDED_STATES:
                return
            if self._process.tracer_of(thread) != os.getpid():
                raise self._process.refusal(thread, error) from None
        self._traced.add(thread)

    def _arm_clock(self, thread: int) -> None:
        """See that a thread has a clock, if there is room, and that its signal is a free one."""
        if thread not in self._clocks:
            if not self._has_room():
                return
            try:
                # The first sample may fall at any time, so that a short life has its fair chance.
                first = max(int(self._period() * random.random()), _WAKE_NANOSECONDS)
                self._clocks[thread] = CpuClock(thread, first)
            except ProcessLookupError:
                return
            except OSError as error:
                raise InspectError(f"cannot time thread {thread}: {error.strerror}") from None
            self._drifts[thread] = ClockDrift(self._tasks, thread, self._clocks[thread])
        clock = self._clocks[thread]
        with contextlib.suppress(ProcessLookupError):
            if not (free := self._sleepers.free_signal(thread)):
                clock.record_pcs()
                clock.send(_WAKES_US, threading.get_native_id())
            elif clock.receiver in (0, thread) or not clock.is_due():
                clock.send(free, thread)
                clock.stop_recording()

    def _period(self) -> int:
        return int(self._weight * self._interval * random.uniform(1 - _JITTER, 1 + _JITTER))

    def _drop(self, thread: int) -> None:
        """Close a thread's clock, and count the time that no sample has covered."""
        drift = self._drifts.pop(thread)
        drift.compare()
        lap = self._clocks.pop(thread).close()
        due = 1 + int(lap.overrun // (self._weight * self._interval))
        self._add_missed(thread, lap, max(due, bool(lap.pcs)))
        label = self._labels.pop(thread, "")
        self._sampler.add_kernel_time(int(drift.uncounted / self._interval), label)

    def _add_missed(self, thread: int, lap: Lap, samples: int) -> None:
        """Count samples that were due without a stop: at a recorded pc, or else in the kernel."""
        label = self._labels.get(thread, "")
        for _ in range(samples):
            period = random.randrange(max(lap.periods, len(lap.pcs), 1))
            if period < len(lap.pcs):
                self._sampler.add_pc(lap.pcs[period], self._weight, label)
            else:
                self._sampler.add_kernel_time(self._weight, label)

    def _interrupt_overdue(self) -> None:
        """Stop the threads that are due a sample, and whose clocks signal us instead of them."""
        for thread, clock in self._clocks.items():
            if clock.receiver != thread and thread not in self._interrupted and clock.is_due():
                call = self._sleepers.call_of(thread)
                if thread not in self._traced or (call and self._sleepers.is_at_risk(thread, call)):
                    continue
                self._interrupted.add(thread)
                ptrace.interrupt(thread)

    def serve(self, stop: Stop) -> None:
        if copy := self._copy_and_resume(stop):
            self._copies.append(copy)

    def note_exit(self, change: Exit) -> None:
        if change.thread == self._process.pid:
            self._process.note_exits({change.thread: change.status})
        self._ended.add(change.thread)

    def finish_serving(self) -> None:
        """Decode the samples that `serve` has copied, and drop the threads that have ended."""
        while self._copies:
            copy = self._copies.pop()
            self._labels[copy.thread] = self._sampler.decode(copy)
        for thread in self._clocks.keys() & self._ended:
            self._drop(thread)
            self._sampler.forget(thread)
        self._traced -= self._ended
        if self._process.pid in self._ended:
            raise ProcessEndedError(self._process.pid)
        self._ended.clear()
        if len(self._pauses) >= _SAMPLES_TO_JUDGE:
            self._pace()

    def _copy_and_resume(self, stop: Stop) -> ThreadCopy | None:
        """Resume a stopped thread. If it stopped for a sample, return what was copied from it."""
        start, thread, clock = time.monotonic(), stop.thread, self._clocks.get(stop.thread)
        sender = -1
        if stop.signal in IGNORED_BY_DEFAULT:
            sender = self._attachment.descriptor_behind(stop)
        is_tick = clock is not None and sender == clock.descriptor
        is_asked = stop.event == STOP_EVENT and thread in self._interrupted
        self._interrupted.discard(thread)  # Any stop answers an interrupt.
        is_in_call = True
        try:
            if clock is None:
                self._traced.add(thread)
                self._arm_clock(thread)
            elif stop.event == EXEC_EVENT:
                self._sampler.is_stale = True
            elif (is_tick or is_asked) and (registers := self._registers.read(thread)):
                is_in_call = native_backend().current_call(registers, self._sleepers.read) >= 0
                lap = clock.restart(self._period())
                has_moved_on = is_in_call and lap.pcs[-1:] not in ([], [registers[NATIVE.pc]])
                if is_asked:
                    self._arm_clock(thread)  # A new thread has unblocked its signals by now.
                if not self._account_for(thread, lap, is_asked, has_moved_on):
                    return None
                copy = self._sampler.copy(thread, registers, self._weight)
                self._pauses.append(time.monotonic() - start)
                return copy
        finally:
            if is_tick and not is_in_call:
                ptrace.request(ptrace.CONT, thread, None, 0)
            else:
                self._attachment.resume(stop, is_ours=is_tick)
        return None

    def _account_for(self, thread: int, lap: Lap, is_asked: bool, has_moved_on: bool) -> bool:
        """Count the periods that ended without a stop. Return whether this stop stands for one."""
        period = self._weight * self._interval
        overrun: float = max(lap.overrun, 0)
        if overrun > period / 2:
            overrun -= self._drifts[thread].take_stolen(lap.overrun)
        if not is_asked:
            self._add_missed(thread, lap, round(overrun / period))
            return True
        # We came some time after the period's end, and the part of a period since then counts too.
        missed = int(overrun / period + random.random())
        if has_moved_on:  # A thread that waits in a call would otherwise draw the samples to it.
            self._add_missed(thread, lap, missed + 1)
            return False
        self._add_missed(thread, lap, missed)
        return True

    def _pace(self) -> None:
        """Space samples out, or bring them closer again, by what the recent ones cost."""
        now, used = time.monotonic(), time.process_time()
        then, used_then = self._since
        busy = (used - used_then) / (now - then)
        median_pause = sorted(self._pauses)[len(self._pauses) // 2]
        paused = median_pause * 1e9 / self._interval / self._weight
        overload = max(busy / _MAX_BUSY, paused / _MAX_PAUSED)
        self._weight = max(math.ceil(self._weight * overload), 1)
        self._since, self._pauses = (now, used), []
