"""Stops and releases single threads with ptrace.

A thread is seized and interrupted, never sent SIGSTOP, so the kernel lets it carry on if this
process dies at any moment.
"""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import time

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE

# From sys/ptrace.h.
_GET_REGISTERS, _DETACH, SEIZE, INTERRUPT = 12, 17, 0x4206, 0x4207
ANY_THREAD = 0x40000000  # __WALL
# Collecting a stop would drop its signal, were this process to die before it passed that on.
PEEK = os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG | ANY_THREAD
_RECHECK_SECONDS, _DYING_SECONDS = 0.01, 2.0
_RegisterFile = ctypes.c_uint64 * len(NATIVE.kernel_registers)

ptrace = ctypes.CDLL(None, use_errno=True).ptrace
ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p
ptrace.restype = ctypes.c_long


def registers_of(thread: int) -> Registers:
    """Return the registers of a stopped thread; none if it has been killed."""
    values = _RegisterFile()
    if ptrace(_GET_REGISTERS, thread, None, values):
        return {}
    return dict(zip(NATIVE.kernel_registers, values[:], strict=True))


class Tracees:
    """The threads that are held. Use it from one thread, with SIGCHLD blocked while it waits."""

    def __init__(self) -> None:
        self.stopping: set[int] = set()
        # The statuses of the threads that ended while they were held.
        self.exit_statuses: dict[int, int] = {}
        # The signal that each stopped thread was about to receive, or zero.
        self._stopped: dict[int, int] = {}

    def interrupt(self, thread: int) -> None:
        """Ask a thread to stop. Raises OSError if it is gone or may not be traced."""
        if thread not in self.stopping:
            if ptrace(SEIZE, thread, None, None):
                code = ctypes.get_errno() or errno.EPERM
                raise OSError(code, os.strerror(code))
            self.stopping.add(thread)
            ptrace(INTERRUPT, thread, None, None)

    def wait(self, threads: set[int], seconds: float) -> None:
        """Wait for these threads to stop. One in uninterruptible sleep stays in `stopping`."""
        deadline = time.monotonic() + seconds
        while True:
            self.stopping = {thread for thread in self.stopping if not self._has_settled(thread)}
            if self.stopping.isdisjoint(threads) or time.monotonic() >= deadline:
                return
            signal.sigtimedwait([signal.SIGCHLD], _RECHECK_SECONDS)

    def _has_settled(self, thread: int) -> bool:
        try:
            found = os.waitid(os.P_PID, thread, PEEK)
            if found and found.si_code == os.CLD_TRAPPED:
                is_ptrace_event = found.si_status >> 8
                self._stopped[thread] = 0 if is_ptrace_event else found.si_status
            elif found:
                _, status = os.waitpid(thread, os.WNOHANG | os.WUNTRACED | ANY_THREAD)
                if found.si_code == os.CLD_STOPPED:  # We hear of this as its parent.
                    return False
                self.exit_statuses[thread] = status
        except ChildProcessError:
            return True
        return bool(found)

    def registers(self) -> dict[int, Registers]:
        found = ((thread, registers_of(thread)) for thread in sorted(self._stopped))
        return {thread: registers for thread, registers in found if registers}

    def release(self) -> None:
        """Let every stopped thread go on, with the signal that it was about to receive."""
        stopped, self._stopped = self._stopped, {}
        killed = {
            thread for thread in sorted(stopped) if ptrace(_DETACH, thread, None, stopped[thread])
        }
        # A thread that dies while held keeps its process from ending until it is collected.
        if killed:
            self.stopping |= killed
            self.wait(killed, _DYING_SECONDS)
