"""Watches the threads that sleep in system calls, and says which of them must not be disturbed."""

from __future__ import annotations

import math
import signal
import struct
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import MemoryFaultError
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place, Program
from gdb_ext.targets.backend import native_backend
from gdb_ext.targets.pausing.system_calls import Cost, Risk, cost_of_stop
from gdb_ext.targets.procfs import Tasks

IGNORED_BY_DEFAULT = (signal.SIGURG, signal.SIGWINCH)
_FIELDS = 9  # Of /proc/PID/syscall: a number, six arguments, the stack pointer and the pc.
_WRAPPER_FRAME = struct.Struct("16Q")  # The words at sp, among which is the return address.


class SystemCall(NamedTuple):
    name: str  # Empty for a call that we do not know.
    arguments: list[int]
    sp: int
    pc: int

    @property
    def registers(self) -> Registers:
        """The only registers that can be read without a stop."""
        arguments = dict(zip(native_backend().argument_registers, self.arguments, strict=True))
        return {**arguments, NATIVE.sp: self.sp, NATIVE.pc: self.pc}


class Sleep(NamedTuple):
    """One unbroken sleep in a call."""

    call: SystemCall
    cost: Cost
    switches: int  # The thread's context switches. The count grows if it wakes and sleeps again.
    since: float  # When the call was first seen, on the monotonic clock.


def _is_librarys(place: Place) -> bool:
    # A debug build's own code counts as the runtime's, to hide its frames, but has a source file.
    has_source = place.part.groups[place.routine] >= 0
    return place.origin == Origin.LIBRARY or (place.origin == Origin.RUNTIME and not has_source)


class Sleepers:
    def __init__(self, tasks: Tasks, read: Callable[[int, int], bytes]) -> None:
        self.program = Program([])  # LiveProcess sets this once it has opened the files.
        self._tasks = tasks
        self.read = read
        self._sleeps: dict[int, Sleep] = {}
        self._signal_waiters: set[int] = set()
        # The threads that have been seen in a call that a stop would cut short.
        self.transferring: set[int] = set()

    def call_of(self, thread: int) -> SystemCall | None:
        """Return the call that a thread is in; None if it is running, or in no call."""
        fields = self._tasks.read(thread, "syscall").split()
        if len(fields) != _FIELDS:
            return None
        number, *arguments, sp, pc = (int(field, 0) for field in fields)
        return SystemCall(native_backend().blocking_calls.get(number, ""), arguments, sp, pc)

    def cost_of(self, call: SystemCall) -> Cost:
        """Return what a stop would do to a call."""
        cost = cost_of_stop(self._tasks.pid, call.name, call.arguments, self.read)
        is_endless_poll = call.name.startswith("epoll_") and cost.timeout == math.inf
        if is_endless_poll and self._is_made_by_a_library(call):
            # An I/O manager retries after EINTR, and would wake too often to be left asleep.
            return Cost(Risk.NONE)
        return cost

    def _is_made_by_a_library(self, call: SystemCall) -> bool:
        """Return whether the C wrapper of a call will return to a library of the language."""
        try:
            words = _WRAPPER_FRAME.unpack(self.read(call.sp, _WRAPPER_FRAME.size))
        except MemoryFaultError:
            return False
        addresses = (word & NATIVE.return_address_mask for word in words)
        places = filter(None, map(self.program.place, addresses))
        return any(map(_is_librarys, places))

    def sleep_of(self, thread: int) -> Sleep | None:
        """Return a thread's sleep; None unless it is in a call, and a signal would wake it."""
        switches, call = self._tasks.switches(thread), self.call_of(thread)
        if call is None or self._tasks.state(thread) != "S":
            return None
        known = self._sleeps.get(thread)
        if known and (known.call, known.switches) == (call, switches):
            return known
        sleep = self._sleeps[thread] = Sleep(call, self.cost_of(call), switches, time.monotonic())
        if sleep.cost.risk is Risk.RESULT:
            self.transferring.add(thread)
        return sleep

    def last_sleep_of(self, thread: int) -> Sleep | None:
        return self._sleeps.get(thread)

    def note_restart(self, thread: int, sleep: Sleep) -> None:
        """Note that a thread has gone back to sleep in the very same call."""
        self._sleeps[thread] = sleep._replace(switches=self._tasks.switches(thread))

    def is_at_risk(self, thread: int, call: SystemCall) -> bool:
        """Return whether a stop could change the result or the timeout of a thread's call."""
        if call.name == "rt_sigtimedwait":
            self._signal_waiters.add(thread)
        return self.cost_of(call).risk is not Risk.NONE

    def free_signal(self, thread: int) -> int:
        """Return a signal that a thread would not notice; zero if there is none."""
        if thread in self._signal_waiters:  # While it waits for signals, they seem not blocked.
            return 0
        in_use = self._tasks.signals(thread, "Blk", "Cgt")
        return next((number for number in IGNORED_BY_DEFAULT if number not in in_use), 0)

    def is_addressee(self, thread: int) -> bool:
        """Return whether the process's signals are addressed to a thread.

        SIGCHLD goes to the child's parent, and the rest to the main thread. The kernel drops an
        ignored signal only if that thread is not traced. Otherwise it may wake any thread.
        """
        return thread == self._tasks.pid or self._tasks.has_children(thread)

    def spared_among(self, threads: Collection[int]) -> dict[int, Sleep]:
        """Return the threads to leave asleep: those at risk, and with them sleeping addressees."""
        calls = {thread: self.call_of(thread) for thread in threads}
        spared = {
            thread for thread, call in calls.items() if call and self.is_at_risk(thread, call)
        }
        if spared:
            spared.update(filter(self.is_addressee, threads))
        return {thread: sleep for thread in spared if (sleep := self.sleep_of(thread))}
