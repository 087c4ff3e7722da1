"""Stays attached to a process, so that a thread stops at the very instruction that a signal finds.

A stop is looked at but never collected. So if this process dies, the kernel lets the thread go on
with the signal that it stopped for.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.targets.ptrace import ANY_THREAD, INTERRUPT, PEEK, SEIZE, ptrace

# From sys/ptrace.h.
_CONTINUE, _DETACH, _GET_SIGNAL_INFO, _LISTEN = 7, 17, 0x4202, 0x4208
_FOLLOW_CLONE_AND_EXEC = 0x08 | 0x10
EXEC_EVENT, STOP_EVENT = 4, 128
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_SIGNAL_INFO = struct.Struct("<8xi12xi100x")  # The code, and the descriptor of a SIGPOLL.
_POLL_CODES = range(1, 7)


class Stop(NamedTuple):
    thread: int
    signal: int
    event: int  # Zero if a signal is about to be delivered.


class Attachment:
    """Use it within `while_attached`, with SIGCHLD blocked."""

    def __init__(self) -> None:
        self.exit_statuses: dict[int, int] = {}
        self._signal_info = ctypes.create_string_buffer(_SIGNAL_INFO.size)

    def seize(self, thread: int) -> None:
        """Attach without stopping it. Raises OSError if it is gone or may not be traced."""
        if ptrace(SEIZE, thread, None, _FOLLOW_CLONE_AND_EXEC):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def interrupt(self, thread: int) -> None:
        ptrace(INTERRUPT, thread, None, None)

    def stops(self) -> Iterator[Stop]:
        """Yield the threads that have stopped. Resume each before asking for the next."""
        with contextlib.suppress(ChildProcessError):
            while found := os.waitid(os.P_ALL, 0, PEEK):
                if found.si_code == os.CLD_TRAPPED:
                    yield Stop(found.si_pid, found.si_status & 0xFF, found.si_status >> 8)
                    continue
                _, status = os.waitpid(found.si_pid, os.WNOHANG | os.WUNTRACED | ANY_THREAD)
                if found.si_code != os.CLD_STOPPED:
                    self.exit_statuses[found.si_pid] = status

    def descriptor_behind(self, stop: Stop) -> int:
        """Return the descriptor that has sent a stop's signal; -1 if none did."""
        if stop.event or ptrace(_GET_SIGNAL_INFO, stop.thread, None, self._signal_info):
            return -1
        code, descriptor = _SIGNAL_INFO.unpack(self._signal_info)
        return int(descriptor) if code in _POLL_CODES else -1

    def resume(self, stop: Stop, is_ours: bool = False) -> None:
        """Let a thread do what it would have done without us."""
        if stop.event == STOP_EVENT and stop.signal in _STOPPING:
            ptrace(_LISTEN, stop.thread, None, None)
        else:
            ptrace(_CONTINUE, stop.thread, None, 0 if stop.event or is_ours else stop.signal)

    def leave(self, stop: Stop) -> None:
        ptrace(_DETACH, stop.thread, None, 0 if stop.event else stop.signal)


def while_attached(work: Callable[[], None]) -> None:
    """Do some work in a thread of its own.

    When that ends the kernel detaches, which we could do only by waking every sleeping thread.
    """
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:  # It is raised again below.
            errors.append(error)

    tracer = threading.Thread(target=run)
    tracer.start()
    tracer.join()
    while os.path.exists(f"/proc/self/task/{tracer.native_id}"):
        time.sleep(0.001)
    if errors:
        raise errors[0]
