"""Exceptions that one thread sends to another: who sends them, and why they do not arrive."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Cause, Mask, ThreadState

_MAX_FRAMES = 10_000
_DELIVERERS = ("throwToMsg", "maybePerformBlockedException")
_ENDS_A_MASK = ("stg_unmaskAsyncExceptionszh_ret_info", "stg_maskAsyncExceptionszh_ret_info")


def sender_of(threads: Threads, target: int, os_thread: int) -> str:
    """Return the words that say who sent an exception to the thread whose id is `target`.

    A sender on another capability waits for the delivery, or is just about to.
    """
    program = threads.program

    def is_in_throw_to(thread: Thread) -> bool:
        place = thread.running and program.place(thread.running.registers[program.arch.pc])
        return bool(place and place.symbol == "stg_killThreadzh")

    def waits_for_target(thread: Thread) -> bool:
        if thread.state is not ThreadState.THROW_TO:
            return False
        other = threads.by_address.get(thread.other_thread)
        return other is not None and other.id == target

    here = threads.innermost_on(os_thread)
    senders = [here] if here and is_in_throw_to(here) else []
    if not senders and not program.is_within(threads.c_stacks[os_thread], _DELIVERERS):
        is_target_unmasked = here is not None and here.id == target and here.mask is None
        if not (is_target_unmasked and any(map(waits_for_target, threads.all))):
            return "sent by the runtime"
    senders = senders or list(filter(waits_for_target, threads.all))
    senders = senders or list(filter(is_in_throw_to, threads.all))
    texts = [f"{name_of(sender)}{where_is(threads, sender)}" for sender in senders[:MAX_NAMED]]
    return "sent by " + ("; or by ".join(texts) or "a thread that was not found")


def obstacles_to_delivery(threads: Threads, target: Thread) -> Iterator[Cause]:
    """Yield the reasons for which a thread does not take the exception that was sent to it."""
    name = name_of(target)
    if target.state is ThreadState.FOREIGN_CALL:
        yield cause(f"{name} takes no exception until its foreign call returns", [target])
    if target.mask is Mask.INTERRUPTIBLE:
        yield cause(
            f"{name} is masked, so it takes none until it blocks or its mask ends", [target]
        )
    elif target.mask is Mask.UNINTERRUPTIBLE:
        text = f"{name} is masked uninterruptibly, so it takes no exception, even while it waits"
        yield cause(text, [target])
    if target.mask and _has_inherited_mask(threads, target):
        text = (
            f"no frame of {name} ends its mask, so it was forked within one, and keeps it for "
            "life; forkIOWithUnmask lets it leave that"
        )
        yield cause(text, [target], is_inferred=True)


def _has_inherited_mask(threads: Threads, thread: Thread) -> bool:
    enders = set(map(threads.program.symbol, _ENDS_A_MASK))
    codes = [table.address for _, table in islice(thread.stack.frames(), _MAX_FRAMES)]
    return all(enders) and len(codes) < _MAX_FRAMES and enders.isdisjoint(codes)
