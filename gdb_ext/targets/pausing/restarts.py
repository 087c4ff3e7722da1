"""Restarts a system call that has returned EINTR only because its thread is traced.

A call fails so when we interrupt a thread as it enters the call, and when a signal that the program
ignores wakes it, which it would not do untraced.
"""

from __future__ import annotations

import errno
import signal
import time

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.targets import ptrace
from gdb_ext.targets.backend import RESTART_UNLESS_HANDLED, native_backend
from gdb_ext.targets.pausing.sleepers import IGNORED_BY_DEFAULT, Sleep, Sleepers
from gdb_ext.targets.pausing.system_calls import Risk
from gdb_ext.targets.procfs import Tasks
from gdb_ext.targets.ptrace import Stop

# The results of a call that has not finished. A thread that is entering one has ENOSYS.
_UNFINISHED = (-errno.ENOSYS, -errno.EINTR, RESTART_UNLESS_HANDLED)
_IGNORED_UNLESS_HANDLED = (*IGNORED_BY_DEFAULT, signal.SIGCHLD, signal.SIGCONT)
_REENTRY_SECONDS = 0.1


class Restarts:
    def __init__(self, tasks: Tasks, sleepers: Sleepers) -> None:
        self._tasks = tasks
        self._sleepers = sleepers
        # The calls that will start their timeouts afresh, by thread.
        self._postponed: dict[int, Sleep] = {}
        # The threads whose pc we have set back, each with the registers that gave it EINTR.
        self._rewound: dict[int, Registers] = {}

    def repair(self, stop: Stop) -> None:
        """See that a stopped thread's call is made again, or times out if it is overdue."""
        self._postponed.pop(stop.thread, None)
        self._rewound.pop(stop.thread, None)
        if not self._is_broken(stop):
            return
        sleep = self._sleepers.last_sleep_of(stop.thread)
        # The stop is one switch. Any more, and the thread has been in another call since.
        if sleep and self._tasks.switches(stop.thread) == sleep.switches + 1:
            self._restart(stop, sleep)
        else:
            self._restart(stop, None)

    def reenter(self, stop: Stop) -> bool:
        """Follow a repaired thread back into a call with a timeout, so that its age stays known.

        A thread whose pc was set back is followed too, in case a signal's handler comes first.
        Return whether the thread was resumed. It may have stopped again since, for another reason.
        """
        sleep = self._postponed.pop(stop.thread, None)
        if (sleep is None and stop.thread not in self._rewound) or not self._is_harmless(stop):
            return False
        thread, deadline = stop.thread, time.monotonic() + _REENTRY_SECONDS
        ptrace.run_to_call(thread)
        while time.monotonic() < deadline:
            next_stop = ptrace.stop_of(thread)
            if next_stop is None:
                if self._sleepers.call_of(thread) and self._tasks.state(thread) == "S":
                    if sleep:
                        self._sleepers.note_restart(thread, sleep)
                    break
                time.sleep(ptrace.POLL_SECONDS)
                continue
            self._settle_rewind(next_stop)
            registers = ptrace.registers_of(thread)
            is_in_call = bool(registers) and self._result(registers) in _UNFINISHED
            if not is_in_call or not self._is_harmless(next_stop):
                break
            if self._is_broken(next_stop):
                self._restart(next_stop, sleep)
            ptrace.run_to_call(thread)
        self._postponed.pop(thread, None)
        self._rewound.pop(thread, None)  # The thread runs unseen from here on.
        return True

    def _restart(self, stop: Stop, sleep: Sleep | None) -> None:
        if sleep is None:
            self._set_to_restart(stop, None)
        elif time.monotonic() - sleep.since >= sleep.cost.timeout and self._is_harmless(stop):
            _set_result(stop.thread, sleep.cost.timed_out)
        else:
            self._set_to_restart(stop, sleep.call.arguments[0])
            if sleep.cost.risk is Risk.TIMEOUT:
                self._postponed[stop.thread] = sleep

    def _set_to_restart(self, stop: Stop, first_argument: int | None) -> None:
        thread, read = stop.thread, self._sleepers.read
        failed = ptrace.registers_of(thread)
        registers = failed and native_backend().restarting(thread, failed, first_argument, read)
        if not registers:
            return
        if registers[NATIVE.pc] != failed[NATIVE.pc]:
            if not self._is_harmless(stop):
                return
            self._rewound[thread] = failed
        ptrace.set_registers(thread, registers)
        if stop.is_at_call:
            # The kernel restarts a call only on its way to a signal, which another thread may take.
            ptrace.interrupt(thread)

    def _settle_rewind(self, stop: Stop) -> None:
        """Forget a rewind once the call is entered, or undo it if a signal comes before that."""
        if stop.thread in self._rewound and (stop.is_at_call or not self._is_harmless(stop)):
            failed = self._rewound.pop(stop.thread)
            if not stop.is_at_call:
                ptrace.set_registers(stop.thread, failed)

    def _result(self, registers: Registers) -> int:
        return native_backend().call_result(registers, self._sleepers.read)

    def _is_broken(self, stop: Stop) -> bool:
        """Return whether tracing has made a stopped thread's call fail with EINTR."""
        if stop.signal in ptrace.STOP_SIGNALS:  # A stop signal gives EINTR without us too.
            return False
        registers = ptrace.registers_of(stop.thread)
        if not registers or self._result(registers) != -errno.EINTR:
            return False
        # Only the calls that we know are safe to repeat: `close`, for one, is not.
        backend = native_backend()
        return backend.current_call(registers, self._sleepers.read) in backend.blocking_calls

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
