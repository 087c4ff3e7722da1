"""Samples a process until it ends, time is up or the user interrupts."""

from __future__ import annotations

import resource
import signal
import time

from gdb_ext.errors import InspectError
from gdb_ext.profiler import by_cpu_clock
from gdb_ext.profiler.by_wall_clock import ByWallClock
from gdb_ext.profiler.followed import Followed
from gdb_ext.render.progress import Meter
from gdb_ext.targets import cpu_clock
from gdb_ext.targets.live import ProcessEndedError
from gdb_ext.targets.pausing.stop_guard import stop_guard

_SUSPENDING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


def stop_signals() -> set[signal.Signals]:
    """Return the signals that end a recording. Under nohup, SIGHUP is not one of them."""
    signals = {signal.SIGINT, signal.SIGTERM}
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.add(signal.SIGHUP)
    return signals


class Recording:
    """One run of the profiler, and how it ended.

    The caller blocks `stop_signals()`, so that none can arrive in the middle of a sample.
    """

    def __init__(self, rate: float, with_waiting: bool, duration: float, meter: Meter) -> None:
        self.followed: Followed | None = None
        self.seconds = 0.0
        self.has_ended = False  # Whether the process has ended.
        self.interruption: signal.struct_siginfo | None = None
        self.error: InspectError | None = None
        # Why there are no clocks of processor time, if they are wanted.
        self.refusal = "" if with_waiting else cpu_clock.refusal()
        self.rate = rate
        self.with_waiting = with_waiting
        self._duration = duration
        self._meter = meter
        self._start = 0.0
        self._suspension = 0
        self._signals = stop_signals() | _SUSPENDING

    def run(self, followed: Followed) -> None:
        self.followed = followed
        # Each thread's clock takes a descriptor. A program that we start is running already, so it
        # does not inherit the higher limit.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        clock: ByWallClock | by_cpu_clock.ByCpuClock
        if self.with_waiting or self.refusal:
            clock = ByWallClock(followed, self.rate, self.with_waiting)
        else:
            clock = by_cpu_clock.ByCpuClock(followed, self.rate)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SUSPENDING | by_cpu_clock.SIGNALS)
        try:
            while not self.interruption and self.seconds < self._duration:
                with stop_guard():
                    clock.run(self._wait)
                if self._suspension:  # Ctrl-Z takes effect only now that the process is let go.
                    self._suspension = 0
                    signal.raise_signal(signal.SIGSTOP)
        except ProcessEndedError:
            self.has_ended = True
        except InspectError as error:
            self.error = error
        finally:
            self._meter.clear()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _wait(self, seconds: float, others: set[int]) -> int | None:
        """Wait for one of the signals `others` and return it, or return zero after `seconds`.

        Returns None if sampling must cease. With `others`, a new process ends the wait too.
        """
        followed, deadline = self.followed, time.monotonic() + seconds
        assert followed is not None
        # Getting ready can take a while on a busy machine, and is no part of the duration.
        self._start = self._start or time.monotonic()
        while True:
            self._meter.show(followed.samples.taken, self.seconds)
            has_grown = followed.look()
            for sampler in followed.samplers:
                sampler.look()
            left = 0 if has_grown and others else deadline - time.monotonic()
            gap = followed.seconds_to_next_look()
            received = self._wait_once(min(left, gap), others)
            if received != 0 or left <= gap:
                return received

    def _wait_once(self, seconds: float, others: set[int]) -> int | None:
        seconds = max(min(seconds, self._duration - self.seconds), 0)
        received = signal.sigtimedwait(self._signals | others, seconds)
        self.seconds = time.monotonic() - self._start
        if received and received.si_signo in _SUSPENDING:
            self._suspension = received.si_signo
        elif received and received.si_signo not in others:
            self.interruption = received
        elif self.seconds < self._duration:
            return received.si_signo if received else 0
        return None
