"""What `step`, `next` and `finish` mean in a debug build. docs/stepping.md states the rules.

The program itself picks out the sites that matter, so a step over any amount of work has few stops.
From a frame that has no probes, the plans of plans.py run until they come back to one that has.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from itertools import dropwhile, groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING

from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.catch_frames import first_catch
from gdb_ext.haskell.frames.stopped_thread import STACK_BOTTOM, StoppedThread
from gdb_ext.haskell.names.frameworks import is_framework
from gdb_ext.haskell.readers.debug_fun import contains
from gdb_ext.haskell.readers.site_table import Role, Use
from gdb_ext.haskell.rts import marks, stack
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.stepping.activations import MAX_FRAMES_COMPARED
from gdb_ext.haskell.stepping.plans import UNWOUND, HaskellStep, Plan
from gdb_ext.haskell.stepping.probe_filter import ANY_SITE, ProbeFilter, Rule
from gdb_ext.haskell.stepping.returned_value import Result, typed_result
from gdb_ext.haskell.stepping.site_maps import Line, Marked, SiteMaps, Stop
from gdb_ext.model.frames import Frame
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Mode, Wait

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector

Activation = list[Marked]  # The marks of one frame, innermost first.
Waiting = Generator[Wait, StoppedThread, StoppedThread | None]

_CALLERS_FOLLOWED = 8
_MAX_RESULT_WORDS = 128
_APPLICATIONS = ("stg_ap_v_info", "stg_ap_p_info", "stg_ap_pv_info")


class ProbedStep(HaskellStep):
    def __init__(
        self,
        mode: Mode,
        stopped: StoppedThread,
        frame: Frame,
        inspector: Callable[[Memory], Inspector],
        c_callees: Callable[[], frozenset[int]],
        maps: SiteMaps,
    ) -> None:
        program = stopped.unwinder.program
        self._maps = maps
        self._filter = ProbeFilter(program)
        self._mark_exit = program.symbol(marks.MARK_SYMBOL)
        self._awaits_mark = False
        super().__init__(mode, stopped, frame, inspector, c_callees)

    def _from_frame(self, stopped: StoppedThread, frame: Frame) -> list[Frame]:
        if self._maps.map_at(frame.site.address):
            return [frame]
        return super()._from_frame(stopped, frame)

    # Reading the stack.

    def _activations(self, stopped: StoppedThread, slot: int) -> Iterator[Activation]:
        """Yield the frames from the one at a slot on."""
        heap, within = stopped.heap, stopped.stack
        if stopped.memory.word(slot) == self._mark_exit:
            slot = marks.mark_at(heap, slot).original or slot
        marked = self._maps.marks_from(heap, within, slot)
        return (list(group) for _, group in groupby(marked, key=attrgetter("activation")))

    def _first_marked(self, frames: list[Frame]) -> Frame | None:
        """Return the first frame of the user's, if that has probes."""
        for frame in frames:
            if self._maps.map_at(frame.site.address):
                return frame
            if self._calls.user_place(frame.site) and not self._calls.is_probed(frame.site):
                break
        return None

    def _exiting(self, stopped: StoppedThread) -> int:
        """Return the slot of the mark that is exiting. Part of a result may lie on top of it."""
        slots = range(stopped.sp, stopped.sp + WORD * _MAX_RESULT_WORDS, WORD)
        return next((at for at in slots if stopped.memory.word(at) == self._mark_exit), stopped.sp)

    def _callers(self, stopped: StoppedThread) -> list[Activation]:
        """At a mark's exit: the frames beneath that mark."""
        exiting = self._exiting(stopped)
        activations = self._activations(stopped, exiting)
        rest_of_first = next(activations, [])[1:]
        return list(filter(None, [rest_of_first, *islice(activations, _CALLERS_FOLLOWED)]))

    def _unprobed_caller(self, stopped: StoppedThread) -> Frame | None:
        """At a mark's exit: the first caller that has lines, if that has no probes."""
        exiting = self._exiting(stopped)
        frames = dropwhile(lambda frame: frame.slot != exiting, stopped.frames_of(stopped.stack))
        caller = self._calls.first_waiting(islice(frames, 1, MAX_FRAMES_COMPARED))
        return None if caller is None or self._calls.is_probed(caller.site) else caller

    def _is_test(self, stopped: StoppedThread, slot: int) -> bool:
        """Return whether a test framework runs the code of the mark at a slot, under a handler."""
        has_handler = has_framework = False
        frames = dropwhile(lambda frame: frame[0] != slot, stopped.stack.frames())
        for _, table in islice(frames, 1, MAX_FRAMES_COMPARED):
            if table.address == self._mark_exit:
                break
            place = self._program.place(table.address)
            has_handler |= table.type == ClosureType.CATCH_FRAME
            has_framework |= place is not None and is_framework(place.name)
        return has_handler and has_framework

    def _return_to_unprobed(self, stopped: StoppedThread, caller: Frame) -> Plan:
        self._awaits_mark = False
        stopped = yield from self._return_to(stopped.frame_id(caller.slot))
        if frames := self._delivered(stopped, caller):
            yield from self._next(stopped, frames)

    def _stops_here(self, stopped: StoppedThread) -> tuple[Line | None, list[Stop]]:
        """Return the line that the thread is at, and the stops that are left in its stub."""
        sites = self._maps.map_at(stopped.pc)
        if sites is None:
            return None, []
        number = sites.number_at(stopped.pc)
        stops = sites.stops_of(number)
        line = next((stop.line for stop in stops if stop.address == stopped.pc), None)
        later = [stop for stop in stops if stop.address > stopped.pc and stop.use & Use.STEP]
        return line or sites.line_of(sites.table.sites[number].place), later

    # Waiting.

    def _run_to(self, address: int, thread: int) -> Plan:
        self._awaits_mark = False
        stopped = yield Wait(frozenset([address]))
        while stopped.pc != address or stopped.thread_id != thread:
            stopped = yield Wait(frozenset([address]))

    def _stop_in(self, caller: Marked) -> Plan:
        """At a mark's exit: end the step in the frame of a mark that is beneath it."""
        jump = caller.map.jump_of(caller.number)
        self._awaits_mark = False
        stopped = yield self._filter.wait_at_caller(caller.mark, jump)
        while stopped.pc != jump or stopped.thread_id != self._thread:
            stopped = yield Wait(frozenset([jump]))

    def _await(
        self,
        rules: list[Rule],
        awaited: Marked,
        choose: Callable[[StoppedThread, Marked], Stop | None],
    ) -> Waiting:
        """Run to a stop that `choose` takes, or return the thread at the exit of a mark."""
        wait = self._filter.wait(self._thread, rules, awaited.mark)
        wait = wait._replace(addresses=wait.addresses | self._goals)
        self._awaits_mark = True
        while True:
            stopped = yield wait
            wait = wait._replace(writes=())
            if stopped.thread_id != self._thread:
                continue
            if stopped.pc == self._filter.at_return:
                return stopped
            if stopped.pc in self._goals:
                if self._is_goal(stopped, awaited):
                    return None
            elif stopped.pc == self._filter.at_site:
                reached = self._maps.marked(stopped.heap, stopped.sp)
                if reached and (stop := choose(stopped, reached)):
                    yield from self._run_to(stop.address, self._thread)
                    return None

    def _is_goal(self, stopped: StoppedThread, awaited: Marked) -> bool:
        """`until` passes over the goals in a deeper call of the same function."""
        if self._mode is Mode.ADVANCE or not self._maps.map_at(stopped.pc):
            return True
        reached = self._maps.marked(stopped.heap, stopped.sp)
        if reached is None or reached.call == awaited.call or self._is_tail_call(stopped):
            return True
        return (reached.map, reached.place.binding) != (awaited.map, awaited.place.binding)

    def _is_tail_call(self, stopped: StoppedThread) -> bool:
        """As is_tail_call in runtime/steps.c."""
        applications = set(map(self._program.symbol, _APPLICATIONS))
        for slot, table in stack.frames_from(stopped.heap, stopped.sp):
            if table.address == self._mark_exit:
                if self._filter.is_awaited(marks.mark_at(stopped.heap, slot)):
                    return True
            elif table.type != ClosureType.UPDATE_FRAME and table.address not in applications:
                break
        return False

    def waits_within(self, stopped: StoppedThread, own: Marked) -> bool:
        """Return whether a frame's binding has been entered again above one of its statements."""
        has_entered = False
        for marked in self._maps.marks_from(stopped.heap, stopped.stack, stopped.sp):
            if marked.activation == own.activation:
                place = marked.place
                if has_entered and place.role == Role.STATEMENT and not place.is_last:
                    return True
                has_entered |= any(use & Use.CALL for _, use in marked.site.stops)
            if self._filter.is_awaited(marked.mark):
                break
        return False

    def _check_exception(self, stopped: StoppedThread, within: stack.Stack) -> None:
        if not self._awaits_mark:
            super()._check_exception(stopped, within)
            return
        catch = first_catch(stopped.heap, within)
        for slot, table in within.frames():
            if catch is None or slot == catch.slot:
                return
            if table.address == self._mark_exit:
                if self._filter.is_awaited(marks.mark_at(stopped.heap, slot)):
                    self._note, self._result = UNWOUND, None
                    self._follow(self._any_site(self._thread, None))
                    return

    # The plans.

    def _any_site(self, thread: int, start: Marked | None, line: Line | None = None) -> Plan:
        """Run until a line starts in a thread, or in any if that is zero."""
        self._awaits_mark = False
        self._guarded = STACK_BOTTOM
        wait = self._filter.wait(thread, [ANY_SITE])._replace(any_line=True)
        current = self._calls.line(self._frames[0].site) if self._frames and not line else None
        while True:
            stopped = yield wait
            wait = wait._replace(writes=())
            if thread and stopped.thread_id != thread:
                continue
            if stopped.pc != self._filter.at_site:
                if stopped.is_in_c or self._calls.starts_line(stopped, current):
                    return
            elif reached := self._maps.marked(stopped.heap, stopped.sp):
                # The same site again is a loop within the line.
                goes_on = start and start.call == reached.call and start.number != reached.number
                for stop in reached.map.stops_of(reached.number):
                    is_new = stop.line != line or not goes_on or stop.use & Use.START
                    if stop.use & Use.STEP and is_new:
                        yield from self._run_to(stop.address, stopped.thread_id)
                        return

    def _step(self, stopped: StoppedThread, also: frozenset[int] = frozenset()) -> Plan:
        line, later = self._stops_here(stopped)
        if later:
            yield from self._run_to(later[0].address, self._thread)
        else:
            start = self._maps.marked(stopped.heap, stopped.sp) if line else None
            yield from self._any_site(self._thread, start, line)

    def _any_thread(self, stopped: StoppedThread, note: str) -> Plan:
        self._note, self._result = note, None
        yield from self._any_site(0, None)

    def _next(
        self, stopped: StoppedThread, frames: list[Frame], also: frozenset[int] = frozenset()
    ) -> Plan:
        if self._start.pc == self._raise:  # What runs next is the handler.
            self._note = UNWOUND
            yield from self._any_site(self._thread, None)
            return
        frame = self._first_marked(frames)
        if frame is None:
            yield from super()._next(stopped, frames, also)
            if self.latest.pc == self._mark_exit:
                frames_beneath = self._activations(self.latest, self._exiting(self.latest))
                yield from self._go_on(list(islice(frames_beneath, _CALLERS_FOLLOWED)))
            return
        line, later = self._stops_here(stopped) if frame.site.pc == stopped.pc else (None, [])
        if later and not self._goals:
            yield from self._run_to(later[0].address, self._thread)
        else:
            activations = list(islice(self._activations(stopped, frame.slot), _CALLERS_FOLLOWED))
            yield from self._go_on(activations, line)

    def _go_on(self, activations: list[Activation], line: Line | None = None) -> Plan:
        """Run to the next line of the first frame, and failing that, on into its callers."""
        again: list[Rule] = []  # For a library's next call of a function that has returned.
        while activations:
            own, *older = _without_combinators(activations)
            top = own[0]
            is_until, line = self._mode is Mode.UNTIL, line or top.map.line_of(top.site.place)
            plan = _Next(self, top, line, again, is_until)
            rules = [] if self._goals else [*plan.rules(), *_later_statements(older)]
            stopped = yield from self._await(rules, own[-1], plan.choose)
            if stopped is None:
                return
            if self._is_test(stopped, self._exiting(stopped)):
                break  # The caller's next line comes only after all the other tests.
            if unprobed := self._unprobed_caller(stopped):
                yield from self._return_to_unprobed(stopped, unprobed)
                return
            if not (activations := self._callers(stopped)):
                break
            caller = activations[0][0]
            if not (is_until and caller.call == top.call):  # `until` leaves the loop's body.
                line = None
            if self._goals or not (caller.acts or caller.touches):
                yield from self._stop_in(caller)
                return
            if not caller.touches and top.place.frame == top.place.binding:
                again = list(map(Rule, top.map.ranges(top.map.starts_of(top.place.binding))))
        self._frames = []
        yield from self._any_site(self._thread, None)

    def _finish(self, stopped: StoppedThread, frames: list[Frame]) -> Plan:
        if self._start.pc == self._raise:
            yield from self._next(stopped, frames)
            return
        frame = self._first_marked(frames)
        if frame is None:
            yield from super()._finish(stopped, frames)
            if self.latest.pc == self._mark_exit:
                if caller := self._maps.marked(self.latest.heap, self._exiting(self.latest)):
                    if (yield from self._await([], caller, _first_step)):
                        yield from self._stop_in(caller)
            return
        activations = list(islice(self._activations(stopped, frame.slot), _CALLERS_FOLLOWED))
        if frame is not frames[0] and not self._calls.is_probed(frames[0].site):
            yield from self._go_on(activations)  # Library code has no mark to wait for.
            return
        is_test = bool(activations) and self._is_test(stopped, activations[0][-1].mark.slot)
        if not activations or not (
            activations[1:] or is_test or self._has_other_caller(stopped, frame)
        ):
            raise InspectError('"finish" not meaningful: no caller is waiting on the stack.')
        own, *older = _without_combinators(activations)
        returned = yield from self._await(list(_later_statements(older)), own[-1], _first_step)
        if returned is None:
            return
        is_whole = own[-1].place.is_last or own[-1].place.role != Role.STATEMENT
        if is_whole and not own[-1].site.takes_continuation:
            self._result = self._returned(returned, own[-1])
        if self._is_test(returned, self._exiting(returned)):
            self._frames = []
            yield from self._any_site(self._thread, None)
        elif unprobed := self._unprobed_caller(returned):
            yield from self._return_to_unprobed(returned, unprobed)
        elif callers := self._callers(returned):
            yield from self._stop_in(callers[0][0])
        else:
            self._awaits_mark = False
            while True:  # The thread's end takes the step back to C.
                yield Wait()

    def _has_other_caller(self, stopped: StoppedThread, frame: Frame) -> bool:
        """Return whether C, or code with lines and no probes, waits for a frame."""
        older = (other for other in stopped.frames() if other.depth < frame.depth)
        unprobed = (other for other in older if not self._calls.is_probed(other.site))
        return bool(self._returns_to_c(stopped) or self._calls.first_waiting(unprobed))

    def _returned(self, stopped: StoppedThread, outermost: Marked) -> Result | None:
        places, place = outermost.map.table.places, outermost.place
        is_binding = place.frame == place.binding and (place.is_last or place.role == Role.ENTRY)
        has_run = marks.mark_at(stopped.heap, self._exiting(stopped)).stage != marks.BUILT
        declared = places[place.binding].result if is_binding else None
        return typed_result(stopped, self._inspector(stopped.memory), declared, has_run)


