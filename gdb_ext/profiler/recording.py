"""Runs a sampler against the clock until the process ends, time is up or the user interrupts."""

from __future__ import annotations

import math
import random
import signal
import statistics
import sys
import time
from collections import Counter, deque

from gdb_ext.errors import InspectError
from gdb_ext.haskell.profiling.dictionary_watch import DictionaryWatch
from gdb_ext.model.image import Program
from gdb_ext.model.profile import RawSample
from gdb_ext.profiler.sampler import Sampler
from gdb_ext.targets.images import say
from gdb_ext.targets.live import ProcessEndedError

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # As under nohup.
    STOP_SIGNALS.remove(signal.SIGHUP)
# Reading a thread's stack may take this share of its time; beyond that, samples are spaced out.
MAX_SHARE = 0.1
_RECENT_ROUNDS = 6  # Their median is the cost: the first sight of any code is dear, but only once.
_JITTER = 0.3  # Keeps samples from falling into step with a timer of the program's.
_TERMINAL_EVERY, _LOG_EVERY = 1.0, 10.0


class Recording:
    """The caller blocks STOP_SIGNALS, so that none can arrive in the middle of a sample."""

    def __init__(self, rate: float) -> None:
        self.samples: Counter[RawSample] = Counter()
        self.taken = 0  # Fewer than `samples` counts, if some had to stand for several.
        self.seconds = 0.0
        self.interruption: signal.struct_siginfo | None = None
        self.error: InspectError | None = None
        self.watches: dict[Program, DictionaryWatch] = {}
        self._interval = 1 / rate

    def run(self, sampler: Sampler, duration: float, meter: Meter) -> None:
        self.watches = sampler.watches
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
                self.interruption = signal.sigtimedwait(STOP_SIGNALS, wait)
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


class Meter:
    """Progress: one line that is redrawn on a terminal, and elsewhere a line now and then."""

    def __init__(self, is_wanted: bool, shares_terminal: bool) -> None:
        # Redrawing would erase what the program has written on the same line.
        self._redraws = sys.stderr.isatty() and not shares_terminal
        self._due = _TERMINAL_EVERY if is_wanted else math.inf
        self._is_drawn = False

    def show(self, samples: int, seconds: float) -> None:
        if seconds < self._due:
            return
        self._due += _TERMINAL_EVERY if self._redraws else _LOG_EVERY
        text = f"{samples:,} samples in {seconds:.0f} s; Ctrl-C stops and keeps them"
        if self._redraws:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            say(text)

    def clear(self) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
