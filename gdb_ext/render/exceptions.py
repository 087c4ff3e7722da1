"""Renders what a catchpoint says of the exception that it stopped at."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gdb_ext.declaration import Declaration
from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import Description, describe_site
from gdb_ext.model.exceptions import Raise, Raised
from gdb_ext.model.failures import Failure, Focus
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Program
from gdb_ext.model.trace import Trace
from gdb_ext.model.values import Certainty
from gdb_ext.render.backtrace import frame_text
from gdb_ext.render.style import Style
from gdb_ext.render.threads import cause_lines
from gdb_ext.text import printable

_TRACE_LINES = 12
_LINE_UNKNOWN, _COPIED = "line unknown", "<library code "


def raise_lines(
    program: Program,
    language: Declaration,
    event: Raise,
    style: Style,
    backtrace: Callable[[Trace], list[str]],
    sender: str,
) -> Iterator[str]:
    """Yield who raises what, and where. `sender` says who sent an asynchronous exception."""
    exception = event.exception
    verb = "is sent" if event.is_asynchronous else "raises"
    who = f"thread {event.thread}" if event.thread else "code"
    yield f"{language.name} {who} {verb} {summary_of(exception)}"
    yield from (f"  {line}" for line in cause_lines(event.causes, is_complete=False))
    yield from (f"  {note}" for note in event.notes)
    if sender:
        yield f"  {sender}"
    for call in exception.calls:
        yield f"  from its CallStack: {call}"
    if maker := describe_site(program, Site(exception.made_by, FrameKind.RUNNING)):
        yield f"  part of it was made in {frame_text(maker, style)}"
    if "HeapOverflow" in exception.constructors:
        command = f"{language.prefix} heap"
        yield f"  this thread only happened to be told; `{command}` says what fills the heap"
    if event.cycle is not None:
        yield _cycle_line(program, event.cycle, style)
    if event.is_rethrow or event.has_inferred_origin or event.is_asynchronous:
        if event.has_inferred_origin:
            yield "It is inferred to be a rethrow of the one that was raised here:"
        elif event.is_rethrow:
            yield "It was first raised here, and handlers have rethrown it:"
        else:
            yield f"Thread {event.thread} is here:"
        lines = backtrace(event.trace)
        yield from lines[:_TRACE_LINES]
        if len(lines) > _TRACE_LINES:
            yield "(More stack frames follow...)"
            if nearest := _nearest_frames(program, event.trace):
                yield f"  nearest frame of the program's: {frame_text(nearest[-1][1], style)}"
        return
    if event.notes:
        return
    yield from _nearest_frame_lines(program, event.trace, style)
    if not exception.calls and not exception.made_by and not event.keeps_tail_calls:
        yield "  A tail call leaves no frame, so the call site itself may be gone from the stack."


def failure_lines(failure: Failure, focus: Focus, place: str, prefix: str) -> list[str]:
    """Return what has failed and where, and what there is to know about the selected frame."""
    lines = [*failure.details, *(f"({note})" for note in focus.notes)]
    if focus.past:
        moves = f"`{prefix} forward` and `{prefix} back` step through it"
        lines.append(f"(this call has ended, and is shown from the history; {moves})")
    heading = f"{failure.title} at {printable(place)}" if place else failure.title
    return [f"{heading}:", *(f"  {line}" for line in lines)]


def summary_of(exception: Raised) -> str:
    """Return `Type: message`, as far as they are known."""
    return _type_text(exception) + (f": {exception.message}" if exception.message else "")


def _type_text(exception: Raised) -> str:
    if exception.certainty is Certainty.KNOWN:
        return exception.types[-1]
    if exception.certainty is Certainty.INFERRED:
        return f"an exception that is inferred to be {' or '.join(exception.types)}"
    return "an exception whose type cannot be told yet"


def _cycle_line(program: Program, cycle: tuple[int, ...], style: Style) -> str:
    if not cycle:
        return (
            "  the thunks' names are erased by now; a catchpoint that names this type may see them"
        )
    thunks = (describe_site(program, Site(code, FrameKind.RUNNING)) for code in cycle)
    named = {thunk.name: frame_text(thunk, style) for thunk in thunks if thunk and thunk.location}
    return f"  these thunks need each other: {', '.join(named.values()) or 'none has debug data'}"


def _nearest_frames(program: Program, trace: Trace) -> list[tuple[int, Description]]:
    """Return the user's first frame that has a line, after a nearer one that has none, if any.

    Each has its number. If no frame has a line, only the first is returned.
    """
    lineless: list[tuple[int, Description]] = []
    unnamed: list[tuple[int, Description]] = []
    for number, site in enumerate(trace.sites, start=1):
        place = program.place(site.address)
        if place is None or place.origin < Origin.PROGRAM:
            continue
        description = describe_site(program, site)
        if description is None or description.name.startswith(_COPIED):
            continue
        if description.location and description.inferred != _LINE_UNKNOWN:
            return [*lineless[:1], (number, description)]
        # Code with neither a name nor a line is most often a library's, copied into the module.
        is_named = description.location or not description.name.startswith("<")
        (lineless if is_named else unnamed).append((number, description))
    return (lineless or unnamed)[:1]


def _nearest_frame_lines(program: Program, trace: Trace, style: Style) -> Iterator[str]:
    texts = [f"#{n} {frame_text(frame, style)}" for n, frame in _nearest_frames(program, trace)]
    if not texts:
        yield "  no frame of the program's is on the stack"
        return
    yield f"  nearest frame of the program's: {texts[-1]}"
    if len(texts) > 1:
        yield f"  nearer, but without a certain line: {texts[0]}"
