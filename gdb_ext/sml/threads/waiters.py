"""Describes who waits on each channel, variable and mailbox. None of this need be a problem."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.model.threads import Cause
from gdb_ext.sml.threads.listing import SmlThreads
from gdb_ext.sml.threads.thread import SmlThread
from gdb_ext.sml.threads.waits import Event, event_text, is_users
from gdb_ext.text import printable

_MAX_QUEUES, _MAX_IDS = 20, 8
_VERBS = {"send": "to send on", "recv": "to receive on"}


def findings(threads: SmlThreads) -> Iterator[Cause]:
    queues: dict[int, list[tuple[SmlThread, Event]]] = {}
    for thread in threads.all:
        for event in thread.blocked.events if thread.blocked else ():
            queues.setdefault(event.entry.queue, []).append((thread, event))
    for waiting in list(queues.values())[:_MAX_QUEUES]:
        ids = tuple(dict.fromkeys(thread.id for thread, _ in waiting))
        event = max((event for _, event in waiting), key=lambda event: bool(event.structure))
        names = {thread.wait.name for thread, _ in waiting if thread.wait.name}
        called = f", which the source calls `{printable(min(names))}`" if len(names) == 1 else ""
        who = f"thread {ids[0]} waits" if len(ids) == 1 else f"threads {_id_list(ids)} wait"
        what = f"{_VERBS.get(event.direction, 'for')} {event_text(event, False)}"
        # Only a frame's name makes the kind of a queue certain.
        is_inferred = bool(called) or not any(
            thread.blocked
            and not thread.blocked.is_inferred
            and thread.blocked.operation == event.direction
            for thread, _ in waiting
        )
        yield Cause(f"{who} {what}{called}.", ids, is_inferred)
    if len(queues) > _MAX_QUEUES:
        yield Cause(f"threads wait in {len(queues) - _MAX_QUEUES:,} more queues.", ())


def _id_list(ids: tuple[int, ...]) -> str:
    if len(ids) > _MAX_IDS:
        return f"{', '.join(map(str, ids[:_MAX_IDS]))} and {len(ids) - _MAX_IDS:,} more"
    return f"{', '.join(map(str, ids[:-1]))} and {ids[-1]}"


def place_of(thread: SmlThread) -> str:
    """Return what a thread is doing, and in which function of the user's."""
    frame = next(filter(is_users, thread.frames()), None)
    where = f", in {printable(frame.name)}" if frame else ""
    if frame and not (thread.blocked and thread.blocked.call):
        where += f" at {frame.location}"
    return f"{thread.activity}{thread.detail}{where}"
