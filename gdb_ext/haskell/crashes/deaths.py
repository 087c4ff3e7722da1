"""Explains why a process is dying: a fatal signal, or a runtime that gives up."""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.crashes.damage import MAX_OBJECTS, Damage, find_damage, neighbour_before
from gdb_ext.haskell.frames.collecting import gives_up
from gdb_ext.haskell.names.labels import is_callback
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.stack import pointer_slots
from gdb_ext.haskell.threads.phrases import c_frame_text, cause, function_at, name_of, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model import c_message, c_unwinder
from gdb_ext.model.frames import Site
from gdb_ext.model.threads import Cause, Signal, ThreadState
from gdb_ext.model.trace import Tracer
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.text import printable

_FRAMES_SEARCHED = 64
_TAKES_MEMORY = re.compile(
    r"MBlock|osCommitMemory|stg(Malloc|Realloc|Calloc)|eapOverflow|^allocate"
)
_MAPS_MEMORY = re.compile("MBlock|osCommit|mmap")
_LIMITS = Limits(elements=4, depth=1)
_WORDS_BEFORE_A_FIELD = 8


def deaths(threads: Threads) -> list[Cause]:
    """Return why the process is dying; nothing if it is not, or if another is killing it."""
    fatal = threads.around.signal
    if fatal and fatal.sender is None and fatal.os_thread in threads.c_stacks:
        return list(_Death(threads, fatal.os_thread, fatal).causes())
    for os_thread, sites in threads.c_stacks.items():
        if gives_up(threads.program, sites[:_FRAMES_SEARCHED]):
            return list(_Death(threads, os_thread, None).causes())
    return []


def sent_signal(threads: Threads) -> Iterator[Cause]:
    """Yield the finding that a fatal signal came from outside, if one did."""
    if fatal := threads.around.signal:
        whom = "" if fatal.sender is None else f" by process {fatal.sender}, and did not fault"
        yield cause(f"the process was sent {signal.Signals(fatal.number).name}{whom}")


def callback_under_unsafe_call(threads: Threads, thread: Thread) -> Cause | None:
    """Return the finding that C has called back into Haskell from a thread's unsafe call."""
    if thread.running is None or not thread.is_in_unsafe_call:
        return None
    sites = thread.running.c_frames
    if not (callback := _callback_in(threads, sites)):
        return None
    called = function_at(threads.program, sites[-1])
    outcome = "the runtime cannot be entered again from there"
    if threads.unwinder.threaded:
        outcome = "that waits for the capability that its own caller holds"
    return cause(
        f"{name_of(thread)} is in the unsafe foreign call {called}{where_is(threads, thread)}; "
        f"this has called back into Haskell, by the {callback}, and {outcome}; "
        f"import {called} as `safe`",
        [thread],
    )


def _callback_in(threads: Threads, sites: Sequence[Site]) -> str:
    """Return the name of the innermost callback. This reads no debug data, as it is asked often."""
    for site in sites[:_FRAMES_SEARCHED]:
        mapping = threads.program.mapping_at(site.address)
        if mapping and mapping.image.index:
            if is_callback(name := mapping.image.index.foreign_name(site.address - mapping.bias)):
                return printable(name.strip("<>"))
    return ""


