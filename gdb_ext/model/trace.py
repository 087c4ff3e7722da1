"""The walk over an OS thread's stack, and the backtrace that it gives."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Batch, Frame, FrameKind, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.packed import BLOCK, PackedAddresses, PackedList

MAX_NATIVE_FRAMES = 4_000_000  # A stack of 64 MiB holds no more.
_MAX_SIGNAL_FRAMES = 20_000
NO_LIMIT = 1 << 62
Shortcuts = dict[int, tuple[Site, c_unwinder.Shortcut]]  # By return address.


class Trace:
    """A thread's frames, innermost first, and the reasons why any are missing."""

    def __init__(self, limit: int = NO_LIMIT) -> None:
        self._new_sites: list[Site] = []
        self._new_slots: list[int] = []
        # These are plain lists until there are many frames. The newest then stay in the lists.
        self.sites: Sequence[Site] = self._new_sites
        self._slots: Sequence[int] = self._new_slots
        self.problems: list[str] = []
        self.limit = limit  # Reading stops once there are more frames than this.
        # For each batch: the number of its first frame, and its stack's bottom.
        self._bottoms: list[tuple[int, int]] = []

    @property
    def is_cut(self) -> bool:
        return len(self.sites) > self.limit

    def frame(self, number: int) -> Frame:
        batch = bisect_right(self._bottoms, number, key=lambda entry: entry[0]) - 1
        slot = self._slots[number]
        return Frame(self.sites[number], slot, self._bottoms[batch][1] - slot if slot else 0)

    def add_site(self, site: Site, count: int = 1) -> None:
        self._new_sites += repeat(site, count)
        self._new_slots += repeat(0, count)
        if len(self._new_sites) > BLOCK:
            self._pack()

    def drop_last(self) -> None:
        del self._new_sites[-1], self._new_slots[-1]

    def key(self, limit: int = NO_LIMIT) -> Hashable:
        """Return a value that is equal for traces whose first `limit` frames are."""
        if isinstance(self.sites, PackedList) and limit == NO_LIMIT:
            return self.sites.key()
        return tuple(self.sites[:limit])

    def _pack(self) -> None:
        if self.sites is self._new_sites:
            self.sites, self._slots = PackedList(self._new_sites), PackedAddresses(self._new_slots)
        for column in (self.sites, self._slots):
            assert isinstance(column, PackedList)
            column.pack()

    def add_batches(self, batches: Iterable[Batch], synthetic_pc: int = 0) -> None:
        """Add frames up to the limit. A frame at `synthetic_pc` marks where some are missing."""
        for batch in batches:
            self._bottoms.append((len(self.sites), batch.bottom))
            self._new_sites += batch.sites
            self._new_slots += batch.slots
            if len(self._new_sites) > BLOCK:
                self._pack()
            if batch.problem:
                self.problems.append(batch.problem)
                if synthetic_pc:
                    self.add_site(Site(synthetic_pc, FrameKind.RETURN))
            if self.is_cut:
                return


class Unwinder(Protocol):
    """Finds the frames of one language."""

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        """Return the frames that start with these registers, or None if they are in other code.

        With `runtime_frames`, the runtime's own frames are included.
        """


class Level(NamedTuple):
    """One step down an OS thread's stack: a C frame, or a whole segment of a language's frames."""

    registers: Registers
    site: Site
    segment: Segment | None


class Tracer:
    """Follows an OS thread from one set of registers to its outermost frame."""

    def __init__(
        self,
        program: Program,
        unwinders: Sequence[Unwinder],
        memory: Memory,
        runtime_frames: bool = False,
        shortcuts: Shortcuts | None = None,
    ) -> None:
        """Make a tracer. Walks over one program may share their `shortcuts`."""
        self._shortcuts = shortcuts
        self.program = program
        self.memory = memory
        self.runtime_frames = runtime_frames
        self._unwinders = unwinders
        self._problem = ""  # Why the last walk ended early.

    def segment(self, registers: Registers, interrupted: bool) -> Segment | None:
        """Return the frames that start with some registers; None if they are in no language."""
        if self.program.arch.pc not in registers:  # gdb is debugging another kind of processor.
            return None
        for unwinder in self._unwinders:
            if segment := unwinder.segment(
                self.memory, registers, interrupted, self.runtime_frames
            ):
                return segment
        return None

    def levels(self, registers: Registers, interrupted: bool) -> Iterator[Level]:
        """Yield the levels of a stack from the innermost, and at most MAX_NATIVE_FRAMES of them."""
        program, memory = self.program, self.memory
        # Recursion in C comes back to the same return addresses, and is unwound the short way.
        passed: set[int] = set()
        # A plain C frame's caller is higher up the stack, so a circle needs another kind of step.
        jumps: set[tuple[int, int]] = set()
        signal_frames, self._problem = 0, ""
        is_shared = self._shortcuts is not None
        recurring = {} if self._shortcuts is None else self._shortcuts
        for _ in range(MAX_NATIVE_FRAMES):
            pc = registers[program.arch.pc]
            if not interrupted and pc in recurring:
                site, shortcut = recurring[pc]
                yield Level(registers, site, None)
                if (caller := shortcut(registers)) is None:
                    return
                registers = caller
                continue
            site = Site(pc, FrameKind.RUNNING if interrupted else FrameKind.NATIVE)
            segment = self.segment(registers, interrupted)
            yield Level((segment and segment.registers) or registers, site, segment)
            if segment:
                older = (segment.caller, False) if segment.caller else None
                passed.clear()
            else:
                older = self._c_caller(registers, interrupted)
                recurs = pc in passed or (is_shared and not interrupted)
                if older and recurs and (fast := c_unwinder.shortcut_at(program, memory, pc)):
                    recurring[pc] = Site(pc, FrameKind.NATIVE), fast
                passed.add(pc)
            if older is None:
                return
            origin = pc, registers[program.arch.sp]
            registers, interrupted = older
            if segment or interrupted:
                target = registers[program.arch.pc], registers[program.arch.sp]
                signal_frames += interrupted
                if target == origin or target in jumps or signal_frames > _MAX_SIGNAL_FRAMES:
                    self._problem = f"the unwind rows at {pc:#x} lead to no caller"
                    return
                jumps.add(target)

    def _c_caller(self, registers: Registers, interrupted: bool) -> tuple[Registers, bool] | None:
        try:
            return c_unwinder.checked_caller_of(self.program, self.memory, registers, interrupted)
        except BadDataError as error:
            self._problem = str(error)
            return None

    def extend(
        self,
        trace: Trace,
        registers: Registers,
        interrupted: bool,
        functions_at: Callable[[int], int] = lambda address: 1,
    ) -> None:
        """Add the frames from `registers` on. `functions_at` counts a C frame's inlined calls."""
        self.add_levels(trace, self.levels(registers, interrupted), functions_at)

    def add_levels(
        self,
        trace: Trace,
        levels: Iterable[Level],
        functions_at: Callable[[int], int] = lambda address: 1,
    ) -> None:
        """Add the frames of some levels to a trace, as far as its limit or C's `main`."""
        main = self.program.symbol_extent("main")
        for count, (_, site, segment) in enumerate(levels, start=1):
            if segment:
                trace.add_batches(segment.batches, segment.synthetic_pc)
            else:
                trace.add_site(site, functions_at(site.address))
            if trace.is_cut or (not segment and site.address in main):
                return
            if count == MAX_NATIVE_FRAMES:
                trace.problems.append(f"more than {MAX_NATIVE_FRAMES:,} C frames")
        if self._problem:
            trace.problems.append(self._problem)
