"""Stays attached to a process, so that a thread stops at the instruction that a signal finds."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator

from gdb_ext.targets.pausing.restarts import Restarts
from gdb_ext.targets.ptrace import ANY_THREAD, PEEK, STOPPING, Stop, ptrace, seize

# From sys/ptrace.h.
_CONTINUE, _GET_SIGNAL_INFO, _LISTEN = 7, 0x4202, 0x4208
_FOLLOW_CLONE_AND_EXEC = 0x08 | 0x10
EXEC_EVENT, STOP_EVENT = 4, 128
_SIGNAL_INFO = struct.Struct("<8xi12xi100x")  # The code, and the descriptor of a SIGPOLL.
_POLL_CODES = range(1, 7)


class Attachment:
    """Use it in a `tracer_thread`, with SIGCHLD blocked."""

    def __init__(self, restarts: Restarts) -> None:
        self.exit_statuses: dict[int, int] = {}
        self._restarts = restarts
        self._signal_info = ctypes.create_string_buffer(_SIGNAL_INFO.size)

    def seize(self, thread: int) -> None:
        """Attach without stopping it. Raises OSError if it is gone or may not be traced."""
        seize(thread, _FOLLOW_CLONE_AND_EXEC)

    def stops(self) -> Iterator[Stop]:
        """Yield the threads that have stopped. Resume each before asking for the next."""
        with contextlib.suppress(ChildProcessError):
            while found := os.waitid(os.P_ALL, 0, PEEK):
                if found.si_code == os.CLD_TRAPPED:
                    yield Stop.of(found)
                    continue
                _, status = os.waitpid(found.si_pid, os.WNOHANG | os.WUNTRACED | ANY_THREAD)
                if found.si_code != os.CLD_STOPPED:
                    self.exit_statuses[found.si_pid] = status

    def descriptor_behind(self, stop: Stop) -> int:
        """Return the descriptor that has sent a stop's signal; -1 if none did."""
        if not stop.delivered or ptrace(_GET_SIGNAL_INFO, stop.thread, None, self._signal_info):
            return -1
        code, descriptor = _SIGNAL_INFO.unpack(self._signal_info)
        return int(descriptor) if code in _POLL_CODES else -1

    def resume(self, stop: Stop, is_ours: bool = False) -> None:
        """Let a thread do what it would have done without us."""
        if stop.event == STOP_EVENT and stop.signal in STOPPING:
            ptrace(_LISTEN, stop.thread, None, None)
            return
        self._restarts.mend(stop)
        if not self._restarts.reenter(stop):
            ptrace(_CONTINUE, stop.thread, None, 0 if is_ours else stop.delivered)
