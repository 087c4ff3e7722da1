"""Stays attached to a running process, for the profiler: a signal then stops its thread at once."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from collections.abc import Iterator

from gdb_ext.targets import ptrace
from gdb_ext.targets.pausing.restarts import Restarts
from gdb_ext.targets.ptrace import Exit, Stop

_SIGNAL_INFO = struct.Struct("<8xi12xi100x")  # si_code and si_fd of siginfo_t.
_POLL_CODES = range(1, 7)  # POLL_IN to POLL_HUP.


def changes() -> Iterator[Stop | Exit]:
    """Yield the threads that have stopped or ended. Resume each before asking for the next."""
    with contextlib.suppress(ChildProcessError):
        while change := ptrace.poll():
            yield change


class Attachment:
    """Its methods must be called in a `tracer_thread`, with SIGCHLD blocked."""

    def __init__(self, restarts: Restarts) -> None:
        self._restarts = restarts
        self._signal_info = ctypes.create_string_buffer(_SIGNAL_INFO.size)

    def seize(self, thread: int) -> None:
        """Attach to a thread without a stop. Raises OSError if it is gone or may not be traced."""
        ptrace.seize(thread, ptrace.O_TRACECLONE | ptrace.O_TRACEEXEC)

    def descriptor_behind(self, stop: Stop) -> int:
        """Return the descriptor that has sent a stop's signal; -1 if none did."""
        if not stop.delivered:
            return -1
        if ptrace.request(ptrace.GETSIGINFO, stop.thread, None, self._signal_info):
            return -1
        code, descriptor = _SIGNAL_INFO.unpack(self._signal_info)
        return int(descriptor) if code in _POLL_CODES else -1

    def resume(self, stop: Stop, is_ours: bool = False) -> None:
        """Let a thread do what it would have done without us. A signal of ours is dropped."""
        if stop.event == ptrace.STOP_EVENT and stop.signal in ptrace.STOP_SIGNALS:
            ptrace.request(ptrace.LISTEN, stop.thread, None, None)
            return
        self._restarts.repair(stop)
        if not self._restarts.reenter(stop):
            ptrace.request(ptrace.CONT, stop.thread, None, 0 if is_ours else stop.delivered)
