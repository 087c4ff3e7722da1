"""The requests of ptrace, and the wait for a traced thread to stop.

A target's thread is seized and interrupted, never sent SIGSTOP, and a stop is looked at but never
collected. So if this process dies, the kernel lets the thread go on with the signal that it
stopped for.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError
from gdb_ext.targets.backend import native_backend

# Requests, options and events, named as in sys/ptrace.h.
TRACEME, CONT, SINGLESTEP, DETACH, SYSCALL, SYSEMU = 0, 7, 9, 17, 24, 31
SETOPTIONS, GETSIGINFO, GETREGSET, SETREGSET = 0x4200, 0x4202, 0x4204, 0x4205
SETSIGINFO, SEIZE, INTERRUPT, LISTEN, GET_SYSCALL_INFO = 0x4203, 0x4206, 0x4207, 0x4208, 0x420E
O_TRACESYSGOOD, O_TRACECLONE, O_TRACEEXEC, O_EXITKILL = 0x01, 0x08, 0x10, 0x100000
EXEC_EVENT, STOP_EVENT = 4, 128
NT_PRSTATUS, NT_FPREGSET = 1, 2  # The register sets: general, and vector.

SYSTEM_CALL_STOP = signal.SIGTRAP | 0x80  # The signal of such a stop, under O_TRACESYSGOOD.
STOP_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
POLL_SECONDS = 0.00005
_GENERAL_REGISTERS = struct.Struct(f"<{len(NATIVE.kernel_registers)}Q")
_WALL = 0x40000000  # __WALL: wait for threads too.
_PEEK = os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG | _WALL
IoVector = ctypes.c_size_t * 2  # struct iovec.

# Makes one request, and returns zero if that succeeds.
request = ctypes.CDLL(None, use_errno=True).ptrace
request.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p
request.restype = ctypes.c_long


class Exit(NamedTuple):
    thread: int
    status: int  # As waitpid gives it.


class Stop(NamedTuple):
    thread: int
    signal: int
    event: int

    @staticmethod
    def of(change: os.waitid_result) -> Stop:
        return Stop(change.si_pid, change.si_status & 0xFF, change.si_status >> 8)

    @property
    def is_at_call(self) -> bool:
        """Whether the thread is entering or leaving a system call, after `run_to_call`."""
        return self.signal == SYSTEM_CALL_STOP

    @property
    def delivered(self) -> int:
        """The signal that the thread is about to receive, or zero."""
        return 0 if self.event or self.is_at_call else self.signal


@contextlib.contextmanager
def tracer_thread() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yield a function that runs its argument in a new thread, which must make all the requests.

    When that thread ends, the kernel detaches. PTRACE_DETACH would mean waking every sleeper.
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
    if request(SEIZE, thread, None, options | O_TRACESYSGOOD):
        code = ctypes.get_errno() or errno.EPERM
        raise OSError(code, os.strerror(code))


def interrupt(thread: int) -> None:
    request(INTERRUPT, thread, None, None)


def run_to_call(thread: int) -> None:
    """Resume a thread, without its signal, until it enters or leaves a system call."""
    request(SYSCALL, thread, None, None)


def detach(stop: Stop) -> bool:
    """Let a thread go on with its signal. Return False if it has been killed."""
    return not request(DETACH, stop.thread, None, stop.delivered)


def poll(thread: int | None = None) -> Stop | Exit | None:
    """Return the stop or the exit of a traced thread, or of any; None if there is neither.

    An exit is collected. Raises ChildProcessError if no such thread is traced.
    """
    id_type = os.P_ALL if thread is None else os.P_PID
    while change := os.waitid(id_type, thread or 0, _PEEK):
        if change.si_code == os.CLD_TRAPPED:
            return Stop.of(change)
        _, status = os.waitpid(change.si_pid, os.WNOHANG | os.WUNTRACED | _WALL)
        if change.si_code != os.CLD_STOPPED:  # We hear of a job-control stop only as the parent.
            return Exit(change.si_pid, status)
    return None


def stop_of(thread: int) -> Stop | None:
    """Return the stop that a traced thread is in, if any. An exit is left for `poll`."""
    try:
        change = os.waitid(os.P_PID, thread, _PEEK)
    except ChildProcessError:
        return None
    return Stop.of(change) if change and change.si_code == os.CLD_TRAPPED else None


def read_register_set(thread: int, kind: int, size: int) -> bytes:
    """Return a register set of a stopped thread; empty if the thread has been killed."""
    buffer = ctypes.create_string_buffer(size)
    if request(GETREGSET, thread, kind, IoVector(ctypes.addressof(buffer), size)):
        return b""
    return buffer.raw


def write_register_set(thread: int, kind: int, data: bytes) -> bool:
    """Replace a register set of a stopped thread. Return whether that succeeded."""
    buffer = ctypes.create_string_buffer(data)
    return not request(SETREGSET, thread, kind, IoVector(ctypes.addressof(buffer), len(data)))


class RegisterReader:
    """Reads general registers into one buffer, for those who cannot wait for a new one."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_GENERAL_REGISTERS.size)
        self._vector = IoVector(ctypes.addressof(self._buffer), _GENERAL_REGISTERS.size)
        self._address = ctypes.addressof(self._vector)
        self._lone_registers = native_backend().lone_registers

    def read(self, thread: int) -> Registers:
        """Return the general registers of a stopped thread; none if it has been killed."""
        if request(GETREGSET, thread, NT_PRSTATUS, self._address):
            return {}
        values = _GENERAL_REGISTERS.unpack(self._buffer)
        registers = dict(zip(NATIVE.kernel_registers, values, strict=False))
        for name, note_type, layout in self._lone_registers:
            if not (data := read_register_set(thread, note_type, layout.size)):
                return {}
            (registers[name],) = layout.unpack(data)
        return registers


def registers_of(thread: int) -> Registers:
    """Return the general registers of a stopped thread; none if it has been killed."""
    return RegisterReader().read(thread)


def set_registers(thread: int, registers: Registers) -> bool:
    """Replace all the general registers of a stopped thread. Return whether that succeeded."""
    values = [registers[name] % (1 << 64) for name in NATIVE.kernel_registers]
    return write_register_set(thread, NT_PRSTATUS, _GENERAL_REGISTERS.pack(*values)) and all(
        write_register_set(thread, note_type, layout.pack(registers[name]))
        for name, note_type, layout in native_backend().lone_registers
    )
