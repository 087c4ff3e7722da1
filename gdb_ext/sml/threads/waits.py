"""Says what a blocked CML thread waits for, from its queue, its frames and their source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gdb_ext.index.schema import Location
from gdb_ext.model.describe import Description
from gdb_ext.sml.readers.source_nests import LIBRARY_PREFIX
from gdb_ext.sml.threads.queues import Entry, Shape
from gdb_ext.sml.threads.source_calls import OPERATIONS, Call

_CHOICES = ("sync", "select")
_VARIABLES = {"iGet": "ivar", "mTake": "mvar", "mGet": "mvar", "mSwap": "mvar"}
_POSSIBLE = {
    Shape.SENDERS: ("send", *_CHOICES),
    Shape.RECEIVERS: ("recv", *_CHOICES),
    Shape.WAITERS: OPERATIONS,
    Shape.MAILBOX: ("recv", *_CHOICES),
    Shape.TIMEOUTS: _CHOICES,
    Shape.OTHER: OPERATIONS,
}
_STRUCTURES = {
    Shape.SENDERS: "channel",
    Shape.RECEIVERS: "channel",
    Shape.MAILBOX: "mailbox",
    Shape.TIMEOUTS: "timeout",
}
_DIRECTIONS = {Shape.SENDERS: "send", Shape.RECEIVERS: "recv"}


class Event(NamedTuple):
    """One of the things that could wake a thread."""

    structure: (
        str  # "channel", "ivar", "mvar", "mailbox", "timeout" or "joinEvt"; empty if unknown.
    )
    entry: Entry
    direction: str = ""  # For a channel: "send" or "recv", if known.
    name: str = ""  # The variable that the source names it by, or the thread that is joined.


class Wait(NamedTuple):
    operation: str  # Such as "send" or "select"; empty if unknown.
    is_inferred: bool  # Whether no frame names the operation.
    events: tuple[Event, ...]
    call: Location | None = None  # The line of the call, which is always inferred.


def is_users(frame: Description) -> bool:
    return frame.location is not None and not frame.location.file.name.startswith(LIBRARY_PREFIX)


def named_operation(frames: Iterable[Description]) -> str:
    """Return the outermost operation that a library's frame above the user's is named after."""
    operation = ""
    for frame in frames:
        if is_users(frame):
            break
        structure, _, name = frame.name.rpartition(".")
        if name in OPERATIONS and structure in ("Channel", "Event", "Mailbox", "SyncVar"):
            operation = name
    return operation


def wait_of(
    entries: Sequence[Entry],
    is_choice: bool,
    frames: Sequence[Description],
    calls: Sequence[Call],
) -> Wait:
    """Work out a wait. `calls` are those in the source of the innermost frame of the user's."""
    named = named_operation(frames)
    possible = _CHOICES if is_choice or not entries else _POSSIBLE[entries[0].shape]
    calls = [call for call in calls if call.operation in ((named,) if named else possible)]
    if entries and not is_choice:
        calls = _of_structure(calls, entries[0])
    operations = {call.operation for call in calls}
    operation = named or (operations.pop() if len(operations) == 1 else "")
    if not operation and is_choice:
        operation = "select"
    elif not operation and entries and entries[0].shape is Shape.MAILBOX:
        operation = "recv"
    elif not operation and entries:
        operation = _DIRECTIONS.get(entries[0].shape, "")
    subjects = {call.subject for call in calls}
    name = subjects.pop() if len(subjects) == 1 and operation not in _CHOICES else ""
    lines, place = {call.line for call in calls}, None
    user = next(filter(is_users, frames), None)
    if len(lines) == 1 and user and user.location:
        place = Location(user.location.file, lines.pop(), 0)
    if len(entries) == 1 and calls and all(call.is_mailbox for call in calls):
        entries = [entries[0]._replace(shape=Shape.MAILBOX)]
    events = tuple(_event(entry, operation, name) for entry in entries)
    return Wait(operation, not named, events, place)


def _of_structure(calls: Sequence[Call], entry: Entry) -> list[Call]:
    if entry.shape not in (Shape.MAILBOX, Shape.OTHER):
        calls = [call for call in calls if not call.is_mailbox]
    elif entry.shape is Shape.MAILBOX and any(call.is_mailbox for call in calls):
        calls = [call for call in calls if call.is_mailbox or call.operation in _CHOICES]
    return list(calls)


def _event(entry: Entry, operation: str, name: str) -> Event:
    structure = _VARIABLES.get(operation) or _STRUCTURES.get(entry.shape, "")
    direction = _DIRECTIONS.get(entry.shape, "")
    if operation in ("send", "recv") and entry.shape is not Shape.MAILBOX:
        structure, direction = "channel", operation
    return Event(structure, entry, direction if structure == "channel" else "", name)


def event_text(event: Event, shows_direction: bool) -> str:
    """Return the words for an event, such as `channel 0x7f00`."""
    if event.structure == "timeout":
        return "a timeout"
    if event.structure == "joinEvt":
        return f"joinEvt of thread {event.name}"
    direction = f"{event.direction} on " if shows_direction and event.direction else ""
    return f"{direction}{event.structure or 'queue'} {event.entry.queue:#x}"
