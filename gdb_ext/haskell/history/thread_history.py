"""One thread's history: moves through its moments, and gives the frames of each."""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import accumulate, islice

from gdb_ext.errors import InspectError
from gdb_ext.haskell.history import replay
from gdb_ext.haskell.history.replay import PastMark
from gdb_ext.haskell.history.sites import SiteCatalogue
from gdb_ext.haskell.history.timeline import Activation, Moment, Timeline
from gdb_ext.haskell.index_schema import AFTER_TAIL_CALL, AFTER_TAIL_CALLS, WAITING
from gdb_ext.haskell.readers.site_table import Role
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.events import IS_FIRST_RUN, Event, Kind, thread_runs
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.frames import Batch, FrameKind, Site
from gdb_ext.model.past import Stride
from gdb_ext.model.trace import Trace

MAX_MARKS = 1000  # Of a backtrace in the past.
_TOO_DEEP = "they are as in the present"
_UNWOUND = "they had started before the record begins, and have been unwound"


def marks_on(inspector: Inspector, stack: Stack) -> Iterator[PastMark]:
    for slot, table in stack.frames():
        if table.address == inspector.cache.probes.mark_table:
            _, site_word, state, node = marks.mark_at(inspector.heap, slot)
            if not state & (marks.IS_COPY | marks.HAS_EXITED):
                flags = state % (1 << marks.STEP_SHIFT)
                yield PastMark(slot, site_word, node, state >> marks.HEIGHT_SHIFT, flags, None)


