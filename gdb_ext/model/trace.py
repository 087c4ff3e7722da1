"""A whole backtrace of one OS thread: C frames and the language's, in order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Batch, Frame, Kind, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.language import Runtime
from gdb_ext.model.memory import Memory

MAX_NATIVE_FRAMES = 100_000
NO_LIMIT = 1 << 62


class Trace:
    def __init__(self, limit: int = NO_LIMIT) -> None:
        self.sites: list[Site] = []
        self.problems: list[str] = []
        self.limit = limit  # Reading stops once there are more frames than this.
        self._slots: list[int] = []
        self._bottoms: list[tuple[int, int]] = []  # From which frame on each one holds.

    @property
    def is_cut(self) -> bool:
        return len(self.sites) > self.limit

    def frame(self, number: int) -> Frame:
        batch = bisect_right(self._bottoms, number, key=lambda each: each[0]) - 1
        slot = self._slots[number]
        return Frame(self.sites[number], slot, self._bottoms[batch][1] - slot if slot else 0)

    def add_site(self, site: Site, count: int = 1) -> None:
        self.sites += repeat(site, count)
        self._slots += repeat(0, count)

    def add_batches(self, batches: Iterable[Batch], stand_in: int = 0) -> None:
        for batch in batches:
            self._bottoms.append((len(self.sites), batch.bottom))
            self.sites += batch.sites
            self._slots += batch.slots
            if batch.problem:
                self.problems.append(batch.problem)
                self.add_site(Site(stand_in, Kind.RETURN), count=bool(stand_in))
            if self.is_cut:
                return


class Tracer:
    """Follows a thread from one set of registers to its outermost frame."""

    def __init__(self, program: Program, runtimes: Sequence[Runtime], memory: Memory) -> None:
        self.program = program
        self.runtimes = runtimes
        self.memory = memory
        self.plumbing = False

    def segment(self, registers: Registers, interrupted: bool) -> Segment | None:
        for runtime in self.runtimes:
            if segment := runtime.segment(self.memory, registers, interrupted, self.plumbing):
                return segment
        return None

    def extend(
        self,
        trace: Trace,
        registers: Registers,
        interrupted: bool,
        functions_at: Callable[[int], int] = lambda address: 1,
    ) -> None:
        """Add the frames from `registers` on. `functions_at` counts a C frame's inlined calls."""
        main = self.program.symbol_extent("main")
        for _ in range(MAX_NATIVE_FRAMES):
            if segment := self.segment(registers, interrupted):
                trace.add_batches(segment.batches, segment.stand_in)
                older = segment.caller and (segment.caller, False)
            else:
                site = Site(registers["rip"], Kind.RUNNING if interrupted else Kind.NATIVE)
                trace.add_site(site, functions_at(site.address))
                if site.address in main:
                    return
                older = c_unwinder.caller_of(self.program, self.memory, registers, interrupted)
            if not older or trace.is_cut:
                return
            registers, interrupted = older
        trace.problems.append(f"more than {MAX_NATIVE_FRAMES} C frames")