def _first_step(stopped: StoppedThread, reached: Marked) -> Stop | None:
    return next(
        (stop for stop in reached.map.stops_of(reached.number) if stop.use & Use.STEP), None
    )


def _without_combinators(activations: list[Activation]) -> list[Activation]:
    """Join a frame's marks across the code that runs its statements, such as the user's `>>=`."""
    own, *older = activations
    inner = own[-1]
    if any(use & Use.CALL for _, use in inner.site.stops):  # This is the call's outermost mark.
        return activations
    for number, (outer, *rest) in enumerate(older):
        if outer.activation == inner.activation:
            if not contains(outer.place.span, inner.place.span) or outer.number == inner.number:
                break  # An action without arguments has called itself.
            return _without_combinators([[*own, outer, *rest], *older[number + 1 :]])
    return activations


def _later_statements(callers: list[Activation]) -> Iterator[Rule]:
    """Yield rules for what callers do next. A monad of continuations gets there with no return."""
    for top, *_ in callers:
        if top.place.role == Role.STATEMENT:
            places, sites = top.map.table.places, top.map.table.sites
            later = (
                number
                for number in top.map.of_frame(top.place.frame)
                if places[sites[number].place].span[:2] >= top.place.span[2:]
            )
            yield from (Rule(sites_at, top.call) for sites_at in top.map.ranges(later))


