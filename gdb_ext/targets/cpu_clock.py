"""A clock of one thread's processor time, which sends a signal each time that its period is up.

The clock belongs to a descriptor of ours, so it stops if this process dies.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import struct

from gdb_ext.targets.backend import native_backend

# From linux/perf_event.h. The attributes are a type, a size, a clock, a period, and some flags.
_ATTRIBUTES = struct.Struct("<IIQQ16xQ16x")
_SOFTWARE, _TASK_CLOCK = 1, 1
_EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8
_NEARLY = 0.98  # The share of a period after which it counts as over.
_SET_PERIOD = 0x40082404  # PERF_EVENT_IOC_PERIOD.
_SET_OWNER, _OWNER_IS_THREAD = 15, 0  # F_SETOWN_EX and F_OWNER_TID.

_syscall = ctypes.CDLL(None, use_errno=True).syscall


class CpuClock:
    """The clock counts time in the kernel too, but is silent when a period ends there.

    Such a clock needs no privilege, and means that no system call is interrupted.
    """

    def __init__(self, thread: int, period: int) -> None:
        """Start a clock, with a period in nanoseconds. Raises OSError if the kernel refuses."""
        flags = _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        attributes = _ATTRIBUTES.pack(_SOFTWARE, _ATTRIBUTES.size, _TASK_CLOCK, period, flags)
        numbers = map(ctypes.c_long, (thread, -1, -1, _CLOSE_ON_EXEC))
        buffer = ctypes.create_string_buffer(attributes)
        perf_event_open = native_backend().call_numbers["perf_event_open"]
        self.descriptor: int = _syscall(perf_event_open, buffer, *numbers)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._period, self._counted = period, 0
        self.receiver = 0

    def send(self, signal: int, receiver: int) -> None:
        """Have a signal sent to a thread at the end of each period."""
        self.receiver = receiver
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, 0)
        fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal)
        fcntl.fcntl(self.descriptor, _SET_OWNER, struct.pack("ii", _OWNER_IS_THREAD, receiver))
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def restart(self, period: int) -> int:
        """Begin a new period, and return by how many nanoseconds the old one has been overrun."""
        overrun = self._overrun()
        fcntl.ioctl(self.descriptor, _SET_PERIOD, period.to_bytes(8, "little"))
        self._period = period
        return overrun

    def is_due(self) -> bool:
        return self.nanoseconds() - self._counted >= self._period * _NEARLY

    def nanoseconds(self) -> int:
        """Return the processor time that the thread has used since the clock started."""
        return int.from_bytes(os.read(self.descriptor, 8), "little")

    def close(self) -> int:
        """Stop the clock. Return the overrun, which is negative if the period is not yet up."""
        overrun = self._overrun()
        os.close(self.descriptor)
        return overrun

    def _overrun(self) -> int:
        before, self._counted = self._counted, self.nanoseconds()
        return self._counted - before - self._period


def refusal() -> str:
    """Return why this process may not have such clocks; empty if it may."""
    try:
        CpuClock(0, 10**9).close()
    except OSError as error:
        return error.strerror or "refused"
    return ""
