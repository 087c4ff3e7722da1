"""A wait that is really a cancellation, and the handler that has swallowed it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.hangs.cancellers import KILL, Cancellation, cancellations
from gdb_ext.haskell.hangs.second_look import unless_woken
from gdb_ext.haskell.hangs.waits import Waits, module_of
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.threads.code_mentions import places_of, routines_named_by
from gdb_ext.haskell.threads.fork_sites import place_text
from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, problem, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.model.threads import Cause, ThreadState

RANK = 17
_CURE = (
    "catch only the exceptions that you expect, or rethrow the asynchronous ones, as `catchAny` "
    "and `tryAny` of safe-exceptions and unliftio do"
)
_RAISES = re.compile(r"stg_raise|.*\.throw(IO)?\d*$")
_SEQUENCERS = ("GHC.Base", "Control.Exception")  # Their frames stand for unoptimised user code.
_BUSY = (ThreadState.RUNNING, ThreadState.RUNNABLE)
_MAX_FRAMES, _MAX_HELD, _MAX_CALLS, _FRAMES_OF_A_THROWER = 200, 8, 4, 5

Frames = list[tuple[int, InfoTable]]


def find(threads: Threads) -> Iterator[Cause]:
    for cancellation in islice(cancellations(threads), MAX_NAMED):
        if finding := _explain(threads, cancellation):
            yield finding


def _explain(threads: Threads, cancellation: Cancellation) -> Cause | None:
    how, waiter, target, scope = cancellation
    frames = list(islice(target.stack.frames(), _MAX_FRAMES))
    frames = list(takewhile(lambda frame: frame[0] != scope, frames))
    handlers = list(_catch_alls(threads, frames))
    name, doing = name_of(target), threads.shared(Waits).doing(target)
    involved = dict.fromkeys([waiter, target])
    start = f"{name} is within a `timeout` that has expired"
    if waiter is not target:
        start = f"{name_of(waiter)} is cancelling {name}, and waits for it to end in {how}"
        if (where := where_is(threads, waiter)).frame:
            start += f", {where.phrase}"
    if how == KILL:  # Nothing tells which thread was killed.
        if not handlers:
            return None
        text = (
            f"{name_of(waiter)} has sent an exception to some thread, and now waits for {name}"
            f"{where_is(threads, waiter)}; if it was sent to {name}, the handler in "
            f"{place_text(handlers[0][0])} has swallowed it"
        )
        return cause(text, involved, is_inferred=True)._replace(cure=_CURE)
    has_carried_on = any(restarts for _, restarts in handlers)
    has_carried_on = has_carried_on or not _may_be_in_handler(threads, target, frames)
    if (
        not has_carried_on
        or _holds_exception(threads, frames)
        or _may_be_undelivered(threads, target)
    ):
        return cause(f"{start}; {name} has yet to finish, and is {doing}", involved, True)
    places = [place for place, _ in handlers] or list(_catches_in_code(threads, target))
    if not places:  # No code on its stack catches again, so it may be tidying up before it ends.
        text = (
            f"{start}; a handler has caught the exception and returned, and {name} either tidies "
            f"up or carries on: it is {doing}"
        )
        return cause(text, involved, is_inferred=True)._replace(cure=_CURE)
    culprit = "the handler in " + " or in ".join(dict.fromkeys(map(place_text, places[:2])))
    text = (
        f"{start}; but {culprit} has swallowed the exception, and {name} carries on: it is {doing}"
    )
    finding = problem(text, involved, is_inferred=True, cure=_CURE)
    return finding if waiter is target else unless_woken(finding, [waiter])


def _may_be_undelivered(threads: Threads, target: Thread) -> bool:
    """Return whether the small thread that `race` forks to throw may still be at work."""
    return any(
        thread is not target
        and thread.state in (*_BUSY, ThreadState.THROW_TO)
        and not thread.is_helper
        and len(thread.trace(_FRAMES_OF_A_THROWER + 1).sites) <= _FRAMES_OF_A_THROWER
        and not any(thread.user_sites(_FRAMES_OF_A_THROWER))
        for thread in threads.all
    )


def _holds_exception(threads: Threads, frames: Frames) -> bool:
    """Return whether a frame has a cancellation, as one does that will rethrow it."""
    inspector = threads.inspector
    for frame, table in frames:
        for held in reachable(
            held_by_frame(inspector, frame, table), references.held_by, _MAX_HELD
        ):
            if held.constructor.endswith((".AsyncCancelled", ".SomeAsyncException")):
                return True
            is_lazy = held.table.type == ClosureType.THUNK_STATIC or (
                references.has_code(held) and _is_timeouts(threads, held)
            )
            if held.constructor.endswith(".SomeException") or is_lazy:
                if {"AsyncCancelled", "Timeout"} & set(describe(inspector, held).types):
                    return True
    return False


def _is_timeouts(threads: Threads, closure: Closure) -> bool:
    return module_of(threads.program.place(closure.table.address)).startswith("System.Timeout")


def _may_be_in_handler(threads: Threads, thread: Thread, frames: Frames) -> bool:
    """Return whether a thread is masked, as in a handler, and not just by its wait."""
    if thread.mask is None:
        return False
    if thread.state in _BUSY:
        return True
    for frame, table in frames:
        place = threads.program.place(table.address)
        if place and place.symbol == "stg_unmaskAsyncExceptionszh_ret_info":
            return False
        if table.type == ClosureType.CATCH_FRAME:
            place = threads.program.place(_handler(threads, frame).table.address)
        if place is None or place.origin >= Origin.PROGRAM:
            return True
        if module_of(place).startswith(_SEQUENCERS):
            return True
    return True


def _handler(threads: Threads, frame: int) -> Closure:
    return threads.inspector.closure(threads.heap.field(frame, threads.heap.layout.catch_handler))


def _catch_alls(threads: Threads, frames: Frames) -> Iterator[tuple[Place, bool]]:
    """Yield the user's handlers that take any exception, and whether each starts its loop anew."""
    inspector, program = threads.inspector, threads.program
    for number, (frame, table) in enumerate(frames):
        if table.type != ClosureType.CATCH_FRAME:
            continue
        handler = _handler(threads, frame)
        parts = list(references.held_by(handler))
        place = program.place(handler.table.address)
        if place and place.origin < Origin.PROGRAM:  # A call of `catch` or `try`, not inlined.
            if "Exception SomeException" not in map(inspector.dictionary_name, parts):
                continue
            codes = [part.table.address for part in parts if references.has_code(part)]
            codes += [caller.address for _, caller in frames[number + 1 :]]
            places = filter(None, map(program.place, codes))
            place = next((code for code in places if code.origin >= Origin.PROGRAM), None)
        elif place and _rethrows(threads, handler):
            continue
        if place:
            # Without a symbol, a routine runs on through the whole of its module.
            called = _called_by(threads, place, _MAX_CALLS) if place.symbol else ()
            restarts = any(code.entry == place.entry for code in called)
            if place.location is None:  # As for an inlined `try`, whose caller has the line.
                callers = (program.place(caller.address) for _, caller in frames[number + 1 :])
                place = next((code for code in callers if code and code.location), place)
            yield place, restarts


def _rethrows(threads: Threads, handler: Closure) -> bool:
    """Return whether a handler may raise, as one does that is for a single type of exception."""
    called = references.in_code(threads.inspector, handler.table.address).code
    return any(_RAISES.match(code.name) for code in called)


def _called_by(threads: Threads, routine: Place, depth: int) -> Iterator[Place]:
    """Yield the code that a routine refers to, through `depth` levels of the user's."""
    level, seen = [routine], {routine.entry}
    for _ in range(depth):
        callers, level = level[:_MAX_HELD], []
        for caller in callers:
            for code in routines_named_by(threads.inspector, caller):
                yield code
                if code.origin >= Origin.PROGRAM and code.symbol and code.entry not in seen:
                    seen.add(code.entry)
                    level.append(code)


def _catches_in_code(threads: Threads, thread: Thread) -> Iterator[Place]:
    """Yield the places at which the functions on a thread's stack set a handler."""
    catch = threads.program.symbol("stg_catchzh")
    for site in islice(thread.user_sites(_MAX_FRAMES), MAX_NAMED if catch else 0):
        if (routine := threads.program.place(site.address)) and routine.location:
            yield from places_of(threads.inspector, routine, catch)
