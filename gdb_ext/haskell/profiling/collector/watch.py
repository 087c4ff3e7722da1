"""Reads the collector's counters at each sample of a process, and diagnoses it at the end."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING

from gdb_ext.errors import InspectError
from gdb_ext.haskell.profiling.collector import (
    idle,
    large_heap,
    requested,
    small_nursery,
    too_few_cores,
)
from gdb_ext.haskell.profiling.collector.counters import Counters, Phase, Stats
from gdb_ext.haskell.profiling.collector.evidence import DOMINANT, Evidence, Majors
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory, Reader
from gdb_ext.model.profile import Activity, Diagnosis, Processors

if TYPE_CHECKING:
    from gdb_ext.haskell.profiling.collector.wakers import Wakers

_DIAGNOSES = (idle, requested, small_nursery, large_heap)
_FEWEST_SAMPLES = 10
# Few samples must exceed a healthy program's share by three standard errors.
_USUAL_SHARE, _CHANCE = 0.38, 1.5
_SAMPLES_AT_FIRST = 10  # Until this many, each sample looks for the counters. Then ever fewer do.
_LOOKS_FOR_WAKERS = 4


class _Cause(Enum):
    DUE = auto()
    IDLE = auto()
    REQUESTED = auto()


class CollectorWatch:
    def __init__(self) -> None:
        self._counters: Counters | None = None
        self._first = self._last = Stats(*(0 for _ in Stats._fields))
        self._start = self._end = self._sampled_at = time.monotonic()
        self._samples = self._next_search = 0
        # For each sample since the last look: the counters, its weight, and the time before it.
        self._notes: list[tuple[Reader, int, float]] = []
        self._in_collections = 0  # The samples at which the counters showed one.
        self._threads: Counter[int] = Counter()
        self._live: Counter[int] = Counter()  # The samples taken at each size of the live data.
        self._promoted = self._live_after_major = 0
        self._causes: dict[int, _Cause] = {}  # By the number of a major collection.
        self._in_majors: Counter[_Cause] = Counter()
        self._knows_idle = False
        self._processors: list[Processors] = []  # The first and the latest.
        self._wakers: Wakers | None = None
        self._looked_after: set[int] = set()  # The collections after which wakers were looked for.

    def note(self, program: Program, read: Reader, weight: int) -> None:
        self._samples += 1
        now = time.monotonic()
        try:
            if counters := self._counters or self._find(program, read):
                self._notes.append((counters.copy(read), weight, now - self._sampled_at))
        except InspectError:  # The runtime is starting or ending.
            pass
        self._sampled_at = self._end = now

    def _count_notes(self) -> None:
        """Count what `note` has copied, which had no time to spare for that."""
        notes, self._notes = self._notes, []
        for read, weight, rest in notes:
            if (counters := self._counters) is None:
                return
            self._follow(counters.stats(read))
            phase = counters.phase(read)
            self._in_collections += weight * phase.is_collecting
            self._threads[self._last.threads] += weight
            self._live[self._live_after_major or self._last.live] += weight
            if phase.is_major:
                cause = self._cause(phase, rest, counters.flags.idle_delay)
                cause = self._causes.setdefault(self._last.major_collections, cause)
                self._in_majors[cause] += weight

    def look(self, program: Program, read: Reader, processors: Processors) -> bool:
        self._processors[1:] = [processors]
        self._end = time.monotonic()
        self._count_notes()
        if (counters := self._counters) is None:
            return False
        with contextlib.suppress(InspectError):
            self._follow(counters.stats(read))
            if self._causes.get(self._last.major_collections - 1) is _Cause.IDLE:
                self._look_for_wakers(counters, program, read)
                # The rests between collections may be brief, above all on a busy machine.
                return (
                    len(self._looked_after) < _LOOKS_FOR_WAKERS
                    and counters.phase(read).is_collecting
                )
        return False

    def _find(self, program: Program, read: Reader) -> Counters | None:
        if self._samples >= self._next_search:
            self._next_search = self._samples + 1 + self._samples // _SAMPLES_AT_FIRST
            counters = Counters(program, read)
            self._first = self._last = counters.stats(read)
            self._counters = counters
        return self._counters

    def _follow(self, stats: Stats) -> None:
        before = self._last
        if stats.collections < before.collections:  # The process has run its program again.
            self._counters = None
            return
        if majors := stats.major_collections - before.major_collections:
            self._live_after_major = (stats.summed_live - before.summed_live) // majors
            self._promoted += max(stats.live - self._live_after_major, 0)
        else:
            self._promoted += stats.live - before.live
        self._last = stats

    def _cause(self, phase: Phase, rest: float, idle_delay: float) -> _Cause:
        """Return why a major collection runs, given how long no thread had been sampled before."""
        self._knows_idle = phase.is_idle is not None
        seems_idle = phase.is_early and 0 < idle_delay <= rest
        if phase.is_idle or (phase.is_idle is None and seems_idle):
            return _Cause.IDLE
        return _Cause.REQUESTED if phase.is_early else _Cause.DUE

    def _look_for_wakers(self, counters: Counters, program: Program, read: Reader) -> None:
        """Read the threads of the resting process, without pausing it."""
        from gdb_ext.haskell.profiling.collector.wakers import Wakers

        count, looked = self._last.collections, self._looked_after
        if (
            count in looked
            or len(looked) >= _LOOKS_FOR_WAKERS
            or counters.phase(read).is_collecting
        ):
            return
        self._wakers = self._wakers or Wakers(program)
        found = self._wakers.read(Memory(read))
        if not counters.phase(read).is_collecting and counters.stats(read).collections == count:
            self._wakers.accept(*found)
            looked.add(count)

    def diagnoses(self, activities: Mapping[Activity, int], rate: float) -> list[Diagnosis]:
        self._count_notes()
        # Without the runtime's symbols, only the counters tell which samples are the collector's.
        collecting = max(activities.get(Activity.COLLECTOR, 0), self._in_collections)
        if self._counters is None or sum(activities.values()) < _FEWEST_SAMPLES:
            return []
        seen = self._evidence(self._counters, activities, collecting, rate)
        if waiting := too_few_cores.diagnose(seen):  # Waits would mislead the other diagnoses.
            return [waiting]
        # The kernel's time may well be the collector's page faults, so it counts for neither side.
        samples = max((seen.seconds - seen.kernel_seconds) * rate, 1)
        if collecting / samples < max(DOMINANT, _USUAL_SHARE + _CHANCE / math.sqrt(samples)):
            return []
        return list(filter(None, (kind.diagnose(seen) for kind in _DIAGNOSES)))

    def _evidence(
        self, counters: Counters, activities: Mapping[Activity, int], collecting: int, rate: float
    ) -> Evidence:
        change = Stats(*(now - then for now, then in zip(self._last, self._first, strict=True)))
        causes = Counter(self._causes.values())
        due, when_idle, asked = (Majors(causes[c], self._in_majors[c] / rate) for c in _Cause)
        processors = None
        if self._processors:
            first, last = self._processors[0], self._processors[-1]
            processors = last._replace(
                running_seconds=last.running_seconds - first.running_seconds,
                waiting_seconds=last.waiting_seconds - first.waiting_seconds,
            )
        return Evidence(
            flags=counters.flags,
            processors=processors,
            elapsed=self._end - self._start,
            seconds=max(sum(activities.values()), collecting) / rate,
            collector_seconds=collecting / rate,
            kernel_seconds=activities.get(Activity.KERNEL, 0) / rate,
            collections=change.collections,
            threads=max(self._threads, key=self._threads.__getitem__, default=1),
            allocated=change.allocated,
            copied=change.copied,
            copied_by_minors=max(change.copied - change.summed_live, 0),
            promoted=max(self._promoted, 0),
            live=statistics.median_high(list(self._live.elements()) or [0]),
            due=due,
            idle=when_idle,
            requested=asked,
            knows_idle=self._knows_idle,
            wakers=self._wakers.names if self._wakers else [],
        )
