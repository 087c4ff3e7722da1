"""What `step`, `next` and `finish` mean in Haskell. docs/stepping.md states the rules.

A plan is a generator: it yields what to wait for, and is sent the thread when that has happened.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from itertools import dropwhile, islice
from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.catch_frames import first_catch, user_code_in
from gdb_ext.haskell.frames.stopped_thread import (
    STACK_BOTTOM,
    AwaitedReturn,
    FrameId,
    StoppedThread,
)
from gdb_ext.haskell.index_schema import has_unplaced_calls
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.stepping.activations import (
    MAX_FRAMES_COMPARED,
    WAITING,
    Activations,
    frames_above,
    top_handler,
)
from gdb_ext.haskell.stepping.returned_value import Result, first_consumer, returned_at
from gdb_ext.model.frames import Frame, FrameKind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival, Mode, Reach, Wait

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector

Plan = Generator[Wait, StoppedThread, None]

UNWOUND = "An exception unwound the frame; stopped where it is handled."
_FORKED = "The child of forkProcess has no copy of this thread; stopped where it starts."
_MERGED = "Inferred: the function has returned. GHC merged it with its caller's statements."
# A stop that is passed over this often is in a loop. Its trap is removed, to keep the loop fast.
_MAX_DISMISSALS = 20


class HaskellStep:
    """One stepping command in progress. The debugger waits for `wait`, and calls `observe`."""

    def __init__(
        self,
        mode: Mode,
        stopped: StoppedThread,
        frame: Frame,
        inspector: Callable[[Memory], Inspector],
        c_callees: Callable[[], frozenset[int]],
        reach: Callable[[Memory, Registers], Reach | None] | None = None,
    ) -> None:
        self.reach = reach
        self._unwinder = stopped.unwinder
        self._program = program = stopped.unwinder.program
        self._calls = Activations(program)
        self._mode = mode
        self._start = self.latest = stopped
        self._inspector = inspector
        self._c_callees = c_callees
        if stopped.unwinder.backend.scanner is None:  # Most stops are found by scanning code.
            raise InspectError(f"Stepping by line is not supported on {program.arch.name}.")
        if not any(
            part.stop_addresses
            for _, index, _ in program.indexed()
            for part in index.parts_with_lines()
        ):
            how = "`ghc -g`" if stopped.unwinder.backend.has_dwarf else "`fun-ghc -O0`"
            raise InspectError(
                f"This program has no source lines to step through; build it with {how}."
            )
        if not stopped.thread:
            raise InspectError("No Haskell thread is running at this instruction; use `stepi`.")
        self._thread = stopped.thread_id
        self._raise = program.symbol("stg_raisezh")
        self._raise_async = program.symbol("raiseAsync")
        self._stop_thread = program.symbol("stg_stop_thread_info")
        self._forked = program.symbol("rts_evalStableIOMain")  # Called only in forkProcess's child.
        diversions = (self._raise, self._raise_async, self._stop_thread, self._forked)
        self._always = frozenset(diversions) - {0}
        self._note = ""
        self._leaves_inlined = False
        self._result: Result | None = None
        self._goals: frozenset[int] = frozenset()
        self._frames = self._from_frame(stopped, frame)
        # An exception that is caught at or beneath this frame ends the plan.
        self._guarded = STACK_BOTTOM
        self.wait = Wait()
        if mode is Mode.STEP:
            self._follow(self._step(stopped))
        elif mode is Mode.FINISH:
            self._follow(self._finish(stopped, self._frames))
        else:
            self._follow(self._next(stopped, self._frames))

    def _from_frame(self, stopped: StoppedThread, frame: Frame) -> list[Frame]:
        """Return the frame, and the older ones that a step needs to know of."""
        older = dropwhile(lambda other: other.depth > frame.depth, stopped.frames())
        frames = list(islice(older, MAX_FRAMES_COMPARED))
        for number, other in enumerate(frames):
            if (other.site.pc, other.slot) == (frame.site.pc, frame.slot):
                return frames[number:]
        # The frame is a thunk's, and stands for the bind frame of its statement.
        if frames and frames[0].site == frame.site._replace(kind=FrameKind.CONTINUATION):
            frames[0] = frames[0]._replace(site=frame.site._replace(kind=FrameKind.SAME_CALL))
        return [frame, *frames]

    def seek(self, goals: frozenset[int]) -> None:
        """Make the step end at one of these addresses, as `until` and `advance` ask."""
        self._goals = goals
        self._follow(self._next(self._start, self._frames))

    def c_callees(self) -> frozenset[int]:
        return self._c_callees()

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._set_wait(next(plan))

    def _set_wait(self, wait: Wait) -> None:
        self.wait = wait._replace(addresses=wait.addresses | self._always)

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        """Take in a stop. Return the step's outcome, or None if it must go on."""
        stopped = self.latest = StoppedThread(self._unwinder, memory, registers, watched)
        if stopped.pc in self._always:
            self.wait = self.wait._replace(writes=())
            self._divert(stopped)
            return None
        try:
            self._set_wait(self._plan.send(stopped))
        except StopIteration:
            if self._result:
                return self._result.arrival(self._program, memory, self._note)
            return Arrival(self._note)
        return None

    def _divert(self, stopped: StoppedThread) -> None:
        """Change plans if our thread is ending, or an exception is taking its frame away."""
        heap = stopped.heap
        if stopped.pc == self._raise_async:
            target, exception = stopped.sent_exception
            if target and exception and thread_id(heap, target) == self._thread:
                self._check_exception(stopped, stack.saved_stack(heap, target))
        elif stopped.pc == self._forked:
            self._follow(self._any_thread(stopped, _FORKED))
        elif stopped.thread_id == self._thread:
            if stopped.pc == self._raise:
                self._check_exception(stopped, stopped.stack)
            else:
                self._follow(self._after_thread(stopped))

    def _check_exception(self, stopped: StoppedThread, within: stack.Stack) -> None:
        catch = first_catch(stopped.heap, within)
        if catch and not stopped.is_above(catch.slot, self._guarded, within):
            self._note, self._result = UNWOUND, None
            self._follow(self._handle(stopped, within, catch.slot, catch.handler))

    def _is_ours(self, stopped: StoppedThread, addresses: Iterable[int]) -> bool:
        return stopped.pc in addresses and stopped.thread_id == self._thread

    def _step(self, stopped: StoppedThread, also: frozenset[int] = frozenset()) -> Plan:
        line = self._calls.line(self._frames[0].site) if self._frames and not self._note else None
        if not self._note:
            self._guarded = self._calls.receiver(stopped, self._frames)
        passed = set()  # Reaching one of these again is a loop within the line.
        while True:
            stopped = yield Wait(also, any_line=True)
            if stopped.thread_id != self._thread:
                continue
            current = None if stopped.pc in passed else line
            if stopped.is_in_c or stopped.pc in also or self._calls.starts_line(stopped, current):
                return
            passed.add(stopped.pc)

    def _next(
        self, stopped: StoppedThread, frames: list[Frame], also: frozenset[int] = frozenset()
    ) -> Plan:
        """Run to the next line of the first user frame, and failing that, on into its callers."""
        while frames := list(
            dropwhile(lambda frame: not self._calls.user_place(frame.site), frames)
        ):
            caller = yield from self._within(stopped, frames, also)
            if caller is None:
                return
            stopped, frames = caller
            if not frames:
                return
            also = self._goals = frozenset()  # `until` and `advance` end with their frame.
        # Nothing on the stack has lines, so the next line is wherever user code next runs.
        self._frames = []
        yield from self._step(stopped)

    def _within(
        self, stopped: StoppedThread, frames: list[Frame], also: frozenset[int]
    ) -> Generator[Wait, StoppedThread, tuple[StoppedThread, list[Frame]] | None]:
        """Run until a line of the first frame's activation starts, or it returns to user code."""
        line, name = self._calls.line(frames[0].site), self._calls.name(frames[0].site)
        stops = self._goals or self._calls.stops_of(frames)
        receiver = self._calls.receiver(stopped, frames)
        caller = self._calls.first_waiting(frames[1:])
        returning = AwaitedReturn(stopped.frame_id(caller.slot), self._thread) if caller else None
        is_thunk = not self._calls.is_in_function(stopped, frames[0].site.address)
        dismissed: Counter[int] = Counter()
        while True:
            self._guarded = receiver
            wait = Wait(stops | also)
            stopped = yield returning.added_to(wait) if returning else wait
            if returning and caller and returning.has_happened(stopped):
                if (
                    is_thunk
                    and caller.site.kind is FrameKind.RETURN
                    and self._calls.name(caller.site) == name
                ):
                    return stopped, list(islice(stopped.frames(), MAX_FRAMES_COMPARED))
                return stopped, self._delivered(stopped, caller)
            if self._is_ours(stopped, also):
                return None
            if not self._is_ours(stopped, stops):
                continue
            if self._mode is Mode.ADVANCE and self._goals:
                return None
            address, above = stopped.pc, frames_above(stopped, receiver)
            if inner := self._recursion(stopped, above, name):
                if dismissed[address] >= _MAX_DISMISSALS:
                    # A library loop is calling this code, so step over the loop's statement.
                    inner = self._awaiting_statement(stopped, receiver)
                    stops = stops if inner else frozenset()
                if inner:
                    stopped = yield from self._return_to(stopped.frame_id(inner.slot))
                if (
                    not self._goals
                    and stopped.pc in stops
                    and self._calls.starts_line(stopped, line)
                ):
                    return None
            elif self._goals or (
                self._calls.starts_line(stopped, line) and not self._is_forced(stopped, above, name)
            ):
                return None
            elif dismissed[address] >= _MAX_DISMISSALS:
                stops -= {address}
            dismissed[address] += 1

    def _recursion(self, stopped: StoppedThread, above: list[Frame], name: str) -> Frame | None:
        """Return the frame that a deeper call of the function returns to; None outside one."""
        if above and self._calls.is_call(stopped):
            return above[0]
        kinds = WAITING if self._goals else (FrameKind.CONTINUATION,)
        for frame in reversed(above):
            if frame.site.kind in kinds and self._calls.name(frame.site) == name:
                return frame
        return None

    def _awaiting_statement(self, stopped: StoppedThread, receiver: FrameId) -> Frame | None:
        """Return the outermost frame above the caller's that has the user's code waiting in it."""
        return self._calls.first_waiting(reversed(frames_above(stopped, receiver)))

    def _is_forced(self, stopped: StoppedThread, above: list[Frame], name: str) -> bool:
        """Return whether the thread is in a thunk that another user function is forcing."""
        if self._calls.is_in_function(stopped, stopped.pc):
            return False
        waiting = (frame.site for frame in above if frame.site.kind is FrameKind.RETURN)
        forcing = {self._calls.name(site) for site in waiting if self._calls.user_place(site)}
        # An inlined function's calls may bear the outer function's name, and force its thunks.
        running = self._calls.name(Site(stopped.pc, FrameKind.RUNNING))
        if not self._leaves_inlined and running == name:
            forcing.discard(name)
        return bool(forcing)

    def _delivered(self, stopped: StoppedThread, caller: Frame) -> list[Frame]:
        """Return the frames to go on in after a return to `caller`; none if the step ends here."""
        if caller.site.kind is FrameKind.CONTINUATION:
            return list(islice(stopped.frames_of(stopped.stack), MAX_FRAMES_COMPARED))
        return []

    def _return_to(self, destination: FrameId) -> Generator[Wait, StoppedThread, StoppedThread]:
        self._guarded = destination
        returning = AwaitedReturn(destination, self._thread)
        while True:
            stopped = yield returning.added_to(Wait())
            if returning.has_happened(stopped):
                return stopped

    def _finish(self, stopped: StoppedThread, frames: list[Frame]) -> Plan:
        is_inlined = bool(frames[1:]) and frames[1].site.kind is FrameKind.INLINED_INTO
        if is_inlined and not self._is_expression(stopped, frames[0]):
            self._leaves_inlined = True
            yield from self._next(stopped, frames[1:])
            place = self._program.place(frames[0].site.address)
            if place and has_unplaced_calls(place):
                self._note = self._note or _MERGED
            return
        caller, receiver = (
            self._calls.first_waiting(frames[1:]),
            self._calls.receiver(stopped, frames),
        )
        if caller:
            destination = stopped.frame_id(caller.slot)
        elif self._returns_to_c(stopped):
            destination = FrameId(1, 0)  # No frame has this id, so the wait ends with the thread.
        elif receiver != top_handler(stopped):
            destination = receiver  # Only library code waits, perhaps within a thunk of the user's.
        else:
            raise InspectError('"finish" not meaningful: no caller is waiting on the stack.')
        is_awaited = caller is not None and caller.site.kind is FrameKind.CONTINUATION
        has_result = self._calls.is_whole_call(frames) or (is_awaited and destination == receiver)
        consumer = first_consumer(stopped, self._calls.frames_of_call(frames)[-1].slot, receiver)
        stopped = yield from self._return_to(consumer)
        if has_result and not is_inlined:
            function = self._program.place(frames[0].site.address)
            self._result = returned_at(stopped, self._inspector(stopped.memory), function)
        if destination != consumer:
            stopped = yield from self._return_to(destination)
        if caller and caller.site.kind is FrameKind.CONTINUATION:
            frames = self._delivered(stopped, caller)
            yield from self._next(stopped, frames, self._same_line_continuation(stopped, caller))

    def _is_expression(self, stopped: StoppedThread, frame: Frame) -> bool:
        """Return whether a frame is in a thunk that library code is forcing for its value."""
        beneath = next((older for older in self._frames[1:] if older.site.kind in WAITING), None)
        if beneath is None or self._calls.is_in_function(stopped, frame.site.address):
            return False
        is_library = beneath.site.kind is FrameKind.RETURN and not self._calls.user_place(
            beneath.site
        )
        return is_library and not self._unwinder.namer.is_bind(stopped.heap, beneath.site.pc)

    def _same_line_continuation(self, stopped: StoppedThread, caller: Frame) -> frozenset[int]:
        """Return the entry of `f` in `action >>= f`.

        That entry starts no line, but the result arrives there.
        """
        entries = user_code_in(
            self._program, stopped.heap, stopped.memory.word(stopped.stack.sp + WORD)
        )
        line = self._calls.line(caller.site)
        return frozenset(
            entry for entry in entries if self._calls.line(Site(entry, FrameKind.RUNNING)) == line
        )

    def _handle(self, stopped: StoppedThread, within: stack.Stack, slot: int, handler: int) -> Plan:
        """Run to the user's handler or, if there is none, to what follows the `catch`."""
        entries = frozenset(user_code_in(self._program, stopped.heap, handler))
        self._guarded = catch = stopped.frame_id(slot, within)
        if self._mode is Mode.STEP:
            yield from self._step(stopped, entries)
            return
        located = stopped.locate(catch, within)
        frames = stopped.frames_of(within)
        older = dropwhile(lambda frame: located and frame.depth >= located.depth, frames)
        caller = self._calls.first_waiting(islice(older, MAX_FRAMES_COMPARED))
        returning = (
            AwaitedReturn(stopped.frame_id(caller.slot, within), self._thread) if caller else None
        )
        while True:
            stopped = yield returning.added_to(Wait(entries)) if returning else Wait(entries)
            if self._is_ours(stopped, entries):
                return
            if returning and caller and returning.has_happened(stopped):
                if frames_left := self._delivered(stopped, caller):
                    yield from self._next(stopped, frames_left)
                return

    def _returns_to_c(self, stopped: StoppedThread) -> int:
        """Return the address in C to which a callback's thread returns; zero for other threads."""
        segment = self._unwinder.segment(stopped.memory, stopped.registers, True, False)
        address = segment.caller[self._unwinder.arch.pc] if segment and segment.caller else 0
        is_callback = stopped.heap.field(stopped.thread, stopped.heap.layout.bound)
        is_main = address in self._program.symbol_extent("hs_main")
        return address if is_callback and not is_main else 0

    def _after_thread(self, stopped: StoppedThread) -> Plan:
        self._guarded = STACK_BOTTOM
        if address := self._returns_to_c(stopped):
            os_thread = stopped.os_thread
            while stopped.pc != address or stopped.os_thread != os_thread:
                stopped = yield Wait(frozenset([address]))
            return
        note = f"Haskell thread {self._thread} has finished; stopped in the next one to run."
        yield from self._any_thread(stopped, note)

    def _any_thread(self, stopped: StoppedThread, note: str) -> Plan:
        self._guarded, self._note, self._result = STACK_BOTTOM, note, None
        while not self._calls.starts_line(stopped, None):
            stopped = yield Wait(any_line=True)
