"""Recognises a wait for a thread that has already been sent a cancellation.

The runtime keeps no record of a delivered exception, so the canceller's own state must tell.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.hangs.queue_shapes import awaited_variables
from gdb_ext.haskell.hangs.waits import Waits, is_async_code, module_of
from gdb_ext.haskell.library.concurrency import unboxed
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import has_finished
from gdb_ext.haskell.threads.code_mentions import Mention, mentions_in
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS, Closure
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.model.threads import Mask, ThreadState

KILL = "`killThread`"
_CODE_AROUND = 400  # Bytes on each side of a return address in which the call before it may be.
_MAX_THREADS, _MAX_FRAMES, _MAX_HELD = 200, 100, 8


class Cancellation(NamedTuple):
    how: str  # The library function that cancels.
    waiter: Thread
    target: Thread
    scope: int = 0  # For `timeout`, its frame. The exception is to be caught there.


def cancellations(threads: Threads) -> Iterator[Cancellation]:
    waits = threads.shared(Waits)
    kinds: dict[tuple[Thread, Mask | None], str] = {}
    left = _MAX_THREADS
    for waiter in waits.on_variables:
        key = waiter.representative, waiter.mask
        if key not in kinds and len(kinds) < _MAX_THREADS:
            kinds[key] = ""
            with contextlib.suppress(BadDataError):
                kinds[key] = _how(threads, waiter)
        if kinds.get(key) and (left := left - 1) >= 0:
            for target in waits.workers(waiter, awaited_variables(waiter)):
                yield Cancellation(kinds[key], waiter, target)
    yield from _expired_timeouts(threads)


def _how(threads: Threads, waiter: Thread) -> str:
    """Return the function in which a thread waits after it has cancelled; empty if in none."""
    program, heap = threads.program, threads.heap
    frames = list(islice(threads.inspector.cache.probes.without_marks(waiter.stack), 3))
    if len(frames) < 3:
        return ""
    (_, _), (second, second_table), (_, third_table) = frames
    is_guarded = second_table.type == ClosureType.CATCH_FRAME  # By async's `tryAgain`.
    is_exit = waiter.mask is Mask.UNINTERRUPTIBLE
    if waiter.state is ThreadState.MVAR and is_guarded and is_exit:
        # While `race` still waits for a result, a frame that counts the results is in between.
        handler = heap.closure(heap.field(second, heap.layout.catch_handler))[1]
        if is_async_code(program.place(handler.address)):
            return "`race` or `concurrently`"
    resumes_at = third_table.address if is_guarded else second_table.address
    arguments = _throw_before(threads, resumes_at)
    if arguments is None:
        return ""
    is_asyncs = is_async_code(program.place(resumes_at)) or _has_async_cancelled(threads, arguments)
    if waiter.state is ThreadState.STM and is_guarded and is_asyncs:
        return "`withAsync` or `uninterruptibleCancel`" if is_exit else "`cancel`"
    return KILL


def _has_async_cancelled(threads: Threads, arguments: list[Mention]) -> bool:
    """Return whether a call is given async's exception, or a copy that GHC made for the module."""
    inspector = threads.inspector
    for mention in arguments:
        if mention.operand == mention.code:
            continue
        # The value of a top-level thunk may have been freed since, so its code is read.
        parts = references.in_code(inspector, mention.code).closures
        names = [inspector.dictionary_name(part) or part.constructor for part in parts]
        names += describe(inspector, inspector.asked_for(mention.operand)).types
        if is_async_code(mention.place) or any("AsyncCancelled" in name for name in names):
            return True
    return False


def _throw_before(threads: Threads, resumes_at: int) -> list[Mention] | None:
    """If the call before the one that returns to an address is `throwTo`, return its arguments."""
    inspector, place = threads.inspector, threads.program.place(resumes_at)
    if place is None or place.symbol.startswith("stg_"):
        return None
    start = max(place.entry, resumes_at - _CODE_AROUND)
    end = min(place.end, resumes_at + _CODE_AROUND)
    arguments: list[Mention] = []
    for mention in mentions_in(inspector, start, end):
        if not mention.is_jump:
            arguments.append(mention)
        elif not start <= mention.code < end:
            if mention.place.symbol == "stg_killThreadzh":
                returns = [found.code for found in arguments if start <= found.code < end]
                if returns and resumes_at in _next_call(threads, returns[-1], range(start, end)):
                    return arguments
            arguments = []
    return None


def _next_call(threads: Threads, start: int, procedure: range) -> Iterator[int]:
    """Yield the code that is referred to from an address up to the next call."""
    for mention in mentions_in(threads.inspector, start, procedure.stop):
        if not mention.is_jump:
            yield mention.code
        elif mention.code not in procedure:
            return


def _expired_timeouts(threads: Threads) -> Iterator[Cancellation]:
    has_timeout: dict[Thread, bool] = {}
    left = _MAX_THREADS
    for thread in threads.all:
        if has_timeout.get(thread.representative, True) and not thread.is_helper:
            if (left := left - 1) < 0:
                return
            has_timeout[thread.representative] = False
            with contextlib.suppress(BadDataError):
                for frame, cleanup in _timeouts(threads, thread):
                    has_timeout[thread.representative] = True
                    if _has_fired(threads, cleanup):
                        yield Cancellation("`timeout`", thread, thread, frame)
                        break


def _timeouts(threads: Threads, thread: Thread) -> Iterator[tuple[int, list[Closure]]]:
    """Yield the frame of each `timeout`'s `bracket`, and what its handler holds.

    That bracket is the first catch frame within the one that catches the Timeout.
    """
    heap, inner = threads.heap, None
    for frame, table in islice(thread.stack.frames(), _MAX_FRAMES):
        if table.type == ClosureType.CATCH_FRAME:
            handler = heap.closure(heap.field(frame, heap.layout.catch_handler))[1]
            module = module_of(threads.program.place(handler.address))
            if inner and module.startswith("System.Timeout"):
                yield inner[0], held_by_frame(threads.inspector, *inner)
            is_bracket = module.startswith(("Control.Exception.Base", "System.Timeout"))
            inner = (frame, table) if is_bracket else None


def _has_fired(threads: Threads, cleanup: list[Closure]) -> bool:
    """Return whether the thread that throws the Timeout has ended, as it does after the delivery.

    The threaded runtime forks it only when the time is up, and puts its id in an MVar.
    """
    for held in map(unboxed, reachable(cleanup, references.held_by, _MAX_HELD)):
        thrower = held.contents() if held.table.type in MVARS else held
        if thrower and unboxed(thrower).table.type == ClosureType.TSO:
            return has_finished(threads.heap, unboxed(thrower).address)
    return False
