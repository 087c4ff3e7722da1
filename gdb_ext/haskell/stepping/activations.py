"""Answers a step's questions about frames: which belong to one call, and who waits for it.

An activation is one call of a binding. It may have several frames, one for each `>>=` it waits in.
Lists of frames start with the innermost.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice, takewhile

from gdb_ext.haskell.frames.stopped_thread import FrameId, StoppedThread
from gdb_ext.haskell.index_schema import Part, is_probe_code, part_of
from gdb_ext.haskell.rts.layout import FUNCTIONS, WORD
from gdb_ext.model.frames import Frame, FrameKind, Site
from gdb_ext.model.image import Place, Program

MAX_FRAMES_COMPARED = 1000
WAITING = (FrameKind.RETURN, FrameKind.CONTINUATION)


class Activations:
    def __init__(self, program: Program) -> None:
        self._program = program

    def user_place(self, site: Site) -> Place | None:
        """Return a site's place if steps stop in that code; else None."""
        place = self._program.place(site.address)
        return place if place and self._program.is_stepped(place) and place.location else None

    def is_probed(self, site: Site) -> bool:
        """Return whether a site is in a module of a debug build, or in the probes themselves."""
        place = self._program.place(site.address)
        return place is not None and is_probe_code(place)

    def name(self, site: Site) -> str:
        place = self._program.place(site.address)
        return place.name if place else ""

    def line(self, site: Site) -> tuple[str, int] | None:
        place = self._program.place(site.address)
        return place.line if place else None

    def starts_line(self, stopped: StoppedThread, current: tuple[str, int] | None) -> bool:
        """Return whether the thread is at a stop on another line, or in a new call on this one."""
        if not self._program.starts_line(stopped.pc):
            return False
        line = self.line(Site(stopped.pc, FrameKind.RUNNING))
        return current is None or line != current or self.is_call(stopped)

    def is_call(self, stopped: StoppedThread) -> bool:
        """Return whether the thread is where a breakpoint on a function would stop."""
        place = self._program.place(stopped.pc)
        is_target = place is not None and place.part.is_target(stopped.pc - place.bias)
        return is_target and self.is_in_function(stopped, stopped.pc)

    def is_in_function(self, stopped: StoppedThread, address: int) -> bool:
        """Return whether an address is in a function's code, as opposed to a thunk's."""
        place = self._program.place(address)
        table = place and stopped.heap.tables.table(stopped.memory, place.entry)
        return bool(table and table.type in FUNCTIONS)

    def stops_of(self, frames: list[Frame]) -> frozenset[int]:
        """Return the stops of the first frame's binding, and of those that it was inlined into."""
        place = self._program.place(frames[0].site.address)
        assert place is not None
        outer = takewhile(lambda frame: frame.site.kind is FrameKind.INLINED_INTO, frames[1:])
        names = {place.name, *(self.name(frame.site) for frame in outer)}
        if frames[0].site.kind is not FrameKind.CONTINUATION:
            names.add(self.name(Site(place.entry, FrameKind.RUNNING)))
        steps = place.index.steps_by_name
        return frozenset(address + place.bias for name in names for address in steps.get(name, ()))

    def first_waiting(self, frames: Iterable[Frame]) -> Frame | None:
        """Return the first frame in which the user's code waits for a result."""
        for frame in frames:
            if frame.site.kind in WAITING and self.user_place(frame.site):
                return frame
        return None

    def frames_of_call(self, frames: list[Frame]) -> list[Frame]:
        """Return the frames of the innermost activation, with the library code that it waits in."""
        caller = self.first_waiting(frames[1:])
        inner = frames[: frames.index(caller, 1)] if caller else frames
        last = 0
        for number, frame in enumerate(inner):
            if frame.site.kind is FrameKind.SAME_CALL:
                last = number
        return inner[: last + 1]

    def is_whole_call(self, frames: list[Frame]) -> bool:
        """Return whether what the first frame returns is its binding's result, and not a part's."""
        place = self._program.place(frames[0].site.address)
        if place is None or not self._program.is_stepped(place):
            return True
        outermost = self.frames_of_call(frames)[-1].site
        routine = self._program.place(outermost.address)
        if routine and outermost.kind in (FrameKind.CONTINUATION, FrameKind.SAME_CALL):
            return part_of(routine) is not Part.OTHER
        is_inlined = self.name(Site(place.entry, FrameKind.RUNNING)) != place.name
        return not is_inlined and part_of(place) is Part.WHOLE

    def receiver(self, stopped: StoppedThread, frames: list[Frame]) -> FrameId:
        """Return the frame that the innermost activation returns to."""
        for frame in frames[len(self.frames_of_call(frames)) :]:
            if frame.site.kind in WAITING:
                return stopped.frame_id(frame.slot)
        return top_handler(stopped)


def top_handler(stopped: StoppedThread) -> FrameId:
    """Return the `catch` frame that the thread started in, which backtraces do not show."""
    run = next(stopped.stack.runs_upwards())
    return stopped.frame_id(run.sp + WORD * run.offsets[max(-2, -len(run.offsets))])


def frames_above(stopped: StoppedThread, receiver: FrameId) -> list[Frame]:
    """Return the waiting frames between the running code and the frame `receiver`."""
    located = stopped.locate(receiver)
    if located is None:
        return []
    waiting = (frame for frame in islice(stopped.frames(), 1, None) if frame.site.kind in WAITING)
    newer = takewhile(lambda frame: frame.depth > located.depth, waiting)
    return list(islice(newer, MAX_FRAMES_COMPARED))
