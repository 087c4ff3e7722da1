"""The gdb unwinder for every language that keeps its own stack."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import gdb
import gdb.unwinder

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import frame_at_level, name_in, read_memory, read_registers
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.handover import Handover
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Batch, Frame, FrameKind, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.trace import Trace

_FRAMES_PER_DEPTH = 256  # More than can be inlined at one place.
_LEVELS_TO_INTERRUPT = 20  # Fewer frames are unwound too fast for Ctrl-C to interrupt.


class _FrameId(NamedTuple):
    """A frame id.

    gdb requires ids to climb one stack, so all the frames of a segment use the C stack's address.
    They differ in their depth, which the collector does not change.
    """

    sp: gdb.Value
    pc: gdb.Value
    special: gdb.Value


class _Walk:
    """A segment that gdb is part of the way through."""

    def __init__(
        self,
        session: Session,
        pending: gdb.PendingFrame,
        segment: Segment,
        registers: Registers,
        warn: Callable[[str], None],
    ) -> None:
        self.program = program = session.program
        self.segment = segment
        self.base = gdb.Value(segment.base)
        shared = (*segment.shared, program.arch.thread_pointer)
        self.shared = [
            (name_in(pending, name), gdb.Value(registers[name]))
            for name in shared
            if name in registers
        ]
        for runtime in session.runtimes.values():
            if runtime.variables:  # The variables of every frame need this register.
                name = runtime.variables.heap_pointer
                self.shared.append((name, gdb.Value(registers.get(name, 0))))
        self.frames = self._frames(warn)
        self.frame = next(self.frames)
        self.ordinal = 0  # Among the frames at the same depth.
        self.level = 0

    def _frames(self, warn: Callable[[str], None]) -> Iterator[Frame]:
        for batch in self.segment.batches:
            yield from batch.frames()
            if batch.problem:
                warn(f"some frames are missing: {batch.problem}")
                yield Frame(Site(self.segment.synthetic_pc, FrameKind.RETURN), 0, -1)

    def is_at(self, pending: gdb.PendingFrame) -> bool:
        pc = self.program.arch.pc
        return (
            self.level == pending.level() and int(pending.read_register(pc)) == self.frame.site.pc
        )


class StackUnwinder(gdb.unwinder.Unwinder):
    def __init__(self, session: Session, handover: Handover, parked: ParkedThread) -> None:
        super().__init__("fun-gdb")
        self._session = session
        self._handover = handover
        self._parked = parked
        self._try_unwind = session.errors.contained(self._unwind)
        self._walk: _Walk | None = None
        self._is_busy = False  # Asking gdb for a symbol can make it unwind again.
        self._warned: set[str] = set()  # At this stop.
        self._latest_level = 0  # Of the last frame that gdb asked about.
        gdb.events.cont.connect(self._resumed)
        gdb.events.before_prompt.connect(
            lambda *_: session.errors.contained(self.mend_interrupted)()
        )

    def _resumed(self, event: object) -> None:
        self._warned.clear()
        self._latest_level = 0

    def mend_interrupted(self) -> None:
        """Make gdb forget its frames if Ctrl-C cut them short; gdb would think them complete."""
        level, thread = self._latest_level, gdb.selected_thread()
        if level >= _LEVELS_TO_INTERRUPT and thread is not None and thread.is_stopped():
            last = frame_at_level(level + 1)
            is_last = (
                last.unwind_stop_reason() != gdb.FRAME_UNWIND_NO_REASON or last.name() == "main"
            )
            if last.level() <= level and not is_last:
                selected = gdb.selected_frame().level()
                gdb.invalidate_cached_frames()
                frame_at_level(selected).select()
        self._latest_level = 0

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if self._is_busy:
            return None
        try:
            self._is_busy = True
            self._latest_level = pending_frame.level()
            return self._try_unwind(pending_frame)
        finally:
            self._is_busy = False

    def _unwind(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        walk, self._walk = self._walk, None
        if walk is None or not walk.is_at(pending):
            walk = self._start(pending)
            if walk is None:
                return None
        frame, arch = walk.frame, walk.program.arch
        place = walk.program.place(frame.site.address)
        if place is not None:
            self._handover.prefer_ours(place)
        special = gdb.Value(frame.depth * _FRAMES_PER_DEPTH + walk.ordinal)
        code = gdb.Value(place.entry if place else 0)
        unwound = pending.create_unwind_info(_FrameId(walk.base, code, special))
        older = next(walk.frames, None)
        if older is None:
            for name, value in (walk.segment.caller or {}).items():
                if known := name_in(pending, name):
                    unwound.add_saved_register(known, gdb.Value(value))
            return unwound
        unwound.add_saved_register(arch.pc, gdb.Value(older.site.pc))
        unwound.add_saved_register(arch.slot_register, gdb.Value(older.slot))
        unwound.add_saved_register(arch.sp, walk.base)
        for name, shared in walk.shared:
            unwound.add_saved_register(name, shared)
        walk.ordinal = walk.ordinal + 1 if older.depth == frame.depth else 0
        walk.frame, walk.level, self._walk = older, pending.level() + 1, walk
        return unwound

    def _start(self, pending: gdb.PendingFrame) -> _Walk | None:
        session, program = self._session, self._session.program
        if overlay := self._parked.current():
            registers = read_registers(pending, program.arch.general)
            segment = _overlaid(program, registers, overlay.trace())
        else:
            if not session.runtimes:
                return None
            pc = read_registers(pending, [program.arch.pc]).get(program.arch.pc, 0)
            mapping = program.mapping_at(pc)
            if mapping is None and pending.level() == 0 and program.arch.has_link_register:
                return self._start_in_trampoline(pending)
            if mapping is None or mapping.image.index is None:
                return None
            registers = session.registers(pending)
            segment = session.tracer().segment(registers, interrupted=pending.level() == 0)
            if segment and segment.skips_c_frames and gdb.find_pc_line(pc).symtab:
                return None  # Code with debug data has unwind rows there, which gdb reads.
        return _Walk(session, pending, segment, registers, self._warn_once) if segment else None

    def _start_in_trampoline(self, pending: gdb.PendingFrame) -> _Walk | None:
        """gdb finds no caller for libffi's entry to a callback, so `next` would stop there."""
        arch = self._session.program.arch
        registers = read_registers(pending, arch.general)
        if arch.pc not in registers or gdb.solib_name(registers[arch.pc]):
            return None
        caller = c_unwinder.caller_of_trampoline(arch, read_memory(), registers)
        if caller is None:
            return None
        frames = [Batch([Site(registers[arch.pc], FrameKind.RUNNING)], [0], 0)]
        segment = Segment(registers[arch.sp], frames, caller)
        return _Walk(self._session, pending, segment, registers, self._warn_once)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            say(message)


def _overlaid(program: Program, registers: Registers, trace: Trace) -> Segment | None:
    """Return the OS thread's innermost frame, followed by the frames of a parked thread."""
    arch = program.arch
    image, bias = program.mappings[0]
    # gdb ends a backtrace quietly only in a function like _start.
    last = program.symbol_extent("_start").stop or image.elf.entry + bias + 1
    if registers[arch.pc] == last:
        return None
    innermost = Batch([Site(registers[arch.pc], FrameKind.RUNNING)], [0], -1)
    frames = map(trace.frame, range(len(trace.sites)))
    batches = (Batch([site], [slot], slot + depth) for site, slot, depth in frames)
    # The innermost frame keeps its true base, from which gdb finds its variables.
    caller = c_unwinder.caller_of(program, read_memory(), registers, interrupted=True)
    base = (caller[0] if caller else registers)[arch.sp]
    return Segment(base, chain([innermost], batches), {arch.pc: last, arch.sp: base})
