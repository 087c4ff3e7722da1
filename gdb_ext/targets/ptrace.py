"""The requests of ptrace, for one thread at a time.

A thread is seized and interrupted, never sent SIGSTOP, and a stop is looked at but never collected.
So if this process dies, the kernel lets the thread go on with the signal that it stopped for.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError

# From sys/ptrace.h.
_POKE_USER, _GET_REGISTERS, _DETACH, _RUN_TO_CALL, _SEIZE, _INTERRUPT = (
    6,
    12,
    17,
    24,
    0x4206,
    0x4207,
)
_MARKS_CALLS = 1  # PTRACE_O_TRACESYSGOOD.
_AT_CALL = signal.SIGTRAP | 0x80
ANY_THREAD = 0x40000000  # __WALL
PEEK = os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG | ANY_THREAD
STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
POLL_SECONDS = 0.00005
_RegisterFile = ctypes.c_uint64 * len(NATIVE.kernel_registers)

ptrace = ctypes.CDLL(None, use_errno=True).ptrace
ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p
ptrace.restype = ctypes.c_long


class Stop(NamedTuple):
    thread: int
    signal: int
    event: int

    @staticmethod
    def of(found: os.waitid_result) -> Stop:
        return Stop(found.si_pid, found.si_status & 0xFF, found.si_status >> 8)

    @property
    def is_at_call(self) -> bool:
        """Whether the thread is entering or leaving a system call, after `run_to_call`."""
        return self.signal == _AT_CALL

    @property
    def delivered(self) -> int:
        """The signal that the thread is about to receive, or zero."""
        return 0 if self.event or self.is_at_call else self.signal


@contextlib.contextmanager
def tracer_thread() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that does some work in a thread of ours, which must make all the requests.

    When that thread ends the kernel detaches, which we could do only by waking every sleeper.
    """
    tracer = 0
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                tracer = pool.submit(threading.get_native_id).result()
            except RuntimeError:
                raise InspectError("cannot start a thread, for want of memory or of ids") from None
            yield lambda work: pool.submit(work).result()
    finally:
        while os.path.exists(f"/proc/self/task/{tracer}"):
            time.sleep(POLL_SECONDS)


def seize(thread: int, options: int = 0) -> None:
    """Attach without a stop. Raises OSError if the thread is gone or may not be traced."""
    if ptrace(_SEIZE, thread, None, options | _MARKS_CALLS):
        code = ctypes.get_errno() or errno.EPERM
        raise OSError(code, os.strerror(code))


def interrupt(thread: int) -> None:
    ptrace(_INTERRUPT, thread, None, None)


def run_to_call(thread: int) -> None:
    """Resume a thread, without its signal, until it enters or leaves a system call."""
    ptrace(_RUN_TO_CALL, thread, None, None)


def detach(stop: Stop) -> bool:
    """Let a thread go on with its signal. Return False if it has been killed."""
    return not ptrace(_DETACH, stop.thread, None, stop.delivered)


def stop_of(thread: int) -> Stop | None:
    """Return the stop that a traced thread is in, if it is in one."""
    try:
        found = os.waitid(os.P_PID, thread, PEEK)
    except ChildProcessError:
        return None
    return Stop.of(found) if found and found.si_code == os.CLD_TRAPPED else None


def registers_of(thread: int) -> Registers:
    """Return the registers of a stopped thread; none if it has been killed."""
    values = _RegisterFile()
    if ptrace(_GET_REGISTERS, thread, None, values):
        return {}
    return dict(zip(NATIVE.kernel_registers, values[:], strict=True))


def set_register(thread: int, name: str, value: int) -> None:
    ptrace(_POKE_USER, thread, 8 * NATIVE.kernel_registers.index(name), value % (1 << 64))
