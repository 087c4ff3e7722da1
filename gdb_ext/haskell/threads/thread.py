"""Every Haskell thread: its state, what it waits on, and its frames."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import TypeVar, cast

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import (
    all_threads,
    fields_reader,
    has_finished,
    is_end_of_queue,
    label_of,
    mask_in,
    message_subject,
    thread_id,
    transaction_variables,
)
from gdb_ext.haskell.threads.cached import cached
from gdb_ext.haskell.threads.event_waits import EventWaits, Registration
from gdb_ext.haskell.threads.fork_sites import ForkSites, origin_of
from gdb_ext.haskell.threads.helpers import HELPER_LABELS, runs_event_loop
from gdb_ext.haskell.threads.neighbourhood import Neighbourhood, structure_by_code
from gdb_ext.haskell.threads.plain_trace import PlainTrace
from gdb_ext.haskell.threads.resurrected import RESURRECTOR, waiting_their_turn
from gdb_ext.haskell.threads.same_stack import StackComparer
from gdb_ext.haskell.threads.wait_text import ACTIVITIES, STATES, wait_text
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.probes import is_between_probes, is_users_place, procedure_of
from gdb_ext.index.schema import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Awaited, Mask, Running, Surroundings, ThreadState, TracedThread
from gdb_ext.model.trace import NO_LIMIT, Trace, Tracer

_FRAMES_FOR_STATE = 12
_MAX_READ_SET = 32
_ON_MVAR = (layout.ON_MVAR, layout.ON_MVAR_READ)
_NO_WAIT = Awaited()
_Result = TypeVar("_Result")


class Thread(TracedThread):
    def __init__(self, threads: Threads, address: int) -> None:
        self._threads = threads
        self._heap = heap = threads.heap
        self.address = address
        # `blocked_on` is what the thread waits on: an object's address, or a file descriptor.
        link, self._reason, flags, self.blocked_on, self.id = threads.read_fields(address)
        self.running = threads.running.get(address)
        if self._reason in _ON_MVAR and self._is_woken(link):
            self._reason = layout.NOT_BLOCKED
        self.label = label_of(heap, address)
        self.mask = mask_in(flags)
        self._trace: Trace | None = None
        # Parked threads with the same stack share a representative, which reads that stack once.
        self.representative = self
        # Those whose stacks differ only beneath the program's innermost frame share this one.
        self.same_wait = self
        self._whole_stack: stack.Run | None = None
        if not self.running and (self._reason or not self._is_current):
            self._find_representatives()

    def _find_representatives(self) -> None:
        threads = self._threads
        try:
            key, chunk, run = threads.comparer.key(self.address)
        except BadDataError:
            return
        first = self.representative = threads.by_stack.setdefault((self._reason, key), self)
        if first is not self:
            self.same_wait = first.same_wait
        elif run:
            self._whole_stack = run
            self.stack = stack.Stack(self._heap, chunk, chunk.sp, run)
            wait = self._reason, threads.comparer.wait_key(run, self.blocked_on)
            self.same_wait = threads.by_wait.setdefault(wait, self)

    def _is_woken(self, link: int) -> bool:
        """Return whether another capability has woken this thread, unseen yet by its own."""
        return bool(self._threads.program.mapping_at(link)) and is_end_of_queue(self._heap, link)

    @cached
    def _capability(self) -> int:
        return self._heap.field(self.address, self._heap.layout.capability)

    @property
    def capability(self) -> int:
        return self._heap.memory.unsigned(self._capability + layout.CAPABILITY_NUMBER, 4)

    @cached
    def _is_current(self) -> bool:
        memory, capability = self._heap.memory, self._capability
        registers = capability + layout.CAPABILITY_REGISTERS
        if memory.word(registers + layout.REGISTER_CURRENT_TSO) != self.address:
            return False
        return bool(memory.unsigned(capability + layout.CAPABILITY_IN_HASKELL, 1))

    @cached
    def state(self) -> ThreadState:
        if self.representative is not self:
            return self.representative.state
        state = STATES.get(self._reason, ThreadState.UNKNOWN)
        if state is ThreadState.RUNNABLE and (self.running or self._is_current):
            return ThreadState.RUNNING
        if state is ThreadState.MVAR and self._threads.unwinder.threaded:
            with contextlib.suppress(BadDataError):
                return self._threads.events.state(self.stack, self.mvar) or state
        return state

    @cached
    def mvar(self) -> int:
        return self._heap.closure(self.blocked_on)[0]

    @property
    def shown_mask(self) -> Mask | None:
        """The thread's mask, unless the runtime's own code has set it."""
        # The threaded runtime masks every wait for a delay or for I/O.
        is_event_wait = self._reason == layout.ON_MVAR and self.state is not ThreadState.MVAR
        if self.mask is Mask.INTERRUPTIBLE and (is_event_wait or self.is_helper):
            return None
        return self.mask

    @cached
    def wait(self) -> Awaited:
        try:
            if self.state in (ThreadState.DELAY, ThreadState.IO):
                return self._event_wait()
            if self.state in (ThreadState.MVAR, ThreadState.STM) and not self.is_helper:
                return self._variable_wait()
        except BadDataError:
            pass
        return _NO_WAIT

    def _event_wait(self) -> Awaited:
        event, around = self._registration(), self._threads.around
        if event and event.descriptor is not None:
            resource = around.descriptors.describe(event.descriptor) if around.descriptors else ""
            direction = "write" if event.is_write else "read"
            return Awaited(event.descriptor, direction, resource or None)
        if event and event.deadline is not None and around.now is not None:
            return Awaited(seconds_left=max(event.deadline - around.now, 0) / 1e9)
        return _NO_WAIT

    def _registration(self) -> Registration | None:
        if self._reason == layout.ON_MVAR:
            return self._threads.events.registration(lambda: self.stack, self.mvar)
        if self._reason == layout.ON_DELAY:
            return Registration(self.state, deadline=self.blocked_on)
        if self._reason in (layout.ON_READ, layout.ON_WRITE):
            is_write = self._reason == layout.ON_WRITE
            return Registration(self.state, None, self.blocked_on & 0xFFFFFFFF, is_write)
        return None

    def _variable_wait(self) -> Awaited:
        nearby = self._threads.neighbourhood
        variables = [self.mvar] if self.state is ThreadState.MVAR else self.read_set
        for variable in variables:
            if structure := nearby.structure(variable):
                return Awaited(name=nearby.name(variable) or None, structure=structure)
        if structure := self.same_wait._structure_by_code:
            return Awaited(structure=structure)
        if self.state is ThreadState.MVAR and (name := nearby.name(self.mvar)):
            return Awaited(name=name)
        return _NO_WAIT

    @cached
    def _structure_by_code(self) -> str:
        return structure_by_code(self._threads.inspector, self.stack)

    @cached
    def read_set(self) -> list[int]:
        """The first TVars that the thread has touched, if it is in a transaction."""
        tvars = transaction_variables(self._heap, self.address, self._threads.unwinder.threaded)
        return list(islice(tvars, _MAX_READ_SET))

    @property
    def detail(self) -> str:
        """The words that follow `activity`, such as the name of what is awaited."""
        return wait_text(self.wait, with_descriptor=self._reason == layout.ON_MVAR)

    @property
    def is_in_unsafe_call(self) -> bool:
        if self.state is not ThreadState.RUNNING or not self.running or not self.running.c_frames:
            return False
        program = self._threads.program
        caller = program.place(self.running.registers[program.arch.pc])
        return caller is not None and procedure_of(program, caller).origin != Origin.RUNTIME

    @property
    def mvar_operation(self) -> str:
        """One of "take", "put" and "read"."""
        return self.same_wait._mvar_operation

    @cached
    def _mvar_operation(self) -> str:
        if self._reason == layout.ON_MVAR_READ:
            return "read"
        top = next(self.stack.frames(), None)
        place = top and self._threads.program.place(top[1].address)
        return "put" if place and "putmvar" in place.symbol else "take"

    @property
    def other_thread(self) -> int:
        """The address of the thread that this one waits for; zero if there is none."""
        heap = self._heap
        if self.state not in (ThreadState.BLACK_HOLE, ThreadState.THROW_TO):
            return 0
        subject = message_subject(heap, self.address)
        if self.state is ThreadState.THROW_TO:
            return heap.find(subject, ClosureType.TSO)
        thunk = self._threads.inspector.closure(subject)
        return thunk.owner() if thunk.table.type == ClosureType.BLACKHOLE else 0

    @property
    def activity(self) -> str:
        try:
            return self._activity()
        except BadDataError as error:
            return f"in an unreadable state ({error})"

    @property
    def shared_activity(self) -> str:
        """The activity of a group of threads like this one, whose MVars may differ."""
        try:
            if self.state is ThreadState.MVAR:
                return f"waiting to {self.mvar_operation} MVars, not all the same"
        except BadDataError:
            pass
        return self.activity

    def _activity(self) -> str:
        state = self.state
        if state is ThreadState.MVAR:
            return f"waiting to {self.mvar_operation} MVar {self.mvar:#x}"
        if state in (ThreadState.BLACK_HOLE, ThreadState.THROW_TO):
            other = self.other_thread
            whom = f"thread {thread_id(self._heap, other)}" if other else "another thread"
            if state is ThreadState.THROW_TO:
                return f"waiting in throwTo for {whom}"
            return f"waiting on a black hole of {whom}"
        if state is ThreadState.IO and self._reason in (layout.ON_READ, layout.ON_WRITE):
            return f"waiting for I/O on fd {self.blocked_on & 0xFFFFFFFF}"
        where = f" on OS thread {self.running.os_thread}" if self.running else ""
        if state is ThreadState.RUNNING:
            call = " an unsafe foreign call" if self.is_in_unsafe_call else ""
            return f"running{call}{where}, capability {self.capability}"
        return ACTIVITIES[state] + where

    @cached
    def stack(self) -> stack.Stack:
        """The thread's stack.

        A running thread's saved pointer is stale, so its registers are used.
        """
        if self.running:
            _, registers, base, _ = self.running
            return self._threads.unwinder.callers(self._heap.memory, registers, base)
        if (
            self._reason == layout.NOT_BLOCKED
            and self._threads.has_lost_os_thread
            and self._is_current
        ):
            raise BadDataError("it is running, but no OS thread was found in its code")
        return stack.saved_stack(self._heap, self.address)

    def trace(self, limit: int = NO_LIMIT) -> Trace:
        """Return at least `limit` frames, the first being those of C code that it is calling."""
        trace = self._trace
        if trace is None or (trace.is_cut and trace.limit < limit):
            trace = self._trace = self._plain_trace(limit) or self._read_trace(limit)
        return trace

    def _plain_trace(self, limit: int) -> Trace | None:
        if self._whole_stack is None or self._threads.runtime_frames:
            return None
        sites = self._threads.unwinder.namer.plain_sites(self._heap, self._whole_stack)
        if sites is None or len(sites) > limit:
            return None
        return PlainTrace(sites, limit, self._read_trace)

    def _read_trace(self, limit: int) -> Trace:
        trace, unwinder, first = Trace(limit), self._threads.unwinder, None
        if self.running:
            for site in self.running.c_frames:
                trace.add_site(site)
            kind = FrameKind.RETURN if self.running.c_frames else FrameKind.RUNNING
            first = Site(self.running.registers[self._threads.program.arch.pc], kind)
            place = self._threads.program.place(first.address)
            if place and is_between_probes(place) and not self._threads.runtime_frames:
                first = None
        try:
            trace.add_batches(
                unwinder.batches_of(self._heap, self.stack, first, self._threads.runtime_frames)
            )
        except BadDataError as error:
            trace.problems.append(str(error))
        return trace

    def user_sites(self, limit: int = NO_LIMIT) -> Iterator[Site]:
        """Yield the frames that are in the program's own code, innermost first."""
        return filter(self._threads.is_users, self.representative.trace(limit).sites)

    @property
    def progress_mark(self) -> Hashable:
        """The thread's allocation counter, and its deadline, as a delay may allocate nothing."""
        offset = self._heap.layout.cost_stack - layout.ALLOCATION_BEFORE_COST_STACK
        deadline = self.blocked_on if self._reason == layout.ON_DELAY else 0
        return self._heap.field(self.address, offset), deadline

    @property
    def origin(self) -> str:
        return "" if self.is_main or self.is_helper else self.representative._origin

    @cached
    def _origin(self) -> str:
        try:
            return origin_of(self._threads.inspector, self._threads.fork_sites, self.stack)
        except BadDataError:
            return ""

    @property
    def is_main(self) -> bool:
        """Whether this is the main thread, the only one that C started without a result slot."""
        call = self._heap.field(self.address, self._heap.layout.bound)
        try:
            return bool(call) and not self._heap.memory.word(call + layout.IN_CALL_RESULT)
        except BadDataError:
            return False

    @cached
    def is_helper(self) -> bool:
        """Whether the runtime started this thread for its own ends."""
        if self.label:
            return self.label.startswith(HELPER_LABELS)
        return self.representative._has_helpers_stack

    @cached
    def _has_helpers_stack(self) -> bool:
        if not self._threads.unwinder.threaded or self.state in (ThreadState.DELAY, ThreadState.IO):
            return False
        sites = self.trace(_FRAMES_FOR_STATE).sites[:_FRAMES_FOR_STATE]
        if any(map(self._threads.is_users, sites)):
            return False
        is_in_call = self.state is ThreadState.FOREIGN_CALL
        return runs_event_loop(self._threads.inspector, sites, lambda: self.stack, is_in_call)


