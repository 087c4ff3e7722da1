"""Turns a stopped thread into a sample of raw addresses. Naming them is left until later."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.languages import languages_in
from gdb_ext.model.frames import Batch, FrameKind, Site
from gdb_ext.model.image import Program
from gdb_ext.model.profile import TOO_DEEP, Profiling, SampledMemory, WatchesRuntime
from gdb_ext.model.trace import Level, Shortcuts, Trace, Tracer, Unwinder
from gdb_ext.profiler.counting import RawSample, Run
from gdb_ext.targets.family import program_of
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.processors import processors_of

_LOOK_SECONDS = 0.2


class _CappedTrace(Trace):
    """A trace that counts as cut if an unwinder stopped at the profile's depth."""

    def add_batches(self, batches: Iterable[Batch], synthetic_pc: int = 0) -> None:
        super().add_batches(batches, synthetic_pc)
        if TOO_DEEP in self.problems:
            # The last frame says that the rest are unreadable, but they were only left unread.
            self.drop_last()
            self.limit = 0


class ThreadCopy(NamedTuple):
    """What was taken from a thread while it stood still."""

    tracer: Tracer
    levels: list[Level]
    weight: int  # How many sampling intervals the sample stands for.


class Samples:
    """What the samplers of one recording gather."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.counts: Counter[RawSample] = Counter()
        self.taken = 0  # The samples really taken. A late one counts several times in `counts`.
        self.languages: dict[str, Profiling] = {}  # The languages seen so far, by name.


class Sampler:
    """Samples one process."""

    def __init__(self, process: LiveProcess, samples: Samples, may_hold: bool) -> None:
        """Make a sampler.

        With `may_hold`, the process waits while its files are indexed, so that none of its time is
        missed.
        """
        self.samples = samples
        self.run = Run(program_of(process.pid) or process.thread_name(process.pid))
        self.program = Program([])
        self.process = process
        self.depth = samples.depth
        self.may_hold = may_hold
        self.is_stale = True  # Whether the process may have mapped other files.
        self._unwinders: list[Unwinder] = []
        self._shortcuts: Shortcuts = {}
        self._next_look = 0.0

    def copy(self, registers: Registers, weight: int) -> ThreadCopy:
        """Copy what a sample needs from a stopped thread. `decode` can run after it is resumed."""
        self.is_stale |= self.program.mapping_at(registers[NATIVE.pc]) is None
        if self.is_stale and self.may_hold:
            self.refresh()
        memory = SampledMemory(self.process.read_memory, self._is_in_a_file)
        tracer = Tracer(self.program, self._unwinders, memory, shortcuts=self._shortcuts)
        levels = list(islice(tracer.levels(registers, True), self.depth + 1))
        for watch in self.run.watches.values():
            watch.note(self.program, self.process.read_memory, weight)
        memory.is_paused = False
        return ThreadCopy(tracer, levels, weight)

    def decode(self, copy: ThreadCopy) -> str:
        """Count a sample, and return the label of its thread."""
        trace = _CappedTrace(self.depth)
        copy.tracer.add_levels(trace, copy.levels)
        label = next((level.segment.label for level in copy.levels if level.segment), "")
        if trace.sites:
            self.is_stale |= self.program.mapping_at(trace.sites[-1].address) is None
            self.add(copy.tracer.program, trace, copy.weight, label)
        return label

    def add(
        self, program: Program, trace: Trace, weight: int, label: str, waits_for: str = ""
    ) -> None:
        # Recursion would otherwise make a different sample of every depth.
        distinct = tuple(site for site, _ in groupby(trace.sites[: self.depth]))
        sample = RawSample(self.run, program, distinct, trace.is_cut, label, waits_for)
        self.samples.counts[sample] += weight
        self.samples.taken += 1

    def add_pc(self, pc: int, weight: int, label: str) -> None:
        """Count a sample whose callers are unknown."""
        trace = Trace()
        trace.add_site(Site(pc, FrameKind.RUNNING))
        self.add(self.program, trace, weight, label)

    def add_kernel_time(self, weight: int, label: str) -> None:
        if weight > 0:
            self.samples.counts[RawSample(self.run, self.program, (), False, label)] += weight
            self.samples.taken += weight

    def look(self) -> None:
        """Let the runtime's watches look at the running process, if they are due to."""
        if not self.run.watches or time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        if processors := processors_of(self.process.pid):
            for watch in self.run.watches.values():
                watch.look(self.program, self.process.read_memory, processors)

    def _is_in_a_file(self, address: int) -> bool:
        return self.program.mapping_at(address) is not None

    def refresh(self) -> None:
        """Read the process's mappings again, and make new unwinders if they have changed."""
        program = self.process.program()
        self.process.memory_file()
        self.is_stale = False
        if program is not self.program:
            self.program, self._unwinders, self._shortcuts = program, [], {}
            if (path := program_of(self.process.pid)) not in ("", self.run.path):
                self.run = Run(path)
            for language in languages_in(program):
                if language.name not in self.samples.languages:
                    self.samples.languages[language.name] = language.profiling(self.depth)
                profiling = self.samples.languages[language.name]
                self._unwinders.append(profiling.unwinder(program))
                if isinstance(profiling, WatchesRuntime) and language.name not in self.run.watches:
                    self.run.watches[language.name] = profiling.watch()
