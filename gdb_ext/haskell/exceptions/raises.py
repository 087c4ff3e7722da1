"""Follows exceptions as they are raised, to say which are new and which will not be caught."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.type_and_message import Raised, describe
from gdb_ext.haskell.frames.stopped_thread import Moment
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import THUNKS, ClosureType
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.top_level import code_of_entered
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Trace

if TYPE_CHECKING:
    from gdb_ext.haskell.frames.unwinder import HaskellRuntime

MAX_FRAMES_KEPT = 100_000
_CATCHING = (ClosureType.CATCH_FRAME, ClosureType.CATCH_STM_FRAME)
_ON_BLACK_HOLE = 2
_MAX_FRAMES_SEARCHED = 400


class Raise(NamedTuple):
    exception: Raised
    pointer: int
    thread: int  # Its id.
    is_asynchronous: bool
    is_uncaught: bool
    is_rethrow: bool
    trace: Trace  # Of the first raise, if this is a rethrow.
    cycle: tuple[int, ...]  # For <<loop>>, the code of the thunks that need each other.


class RaiseWatcher:
    def __init__(self, runtime: HaskellRuntime) -> None:
        self.runtime = runtime
        self._last: dict[int, tuple[Raise, int]] = {}  # By thread, with the collections until then.
        self._cycles: dict[int, tuple[int, ...]] = {}

    def look_for_cycle(self, memory: Memory, registers: Registers) -> None:
        """As a thread pauses, the runtime erases the code pointers of the thunks that it is in.

        In a <<loop>> this is the last moment at which they can be named.
        """
        moment = Moment(self.runtime, memory, registers)
        entered: dict[int, int] = {}
        try:
            if (
                moment.heap.field(moment.thread, moment.heap.layout.why_blocked) & 0xFFFF
                == _ON_BLACK_HOLE
            ):
                if cycle := self._top_level_cycle(moment.heap, moment.thread, moment.stack):
                    self._cycles[moment.thread_id] = cycle
                return
            for slot, table in islice(moment.stack.frames(), _MAX_FRAMES_SEARCHED):
                if table.type == ClosureType.UPDATE_FRAME:
                    thunk = moment.heap.field(slot, 0)
                    code = moment.heap.closure(thunk)[1]
                    if code.type not in THUNKS:
                        return
                    if thunk in entered:
                        inner = list(entered.values())[list(entered).index(thunk) :]
                        self._cycles[moment.thread_id] = tuple(reversed(inner))
                        return
                    entered[thunk] = code.address
        except BadDataError:
            return

    def observe(self, memory: Memory, registers: Registers) -> Raise | None:
        """At `stg_raisezh` or `raiseAsync`. None if the runtime is only suspending a thread."""
        runtime, moment = self.runtime, Moment(self.runtime, memory, registers)
        is_asynchronous = moment.pc == runtime.program.symbol("raiseAsync")
        pointer = registers["rdx" if is_asynchronous else "rbx"]
        thread = (
            moment.heap.find(registers["rsi"], ClosureType.TSO)
            if is_asynchronous
            else moment.thread
        )
        if not pointer or not thread:
            return None
        number, collections = thread_id(moment.heap, thread), runtime.collections(memory)
        frames = stack.saved_stack(moment.heap, thread) if is_asynchronous else moment.stack
        exception = runtime.inspector(memory).closure(pointer)
        is_uncaught = (
            sum(1 for _ in islice((t for _, t in frames.frames() if t.type in _CATCHING), 2)) < 2
        )
        last, collections_then = self._last.get(number, (None, 0))
        if (
            last
            and not is_asynchronous
            and collections == collections_then
            and self._is_same(exception, last)
        ):
            # A rethrow that the runtime makes itself, to deliver the exception, is not news.
            found = last._replace(
                pointer=pointer,
                is_rethrow=True,
                is_asynchronous=False,
                is_uncaught=is_uncaught and not last.is_uncaught,
            )
            self._last[number] = found._replace(is_uncaught=is_uncaught), collections
            return found
        trace = Trace(MAX_FRAMES_KEPT)
        trace.add_batches(runtime.batches_of(moment.heap, frames))
        described = describe(exception)
        cycle = self._cycles.pop(number, ()) if "NonTermination" in described.types else ()
        found = Raise(described, pointer, number, is_asynchronous, is_uncaught, False, trace, cycle)
        self._last[number] = found, collections
        return found

    def _top_level_cycle(self, heap: Heap, thread: int, frames: stack.Stack) -> tuple[int, ...]:
        """A top-level thunk is marked on entry, but keeps its code pointer aside."""
        found: list[int] = []
        try:
            awaited = heap.closure(
                heap.slot(heap.closure(heap.field(thread, heap.layout.block_info))[0], 2)
            )[0]
            for slot, table in islice(frames.frames(), _MAX_FRAMES_SEARCHED):
                if table.type == ClosureType.UPDATE_FRAME:
                    hole = heap.closure(heap.field(slot, 0))[0]
                    found += filter(None, [code_of_entered(self.runtime.program, heap, hole)])
                    if hole == awaited:
                        return tuple(reversed(found))
        except BadDataError:
            pass
        return ()

    def _is_same(self, exception: Closure, last: Raise) -> bool:
        """Whether this is the last exception again, or a thunk or wrapper around what it held."""
        try:
            earlier = exception.at(last.pointer)
            was_handled = earlier.table.type not in THUNKS
            inner = {
                earlier.address,
                *(each.address for each in earlier.fields[-1:] if earlier.constructor),
            }
            held = {exception.address, *(each.address for each in references.held_by(exception))}
            return (was_handled or exception.address == earlier.address) and not held.isdisjoint(
                inner
            )
        except BadDataError:
            return False
