"""Runs a sampler against the clock until the process ends, time is up or the user interrupts."""

from __future__ import annotations

import math
import random
import signal
import statistics
import time
from collections import Counter, deque

from gdb_ext.errors import InspectError
from gdb_ext.model.profile import Profiling, RawSample
from gdb_ext.profiler.sampler import Sampler
from gdb_ext.render.progress import Meter
from gdb_ext.targets.live import ProcessEndedError

# Reading a thread's stack may take this share of its time; beyond that, samples are spaced out.
MAX_SHARE = 0.1
# A sample's cost is the median of this many, since the first look at any code is slow.
_RECENT_ROUNDS = 6
_JITTER = 0.3  # Keeps samples from falling into step with a timer of the program's.


def stop_signals() -> set[signal.Signals]:
    """Return the signals that end a recording. Under nohup, SIGHUP is not one of them."""
    is_hangup_ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return {signal.SIGINT, signal.SIGTERM, *([] if is_hangup_ignored else [signal.SIGHUP])}


class Recording:
    """Takes samples at a steady rate.

    The caller blocks `stop_signals()`, so that none can arrive in the middle of a sample.
    """

    def __init__(self, rate: float) -> None:
        self.samples: Counter[RawSample] = Counter()
        self.taken = 0  # The samples really taken. A late one counts several times in `samples`.
        self.seconds = 0.0
        self.interruption: signal.struct_siginfo | None = None
        self.error: InspectError | None = None
        self.languages: dict[str, Profiling] = {}
        self._interval = 1 / rate

    def run(self, sampler: Sampler, duration: float, meter: Meter) -> None:
        self.languages, signals = sampler.languages, stop_signals()
        start = due = time.monotonic()
        costs = deque([0.0] * _RECENT_ROUNDS, maxlen=_RECENT_ROUNDS)
        try:
            while not sampler.has_ended and self.seconds < duration:
                # A sample that comes after a longer wait stands for all of that time.
                weight = max(
                    math.ceil(statistics.median_low(costs) / MAX_SHARE / self._interval), 1
                )
                now, gap = time.monotonic(), weight * self._interval
                # The time that a sample takes is part of the gap, unless it was most of it.
                due = max(due + gap, now + gap / 2)
                wait = due - now + self._interval * random.uniform(-_JITTER, _JITTER)
                self.interruption = signal.sigtimedwait(signals, wait)
                self.seconds = time.monotonic() - start
                if self.interruption:
                    break
                for sample in sampler.take(gap):
                    self.samples[sample] += weight
                    self.taken += 1
                costs.append(sampler.cost)
                meter.show(self.taken, self.seconds)
        except ProcessEndedError:
            sampler.has_ended = True
        except InspectError as error:
            self.error = error
        finally:
            meter.clear()
