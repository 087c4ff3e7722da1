"""Turns a stopped thread into a sample of raw addresses. Naming them is left until later.

Walking a stack takes several times as long as copying it. So the pause only copies what the walk
is expected to read, and the walk is done afterwards, in that copy alone. Where a language cannot
say what that is, the walk is done in the pause. So are the first few, as a rehearsal.
"""

from __future__ import annotations

import contextlib
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice
from typing import NamedTuple

from gdb_ext.arch.architecture import MIN_PAGE_SIZE, Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.binary.elf import PF_W, PT_LOAD
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.languages import languages_in
from gdb_ext.model.frames import Batch, FrameKind, Site
from gdb_ext.model.image import Program
from gdb_ext.model.profile import (
    TOO_DEEP,
    NotCopiedError,
    Profiling,
    SampledMemory,
    SampledProcess,
    SampleUnwinder,
    Stage,
    WatchesRuntime,
)
from gdb_ext.model.trace import Level, Shortcuts, Trace, Tracer
from gdb_ext.profiler.counting import RawSample, Run
from gdb_ext.targets.family import program_of
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.processors import processors_of
from gdb_ext.targets.scattered_reader import ScatteredReader

_LOOK_SECONDS, _EAGER_LOOK_SECONDS = 0.2, 0.01
_RED_ZONE = 128
_MAX_C_STACK = 1 << 16  # A deeper one is walked in the pause.
# This many rehearsals in a row must succeed. Each copy that falls short makes the number grow.
_FIRST_REHEARSALS, _MOST_REHEARSALS, _GROWTH = 5, 5000, 10


def _constants_of(program: Program) -> list[int]:
    """Return the start and the end of each read-only segment, in order."""
    bounds = []
    for image, bias in program.mappings:
        for segment in image.elf.segments():
            if segment.type == PT_LOAD and not segment.flags & PF_W and segment.file_size:
                start = segment.address + bias
                bounds += [start - start % MIN_PAGE_SIZE, start + segment.file_size]
    return sorted(bounds)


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

    thread: int
    registers: Registers
    memory: SampledMemory
    tracer: Tracer
    levels: list[Level] | None  # None if the stack has yet to be walked.
    weight: int  # How many sampling intervals the sample stands for.