class _Death:
    def __init__(self, threads: Threads, os_thread: int, fatal: Signal | None) -> None:
        self._threads = threads
        self._program = threads.program
        self._heap = threads.heap
        self._os_thread = os_thread
        self._registers = threads.os_threads[os_thread]
        self._signal = fatal
        self._sites = threads.c_stacks[os_thread]
        self._thread = threads.innermost_on(os_thread)

    def _is_in(self, *functions: str) -> bool:
        return self._program.is_within(self._sites[:_FRAMES_SEARCHED], functions)

    def causes(self) -> Iterator[Cause]:
        thread, is_out_of_memory = self._thread, self._is_out_of_memory()
        if is_out_of_memory:
            yield cause("the runtime has run out of memory, and is giving up")
            yield cause(
                "the thread that asked last need not be at fault; `hs heap` says what fills the "
                "heap",
                is_inferred=True,
            )
            return
        yield cause(self._event())
        if self._is_in(*layout.FINALIZER_RUNNERS):
            yield from self._in_finalizer()
        elif self._is_in(*layout.COLLECTORS):
            yield from self._in_collector()
        elif thread and (callback := callback_under_unsafe_call(self._threads, thread)):
            yield callback
        elif thread and self._sites:
            yield from self._in_foreign_call(thread)
        elif thread:
            where = where_is(self._threads, thread)
            yield cause(f"{name_of(thread)} was running Haskell code{where}", [thread])
            text = (
                "Haskell code faults only by a bad Ptr, an unchecked index, unsafeCoerce, or a "
                "damaged heap"
            )
            yield cause(text, [thread], is_inferred=True)
        elif self._threads.has_lost_os_thread:
            yield cause(f"the callers on OS thread {self._os_thread} cannot be read")
        else:
            yield cause(f"no Haskell code is running on that OS thread, {self._os_thread}")

    def _is_out_of_memory(self) -> bool:
        if not self._is_in(*layout.FATAL_FUNCTIONS):
            return False
        caller = self._caller_of(layout.FATAL_FUNCTIONS)
        is_exit = self._is_in("stg_exit") and not self._is_in("barf")
        if not is_exit and not _MAPS_MEMORY.search(function_at(self._program, caller)):
            return False
        functions = (function_at(self._program, site) for site in self._sites[:12])
        return any(map(_TAKES_MEMORY.search, functions))

    def _caller_of(self, functions: Sequence[str]) -> Site:
        """Return the frame beneath the outermost that is in one of some functions."""
        sites = self._sites[:_FRAMES_SEARCHED]
        last = max(self._levels_within(sites, functions))
        return sites[min(last + 1, len(sites) - 1)]

    def _levels_within(self, sites: Sequence[Site], functions: Sequence[str]) -> Iterator[int]:
        for level, site in enumerate(sites):
            if self._program.is_within([site], functions):
                yield level

    def _event(self) -> str:
        program = self._program
        if self._is_in(*layout.FATAL_FUNCTIONS):
            caller = function_at(program, self._caller_of(layout.FATAL_FUNCTIONS))
            if self._is_in("barf"):
                return (
                    f"the runtime is giving up in {caller}, on an internal fault{self._complaint()}"
                )
            return f"the runtime is giving up in {caller}, and ends the process"
        assert self._signal is not None
        text = f"the process got {signal.Signals(self._signal.number).name}"
        if self._sites:
            text += f" in {c_frame_text(program, self._sites[0])}"
        address = self._signal.address
        if address is None or self._signal.number not in (signal.SIGSEGV, signal.SIGBUS):
            return text
        if self._sites and c_unwinder.is_stack_overflow(
            program, self._heap.memory, self._registers, address
        ):
            return f"{text}, as the C stack has overflowed"
        return f"{text}, at the address {address:#x}"

    def _complaint(self) -> str:
        """Return the message of `barf`, which is in the registers only at its first instruction."""
        arch = self._program.arch
        is_at_start = self._registers[arch.pc] == self._program.symbol("barf")
        text = is_at_start and c_message.formatted(arch, self._heap.memory, self._registers)
        return f': "{text}"' if text else ""

    def _in_foreign_call(self, thread: Thread) -> Iterator[Cause]:
        where, called = where_is(self._threads, thread), function_at(self._program, self._sites[-1])
        if thread.is_in_unsafe_call:
            call = f"unsafe foreign call {called}"
        elif thread.state is ThreadState.FOREIGN_CALL:
            call = f"safe foreign call {called}"
        else:
            call = f"runtime's function {called}"
        yield cause(f"that is within the {call}, made by {name_of(thread)}{where}", [thread])
        assert thread.running is not None
        for outer in self._threads.all:
            if outer.running and outer.running.os_thread == self._os_thread and outer is not thread:
                sites = outer.running.c_frames
                if sites and (callback := _callback_in(self._threads, sites)):
                    yield cause(
                        f"it runs under the {callback}, from the foreign call "
                        f"{function_at(self._program, sites[-1])} "
                        f"that {name_of(outer)} made{where_is(self._threads, outer)}",
                        [thread, outer],
                    )

    def _in_finalizer(self) -> Iterator[Cause]:
        first = next(self._levels_within(self._sites, layout.FINALIZER_RUNNERS))
        finalizer = function_at(self._program, self._sites[first - 1]) if first else "a function"
        thread = self._thread
        if thread and first == len(self._sites) - 1:
            text = f"{name_of(thread)} is running it by hand{where_is(self._threads, thread)}"
            yield cause(f"that is within {finalizer}, a C finalizer; {text}", [thread])
        else:
            text = (
                "the runtime runs it for a ForeignPtr that is no longer used, and no Haskell code "
                "called it"
            )
            yield cause(f"that is within {finalizer}, a C finalizer; {text}")
        if callback := _callback_in(self._threads, self._sites[:first]):
            yield cause(
                f"{finalizer} calls back into Haskell, by the {callback}, which a C finalizer must "
                "not do; Foreign.Concurrent makes finalizers that may"
            )

    def _in_collector(self) -> Iterator[Cause]:
        thread = self._thread
        yield cause(
            "that is within the collector, so the heap was damaged earlier", is_inferred=True
        )
        if thread:
            text = f"{name_of(thread)} only asked for the collection, and is a bystander"
            yield cause(text, [thread], is_inferred=True)
        else:
            yield cause("any thread that a backtrace shows is a bystander", is_inferred=True)
        inspector = self._threads.inspector
        if damage := find_damage(inspector, self._stack_roots()):
            yield from self._damage(damage, is_inferred=False)
        elif (damage := find_damage(inspector, self._objects_at_hand())) and damage.holder:
            yield from self._damage(damage, is_inferred=True)
        else:
            yield cause(f"no damage was found among the {MAX_OBJECTS:,} objects nearest the stacks")

    def _stack_roots(self) -> Iterator[int]:
        for thread in self._threads.all:
            with contextlib.suppress(BadDataError):
                for frame, table in islice(thread.stack.frames(), MAX_OBJECTS):
                    yield from map(self._heap.memory.word, pointer_slots(self._heap, frame, table))

    def _objects_at_hand(self) -> Iterator[int]:
        """Yield the objects that the collector's registers point into."""
        levels = Tracer(self._program, (), self._heap.memory).levels(self._registers, True)
        words = {word for level in islice(levels, 16) for word in level.registers.values()}
        for word in sorted(filterfalse(self._program.mapping_at, words)):
            for start in range(word & -WORD, word - WORD * _WORDS_BEFORE_A_FIELD, -WORD):
                with contextlib.suppress(BadDataError):
                    if not self._heap.memory.word(start) & 1 and self._heap.closure(start):
                        yield start
                        break

    def _damage(self, damage: Damage, is_inferred: bool) -> Iterator[Cause]:
        inspector, address = self._threads.inspector, damage.address
        holder = "a thread's stack"
        if damage.holder:
            holder = f"{damage.holder.constructor or 'an object'} at {damage.holder.address:#x}"
        try:
            header = self._heap.memory.word(address)
        except BadDataError:
            text = (
                f"{printable(holder)} is damaged: it points to {address:#x}, which is not in memory"
            )
            yield cause(text, (), is_inferred)
            address = damage.holder.pointer & -WORD if damage.holder else 0
        else:
            yield cause(
                f"the object at {address:#x} is damaged: its header, {header:#x}, is not that of "
                f"any object; {printable(holder)} points to it",
                (),
                is_inferred,
            )
        if address and (before := neighbour_before(self._heap, address)):
            start, moved_to = before
            neighbour = inspector.closure(moved_to)
            if neighbour.table.type == ClosureType.ARR_WORDS:
                size = len(neighbour.byte_range())
                text = (
                    f"it lies just after a byte array of {size:,} bytes at {start:#x}; "
                    "look for C code or an unchecked write that overruns such an array"
                )
            else:
                text = f"it lies just after {show(neighbour, _LIMITS)} at {start:#x}"
            yield cause(text, is_inferred=True)
