"""Every Haskell thread: its state, what it waits on, and its frames."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import all_threads, thread_id
from gdb_ext.haskell.threads.same_stack import Likeness
from gdb_ext.haskell.values import references
from gdb_ext.index.reader import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Kind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import MAX_NATIVE_FRAMES, NO_LIMIT, Trace
from gdb_ext.text import decode, printable

if TYPE_CHECKING:
    from gdb_ext.haskell.frames.unwinder import HaskellRuntime

_FINISHED = (3, 4)  # ThreadKilled and ThreadComplete.
_MAX_LABEL = 200
_FRAMES_FOR_STATE = 12
# Not the threads for finalizers and signal handlers, which run the user's code.
_HELPER_LABELS = ("IOManager on cap", "TimerManager")
_EVENT_MODULES = (
    "GHC.Event.Manager",
    "GHC.Event.TimerManager",
    "GHC.Event.EPoll",
    "GHC.Event.Poll",
)


class State(Enum):
    RUNNING = "running"
    RUNNABLE = "runnable"
    MVAR = "MVar"
    STM = "STM"
    BLACK_HOLE = "black hole"
    IO = "I/O"
    DELAY = "delay"
    FOREIGN_CALL = "foreign call"
    THROW_TO = "throwTo"
    MIGRATING = "migrating"
    UNKNOWN = "unknown"


# By why_blocked, as in rts/Constants.h.
_STATES = {
    0: State.RUNNABLE,
    1: State.MVAR,
    2: State.BLACK_HOLE,
    3: State.IO,
    4: State.IO,
    5: State.DELAY,
    6: State.STM,
    10: State.FOREIGN_CALL,
    11: State.FOREIGN_CALL,
    12: State.THROW_TO,
    13: State.MIGRATING,
    14: State.MVAR,
    15: State.IO,
}
_READING_MVAR, _READING_FILE, _WRITING_FILE = 14, 3, 4


class Running(NamedTuple):
    """Where an OS thread is in a Haskell thread's code."""

    os_thread: int
    registers: Registers  # Of the Haskell frame.
    base: int
    c_frames: list[Site]  # Those above it.