class Samples:
    """What the samplers of one recording gather."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.counts: Counter[RawSample] = Counter()
        self.taken = 0  # The samples really taken. A late one counts several times in `counts`.
        self.without_callers = 0  # Those of them of which only the innermost frames are known.
        self.reader = ScatteredReader()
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
        self._unwinders: list[SampleUnwinder] = []
        self._shortcuts: Shortcuts = {}
        self._next_look = 0.0
        self._constants: list[int] = []  # The start and the end of each read-only segment.
        self._stack_ends: dict[int, int] = {}  # By thread, how far up its C stack walks have gone.
        # By thread, the runtime's pages that its last sample needed. The next reads them at once.
        self._usual_pages: dict[int, set[int]] = {}
        self._source = SampledProcess(
            process.read_memory, samples.reader.read, self._is_in_a_file, self._is_constant
        )
        self._rehearsals = self._rehearsals_left = _FIRST_REHEARSALS

    def copy(self, thread: int, registers: Registers, weight: int) -> ThreadCopy:
        """Copy what a sample needs from a stopped thread. `decode` can run after it is resumed."""
        self.is_stale |= self.program.mapping_at(registers[NATIVE.pc]) is None
        if self.is_stale and self.may_hold:
            self.refresh()
        memory = SampledMemory(self._source, thread)
        tracer = Tracer(self.program, self._unwinders, memory, shortcuts=self._shortcuts)
        is_copied = self._copy_ahead(thread, registers, memory)
        for watch in self.run.watches.values():
            watch.note(self.program, memory.copy_part, weight)
        if is_copied and not self._rehearsals_left:
            memory.stage = Stage.WALKING
            return ThreadCopy(thread, registers, memory, tracer, None, weight)
        memory.settle()
        memory.has_missed = False
        levels = list(islice(tracer.levels(registers, True), self.depth + 1))
        if is_copied:
            self._rehearsals_left -= 1
            if memory.has_missed:
                self._rehearsals_left = self._rehearsals
        return ThreadCopy(thread, registers, memory, tracer, levels, weight)

    def _copy_ahead(self, thread: int, registers: Registers, memory: SampledMemory) -> bool:
        """Copy what the walk of a stack will read, and return whether that could be foreseen."""
        sp, end = registers[NATIVE.sp], self._stack_ends.get(thread, 0)
        if not 0 < end - sp <= _MAX_C_STACK:
            return False
        try:
            # An epilogue's unwind rows still point at the registers that it has popped.
            c_stack = memory.copy(sp - _RED_ZONE, end, self._usual_pages.get(thread, ()))[
                _RED_ZONE:
            ]
            for unwinder in self._unwinders:
                if not unwinder.copy_ahead(memory, registers, c_stack):
                    return False
        except BadDataError:
            return False
        return True

    def _walk(self, copy: ThreadCopy) -> list[Level]:
        """Return the levels of a stack, from its copy alone and as far as that has them."""
        levels: list[Level] = []
        copy.memory.settle()
        try:
            for level in islice(copy.tracer.levels(copy.registers, True), self.depth + 1):
                levels.append(level)
        except NotCopiedError:
            self.samples.without_callers += 1
            self._rehearsals = min(_GROWTH * self._rehearsals, _MOST_REHEARSALS)
            self._rehearsals_left = self._rehearsals
        running = Site(copy.registers[NATIVE.pc], FrameKind.RUNNING)
        return levels or [Level(copy.registers, running, None)]

    def forget(self, thread: int) -> None:
        self._stack_ends.pop(thread, None)
        self._usual_pages.pop(thread, None)

    def decode(self, copy: ThreadCopy) -> str:
        """Count a sample, and return the label of its thread."""
        levels = copy.levels
        if levels is None:
            levels = self._walk(copy)
        else:
            sp = copy.registers[NATIVE.sp]
            end = copy.memory.end_within(sp, sp + _MAX_C_STACK)
            known = self._stack_ends.get(copy.thread, 0)
            if not end <= known <= sp + _MAX_C_STACK:  # A signal's handler may have another stack.
                self._stack_ends[copy.thread] = end
        if any(level.segment for level in levels):
            self._usual_pages[copy.thread] = copy.memory.followed
        copy.memory.stage = Stage.NAMING
        trace = _CappedTrace(self.depth)
        copy.tracer.add_levels(trace, levels)
        label = next((level.segment.label for level in levels if level.segment), "")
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
        self.is_stale |= self.program.mapping_at(pc) is None
        if self.is_stale and self.may_hold:
            with contextlib.suppress(InspectError):  # The process may have ended.
                self.refresh()
        trace = Trace()
        trace.add_site(Site(pc, FrameKind.RUNNING))
        self.add(self.program, trace, weight, label)
        self.samples.without_callers += 1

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
                if watch.look(self.program, self.process.read_memory, processors):
                    self._next_look = time.monotonic() + _EAGER_LOOK_SECONDS

    def _is_in_a_file(self, address: int) -> bool:
        return self.program.mapping_at(address) is not None

    def _is_constant(self, address: int) -> bool:
        return bisect_right(self._constants, address) % 2 == 1

    def refresh(self) -> None:
        """Read the process's mappings again, and make new unwinders if they have changed."""
        program = self.process.program()
        self.process.memory_file()
        self.is_stale = False
        if program is not self.program:
            self.program, self._unwinders, self._shortcuts = program, [], {}
            self._constants, self._stack_ends = _constants_of(program), {}
            self._rehearsals_left = self._rehearsals
            if (path := program_of(self.process.pid)) not in ("", self.run.path):
                self.run = Run(path)
            for language in languages_in(program):
                if language.name not in self.samples.languages:
                    self.samples.languages[language.name] = language.profiling(self.depth)
                profiling = self.samples.languages[language.name]
                self._unwinders.append(profiling.unwinder(program))
                if isinstance(profiling, WatchesRuntime) and language.name not in self.run.watches:
                    self.run.watches[language.name] = profiling.watch()
