"""A clock of one thread's processor time, which sends a signal each time that its period is up.

The clock belongs to a descriptor of ours, so it stops if this process dies.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import struct
from typing import NamedTuple

from gdb_ext.targets.backend import native_backend

# From linux/perf_event.h. The attributes are a type, a size, a clock, a period, what a sample
# holds, and some flags.
_ATTRIBUTES = struct.Struct("<IIQQQ8xQ16x")
_SOFTWARE, _TASK_CLOCK, _SAMPLE_PC = 1, 1, 1
_EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8
_NEARLY = 0.98  # The share of a period after which it counts as over.
_SET_PERIOD = 0x40082404  # PERF_EVENT_IOC_PERIOD.
_SET_OWNER, _OWNER_IS_THREAD = 15, 0  # F_SETOWN_EX and F_OWNER_TID.
_DATA_HEAD = 1024  # In struct perf_event_mmap_page.
_RECORD = struct.Struct("<I2xHQ")  # struct perf_event_header, and a sample's pc.
_RECORD_SAMPLE = 9

_libc = ctypes.CDLL(None, use_errno=True)
_syscall = _libc.syscall
# Python's own `mmap` would take a second descriptor for each clock.
_map, _unmap = _libc.mmap, _libc.munmap
_map.argtypes, _map.restype = [ctypes.c_long] * 6, ctypes.c_long
_unmap.argtypes = [ctypes.c_long] * 2


class Lap(NamedTuple):
    """What a clock has counted since its period began."""

    overrun: int  # The nanoseconds beyond the period; negative if that is not yet up.
    periods: int  # How many have ended. The period repeats until the clock is restarted.
    pcs: list[int]  # Where those ended that did so outside the kernel, if the clock records that.


class _Ring:
    """The buffer in which the kernel records the pc at the end of each period."""

    def __init__(self, address: int) -> None:
        self._address = address
        self._head = ctypes.c_uint64.from_address(address + _DATA_HEAD)
        self._tail = self._head.value

    def has_records(self) -> bool:
        return self._head.value != self._tail

    def take_pcs(self) -> list[int]:
        """Return the pcs since the last call. The kernel overwrites the oldest, if it must."""
        head, size, pcs = self._head.value, mmap.PAGESIZE, []
        data = 2 * ctypes.string_at(self._address + size, size)
        at = max(self._tail, head - size // 2)
        while at < head:
            kind, length, pc = _RECORD.unpack_from(data, at % size)
            if kind == _RECORD_SAMPLE:
                pcs.append(pc)
            at += max(length, _RECORD.size)
        self._tail = head
        return pcs

    def close(self) -> None:
        _unmap(self._address, 2 * mmap.PAGESIZE)


class CpuClock:
    """The clock counts time in the kernel too, but is silent when a period ends there.

    Such a clock needs no privilege, and means that no system call is interrupted.
    """

    def __init__(self, thread: int, period: int) -> None:
        """Start a clock, with a period in nanoseconds. Raises OSError if the kernel refuses."""
        flags = _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        attributes = _ATTRIBUTES.pack(
            _SOFTWARE, _ATTRIBUTES.size, _TASK_CLOCK, period, _SAMPLE_PC, flags
        )
        numbers = map(ctypes.c_long, (thread, -1, -1, _CLOSE_ON_EXEC))
        buffer = ctypes.create_string_buffer(attributes)
        perf_event_open = native_backend().call_numbers["perf_event_open"]
        self.descriptor: int = _syscall(perf_event_open, buffer, *numbers)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._period, self._counted = period, 0
        self._ring: _Ring | None = None
        self.receiver = 0

    def send(self, signal: int, receiver: int) -> None:
        """Have a signal sent to a thread at the end of each period."""
        self.receiver = receiver
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, 0)
        fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal)
        fcntl.fcntl(self.descriptor, _SET_OWNER, struct.pack("ii", _OWNER_IS_THREAD, receiver))
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def record_pcs(self) -> None:
        """Have the pc recorded at each period's end, if our limit on locked memory allows."""
        if self._ring is None:
            size = 2 * mmap.PAGESIZE
            address = _map(0, size, mmap.PROT_READ, mmap.MAP_SHARED, self.descriptor, 0)
            self._ring = _Ring(address) if address != -1 else None

    def stop_recording(self) -> None:
        if self._ring:
            self._ring.close()
            self._ring = None

    def restart(self, period: int) -> Lap:
        """Begin a new period, and return what was counted in the old one."""
        lap = self._lap()
        fcntl.ioctl(self.descriptor, _SET_PERIOD, period.to_bytes(8, "little"))
        self._period = period
        return lap

    def is_due(self) -> bool:
        if self._ring:
            return self._ring.has_records()
        return self.nanoseconds() - self._counted >= self._period * _NEARLY

    def nanoseconds(self) -> int:
        """Return the processor time that the thread has used since the clock started."""
        return int.from_bytes(os.read(self.descriptor, 8), "little")

    def close(self) -> Lap:
        """Stop the clock, and return what it has counted in the last period."""
        lap = self._lap()
        self.stop_recording()
        os.close(self.descriptor)
        return lap

    def _lap(self) -> Lap:
        before, self._counted = self._counted, self.nanoseconds()
        elapsed = self._counted - before
        pcs = self._ring.take_pcs() if self._ring else []
        return Lap(elapsed - self._period, elapsed // self._period, pcs)


def refusal() -> str:
    """Return why this process may not have such clocks; empty if it may."""
    try:
        CpuClock(0, 10**9).close()
    except OSError as error:
        return error.strerror or "refused"
    return ""