class ThreadHistory:
    def __init__(
        self,
        inspector: Inspector,
        catalogue: SiteCatalogue,
        thread: int,
        stack: Stack | None,
        pc: int,
        window: range | None = None,
    ) -> None:
        """`pc` is zero unless the thread is running. A thread that has finished has no stack.

        `window` has the numbers of the runs that are of interest. Earlier ones are left out.
        """
        self.thread = thread
        self._catalogue = catalogue
        self._inspector = inspector
        runs, self.is_complete = thread_runs(inspector.program, inspector.heap.memory, thread)
        if window and runs and runs[0].number < window.start:
            runs, self.is_complete = [run for run in runs if run.number >= window.start], False
        events = [event for run in runs for event in run.events]
        in_window = sum(len(run.events) for run in runs if window and run.number in window)
        if not events or (window and not in_window):
            raise InspectError(
                f"The history has nothing of thread {thread}: it has run no code of a debug build, "
                "or other threads have used up the record since."
            )
        present = list(islice(marks_on(inspector, stack), MAX_MARKS)) if stack else []
        older, shown = replay.older_marks(events, present)
        self._is_deep = len(present) == MAX_MARKS
        self._above_gaps = {
            mark.slot
            for mark, beneath in zip(older[:shown], [*older[1:], None], strict=False)
            if mark.height - 1 > (beneath.height if beneath else 0)
        }
        self._timeline = timeline = Timeline(inspector, catalogue)
        timeline.start_with(older)
        *earlier, last = events
        for event in earlier[:in_window]:
            timeline.take(event)
        self._window_end = len(timeline.activations), len(timeline.moments), timeline.top
        for event in earlier[in_window:]:
            timeline.take(event)
        count, stop = len(timeline.moments), self._present_stop(last, pc)
        timeline.take(last, stop)
        if in_window == len(events):
            self._window_end = len(timeline.activations), len(timeline.moments), timeline.top
        timeline.finish()
        self.entries = timeline.entries
        self.raises = timeline.raises
        self._moments = moments = timeline.moments
        is_at_stop = len(moments) > count and moments[-1].address == stop
        self.now = len(moments) - is_at_stop
        if present and not (is_at_stop and moments[-1].entry):
            timeline.add_present(present[0], stop)
        steps = (moment.is_step for moment in reversed(moments[: self.now]))
        self._steps_back = list(accumulate(steps, initial=0))[::-1]
        for number, moment in enumerate(moments):
            if moment.entry:
                moment.entry.steps_back = self._steps_back[number]

    def _present_stop(self, last: Event, pc: int) -> int | None:
        """Return where the thread is in the stub of its last event; None if it has left that."""
        if last.kind not in (Kind.PUSH, Kind.MOVE) or last.kind & IS_FIRST_RUN:
            return None
        site = self._catalogue.at(last.site_word)
        if pc == self._inspector.program.symbol(marks.TRACE_TRAP):
            return site.call_stop
        return pc if any(stop.address == pc for stop in site.stops) else None

    @property
    def activations(self) -> list[Activation]:
        return self._timeline.activations

    def calls_in_window(self) -> list[Activation]:
        """Return the activations that had ended by the end of the window, as they began."""
        count, _, top = self._window_end
        waiting = {mark.owner for mark in top.downwards()} if top else set()
        return [call for call in self.activations[:count] if call not in waiting]

    def last_moment_in(self, own: Activation, end: int) -> int | None:
        """Return the last moment before `end` in an activation, or in a part of its call."""
        for number in reversed(range(end)):
            other = self._moments[number]
            if other.activation is own or (other.is_step and _is_same_call(own, other)):
                return number
        return None

    def last_line_of(self, own: Activation) -> tuple[int, int] | None:
        """Return the last moment of a call in the window, and the pc of its frame then.

        If the record begins within the call, that is the first moment of something that it called.
        """
        moment = self.last_moment_in(own, self._window_end[1])
        if moment is not None:
            return moment, self._moments[moment].address + 1
        for number, other in enumerate(self._moments[: self._window_end[1]]):
            if any(mark.owner is own for mark in islice(other.top.downwards(), MAX_MARKS)):
                for site in self.trace_at(number).sites:
                    if self._catalogue.at(site.address).frame == own.key:
                        return number, site.pc
        return None

    def steps_back(self, moment: int) -> int:
        return max(self._steps_back[moment], moment < self.now)

    def _beyond(self, moment: int, direction: int) -> range:
        return range(moment + 1, self.now) if direction > 0 else range(moment - 1, -1, -1)

    def step(self, moment: int, direction: int, stride: Stride) -> int | None:
        own = self._activation_at(moment)
        around = set(own.outwards()) if own else set()
        for number in self._beyond(moment, direction):
            other = self._moments[number]
            if not other.is_step:
                continue
            if stride is Stride.LINE or own is None:
                return number
            if stride is Stride.OUT:
                if other.activation in around and not _is_same_call(own, other):
                    return number
            elif other.activation in around or _is_same_call(own, other) or _loops(own, other):
                return number
        return self.now if direction > 0 else None

    def _activation_at(self, moment: int) -> Activation | None:
        if moment < len(self._moments):
            return self._moments[moment].activation
        activation: Activation | None = self._timeline.top and self._timeline.top.owner.shown
        return activation

    def moments_at(
        self, addresses: Container[int], moment: int, direction: int
    ) -> Iterator[tuple[int, int]]:
        for number in self._beyond(moment, direction):
            if (address := self._moments[number].address) in addresses:
                yield number, address

    def trace_at(self, moment: int) -> Trace:
        """Join the marks into frames, as frames/mark_frames.py does for a real stack."""
        trace, address = Trace(), self._moments[moment].address
        above: PastMark | None = None
        problem = _TOO_DEEP if self._is_deep else ""
        for count, mark in enumerate(self._moments[moment].top.downwards()):
            if count == MAX_MARKS:
                problem = _TOO_DEEP
                break
            if above is None or not self._is_one_frame(above, mark):
                # gdb looks a caller up at the byte before its pc.
                pc = self._waiting(above, mark) if above else address + 1
                depth = (mark.height + 1) * marks.MARK_WORDS * WORD
                batch = Batch([Site(pc, FrameKind.RETURN)], [mark.slot], mark.slot + depth)
                trace.add_batches([batch])
            if mark.slot in self._above_gaps:
                problem = _UNWOUND
                break
            above = mark
        trace.problems += filter(None, [problem])
        return trace

    def _is_one_frame(self, above: PastMark, mark: PastMark) -> bool:
        at, number = self._catalogue.at, self._timeline.call_number
        is_same_code = at(above.site_word).frame == at(mark.site_word).frame
        return is_same_code and number(above.node) == number(mark.node)

    def _waiting(self, above: PastMark, mark: PastMark) -> int:
        site, way = self._catalogue.at(mark.site_word), WAITING
        if above.flags & marks.BENEATH:
            if mark.flags & marks.HAS_GAP:
                way = AFTER_TAIL_CALLS
            elif site.place.is_last and site.place.role != Role.GUARD and not site.site.is_thunk:
                way = AFTER_TAIL_CALL
        return site.map.jump_of(site.number) + site.table.jump_size + 1 + way


def _is_same_call(own: Activation, other: Moment) -> bool:
    """Return whether `next` would come to a moment within a call, as in the body of a `forM_`."""
    theirs = other.activation
    if theirs is own:
        return True
    if theirs.number != own.number or theirs.site.map is not own.site.map:
        return False
    frames = (activation.site.place.frame for activation in (own, theirs))
    outer, inner = sorted(frames)
    inner_site = (own if own.site.place.frame == inner else theirs).site
    return inner_site.number in own.site.map.of_frame(outer)


def _loops(own: Activation, other: Moment) -> bool:
    """Return whether a moment is in a tail call of the same function."""
    theirs = other.activation
    if theirs.key != own.key:
        return False
    for activation in theirs.outwards():
        if activation is own:
            return True
        if not activation.is_tail:
            break
    return False