class Thread:
    def __init__(self, threads: Threads, address: int) -> None:
        self._threads = threads
        self._heap = heap = threads.heap
        self.address = address
        self.id = thread_id(heap, address)
        self.running = threads.running.get(address)
        self._reason = heap.field(address, heap.layout.why_blocked) & 0xFFFF
        if _STATES.get(self._reason) is State.MVAR and self._is_off_its_queue():
            self._reason = 0
        # The word that says what it waits on: an object's address, or a file descriptor.
        self.blocked_on = heap.field(address, heap.layout.block_info)
        self.label = self._label()
        self._traces: dict[int, Trace] = {}
        # The first thread with the same stack, which answers for all that follows from the stack.
        is_parked = not self.running and (self._reason or not self._is_current)
        self.twin = threads.twin_of(self, self._reason) if is_parked else self

    def _is_off_its_queue(self) -> bool:
        """Another capability has served it, and its own has yet to hear of that."""
        end = self._threads.runtime.program.symbol("stg_END_TSO_QUEUE_closure")
        return self._heap.field(self.address, layout.TSO_LINK) == end

    def _label(self) -> str:
        heap, offset = self._heap, self._heap.layout.label
        pointer = heap.field(self.address, offset) if offset is not None else 0
        array = pointer and heap.find(pointer, ClosureType.ARR_WORDS)
        if not array:
            return ""
        size = min(heap.slot(array, 0), _MAX_LABEL)
        return printable(decode(heap.memory.read(array + heap.header + WORD, size)))

    @cached_property
    def _capability(self) -> int:
        return self._heap.field(self.address, self._heap.layout.capability)

    @property
    def capability(self) -> int:
        return self._heap.memory.unsigned(self._capability + layout.CAPABILITY_NUMBER, 4)

    @cached_property
    def _is_current(self) -> bool:
        memory, capability = self._heap.memory, self._capability
        current = memory.word(
            capability + layout.CAPABILITY_REGISTERS + layout.REGISTER_CURRENT_TSO
        )
        return current == self.address and bool(
            memory.unsigned(capability + layout.CAPABILITY_IN_HASKELL, 1)
        )

    @property
    def state(self) -> State:
        return self.twin._state

    @cached_property
    def _state(self) -> State:
        state = _STATES.get(self._reason, State.UNKNOWN)
        if state is State.RUNNABLE and (self.running or self._is_current):
            return State.RUNNING
        if state is State.MVAR and self._threads.runtime.threaded:
            with contextlib.suppress(BadDataError):
                return self._threads.event_wait(self) or state
        return state

    @property
    def is_in_unsafe_call(self) -> bool:
        if self.state is not State.RUNNING or not self.running or not self.running.c_frames:
            return False
        caller = self._threads.runtime.program.place(self.running.registers["rip"])
        return caller is not None and caller.origin != Origin.RUNTIME

    @property
    def mvar_operation(self) -> str:
        return self.twin._mvar_operation

    @cached_property
    def _mvar_operation(self) -> str:
        if self._reason == _READING_MVAR:
            return "read"
        top = next(self.stack.frames(), None)
        place = top and self._threads.runtime.program.place(top[1].address)
        return "put" if place and "putmvar" in place.symbol else "take"

    @property
    def other_thread(self) -> int:
        """The address of the thread that it is known to wait for; zero if there is none."""
        heap = self._heap
        if self.state not in (State.BLACK_HOLE, State.THROW_TO):
            return 0
        # A message has a link, its sender, and then the thunk or the thread that it is for.
        subject = heap.slot(heap.closure(self.blocked_on)[0], 2)
        if self.state is State.THROW_TO:
            return heap.find(subject, ClosureType.TSO)
        thunk = self._threads.runtime.inspector(heap.memory).closure(subject)
        return thunk.owner() if thunk.table.type == ClosureType.BLACKHOLE else 0

    @property
    def activity(self) -> str:
        try:
            return self._activity()
        except BadDataError as error:
            return f"in an unreadable state ({error})"

    def _activity(self) -> str:
        state = self.state
        if state is State.MVAR:
            return (
                f"waiting to {self.mvar_operation} MVar {self._heap.closure(self.blocked_on)[0]:#x}"
            )
        if state in (State.BLACK_HOLE, State.THROW_TO):
            other = (
                f"thread {thread_id(self._heap, self.other_thread)}"
                if self.other_thread
                else "another thread"
            )
            return (
                f"waiting in throwTo for {other}"
                if state is State.THROW_TO
                else f"waiting on a black hole of {other}"
            )
        if state is State.IO and self._reason in (_READING_FILE, _WRITING_FILE):
            return f"waiting for I/O on fd {self.blocked_on & 0xFFFFFFFF}"
        where = f" on OS thread {self.running.os_thread}" if self.running else ""
        if state is State.RUNNING:
            call = " an unsafe foreign call" * self.is_in_unsafe_call
            return f"running{call}{where or ''}, capability {self.capability}"
        return _ACTIVITIES[state] + where

    @cached_property
    def stack(self) -> stack.Stack:
        """A running thread's saved pointer is stale, so its registers are used."""
        if self.running:
            return self._threads.runtime.walk(
                self._heap.memory, self.running.registers, self.running.base
            )[1]
        if self._reason == 0 and self._threads.has_lost_one and self._is_current:
            raise BadDataError("it is running, but no OS thread was found in its code")
        return stack.saved_stack(self._heap, self.address)

    def trace(self, limit: int = NO_LIMIT) -> Trace:
        """Its own frames, after those of the C code that it is calling."""
        if limit not in self._traces:
            trace = self._traces[limit] = Trace(limit)
            runtime, first = self._threads.runtime, None
            if self.running:
                for site in self.running.c_frames:
                    trace.add_site(site)
                kind = Kind.RETURN if self.running.c_frames else Kind.RUNNING
                first = Site(self.running.registers["rip"], kind)
            try:
                trace.add_batches(
                    runtime.batches_of(self._heap, self.stack, first, self._threads.plumbing)
                )
            except BadDataError as error:
                trace.problems.append(str(error))
        return self._traces[limit]

    def user_sites(self, limit: int = NO_LIMIT) -> Iterator[Site]:
        return filter(self._threads.is_users, self.twin.trace(limit).sites)

    @property
    def is_main(self) -> bool:
        """Of the threads that C started, only the main one has nowhere to put its result."""
        call = self._heap.field(self.address, self._heap.layout.bound)
        try:
            return bool(call) and not self._heap.memory.word(call + layout.IN_CALL_RESULT)
        except BadDataError:
            return False

    @property
    def is_helper(self) -> bool:
        """Whether the runtime started it for its own ends."""
        return self.label.startswith(_HELPER_LABELS) if self.label else self.twin._has_helpers_stack

    @cached_property
    def _has_helpers_stack(self) -> bool:
        if not self._threads.runtime.threaded or self.state in (State.DELAY, State.IO):
            return False
        sites = self.trace(_FRAMES_FOR_STATE).sites[:_FRAMES_FOR_STATE]
        if any(map(self._threads.is_users, sites)):
            return False
        places = (self._threads.runtime.program.place(site.address) for site in sites)
        return any(
            place and place.name.removeprefix("<code in ").startswith(_EVENT_MODULES)
            for place in places
        )