class _Next:
    """Decides which sites are the next line of one frame."""

    def __init__(
        self, step: ProbedStep, top: Marked, line: Line, again: list[Rule], only_later: bool
    ) -> None:
        self._only_later = only_later
        self._step = step
        self._top = top
        self._line = line
        self._again = again
        self._starts = top.map.starts_of(top.place.binding)

    def rules(self) -> Iterator[Rule]:
        top, sites = self._top, self._top.map
        own = (n for n in sites.of_frame(top.place.frame) if self._stop_among(sites.stops_of(n)))
        yield from (Rule(addresses, top.call) for addresses in sites.ranges(own))
        if not self._only_later:
            yield from (Rule(starts, is_tail=True) for starts in sites.ranges(self._starts))
            yield from self._again

    def _stop_among(self, stops: list[Stop]) -> Stop | None:
        # At a function's entry, the equation that matches is news even on the same line.
        is_entry = self._top.place.role == Role.ENTRY
        for stop in stops:
            is_new = stop.line > self._line if self._only_later else stop.line != self._line
            if stop.use & Use.STEP and (is_new or is_entry):
                return stop
        return None

    def choose(self, stopped: StoppedThread, reached: Marked) -> Stop | None:
        top = self._top
        is_own = reached.map is top.map and reached.place.binding == top.place.binding
        if not is_own or reached.call != top.call:
            return _first_step(stopped, reached)
        if self._is_nested(stopped):
            return None
        if reached.number in self._starts and top.place.role != Role.ENTRY:
            return _first_step(stopped, reached)
        return self._stop_among(reached.map.stops_of(reached.number))

    def _is_nested(self, stopped: StoppedThread) -> bool:
        """Return whether an action without arguments has called itself, and waits for that.

        All the runs of such an action have one call number.
        """
        top = self._top
        if top.map.table.places[top.place.binding].role != Role.VALUE:
            return False
        return self._step.waits_within(stopped, top)
