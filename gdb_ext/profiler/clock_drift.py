"""Compares a thread's clock with the scheduler's count of its time, which the program itself sees.

The clock misses part of each context switch, which adds up over many short bursts. And it runs on
while the host of a virtual machine has taken the processor away, which the scheduler leaves out.
"""

from __future__ import annotations

from gdb_ext.targets.cpu_clock import CpuClock
from gdb_ext.targets.procfs import Tasks

_MAX_READING_NANOSECONDS = 500_000


class ClockDrift:
    def __init__(self, tasks: Tasks, thread: int, clock: CpuClock) -> None:
        self.uncounted = 0.0  # The nanoseconds that the clock has missed.
        self._tasks, self._thread, self._clock = tasks, thread, clock
        self._lead: float | None = None  # How far the scheduler was ahead at the last reading.

    def compare(self) -> float:
        """Read both, and return by how many nanoseconds the clock has gained since last time."""
        before = self._clock.nanoseconds()
        used = self._tasks.processor_seconds(self._thread)
        # If we were preempted meanwhile, the two readings are of different moments.
        if not used or self._clock.nanoseconds() - before > _MAX_READING_NANOSECONDS:
            return 0
        previous, self._lead = self._lead, used * 1e9 - before
        gain = 0 if previous is None else previous - self._lead
        self.uncounted -= gain
        return gain

    def take_stolen(self, overrun: int) -> float:
        """Return how much of a stopped thread's overrun was time in which it did not run."""
        stolen = min(self.compare(), overrun)
        if stolen < overrun / 4:  # A little is taken from all periods alike, and changes no share.
            return 0
        self.uncounted += stolen
        return stolen
