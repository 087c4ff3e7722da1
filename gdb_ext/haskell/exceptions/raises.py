"""Follows exceptions as they are raised, to say which are new and which will not be caught."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions import rethrows
from gdb_ext.haskell.exceptions.boundary import Boundary
from gdb_ext.haskell.exceptions.internal import goes_to_library
from gdb_ext.haskell.exceptions.io_errors import EXPLAINED_TYPES, IO_TYPE, explain
from gdb_ext.haskell.exceptions.type_and_message import LOOP_TYPE, describe
from gdb_ext.haskell.frames.collecting import gives_up
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.index_schema import site_row
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.layout import THUNKS, ClosureType
from gdb_ext.haskell.rts.thread_list import collections as collections_so_far
from gdb_ext.haskell.rts.thread_list import is_masked, message_subject, thread_id, why_blocked
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import reachable
from gdb_ext.haskell.values.top_level import code_of_entered
from gdb_ext.index.schema import Origin
from gdb_ext.model.exceptions import Raise, Raised, fatal_error
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Trace, Tracer

MAX_FRAMES_KEPT = 100_000
_CATCHING = (ClosureType.CATCH_FRAME, ClosureType.CATCH_STM_FRAME)
_MAX_FRAMES_SEARCHED = 400
_MAX_PARTS = 6
_FRAMES_OF_A_READ = 4
_MAX_RAISES_KEPT = 16  # For each thread.
_MAX_C_FRAMES = 64


class _Seen(NamedTuple):
    """An earlier raise, with what is needed to recognise its rethrow."""

    found: Raise
    collections: int  # How many had run by then.
    handlers: int  # How many were on the stack.
    shape: rethrows.ValueShape


class History(NamedTuple):
    """What has been seen in one process, by thread id."""

    # The raises that may yet be rethrown, oldest first. A handler can raise and catch others.
    raises: dict[int, list[_Seen]]
    cycles: dict[int, tuple[int, ...]]  # The code of the thunks in the last cycle that was seen.


class Watcher:
    def __init__(
        self, unwinder: HaskellUnwinder, inspector: Callable[[Memory], Inspector], history: History
    ) -> None:
        self.history = history
        self._unwinder = unwinder
        self._inspector = inspector

    def observe_pause(self, memory: Memory, registers: Registers) -> None:
        """Look for a cycle of thunks.

        The runtime is about to erase their code pointers, so in a <<loop>> this is the last chance
        to name them.
        """
        stopped = StoppedThread(self._unwinder, memory, registers)
        with contextlib.suppress(BadDataError):
            is_blocked = why_blocked(stopped.heap, stopped.thread) == layout.ON_BLACK_HOLE
            if cycle := _top_level_cycle(stopped) if is_blocked else _local_cycle(stopped):
                self.history.cycles[stopped.thread_id] = cycle

    def observe(self, memory: Memory, registers: Registers) -> Raise | None:
        """Decode a stop at `stg_raisezh` or `raiseAsync`, which also serves to suspend threads."""
        found = self._decode(memory, registers)
        if found is None or found.is_asynchronous or found.is_fatal:
            return found
        if EXPLAINED_TYPES.intersection(found.exception.types) or not found.exception.types:
            collections = collections_so_far(self._unwinder.program, memory.unforced)
            explainer = partial(explain, self._unwinder, self._inspector, registers, collections)
            return found._replace(explain=explainer)
        return found

    def _decode(self, memory: Memory, registers: Registers) -> Raise | None:
        given, memory = memory, memory.unforced
        program, stopped = self._unwinder.program, StoppedThread(self._unwinder, memory, registers)
        if stopped.pc in map(program.symbol, layout.FATAL_FUNCTIONS):
            levels = islice(Tracer(program, (), memory).levels(registers, True), _MAX_C_FRAMES)
            return fatal_error() if gives_up(program, [level.site for level in levels]) else None
        is_asynchronous = stopped.pc == program.symbol("raiseAsync")
        if is_asynchronous:
            thread, pointer = stopped.sent_exception
        else:
            thread, pointer = stopped.thread, registers[self._unwinder.stg.r1]
        if not pointer or not thread:
            return None
        number, collections = thread_id(stopped.heap, thread), collections_so_far(program, memory)
        frames = stack.saved_stack(stopped.heap, thread) if is_asynchronous else stopped.stack
        inspector, handlers = self._inspector(memory), _count_handlers(frames)
        is_uncaught = handlers <= 1  # Every thread starts inside one.
        exception, boundary = inspector.closure(pointer), Boundary(inspector, frames)
        kept = self.history.raises.setdefault(number, [])
        # A rethrow has used up a handler. Two raises of a constant can share the same object too.
        # From 9.12 on, though, a handler runs under a catch frame of its own.
        own_frame = stopped.heap.layout.guards_handlers
        is_to_library = not is_asynchronous and goes_to_library(inspector, frames, exception)
        candidates = [
            seen
            for seen in reversed(kept)
            if not is_asynchronous and handlers < max(seen.handlers + own_frame, 2)
            # An exception that was passed over is new when it leaves the library.
            if is_to_library or not seen.found.is_internal
        ]
        is_handling = is_masked(stopped.heap, thread)

        def note(found: Raise) -> None:
            # An exception that was raised under more handlers can no longer be rethrown.
            kept[:] = [seen for seen in kept[1 - _MAX_RAISES_KEPT :] if seen.handlers <= handlers]
            kept.append(_Seen(found, collections, handlers, rethrows.shape_of(exception)))

        def rethrow_of(first: Raise) -> Raise:
            is_escaping = first.is_programs and not boundary.has_own_handler
            found = first._replace(pointer=pointer, is_asynchronous=False, is_uncaught=is_uncaught)
            note(found._replace(is_escaping=is_escaping or first.is_escaping))
            # Report it as uncaught only once, though the runtime raises it again to deliver it.
            return found._replace(
                is_uncaught=is_uncaught and not first.is_uncaught,
                is_escaping=is_escaping and not first.is_escaping,
            )

        for seen in candidates:
            trusts_constants = is_handling and seen is kept[-1]
            if seen.collections == collections:
                if rethrows.is_same(exception, seen.found.pointer, trusts_constants):
                    return rethrow_of(seen.found._replace(is_rethrow=True))
        describer = self._inspector(given)
        described = describe(describer, describer.closure(pointer))
        for seen in candidates:
            if _seems_rethrown(exception, described, seen, collections, is_handling):
                return rethrow_of(
                    seen.found._replace(
                        exception=described, is_rethrow=False, has_inferred_origin=True
                    )
                )
        trace = trace_of(stopped, frames)
        cycle = self.history.cycles.pop(number, ()) if LOOP_TYPE in described.types else None
        # A tail call leaves no frame, but the exception itself may be of the program's making.
        is_programs = not is_asynchronous and (boundary.is_under_program or _is_own(exception))
        found = Raise(
            *(described, pointer, number, is_asynchronous, is_uncaught, False, trace, cycle),
            is_programs=is_programs,
            is_escaping=is_programs and not boundary.has_own_handler,
            keeps_tail_calls=_is_at_probe(program, trace),
            is_in_thunk=_is_in_thunk(frames),
            is_internal=is_to_library and not is_uncaught and set(described.types) <= {IO_TYPE},
        )
        note(found)
        return found


def trace_of(stopped: StoppedThread, frames: stack.Stack) -> Trace:
    trace = Trace(MAX_FRAMES_KEPT)
    trace.add_batches(stopped.unwinder.batches_of(stopped.heap, frames))
    return trace


def _seems_rethrown(
    exception: Closure, described: Raised, seen: _Seen, collections: int, is_handling: bool
) -> bool:
    """Return whether an exception is likely to be an earlier one, though that cannot be proved."""
    if seen.collections == collections:
        return rethrows.is_same(exception, seen.found.pointer, is_handling)
    types = seen.found.exception.types
    same_type = not types or not described.types or not set(types).isdisjoint(described.types)
    return rethrows.may_have_moved(exception, seen.shape, is_handling, same_type)


def _is_own(exception: Closure) -> bool:
    """Return whether the program's code or constructors are near the top of an exception."""
    with contextlib.suppress(BadDataError):
        for part in reachable([exception], references.held_by, _MAX_PARTS):
            place = part.inspector.program.place(part.table.address)
            if place and place.origin >= Origin.PROGRAM:
                return True
    return False


