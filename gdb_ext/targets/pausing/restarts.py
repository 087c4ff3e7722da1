"""Mends a system call that has returned EINTR only because its thread is traced.

That happens when we interrupt a thread as it enters the call, and when a signal that the program
ignores wakes it, which it would not do untraced.
"""

from __future__ import annotations

import errno
import signal
import time

from gdb_ext.targets import ptrace
from gdb_ext.targets.pausing.sleepers import IGNORED_BY_DEFAULT, Sleep, Sleepers
from gdb_ext.targets.pausing.system_calls import Risk
from gdb_ext.targets.procfs import Tasks
from gdb_ext.targets.ptrace import Stop
from gdb_ext.targets.x86_64.system_calls import NAMES, number_of, result_of, set_result

# ERESTARTNOHAND in linux/errno.h. The kernel then makes the call again, unless a signal handler
# runs first: in that case the call returns EINTR, as it should.
_RESTART_UNLESS_HANDLED = -514
_IGNORED_UNLESS_HANDLED = (*IGNORED_BY_DEFAULT, signal.SIGCHLD, signal.SIGCONT)
_REENTRY_SECONDS = 0.1


class Restarts:
    def __init__(self, tasks: Tasks, sleepers: Sleepers) -> None:
        self._tasks = tasks
        self._sleepers = sleepers
        # The calls that will start their timeouts afresh, by thread.
        self._put_off: dict[int, Sleep] = {}

    def mend(self, stop: Stop) -> None:
        """See that a stopped thread's call is made again, or times out if it is overdue."""
        self._put_off.pop(stop.thread, None)
        if not self._is_broken(stop):
            return
        sleep = self._sleepers.last_sleep_of(stop.thread)
        # The stop is one switch. Any more, and the thread has been in another call since.
        if sleep and self._tasks.switches(stop.thread) == sleep.switches + 1:
            self._restart(stop, sleep)
        else:
            _set_to_restart(stop)

    def reenter(self, stop: Stop) -> bool:
        """Follow a mended thread back into a call with a timeout, so that its age stays known.

        Return whether the thread was resumed. It may have stopped again since, for another reason.
        """
        sleep = self._put_off.pop(stop.thread, None)
        if sleep is None or not self._is_passing(stop):
            return False
        thread, deadline = stop.thread, time.monotonic() + _REENTRY_SECONDS
        ptrace.run_to_call(thread)
        while time.monotonic() < deadline:
            if (found := ptrace.stop_of(thread)) is None:
                if self._sleepers.call_of(thread) and self._tasks.state(thread) == "S":
                    self._sleepers.note_restart(thread, sleep)
                    break
                time.sleep(ptrace.POLL_SECONDS)
                continue
            registers = ptrace.registers_of(thread)
            pending = (-errno.ENOSYS, -errno.EINTR, _RESTART_UNLESS_HANDLED)  # The first: on entry.
            if not (registers and result_of(registers) in pending and self._is_passing(found)):
                break
            if self._is_broken(found):
                self._restart(found, sleep)
            ptrace.run_to_call(thread)
        self._put_off.pop(thread, None)
        return True

    def _restart(self, stop: Stop, sleep: Sleep) -> None:
        if time.monotonic() - sleep.since >= sleep.cost.timeout and self._is_passing(stop):
            set_result(stop.thread, sleep.cost.timed_out)
            return
        _set_to_restart(stop)
        if sleep.cost.risk is Risk.TIMEOUT:
            self._put_off[stop.thread] = sleep

    def _is_broken(self, stop: Stop) -> bool:
        if stop.signal in ptrace.STOPPING:  # These give EINTR without us too.
            return False
        registers = ptrace.registers_of(stop.thread)
        # Only the calls that we know are safe to repeat: `close`, for one, is not.
        return (
            bool(registers)
            and number_of(registers) in NAMES
            and result_of(registers) == -errno.EINTR
        )

    def _is_passing(self, stop: Stop) -> bool:
        """Return whether nothing comes of a stop: it has no signal, or one that is ignored."""
        if stop.signal in ptrace.STOPPING:
            return False
        if not stop.delivered:
            return True
        if stop.signal in _IGNORED_UNLESS_HANDLED:
            return stop.signal not in self._tasks.signals(stop.thread, "Cgt")
        return stop.signal in self._tasks.signals(stop.thread, "Ign")


def _set_to_restart(stop: Stop) -> None:
    set_result(stop.thread, _RESTART_UNLESS_HANDLED)
    if stop.is_at_call:
        # The kernel restarts a call only on its way to a signal, and another thread may take that.
        ptrace.interrupt(stop.thread)
