"""An Async that has ended with an exception, which stays in its TMVar until someone waits."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.hangs.queue_shapes import Queue, queue_of
from gdb_ext.haskell.hangs.referrers import near
from gdb_ext.haskell.hangs.second_look import unless_woken
from gdb_ext.haskell.hangs.waits import Waits, is_async_code
from gdb_ext.haskell.hangs.wakers import stuck_threads, wakers
from gdb_ext.haskell.library.concurrency import unboxed
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import has_finished, label_of, thread_id
from gdb_ext.haskell.threads.fork_sites import outermost_code, place_text, users_code_in
from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, names_of, problem, verb
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.exceptions import Raised
from gdb_ext.model.image import Place
from gdb_ext.model.threads import Cause, ThreadState

RANK = 15
_CURE = (
    "`link` the Async, or run the workers under `race_` or `concurrently_`, so that its exception "
    "reaches the parent; then mend what raised it"
)
_CANCELLATIONS = {"AsyncCancelled", "ThreadKilled"}
_FULL_QUEUE = Queue("TBQueue", True)
_MAX_FRAMES, _MAX_HELD, _MAX_WAITERS = 200, 12, 200


class _Failure(NamedTuple):
    result: int  # The TVar.
    raised: Raised


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    busy = (ThreadState.RUNNING, ThreadState.RUNNABLE)
    if all(thread.is_helper or thread.state in busy for thread in threads.all):
        return  # Nothing waits, so the search is not worth its pause.
    has_explained = False
    for failure in islice(_failures(threads), MAX_NAMED):
        holders = threads.shared(near).threads_of([failure.result])
        holders = [thread for thread in holders if not waits.is_frameworks(thread)]
        if not holders:
            continue
        text = _death_text(threads, failure, holders[0])
        stuck = [] if has_explained else _left_stuck(threads, holders)
        if not stuck:  # The program may have seen the exception already, or be about to.
            yield _description(threads, f"{text}; no thread is waiting for it now", holders[0])
            continue
        has_explained = True
        left = "; ".join(islice(_stuck_texts(threads, stuck), MAX_NAMED))
        text += f", and nobody waits for it. That leaves others stuck: {left}"
        yield unless_woken(problem(text, stuck, is_inferred=True, cure=_CURE), stuck)


def _description(threads: Threads, text: str, holder: Thread) -> Cause:
    """Add the writers to full queues, which it may have been meant to drain."""
    waiters = threads.shared(Waits).on_variables[:_MAX_WAITERS]
    writers = [thread for thread in waiters if queue_of(threads, thread) == _FULL_QUEUE]
    if not writers:
        return cause(text, [holder], is_inferred=True)
    text += f". That may be why {'; '.join(islice(_stuck_texts(threads, writers), MAX_NAMED))}"
    return cause(text, writers, is_inferred=True)._replace(cure=_CURE)


def _failures(threads: Threads) -> Iterator[_Failure]:
    """Yield the TVars near the stacks that hold `Just (Left exception)`."""
    for address, table in threads.shared(near).tables.items():
        if table.type != ClosureType.TVAR:
            continue
        with contextlib.suppress(BadDataError):
            value = threads.inspector.closure(threads.heap.slot(address, 0))
            if value.constructor != "GHC.Maybe.Just":
                continue
            if value.field(0).constructor != "Data.Either.Left":
                continue
            exception = value.field(0).field(0)
            if exception.constructor and not exception.constructor.endswith(".SomeException"):
                continue
            raised = describe(threads.inspector, exception)
            is_exception = exception.constructor or raised.types or _worker(threads, address)
            if is_exception and _CANCELLATIONS.isdisjoint((*raised.types, *raised.constructors)):
                yield _Failure(address, raised)


def _worker(threads: Threads, result: int) -> int:
    """Return the ended thread that an Async, or the handler of `withAsync`, has beside a result."""
    referrers, heap = threads.shared(near), threads.heap
    level = [result]
    for _ in range(3):  # From the TVar, perhaps through its box, to the waiting action and beyond.
        parents = (parent for child in level for parent in referrers.parents[child])
        level = [parent for parent in parents if parent in referrers.parents][:_MAX_HELD]
        for parent in level:
            parts = map(unboxed, references.held_by(threads.inspector.closure(parent)))
            ids = [part.address for part in parts if part.table.type == ClosureType.TSO]
            if len(ids) == 1 and has_finished(heap, ids[0]):
                return ids[0]
    for thread in referrers.threads_of([result])[:1]:  # An unpacked Async's parts share a frame.
        for frame, table in islice(thread.stack.frames(), _MAX_FRAMES):
            held = held_by_frame(threads.inspector, frame, table)
            parts = map(unboxed, held)
            ids = [part.address for part in parts if part.table.type == ClosureType.TSO]
            ended = [tso for tso in ids if has_finished(heap, tso)]
            if len(ended) == 1 and _leads_to(held, result):
                return ended[0]
    return 0


def _leads_to(closures: list[Closure], result: int) -> bool:
    held = reachable(closures, references.held_by, _MAX_HELD)
    return any(closure.address == result for closure in held)


def _death_text(threads: Threads, failure: _Failure, holder: Thread) -> str:
    text = "an Async"
    if worker := _worker(threads, failure.result):
        label = label_of(threads.heap, worker)
        text = f"the Async of thread {thread_id(threads.heap, worker)}"
        text += f' "{label}"' if label else ""
    types, message = failure.raised.types, failure.raised.message
    exception = types[-1] if types else "an exception"
    whereabouts = _whereabouts(threads, failure.result, holder)
    return f"{text}, {whereabouts}, has died of {exception}" + (f" ({message})" if message else "")


def _whereabouts(threads: Threads, result: int, holder: Thread) -> str:
    """Say where an Async was made, if that was by `withAsync`, and otherwise where it is held."""
    inspector, program = threads.inspector, threads.program
    codes = dict(users_code_in(inspector, holder.stack))
    inner, scopes, held_in = None, 0, None  # The user's last frame, and the `withAsync`s since.
    for frame, table in islice(holder.stack.frames(), _MAX_FRAMES):
        held = held_by_frame(inspector, frame, table)
        handler = held[-1] if held and table.type == ClosureType.CATCH_FRAME else None
        if handler and is_async_code(program.place(handler.table.address)):
            if inner and _leads_to([handler], result):
                # Its body has led to that frame. The caller's own frame may be gone.
                if fork := threads.fork_sites.leading_to(inner, further=scopes):
                    return f"made {fork}"
            if inner is None:  # A sibling's code was forked from within the body too.
                inner, scopes = _code_of_worker(threads, handler), 0
            scopes += 1
        elif (code := codes.get(frame)) and code.origin >= Origin.PROGRAM:
            inner, scopes = code, 0
            held_in = held_in or (code if _leads_to(held, result) else None)
    return f"which {name_of(holder)} holds" + (f" in {place_text(held_in)}" if held_in else "")


def _code_of_worker(threads: Threads, handler: Closure) -> Place | None:
    """Return the outermost code of the living thread that a handler of `withAsync` would cancel."""
    for part in reachable([handler], references.held_by, _MAX_HELD):
        if worker := threads.by_address.get(part.address):
            return outermost_code(threads.inspector, worker.stack)
    return None


def _left_stuck(threads: Threads, holders: list[Thread]) -> list[Thread]:
    """Return the threads that nothing can wake, or that only the Async's parent could wake.

    A parent often keeps the queue that it made for its workers, without ever reading it.
    """
    waits = threads.shared(Waits)
    if not waits.on_variables:
        return []
    stuck = set(threads.shared(stuck_threads))
    others = threads.shared(wakers)
    writers = {thread for thread in others if queue_of(threads, thread) == _FULL_QUEUE}
    idle = stuck | writers | set(holders)
    stuck |= {thread for thread in writers if idle.issuperset(others[thread])}
    return [thread for thread in waits.on_variables if thread in stuck]


def _stuck_texts(threads: Threads, stuck: list[Thread]) -> Iterator[str]:
    for group, where in threads.shared(Waits).grouped(stuck):
        first = group[0]
        if queue := queue_of(threads, first):
            what = queue.wait
        elif first.wait.structure == "Async":
            what = "for another Async"
        else:
            what = "in an STM retry" if first.state is ThreadState.STM else "on an MVar"
        yield f"{names_of(group)} {verb(group, 'wait')} {what}, {where.phrase}"
