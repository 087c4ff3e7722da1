"""Turns a stopped thread into a sample of raw addresses. Naming them is left until later."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.languages import languages_in
from gdb_ext.model.frames import Batch
from gdb_ext.model.image import Program
from gdb_ext.model.profile import TOO_DEEP, Profiling, SampledMemory
from gdb_ext.model.trace import Level, Shortcuts, Trace, Tracer, Unwinder
from gdb_ext.profiler.counting import RawSample
from gdb_ext.targets.live import LiveProcess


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


class Sampler:
    def __init__(self, process: LiveProcess, depth: int, may_hold: bool) -> None:
        """Make a sampler.

        With `may_hold`, the process waits while its files are indexed, so that none of its time is
        missed.
        """
        self.samples: Counter[RawSample] = Counter()
        self.taken = 0  # The samples really taken. A late one counts several times in `samples`.
        self.languages: dict[str, Profiling] = {}  # The languages seen so far, by name.
        self.program = Program([])
        self.process = process
        self.depth = depth
        self.may_hold = may_hold
        self.is_stale = True  # Whether the process may have mapped other files.
        self._unwinders: list[Unwinder] = []
        self._shortcuts: Shortcuts = {}
        if not may_hold:
            self.refresh()

    def copy(self, registers: Registers, weight: int) -> ThreadCopy:
        """Copy what a sample needs from a stopped thread. `decode` can run after it is resumed."""
        self.is_stale |= self.program.mapping_at(registers[NATIVE.pc]) is None
        if self.is_stale and self.may_hold:
            self.refresh()
        memory = SampledMemory(self.process.read_memory, self._is_in_a_file)
        tracer = Tracer(self.program, self._unwinders, memory, shortcuts=self._shortcuts)
        levels = list(islice(tracer.levels(registers, True), self.depth + 1))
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
            self.taken += 1
        return label

    def add(
        self, program: Program, trace: Trace, weight: int, label: str, waits_for: str = ""
    ) -> None:
        # Recursion would otherwise make a different sample of every depth.
        distinct = tuple(site for site, _ in groupby(trace.sites[: self.depth]))
        self.samples[RawSample(program, distinct, trace.is_cut, label, waits_for)] += weight

    def add_kernel_time(self, weight: int, label: str) -> None:
        if weight > 0:
            self.samples[RawSample(self.program, (), False, label)] += weight
            self.taken += weight

    def _is_in_a_file(self, address: int) -> bool:
        return self.program.mapping_at(address) is not None

    def refresh(self) -> None:
        """Read the process's mappings again, and make new unwinders if they have changed."""
        program = self.process.program()
        self.process.memory_file()
        self.is_stale = False
        if program is not self.program:
            self.program, self._unwinders, self._shortcuts = program, [], {}
            for language in languages_in(program):
                if language.name not in self.languages:
                    self.languages[language.name] = language.profiling(self.depth)
                self._unwinders.append(self.languages[language.name].unwinder(program))
