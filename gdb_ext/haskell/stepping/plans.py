"""What `step`, `next` and `finish` mean in Haskell. docs/stepping.md states the rules.

Each plan is a generator: it yields what to wait for, and is sent the moment at which that happened.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable
from itertools import dropwhile, islice, takewhile
from typing import TYPE_CHECKING

from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.catch_frames import first_catch, user_code_in
from gdb_ext.haskell.frames.stopped_thread import Anchor, Moment, Return
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.layout import FUNCTIONS, ClosureType
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.stepping.returned_value import Result, returned_at
from gdb_ext.haskell.x86_64.c_callees import c_callees
from gdb_ext.index.reader import FOR_STEP, Origin
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Frame, Kind, Site
from gdb_ext.model.image import Place
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival, Mode, Wait

if TYPE_CHECKING:
    from gdb_ext.haskell.frames.unwinder import HaskellRuntime

Plan = Generator[Wait, Moment, None]

_UNWOUND = "An exception unwound the frame; stopped where it is handled."
# A stop that is dismissed this often is in a loop, which must not pay for a trap on each turn.
_MAX_DISMISSALS = 20
_MAX_FRAMES_COMPARED = 1000


class HaskellStep:
    def __init__(
        self,
        runtime: HaskellRuntime,
        mode: Mode,
        memory: Memory,
        registers: Registers,
        frame: Frame,
    ) -> None:
        self._runtime = runtime
        self._program = program = runtime.program
        self._mode = mode
        self._start = moment = Moment(runtime, memory, registers)
        if not any(index.stop_addresses for _, index, _ in program.indexed()):
            raise InspectError(
                "This program has no source lines to step through; build it with `ghc -g`."
            )
        if not moment.thread:
            raise InspectError("No Haskell thread is running at this instruction; use `stepi`.")
        self._thread = moment.thread_id
        self._raise = program.symbol("stg_raisezh")
        self._raise_async = program.symbol("raiseAsync")
        self._stop_thread = program.symbol("stg_stop_thread_info")
        self._always = frozenset((self._raise, self._raise_async, self._stop_thread)) - {0}
        self._note = ""
        self._result: Result | None = None
        self._goals: frozenset[int] = frozenset()
        self._frames = self._from_frame(moment, frame)
        self._guarded = Anchor(0, 0)  # An exception that is caught here or beneath ends the plan.
        self.wait = Wait()
        if mode is Mode.STEP:
            self._follow(self._step(moment))
        elif mode is Mode.FINISH:
            self._follow(self._finish(moment, self._frames))
        else:
            self._follow(self._next(moment, self._frames))

    def _from_frame(self, moment: Moment, frame: Frame) -> list[Frame]:
        """The frame, and the older ones that a step needs to know of."""
        older = dropwhile(lambda each: each.depth > frame.depth, moment.frames())
        frames = list(islice(older, _MAX_FRAMES_COMPARED))
        for number, each in enumerate(frames):
            if (each.site.pc, each.slot) == (frame.site.pc, frame.slot):
                return frames[number:]
        # It is a thunk's, which takes the place of the bind frame of its statement.
        is_own = frames and frames[0].site == frame.site._replace(kind=Kind.CONTINUATION)
        return [frame, *frames[bool(is_own) :]]

    def seek(self, goals: frozenset[int]) -> None:
        self._goals = goals
        self._follow(self._next(self._start, self._frames))

    def c_callees(self) -> frozenset[int]:
        if self._runtime.c_callees is None:
            self._runtime.c_callees = c_callees(self._program, self._start.memory)
        return self._runtime.c_callees

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._set_wait(next(plan))

    def _set_wait(self, wait: Wait) -> None:
        self.wait = wait._replace(addresses=wait.addresses | self._always)

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        moment = Moment(self._runtime, memory, registers, watched)
        if moment.pc in self._always:
            self._divert(moment)
            return None
        try:
            self._set_wait(self._plan.send(moment))
        except StopIteration:
            result = self._result
            return (
                result.arrival(self._runtime, memory, self._note) if result else Arrival(self._note)
            )
        return None

    def _divert(self, moment: Moment) -> None:
        """Change plans if our thread is ending, or an exception is taking its frame away."""
        heap = moment.heap
        if moment.pc == self._raise_async:
            target = heap.find(moment.raw_registers["rsi"], ClosureType.TSO)
            if target and moment.raw_registers["rdx"] and thread_id(heap, target) == self._thread:
                self._check_exception(moment, stack.saved_stack(heap, target))
        elif moment.thread_id == self._thread:
            if moment.pc == self._raise:
                self._check_exception(moment, moment.stack)
            else:
                self._follow(self._after_thread(moment))

    def _check_exception(self, moment: Moment, within: stack.Stack) -> None:
        catch = first_catch(moment.heap, within)
        if catch and moment.anchor(catch.slot, within).height <= self._guarded.height:
            self._note, self._result = _UNWOUND, None
            self._follow(self._handle(moment, within, catch.slot, catch.handler))

    def _is_ours(self, moment: Moment, addresses: Iterable[int]) -> bool:
        return moment.pc in addresses and moment.thread_id == self._thread

    def _step(self, moment: Moment, also: frozenset[int] = frozenset()) -> Plan:
        line = self._line(self._frames[0].site) if self._frames and not self._note else ""
        if not self._note:
            self._guarded = self._beneath(moment, self._frames)
        passed = set()  # Reaching one of these again is a loop within the line.
        while True:
            moment = yield Wait(also, any_line=True)
            if moment.thread_id == self._thread:
                if (
                    moment.is_in_c
                    or moment.pc in also
                    or self._starts_line(moment, "" if moment.pc in passed else line)
                ):
                    return
                passed.add(moment.pc)

    def _starts_line(self, moment: Moment, current: str) -> bool:
        """Whether this is a stop on another line, or on the same one in a new call."""
        place = self._program.place(moment.pc)
        if place is None:
            return False
        index, address = place.index, moment.pc - place.bias
        if not any(
            index.stop_purposes[s] & FOR_STEP for s in index.stops_between(address, address + 1)
        ):
            return False
        return str(place.location) != current or self._is_call(moment)

    def _is_call(self, moment: Moment) -> bool:
        place = self._program.place(moment.pc)
        is_target = place is not None and place.index.is_target(moment.pc - place.bias)
        return is_target and self._is_in_function(moment, moment.pc)

    def _is_in_function(self, moment: Moment, address: int) -> bool:
        place = self._program.place(address)
        table = place and moment.heap.tables.table(moment.memory, place.entry)
        return bool(table and table.type in FUNCTIONS)

    def _next(
        self, moment: Moment, frames: list[Frame], also: frozenset[int] = frozenset()
    ) -> Plan:
        """Run to the next line of the first user frame, and failing that, on into its callers."""
        while frames := list(dropwhile(lambda frame: not self._user_place(frame.site), frames)):
            caller = yield from self._within(moment, frames, also)
            if caller is None:
                return
            moment, frames = caller
            if not frames:
                return
            also = frozenset()
        # Nothing on the stack has lines, so the next line is wherever user code next runs.
        self._frames = []
        yield from self._step(moment)

    def _within(
        self, moment: Moment, frames: list[Frame], also: frozenset[int]
    ) -> Generator[Wait, Moment, tuple[Moment, list[Frame]] | None]:
        """Run until a line of the first frame's activation starts, or it returns to user code."""
        line, name = self._line(frames[0].site), self._name(frames[0].site)
        stops = self._goals or self._stops_of(frames)
        base = self._beneath(moment, frames)
        caller = self._delivery(frames)
        returning = Return(moment.anchor(caller.slot), self._thread) if caller else None
        is_thunk = not self._is_in_function(moment, frames[0].site.address)
        dismissed: Counter[int] = Counter()
        while True:
            self._guarded = base
            wait = Wait(stops | also)
            moment = yield returning.added_to(wait) if returning else wait
            if returning and caller and returning.has_happened(moment):
                if is_thunk and caller.site.kind is Kind.RETURN and self._name(caller.site) == name:
                    return moment, list(islice(moment.frames(), _MAX_FRAMES_COMPARED))
                return moment, self._delivered(moment, caller)
            if self._is_ours(moment, also):
                return None
            if not self._is_ours(moment, stops):
                continue
            if self._mode is Mode.ADVANCE and self._goals:
                return None
            address, above = moment.pc, self._frames_above(moment, base)
            if inner := self._recursion(moment, above, name):
                if dismissed[address] >= _MAX_DISMISSALS:
                    # A loop is calling it, so the statement that runs the loop is stepped over.
                    inner = self._awaiting_statement(moment, base)
                    stops = stops if inner else frozenset()
                if inner:
                    moment = yield from self._return_to(moment.anchor(inner.slot))
                if not self._goals and moment.pc in stops and self._starts_line(moment, line):
                    return None
            elif self._goals or (
                self._starts_line(moment, line) and not self._is_forced(moment, above, name)
            ):
                return None
            elif dismissed[address] >= _MAX_DISMISSALS:
                stops -= {address}
            dismissed[address] += 1

    def _recursion(self, moment: Moment, above: list[Frame], name: str) -> Frame | None:
        """If this stop is in a deeper call of the function, the frame which that returns to."""
        if above and self._is_call(moment):
            return above[0]
        kinds = (Kind.CONTINUATION, Kind.RETURN) if self._goals else (Kind.CONTINUATION,)
        own = [f for f in above if f.site.kind in kinds and self._name(f.site) == name]
        return own[-1] if own else None

    def _awaiting_statement(self, moment: Moment, base: Anchor) -> Frame | None:
        """The outermost frame above the caller's that has the user's code waiting in it."""
        return self._delivery(
            [Frame(Site(0, Kind.RUNNING), 0, 0), *reversed(self._frames_above(moment, base))]
        )

    def _is_forced(self, moment: Moment, above: list[Frame], name: str) -> bool:
        """Whether this is a thunk that another of the user's functions is forcing."""
        return not self._is_in_function(moment, moment.pc) and any(
            frame.site.kind is Kind.RETURN
            and self._user_place(frame.site)
            and self._name(frame.site) != name
            for frame in above
        )

    def _delivered(self, moment: Moment, caller: Frame) -> list[Frame]:
        """After a return to `caller`: the frames to go on in, or none if the step ends here."""
        if caller.site.kind is Kind.CONTINUATION:
            return list(islice(moment.frames_of(moment.stack), _MAX_FRAMES_COMPARED))
        return []

    def _return_to(self, anchor: Anchor) -> Generator[Wait, Moment, Moment]:
        self._guarded = anchor
        returning = Return(anchor, self._thread)
        while True:
            moment = yield returning.added_to(Wait())
            if returning.has_happened(moment):
                return moment

    def _finish(self, moment: Moment, frames: list[Frame]) -> Plan:
        if len(frames) > 1 and frames[1].site.kind is Kind.INLINED_INTO:
            yield from self._next(moment, frames[1:])
            return
        caller, receiver = self._delivery(frames), self._beneath(moment, frames)
        if caller is None and not self._returns_to_c(moment):
            raise InspectError(
                '"finish" not meaningful: no caller with source lines is on the stack.'
            )
        anchor = moment.anchor(caller.slot) if caller else Anchor(1, 0)
        moment = yield from self._return_to(receiver)
        self._result = returned_at(self._runtime, moment)
        if anchor != receiver:
            moment = yield from self._return_to(anchor)
        if caller and caller.site.kind is Kind.CONTINUATION:
            frames = self._delivered(moment, caller)
            yield from self._next(moment, frames, self._same_line_continuation(moment, caller))

    def _same_line_continuation(self, moment: Moment, caller: Frame) -> frozenset[int]:
        """In `action >>= f` the continuation starts no line, but is where the result arrives."""
        entries = user_code_in(self._program, moment.heap, moment.memory.word(moment.stack.sp + 8))
        line = self._line(caller.site)
        return frozenset(
            entry for entry in entries if self._line(Site(entry, Kind.RUNNING)) == line
        )

    def _handle(self, moment: Moment, within: stack.Stack, slot: int, handler: int) -> Plan:
        """Run to the user's handler or, if there is none, to what follows the `catch`."""
        entries = frozenset(user_code_in(self._program, moment.heap, handler))
        self._guarded = catch = moment.anchor(slot, within)
        if self._mode is Mode.STEP:
            yield from self._step(moment, entries)
            return
        located = moment.locate(catch, within)
        older = dropwhile(
            lambda frame: located and frame.depth >= located.depth, moment.frames_of(within)
        )
        caller = self._delivery(
            [Frame(Site(0, Kind.RUNNING), 0, 0), *islice(older, _MAX_FRAMES_COMPARED)]
        )
        returning = Return(moment.anchor(caller.slot, within), self._thread) if caller else None
        while True:
            moment = yield returning.added_to(Wait(entries)) if returning else Wait(entries)
            if self._is_ours(moment, entries):
                return
            if returning and caller and returning.has_happened(moment):
                if frames_left := self._delivered(moment, caller):
                    yield from self._next(moment, frames_left)
                return

    def _returns_to_c(self, moment: Moment) -> int:
        """For a callback, the address in C to which its thread returns."""
        segment = self._runtime.segment(moment.memory, moment.registers, True, False)
        address = segment.caller["rip"] if segment and segment.caller else 0
        is_callback = moment.heap.field(moment.thread, moment.heap.layout.bound)
        return (
            address if is_callback and address not in self._program.symbol_extent("hs_main") else 0
        )

    def _after_thread(self, moment: Moment) -> Plan:
        self._guarded = Anchor(0, 0)
        if address := self._returns_to_c(moment):
            os_thread = moment.raw_registers.get("fs_base")
            while moment.pc != address or moment.raw_registers.get("fs_base") != os_thread:
                moment = yield Wait(frozenset([address]))
            return
        self._note = f"Haskell thread {self._thread} has finished; stopped in the next one to run."
        self._result = None
        while not self._starts_line(moment, ""):
            moment = yield Wait(any_line=True)

    def _user_place(self, site: Site) -> Place | None:
        place = self._program.place(site.address)
        return place if place and place.origin == Origin.SOURCE and place.location else None

    def _name(self, site: Site) -> str:
        place = self._program.place(site.address)
        return place.name if place else ""

    def _line(self, site: Site) -> str:
        place = self._program.place(site.address)
        return str(place.location) if place else ""

    def _stops_of(self, frames: list[Frame]) -> frozenset[int]:
        """The stops of the first frame's binding, and of those that it was inlined into."""
        place = self._program.place(frames[0].site.address)
        assert place is not None
        hosts = takewhile(lambda frame: frame.site.kind is Kind.INLINED_INTO, frames[1:])
        names = {place.name, *(self._name(frame.site) for frame in hosts)}
        if frames[0].site.kind is not Kind.CONTINUATION:
            names.add(self._name(Site(place.entry, Kind.RUNNING)))
        steps = place.index.steps_by_name
        return frozenset(address + place.bias for name in names for address in steps.get(name, ()))

    def _delivery(self, frames: list[Frame]) -> Frame | None:
        """The frame at which the first one's result reaches user code."""
        waits = (Kind.RETURN, Kind.CONTINUATION)
        return next(
            (f for f in frames[1:] if f.site.kind in waits and self._user_place(f.site)), None
        )

    def _beneath(self, moment: Moment, frames: list[Frame]) -> Anchor:
        """The frame that the first one's activation returns to."""
        for frame in frames[1:]:
            if frame.site.kind in (Kind.RETURN, Kind.CONTINUATION):
                return moment.anchor(frame.slot)
        return self._outermost(moment)

    def _outermost(self, moment: Moment) -> Anchor:
        """The thread's top handler, which is not shown."""
        run = next(moment.stack.runs_from_bottom())
        return moment.anchor(run.sp + 8 * run.offsets[max(-2, -len(run.offsets))])

    def _frames_above(self, moment: Moment, base: Anchor) -> list[Frame]:
        """The visible frames between the running code and the activation's caller."""
        located = moment.locate(base)
        if located is None:
            return []
        older = (
            f for f in islice(moment.frames(), 1, None) if f.site.kind is not Kind.INLINED_INTO
        )
        return list(
            islice(
                takewhile(lambda frame: frame.depth > located.depth, older), _MAX_FRAMES_COMPARED
            )
        )
