"""Restarts a system call that has returned EINTR only because its thread is traced.

A call fails so when we interrupt a thread as it enters the call, and when a signal that the program
ignores wakes it, which it would not do untraced.
"""

from __future__ import annotations

import errno
import signal
import time

from gdb_ext.targets import ptrace
from gdb_ext.targets.backend import call_result, native_backend
from gdb_ext.targets.pausing.sleepers import IGNORED_BY_DEFAULT, Sleep, Sleepers
from gdb_ext.targets.pausing.system_calls import Risk
from gdb_ext.targets.procfs import Tasks
from gdb_ext.targets.ptrace import Stop

# ERESTARTNOHAND in linux/errno.h. The kernel then makes the call again, unless a signal handler
# runs first: in that case the call returns EINTR, as it should.
_RESTART_UNLESS_HANDLED = -514
# The results of a call that has not finished. A thread that is entering one has ENOSYS.
_UNFINISHED = (-errno.ENOSYS, -errno.EINTR, _RESTART_UNLESS_HANDLED)
_IGNORED_UNLESS_HANDLED = (*IGNORED_BY_DEFAULT, signal.SIGCHLD, signal.SIGCONT)
_REENTRY_SECONDS = 0.1


class Restarts:
    def __init__(self, tasks: Tasks, sleepers: Sleepers) -> None:
        self._tasks = tasks
        self._sleepers = sleepers
        # The calls that will start their timeouts afresh, by thread.
        self._postponed: dict[int, Sleep] = {}

    def repair(self, stop: Stop) -> None:
        """See that a stopped thread's call is made again, or times out if it is overdue."""
        self._postponed.pop(stop.thread, None)
        if not self._is_broken(stop):
            return
        sleep = self._sleepers.last_sleep_of(stop.thread)
        # The stop is one switch. Any more, and the thread has been in another call since.
        if sleep and self._tasks.switches(stop.thread) == sleep.switches + 1:
            self._restart(stop, sleep)
        else:
            _set_to_restart(stop)

    def reenter(self, stop: Stop) -> bool:
        """Follow a repaired thread back into a call with a timeout, so that its age stays known.

        Return whether the thread was resumed. It may have stopped again since, for another reason.
        """
        sleep = self._postponed.pop(stop.thread, None)
        if sleep is None or not self._is_harmless(stop):
            return False
        thread, deadline = stop.thread, time.monotonic() + _REENTRY_SECONDS
        ptrace.run_to_call(thread)
        while time.monotonic() < deadline:
            next_stop = ptrace.stop_of(thread)
            if next_stop is None:
                if self._sleepers.call_of(thread) and self._tasks.state(thread) == "S":
                    self._sleepers.note_restart(thread, sleep)
                    break
                time.sleep(ptrace.POLL_SECONDS)
                continue
            registers = ptrace.registers_of(thread)
            is_in_call = bool(registers) and call_result(registers) in _UNFINISHED
            if not is_in_call or not self._is_harmless(next_stop):
                break
            if self._is_broken(next_stop):
                self._restart(next_stop, sleep)
            ptrace.run_to_call(thread)
        self._postponed.pop(thread, None)
        return True

    def _restart(self, stop: Stop, sleep: Sleep) -> None:
        if time.monotonic() - sleep.since >= sleep.cost.timeout and self._is_harmless(stop):
            _set_result(stop.thread, sleep.cost.timed_out)
            return
        _set_to_restart(stop)
        if sleep.cost.risk is Risk.TIMEOUT:
            self._postponed[stop.thread] = sleep

    def _is_broken(self, stop: Stop) -> bool:
        """Return whether tracing has made a stopped thread's call fail with EINTR."""
        if stop.signal in ptrace.STOP_SIGNALS:  # A stop signal gives EINTR without us too.
            return False
        registers = ptrace.registers_of(stop.thread)
        if not registers or call_result(registers) != -errno.EINTR:
            return False
        # Only the calls that we know are safe to repeat: `close`, for one, is not.
        backend = native_backend()
        return backend.current_call(registers) in backend.blocking_calls

    def _is_harmless(self, stop: Stop) -> bool:
        """Return whether nothing comes of a stop: it has no signal, or one that is ignored."""
        if stop.signal in ptrace.STOP_SIGNALS:
            return False
        if not stop.delivered:
            return True
        if stop.signal in _IGNORED_UNLESS_HANDLED:
            return stop.signal not in self._tasks.signals(stop.thread, "Cgt")
        return stop.signal in self._tasks.signals(stop.thread, "Ign")


def _set_result(thread: int, result: int) -> None:
    if registers := ptrace.registers_of(thread):
        ptrace.set_registers(thread, {**registers, native_backend().result_register: result})


def _set_to_restart(stop: Stop) -> None:
    _set_result(stop.thread, _RESTART_UNLESS_HANDLED)
    if stop.is_at_call:
        # The kernel restarts a call only on its way to a signal, and another thread may take that.
        ptrace.interrupt(stop.thread)
