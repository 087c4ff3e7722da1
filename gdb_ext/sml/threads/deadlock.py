"""Explains a CML program that ends in silence, because all its threads are blocked.

That is also how a healthy program ends if it leaves a server waiting, and never calls `shutdown`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gdb_ext.model.threads import Cause
from gdb_ext.sml.readers.source_nests import LIBRARY_PREFIX
from gdb_ext.sml.threads.listing import SmlThreads
from gdb_ext.sml.threads.source_calls import first_functions
from gdb_ext.sml.threads.thread import SmlThread
from gdb_ext.sml.threads.waiters import place_of
from gdb_ext.sml.threads.waits import is_users

_MAX_NAMED = 4
_SHUTDOWN = re.compile(r"\bshutdown\b")
_ENDED = "CML has ended. Unless that was by RunCML.shutdown, it was as all threads were blocked."
_CURES = {
    "send": "a send waits until another thread receives, so receive before sending again, send "
    "from a spawned thread, or use a Mailbox",
    "mvar": "put the mvar back on every path, exceptions included, and take several in one order",
    "": "see why the thread that should answer has not: a path of its code may skip the reply, "
    "or an exception may have ended it, which CML does in silence; give its body a handler",
}


def findings(threads: SmlThreads) -> Iterator[Cause]:
    blocked = [thread for thread in threads.all if thread.blocked]
    if not blocked or threads.problems:
        return
    if not _has_run_out(threads, blocked):
        if not threads.is_cml_running:
            yield Cause(_ENDED, ())
        return
    main = next((thread for thread in blocked if thread.is_main), None)
    stuck = [thread for thread in blocked if not _may_be_serving(thread)]
    is_inferred = main is None
    if main is None and not threads.knows_main:
        main = _started_by_source(threads, blocked)
    # One sender that is left over may be a generator, which is as idle as a server is.
    if main is None and len(stuck) < 2 and all(_kind(thread) == "send" for thread in stuck):
        return
    named = sorted(blocked, key=lambda thread: (thread is not main, thread not in stuck))
    places = [f"{_title(one, one is main)} is {place_of(one)}" for one in named[:_MAX_NAMED]]
    if len(named) > _MAX_NAMED:
        places.append(f"{len(named) - _MAX_NAMED:,} more are blocked")
    text = "deadlock: every thread is blocked, so RunCML.doit gives up without a message"
    if main is None:
        text = "every thread that is left is blocked, which is a deadlock unless their work is done"
    kinds = [_kind(thread) for thread in named if thread is main or thread in stuck]
    cure = _CURES.get(kinds[0], _CURES[""])
    ids = tuple(thread.id for thread in named)
    yield Cause(f"{text}: {'; '.join(places)}.", ids, is_inferred, cure=cure, is_problem=True)


def _title(thread: SmlThread, is_main: bool) -> str:
    return f"thread {thread.id} [main]" if is_main else f"thread {thread.id}"


def _kind(thread: SmlThread) -> str:
    """Return "send" or "recv" for a wait on one channel, and otherwise what is waited on."""
    assert thread.blocked is not None
    events = thread.blocked.events
    return (events[0].direction or events[0].structure) if len(events) == 1 else ""


def _may_be_serving(thread: SmlThread) -> bool:
    return _kind(thread) in ("recv", "mailbox", "channel", "")


def _has_run_out(threads: SmlThreads, blocked: Sequence[SmlThread]) -> bool:
    """Return whether CML ends, or has ended, for lack of a thread that can run."""
    events = [event for thread in blocked if thread.blocked for event in thread.blocked.events]
    if any(thread.is_ready for thread in threads.all):
        return False
    if any(event.structure == "timeout" for event in events):
        return False
    if threads.is_cml_running:
        return threads.is_idle
    # A thread that calls `shutdown` is left in no queue, just as one that has finished is.
    return not threads.has_abandoned or not _may_have_shut_down(threads, blocked)


def _sources(threads: SmlThreads) -> dict[str, list[str] | None]:
    files = threads.instance.index.files
    paths = [file.path for file in files if file.name and not file.name.startswith(LIBRARY_PREFIX)]
    return {path: threads.source(path) for path in paths}


def _may_have_shut_down(threads: SmlThreads, blocked: Sequence[SmlThread]) -> bool:
    """Return False if the source calls `shutdown` only where a blocked thread has yet to go."""
    sources = _sources(threads)
    if not sources or None in sources.values():
        return True
    calls = {
        (path, number)
        for path, lines in sources.items()
        for number, line in enumerate(lines or (), start=1)
        if _SHUTDOWN.search(line)
    }
    for thread in blocked:
        if thread.is_main:  # Another function may be running in several threads.
            for frame in filter(is_users, thread.frames()):
                assert frame.location is not None
                calls -= {(frame.location.file.path, number) for number in threads.code_of(frame)}
    return bool(calls)


def _started_by_source(threads: SmlThreads, blocked: Sequence[SmlThread]) -> SmlThread | None:
    """Return the only thread in the function that RunCML.doit is given, or in its tail call."""
    names: set[str] = set()
    for lines in _sources(threads).values():
        names |= first_functions(lines or ())
    found = []
    for thread in blocked:
        outermost = [frame.name for frame in thread.frames() if is_users(frame)][-1:]
        if any(name.rpartition(".")[2] in names for name in outermost):
            found.append(thread)
    return found[0] if len(found) == 1 else None
