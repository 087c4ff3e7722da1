"""Tells whether a sleeping system call would come out the same if its thread were stopped.

A stop wakes the thread as a signal does. The kernel then resumes some calls exactly, and the rest
return EINTR or a short count: see "Interruption of system calls" in signal(7).
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import math
import os
import select
import socket
import struct
import termios
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gdb_ext.errors import MemoryFaultError
from gdb_ext.targets.backend import native_backend
from gdb_ext.targets.procfs import contents

# The kernel resumes these calls itself, with what is left of their timeouts.
RESUMED = frozenset(
    """futex poll ppoll select pselect6 nanosleep clock_nanosleep restart_syscall pause
    rt_sigsuspend wait4 waitid flock fcntl open openat msgsnd msgrcv mq_timedsend
    mq_timedreceive""".split()
)
# Which argument points to the timeout, and the call's result when that is up.
_TIMESPECS = {
    "epoll_pwait2": (3, 0),
    "semtimedop": (3, -errno.EAGAIN),
    "rt_sigtimedwait": (2, -errno.EAGAIN),
}
_RECEIVE_FLAGS = {"recvfrom": 3, "recvmsg": 2}  # Which argument has the flags.
_TIME = struct.Struct("qq")  # A timespec or a timeval.
_LOCAL_MODES = 3  # In the list that tcgetattr gives.

_syscall = ctypes.CDLL(None, use_errno=True).syscall


class Risk(Enum):
    """What a stop costs a call that is made again afterwards."""

    NONE = auto()
    # The call's timeout, if any, starts afresh. If we die before the restart, the call gives EINTR.
    TIMEOUT = auto()
    RESULT = auto()  # The call may have done part of its work, and would return a short count.


class Cost(NamedTuple):
    risk: Risk
    timeout: float = math.inf  # In seconds; infinite if there is none, or it is unknown.
    timed_out: int = 0  # What the call returns when its time is up.


def cost_of_stop(
    pid: int, name: str, arguments: Sequence[int], read: Callable[[int, int], bytes]
) -> Cost:
    """Return the cost for one call of a process. A call that is not known here is at risk."""
    if name in RESUMED:
        return Cost(Risk.NONE)
    if name == "semop":
        return Cost(Risk.TIMEOUT)
    if name in ("epoll_wait", "epoll_pwait"):
        milliseconds = ctypes.c_int(arguments[3]).value
        return Cost(Risk.TIMEOUT) if milliseconds < 0 else _timed(milliseconds / 1e3, 0)
    if name in _TIMESPECS:
        position, timed_out = _TIMESPECS[name]
        if not arguments[position]:
            return Cost(Risk.TIMEOUT)
        try:
            seconds, nanoseconds = _TIME.unpack(read(arguments[position], _TIME.size))
        except MemoryFaultError:
            return Cost(Risk.TIMEOUT)
        return _timed(seconds + nanoseconds / 1e9, timed_out)
    if name in _RECEIVE_FLAGS and arguments[_RECEIVE_FLAGS[name]] & socket.MSG_WAITALL:
        return Cost(Risk.RESULT)
    descriptor = ctypes.c_int(arguments[0]).value
    if name in ("read", "readv", "accept", "accept4", *_RECEIVE_FLAGS):
        return _cost_of_reading(pid, descriptor)
    is_atomic = name == "write" and arguments[2] <= select.PIPE_BUF
    if is_atomic and _file_name(pid, descriptor).startswith("pipe:"):
        return Cost(Risk.NONE)
    return Cost(Risk.RESULT)


def _timed(seconds: float, timed_out: int) -> Cost:
    return Cost(Risk.TIMEOUT, seconds, timed_out) if seconds > 0 else Cost(Risk.NONE)


def _file_name(pid: int, descriptor: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""


def _cost_of_reading(pid: int, descriptor: int) -> Cost:
    name = _file_name(pid, descriptor)
    if name.startswith(("pipe:", "anon_inode:")):
        return Cost(Risk.NONE)
    if name.startswith("socket:"):
        return _cost_of_receiving(pid, descriptor)
    if name.startswith(("/dev/pts/", "/dev/tty")):
        # A terminal has a timeout and a least count only when it is not read by lines.
        with contextlib.suppress(OSError, termios.error), _borrowed(pid, descriptor) as terminal:
            if termios.tcgetattr(terminal)[_LOCAL_MODES] & termios.ICANON:
                return Cost(Risk.NONE)
    return Cost(Risk.RESULT)


def _cost_of_receiving(pid: int, descriptor: int) -> Cost:
    try:
        if _network_groups(pid) != _network_groups(os.getpid()):
            return Cost(Risk.TIMEOUT)  # Borrowing the socket would move it to our traffic class.
        with _borrowed(pid, descriptor) as copy, socket.socket(fileno=os.dup(copy)) as end:
            least = end.getsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT)
            timeout = end.getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _TIME.size)
    except OSError:
        return Cost(Risk.TIMEOUT)
    if least > 1:
        return Cost(Risk.RESULT)
    seconds, microseconds = _TIME.unpack(timeout)
    return _timed(seconds + microseconds / 1e6, -errno.EAGAIN)


def _network_groups(pid: int) -> list[bytes]:
    lines = contents(f"/proc/{pid}/cgroup").splitlines()
    return [line for line in lines if b"net_cls" in line or b"net_prio" in line]


@contextlib.contextmanager
def _borrowed(pid: int, descriptor: int) -> Iterator[int]:
    """Yield a copy of another process's descriptor. Raises OSError before Linux 5.6."""
    process = os.pidfd_open(pid)
    try:
        copy = _syscall(native_backend().call_numbers["pidfd_getfd"], process, descriptor, 0)
    finally:
        os.close(process)
    if copy < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        yield copy
    finally:
        os.close(copy)