_ACTIVITIES = {
    State.RUNNABLE: "ready to run",
    State.STM: "waiting in an STM retry",
    State.IO: "waiting for I/O",
    State.DELAY: "waiting in threadDelay",
    State.FOREIGN_CALL: "in a foreign call",
    State.MIGRATING: "moving to another capability",
    State.UNKNOWN: "in a state that is not known",
}


class Threads:
    """The threads at one stop, given the registers of the OS threads by their ids."""

    def __init__(
        self, runtime: HaskellRuntime, memory: Memory, os_threads: Mapping[int, Registers]
    ) -> None:
        self.runtime = runtime
        self.heap = runtime.heap(memory)
        self.plumbing = False
        self.has_lost_one = False  # An OS thread, in C code that cannot be unwound.
        self.problems: list[str] = []
        self.running: dict[int, Running] = {}
        self._likeness = Likeness(self.heap, runtime.namer)
        self._twins: dict[object, Thread] = {}
        self._is_users: dict[Site, bool] = {}
        self._event_waits: dict[int, State | None] = {}
        if mismatch := runtime.facts.get("layout_mismatch"):
            raise InspectError(f"this runtime's layout is not known: {mismatch}")
        for os_thread, registers in os_threads.items():
            self._follow(os_thread, registers)
        self.all = sorted(self._living(), key=lambda thread: thread.id)
        self.by_address = {thread.address: thread for thread in self.all}

    def _living(self) -> Iterator[Thread]:
        heap, seen = self.heap, set()
        try:
            for address in all_threads(self.runtime.program, heap):
                seen.add(address)
                if heap.field(address, layout.TSO_WHAT_NEXT) & 0xFFFF not in _FINISHED:
                    yield Thread(self, address)
            if not seen or self.running.keys() - seen:
                raise BadDataError("the collector has some threads on a list that was not found")
        except BadDataError as error:
            self.problems.append(str(error))
            yield from (Thread(self, address) for address in self.running.keys() - seen)

    def _follow(self, os_thread: int, registers: Registers) -> None:
        """Note each Haskell thread whose code is on an OS thread's stack."""
        runtime, memory = self.runtime, self.heap.memory
        c_frames: list[Site] = []
        interrupted = True
        for _ in range(MAX_NATIVE_FRAMES):
            if segment := runtime.segment(memory, registers, interrupted, plumbing=False):
                if runtime.program.place(registers["rip"]):
                    try:
                        thread = runtime.thread_at(memory, registers, segment.base)[0]
                        self.running.setdefault(
                            thread, Running(os_thread, registers, segment.base, c_frames)
                        )
                    except BadDataError:
                        pass  # It is between two threads, whose saved stacks are both right.
                older, c_frames = segment.caller and (segment.caller, False), []
            else:
                c_frames.append(
                    Site(registers["rip"], Kind.RUNNING if interrupted else Kind.NATIVE)
                )
                older = c_unwinder.caller_of(runtime.program, memory, registers, interrupted)
            if not older:
                self.has_lost_one |= not segment and not c_unwinder.has_rows(
                    runtime.program, registers["rip"] - 1
                )
                return
            registers, interrupted = older

    def twin_of(self, thread: Thread, reason: int) -> Thread:
        try:
            return self._twins.setdefault((reason, self._likeness.key(thread.address)), thread)
        except BadDataError:
            return thread

    def is_users(self, site: Site) -> bool:
        if site not in self._is_users:
            place = self.runtime.program.place(site.address)
            self._is_users[site] = place is not None and place.origin >= Origin.PROGRAM
        return self._is_users[site]

    def event_wait(self, thread: Thread) -> State | None:
        """With -threaded, delays and I/O wait on an MVar, under a handler that cancels the wait."""
        for number, (slot, table) in enumerate(thread.stack.frames()):
            if table.type == ClosureType.CATCH_FRAME:
                address, handler = self.heap.closure(
                    self.heap.field(slot, self.heap.layout.catch_handler)
                )
                if handler.address not in self._event_waits:
                    self._event_waits[handler.address] = self._cancelled_wait(address)
                return self._event_waits[handler.address]
            if number >= 2:
                break
        return None

    def _cancelled_wait(self, handler: int) -> State | None:
        inspector = self.runtime.inspector(self.heap.memory)
        closure = inspector.closure(handler)
        place = self.runtime.program.place(closure.table.address)
        if place is None or place.origin != Origin.LIBRARY:
            return None
        names = [each.constructor for each in references.held_by(closure)]
        names += [each.name for each in references.in_code(inspector, closure.table.address).code]
        if any("GHC.Event.TimerManager" in name for name in names):
            return State.DELAY
        return State.IO if any("GHC.Event.Manager" in name for name in names) else None
