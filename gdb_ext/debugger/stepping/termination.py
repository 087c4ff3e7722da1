"""Holds SIGTERM back during a step, until gdb can leave the program as it found it.

gdb acts on that signal after any write to memory. If the write was that of a breakpoint, gdb does
not record it, and detaches from a program that then dies of SIGTRAP. A step writes many.
"""

from __future__ import annotations

import signal
import threading

import gdb

_TERMINATE = {signal.SIGTERM}
_PATIENCE = 0.5  # Seconds.


class HeldTermination:
    def __init__(self) -> None:
        self._released = threading.Event()
        # A thread inherits this mask, and gdb's signals must all go to its main thread.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._was_blocked = signal.SIGTERM in before
        try:
            threading.Thread(target=self._watch, daemon=True).start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before | _TERMINATE)

    @property
    def is_pending(self) -> bool:
        return not self._was_blocked and signal.SIGTERM in signal.sigpending()

    def release(self) -> None:
        if not self._released.is_set():
            self._released.set()
            if not self._was_blocked:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERMINATE)

    def _watch(self) -> None:
        """Let a pending signal through if the program reaches no trap, as gdb is then idle."""
        while not self._released.wait(_PATIENCE):
            if self.is_pending and not self._released.wait(_PATIENCE):
                gdb.post_event(self.release)
                return
