"""The gdb unwinder for every language that keeps its own stack."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import gdb
import gdb.unwinder

from gdb_ext.debugger import session
from gdb_ext.debugger.host.errors import contained, say
from gdb_ext.debugger.symbols import handover
from gdb_ext.debugger.views import parked_thread
from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Batch, Frame, Kind, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.trace import Trace

_FRAMES_PER_DEPTH = 64
_PASSED_ON = ("r13", "fs_base")


class _FrameId(NamedTuple):
    """gdb wants frames to climb one stack. So all of a segment's have the C stack's address, and
    differ in their depth, which the collector does not change."""

    sp: gdb.Value
    pc: gdb.Value
    special: gdb.Value


class _Walk:
    """A segment that gdb is part of the way through."""

    def __init__(self, program: Program, segment: Segment, registers: Registers) -> None:
        self.program = program
        self.segment = segment
        self.base = gdb.Value(segment.base)
        self.passed_on = [
            (name, gdb.Value(registers[name])) for name in _PASSED_ON if name in registers
        ]
        self.frames = self._frames()
        self.frame = next(self.frames)
        self.ordinal = 0  # Among the frames at the same depth.
        self.level = 0

    def _frames(self) -> Iterator[Frame]:
        for batch in self.segment.batches:
            yield from batch.frames()
            if batch.problem:
                _warn_once(f"some frames are missing: {batch.problem}")
                yield Frame(Site(self.segment.stand_in, Kind.RETURN), 0, -1)


_warned: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        say(message)


class StackUnwinder(gdb.unwinder.Unwinder):
    def __init__(self) -> None:
        super().__init__("fun-gdb")
        self._walk: _Walk | None = None
        self._is_busy = False  # Asking gdb for a symbol can make it unwind again.

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if self._is_busy:
            return None
        self._is_busy = True
        try:
            return self._unwind(pending_frame)
        finally:
            self._is_busy = False

    @contained
    def _unwind(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        level = pending.level()
        walk, self._walk = self._walk, None
        if (
            walk is None
            or walk.level != level
            or int(pending.read_register("rip")) != walk.frame.site.pc
        ):
            walk = _start(pending, level)
            if walk is None:
                return None
        frame = walk.frame
        place = walk.program.place(frame.site.address)
        if place is not None:
            handover.prefer_ours(place)
        special = gdb.Value(frame.depth * _FRAMES_PER_DEPTH + walk.ordinal)
        code = gdb.Value(place.entry if place else 0)
        unwound = pending.create_unwind_info(_FrameId(walk.base, code, special))
        older = next(walk.frames, None)
        if older is None:
            for name, value in (walk.segment.caller or {}).items():
                unwound.add_saved_register(name, gdb.Value(value))
            return unwound
        unwound.add_saved_register("rip", gdb.Value(older.site.pc))
        unwound.add_saved_register("rbp", gdb.Value(older.slot))
        unwound.add_saved_register("rsp", walk.base)
        for name, passed in walk.passed_on:
            unwound.add_saved_register(name, passed)
        walk.ordinal = walk.ordinal + 1 if older.depth == frame.depth else 0
        walk.frame, walk.level, self._walk = older, level + 1, walk
        return unwound


def _overlaid(program: Program, pending: gdb.PendingFrame, trace: Trace) -> _Walk | None:
    registers = session.registers(pending.read_register, (*c_unwinder.DWARF_REGISTERS, "fs_base"))
    own = Batch([Site(registers["rip"], Kind.RUNNING)], [0], -1)
    frames = map(trace.frame, range(len(trace.sites)))
    batches = (Batch([site], [slot], slot + depth) for site, slot, depth in frames)
    image, bias = program.mappings[0]
    last = program.symbol_extent("_start").stop or image.elf.entry + bias + 1
    if registers["rip"] == last:
        return None
    # The innermost frame keeps its true base, which its variables are found from.
    caller = c_unwinder.caller_of(program, session.memory(), registers, interrupted=True)
    base = (caller[0] if caller else registers)["rsp"]
    segment = Segment(base, chain([own], batches), {"rip": last, "rsp": base})
    return _Walk(program, segment, registers)


def _start(pending: gdb.PendingFrame, level: int) -> _Walk | None:
    program, _, runtimes = session.loaded()
    if overlay := parked_thread.current():
        return _overlaid(program, pending, overlay.trace())
    if not runtimes:
        return None
    pc = session.registers(pending.read_register, ("rip",)).get("rip", 0)
    mapping = program.mapping_at(pc)
    if mapping is None or mapping.image.index is None:
        return None
    registers = session.registers(pending.read_register)
    if not c_unwinder.has_essentials(registers):
        return None
    segment = session.tracer().segment(registers, interrupted=level == 0)
    return segment and _Walk(program, segment, registers)


def register() -> None:
    gdb.unwinder.register_unwinder(None, StackUnwinder(), replace=True)
    gdb.events.cont.connect(lambda event: _warned.clear())