def innermost_id(unwinder: HaskellUnwinder, memory: Memory, registers: Registers) -> int | None:
    """Return the id of the innermost Haskell thread on the OS thread with these registers."""
    for level in Tracer(unwinder.program, [unwinder], memory).levels(registers, True):
        if level.segment and unwinder.program.place(level.site.pc):
            with contextlib.suppress(BadDataError):
                thread, _ = unwinder.thread_at(memory, level.registers, level.segment.base)
                return thread_id(unwinder.heap(memory), thread)
    return None


class Threads:
    """The threads at one stop, given the registers of the OS threads by their ids."""

    def __init__(
        self,
        unwinder: HaskellUnwinder,
        inspector: Inspector,
        os_threads: Mapping[int, Registers],
        around: Surroundings,
        runtime_frames: bool,
    ) -> None:
        self.os_threads = os_threads
        self.around = around
        self.fork_sites = ForkSites(inspector)
        self.events = EventWaits(inspector)
        # By OS thread: the C frames above its innermost Haskell frame, or all if it has none.
        self.c_stacks: dict[int, list[Site]] = {}
        self.unwinder = unwinder
        self.inspector = inspector
        self.program = unwinder.program
        self.heap = inspector.heap
        self.read_fields = fields_reader(self.heap)
        self.runtime_frames = runtime_frames
        self.has_lost_os_thread = False  # True if one is in C code that cannot be unwound.
        self.problems: list[str] = []
        self.running: dict[int, Running] = {}
        self.comparer = StackComparer(self.program, self.heap, unwinder.namer)
        self.by_stack: dict[Hashable, Thread] = {}  # The first thread with each key.
        self.by_wait: dict[Hashable, Thread] = {}
        self.is_users = cache(self._is_users)
        self._analyses: dict[object, object] = {}
        unwinder.require_known_layout()
        for os_thread, registers in os_threads.items():
            self._follow(os_thread, registers)
        self.resurrectors = [
            os_thread
            for os_thread, sites in self.c_stacks.items()
            if self.program.is_within(sites, [RESURRECTOR])
        ]
        self.all = sorted(self._living(), key=lambda thread: thread.id)
        self.by_address = {thread.address: thread for thread in self.all}

    def _living(self) -> Iterator[Thread]:
        heap, seen = self.heap, set()
        try:
            for address in all_threads(self.program, heap):
                seen.add(address)
                if not has_finished(heap, address):
                    yield Thread(self, address)
            for os_thread in self.resurrectors:
                registers = self.os_threads[os_thread]
                others = waiting_their_turn(heap, registers, registers[self.program.arch.sp], seen)
                yield from (Thread(self, address) for address in others)
            if not seen or self.running.keys() - seen:
                raise BadDataError("the collector has some threads on a list that was not found")
        except BadDataError as error:
            self.problems.append(str(error))
            yield from (Thread(self, address) for address in self.running.keys() - seen)

    def _follow(self, os_thread: int, registers: Registers) -> None:
        """Note each Haskell thread whose code is on an OS thread's stack."""
        memory = self.heap.memory
        c_frames = self.c_stacks[os_thread] = []
        for level in Tracer(self.program, [self.unwinder], memory).levels(registers, True):
            # The scheduler may be between two threads. Then both saved stacks are right.
            if level.segment is None or not self.program.place(level.site.pc):
                c_frames.append(level.site)
                continue
            with contextlib.suppress(BadDataError):
                running = Running(os_thread, level.registers, level.segment.base, c_frames)
                thread, _ = self.unwinder.thread_at(memory, running.registers, running.base)
                self.running.setdefault(thread, running)
            c_frames = []
        if c_frames and not c_unwinder.has_rows(self.program, c_frames[-1].pc - 1):
            self.has_lost_os_thread = True

    @property
    def is_held_still(self) -> bool:
        """Whether stopped OS threads hold every capability, so that no other can run or collect."""
        running = (thread for thread in self.all if thread.state is ThreadState.RUNNING)
        held = {thread.capability for thread in running if thread.running}
        if not self.unwinder.threaded:
            return bool(self.running)
        count = self.program.symbol("n_capabilities")
        return bool(count) and len(held) == self.heap.memory.unsigned(count, 4)

    def shared(self, analysis: Callable[[Threads], _Result]) -> _Result:
        """Return `analysis(self)`, which is worked out once for all the diagnoses that ask."""
        if analysis not in self._analyses:
            self._analyses[analysis] = analysis(self)
        return cast("_Result", self._analyses[analysis])

    def _is_users(self, site: Site) -> bool:
        place = self.program.place(site.address)
        return place is not None and is_users_place(place)

    def innermost_on(self, os_thread: int) -> Thread | None:
        c_frames = self.c_stacks[os_thread]
        for address, running in self.running.items():
            if running.c_frames is c_frames:
                return self.by_address.get(address)
        return None

    @cached
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.inspector, self._stacks())

    def _stacks(self) -> Iterator[stack.Stack]:
        """Yield one stack of each kind, and then the rest."""
        for is_first in (True, False):
            for thread in self.all:
                with contextlib.suppress(BadDataError):
                    if (thread.representative is thread) == is_first and not thread.is_helper:
                        yield thread.stack
