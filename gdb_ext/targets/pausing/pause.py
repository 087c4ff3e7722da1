"""Pauses the threads of a process, in such a way that no system call comes out differently.

A thread that sleeps in a call which a stop would spoil is left asleep, and its registers are the
few that /proc gives. Such a thread may wake, so a reader calls `catch_up` to learn whether it has.
"""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Collection

from gdb_ext.arch.architecture import Registers
from gdb_ext.targets import ptrace
from gdb_ext.targets.cpu_clock import CpuClock
from gdb_ext.targets.pausing.restarts import Restarts
from gdb_ext.targets.pausing.sleepers import Sleep, Sleepers
from gdb_ext.targets.pausing.system_calls import RESUMED, Risk
from gdb_ext.targets.procfs import ENDED_STATES, Tasks
from gdb_ext.targets.ptrace import Stop

_STOP_SECONDS = 2.0  # How long a thread in uninterruptible sleep is waited for.
_TRANSFER_SECONDS = 0.05  # How long a thread that may be in a transfer is given to go to sleep.
_RECHECK_SECONDS = 0.0005
_CLOCK_NANOSECONDS = 20_000  # The period of the clock that stops a thread in user mode.


class Pause:
    """One pause of a process. Call its methods in a `tracer_thread`, with SIGCHLD blocked."""

    def __init__(
        self, tasks: Tasks, sleepers: Sleepers, refusal: Callable[[int, OSError], Exception]
    ) -> None:
        self.registers: dict[int, Registers] = {}
        self.unstopped: set[int] = set()  # The threads that did not stop in time.
        self.woken: set[int] = set()  # The threads that the last `catch_up` found to have run.
        self.exit_statuses: dict[int, int] = {}  # Of the threads that ended during the pause.
        self.is_group_stopped = False  # Whether a signal such as SIGSTOP had stopped the process.
        self._tasks = tasks
        self._sleepers = sleepers
        self._restarts = Restarts(tasks, sleepers)
        self._refusal = refusal
        self._asked: set[int] = set()
        self._traced: set[int] = set()
        self._interrupted: set[int] = set()
        self._stops: dict[int, Stop] = {}
        self._asleep: dict[int, Sleep] = {}
        self._clocks: dict[int, CpuClock | None] = {}

    def hold(self, only: Collection[int] | None = None) -> None:
        """Pause every thread, or `only` some."""
        if only is not None and any(map(self._sleepers.is_addressee, only)):
            calls = {thread: self._sleepers.call_of(thread) for thread in self._tasks.ids()}
            self._seize(
                [thread for thread, call in calls.items() if call and call.name not in RESUMED]
            )
        # A thread that has yet to stop may start another.
        while fresh := set(self._tasks.ids() if only is None else only) - self._asked:
            self._asked |= fresh
            spared = self._sleepers.spared_among(fresh)
            self._asleep.update(spared)
            self._stop(fresh - spared.keys())
        self._read_registers()

    def catch_up(self) -> None:
        """Stop the sleepers that have woken, and note them in `woken`."""
        self.woken = {thread for thread in self._asleep if self._has_woken(thread)}
        if self.woken:
            for thread in self.woken:
                del self._asleep[thread]
            self._stop(self.woken)
            self.hold()

    def release(self) -> None:
        """Let every stopped thread go on. The rest are let go when the tracer's thread ends."""
        for clock in filter(None, self._clocks.values()):
            clock.close()
        sleepers = self._traced - self._stops.keys() - self.unstopped
        # A signal that has woken a sleeper must reach it before another thread can take it.
        self._await_rest(sleepers)
        killed = set()
        while self._stops:
            for stop in sorted(self._stops.values()):
                del self._stops[stop.thread]
                if self._restarts.reenter(stop):
                    sleepers.add(stop.thread)
                elif not ptrace.detach(stop):
                    killed.add(stop.thread)
            self._await_rest(sleepers)
        # A thread that dies while stopped keeps its process from ending until it is collected.
        self._wait(killed, _STOP_SECONDS, lambda thread, waited: False)

    def _seize(self, threads: Collection[int]) -> None:
        if self._asleep and any(map(self._sleepers.is_addressee, threads)):
            threads = [*self._asleep, *threads]  # An ignored signal can now wake the sleepers.
        for thread in threads:
            if thread not in self._traced:
                try:
                    ptrace.seize(thread)
                    self._traced.add(thread)
                except OSError as error:
                    if self._tasks.state(thread) not in ENDED_STATES:
                        raise self._refusal(thread, error) from None

    def _stop(self, threads: set[int]) -> None:
        self._seize(threads)
        late = threads & self._traced
        self._wait(late, _STOP_SECONDS, self._urge)
        self.unstopped |= late

    def _wait(self, late: set[int], seconds: float, urge: Callable[[int, float], bool]) -> None:
        """Take from `late` each thread that stops or ends, or for which `urge` returns True."""
        start, is_first_round = time.monotonic(), True
        while late:
            waited = time.monotonic() - start
            late -= {thread for thread in late if self._has_stopped(thread) or urge(thread, waited)}
            if waited >= seconds:
                return
            if late and not is_first_round:
                signal.sigtimedwait([signal.SIGCHLD], _RECHECK_SECONDS)
            is_first_round = False

    def _urge(self, thread: int, waited: float) -> bool:
        """Do what will stop a thread without harm. Return True if it is to be left asleep."""
        if thread in self._interrupted:
            return False
        call = self._sleepers.call_of(thread)
        if call and self._sleepers.is_at_risk(thread, call):
            sleep = self._sleepers.sleep_of(thread)
            if sleep is None:  # The thread has woken already, or is waiting for a device.
                return False
            # This thread was awake a moment ago, so a timeout that starts afresh loses only that.
            if sleep.cost.risk is Risk.RESULT:
                self._asleep[thread] = sleep
                self._stop_in_user_mode(thread)
                return True
        elif call is None:
            if self._stop_in_user_mode(thread):
                return False
            if thread in self._sleepers.transferring and waited < _TRANSFER_SECONDS:
                return False
            self._sleepers.transferring.discard(thread)
        self._interrupted.add(thread)
        ptrace.interrupt(thread)
        return False

    def _stop_in_user_mode(self, thread: int) -> bool:
        """Have a thread stop when it next runs outside the kernel. Return whether it will."""
        if thread not in self._clocks:
            self._clocks[thread] = None
            if number := self._sleepers.free_signal(thread):
                with contextlib.suppress(OSError):  # Such clocks may be refused.
                    clock = self._clocks[thread] = CpuClock(thread, _CLOCK_NANOSECONDS)
                    clock.send(number, thread)
        return self._clocks[thread] is not None

    def _has_stopped(self, thread: int) -> bool:
        """Return whether a traced thread has stopped or ended."""
        if thread in self._stops:
            return True
        try:
            change = ptrace.poll(thread)
        except ChildProcessError:
            return True
        if isinstance(change, Stop):
            self._stops[thread] = change
            if change.event and change.signal in ptrace.STOP_SIGNALS:
                self.is_group_stopped = True
            self._restarts.repair(change)
        elif change:
            self.exit_statuses[thread] = change.status
        return change is not None

    def _has_woken(self, thread: int) -> bool:
        if thread in self._traced and self._has_stopped(thread):
            return True
        before, call = self._asleep[thread], self._sleepers.call_of(thread)
        # A long transfer keeps waking within the kernel. Its clock fires once it leaves the kernel.
        if thread in self._clocks and call in (before.call, None):
            return False
        return call != before.call or self._tasks.switches(thread) != before.switches

    def _await_rest(self, sleepers: set[int]) -> None:
        """Wait until each thread sleeps or has stopped, and drop the stopped ones from the set."""
        self._wait(
            set(sleepers), _TRANSFER_SECONDS, lambda thread, _: self._tasks.state(thread) in "SD"
        )
        sleepers -= self._stops.keys()

    def _read_registers(self) -> None:
        registers = {thread: sleep.call.registers for thread, sleep in self._asleep.items()}
        for thread in self.unstopped:
            if call := self._sleepers.call_of(thread):
                registers[thread] = call.registers
        for thread in self._stops.keys() & self._asked:
            registers[thread] = ptrace.registers_of(thread)
        self.registers.clear()
        for thread in sorted(registers):
            if registers[thread]:  # A thread that has been killed has none.
                self.registers[thread] = registers[thread]