def _is_at_probe(program: Program, trace: Trace) -> bool:
    """Return whether the nearest frame of the program's comes from a debug build's mark."""
    for site in islice(trace.sites, _MAX_FRAMES_SEARCHED):
        place = program.place(site.address)
        if place and place.origin >= Origin.PROGRAM:
            return site_row(place, site.address) is not None
    return False


def _is_in_thunk(frames: stack.Stack) -> bool:
    nearest = islice(frames.frames(), _FRAMES_OF_A_READ)
    return any(table.type == ClosureType.UPDATE_FRAME for _, table in nearest)


def _count_handlers(frames: stack.Stack) -> int:
    return sum(table.type in _CATCHING for _, table in frames.frames())


def _thunks_under_evaluation(stopped: StoppedThread) -> Iterator[int]:
    for slot, table in islice(stopped.stack.frames(), _MAX_FRAMES_SEARCHED):
        if table.type == ClosureType.UPDATE_FRAME:
            yield stopped.heap.field(slot, 0)


def _local_cycle(stopped: StoppedThread) -> tuple[int, ...]:
    """Return the code of the thunks between two entries into the same one, outermost first."""
    entered: dict[int, int] = {}
    for thunk in _thunks_under_evaluation(stopped):
        _, table = stopped.heap.closure(thunk)
        if table.type not in THUNKS:
            break
        if thunk in entered:
            first = list(entered).index(thunk)
            return tuple(reversed(list(entered.values())[first:]))
        entered[thunk] = table.address
    return ()


def _top_level_cycle(stopped: StoppedThread) -> tuple[int, ...]:
    """Return the code of the top-level thunks in a cycle.

    Such a thunk becomes a black hole on entry, but keeps its code pointer in another field.
    """
    heap, codes = stopped.heap, []
    awaited, _ = heap.closure(message_subject(heap, stopped.thread))
    for thunk in _thunks_under_evaluation(stopped):
        hole, _ = heap.closure(thunk)
        if code := code_of_entered(stopped.unwinder.program, heap, hole):
            codes.append(code)
        if hole == awaited:
            return tuple(reversed(codes))
    return ()
