"""The words for a thread's state, and for what it waits on."""

from __future__ import annotations

from gdb_ext.model.threads import Awaited, ThreadState

ACTIVITIES = {
    ThreadState.RUNNABLE: "ready to run",
    ThreadState.STM: "waiting in an STM retry",
    ThreadState.IO: "waiting for I/O",
    ThreadState.DELAY: "waiting in threadDelay",
    ThreadState.FOREIGN_CALL: "in a foreign call",
    ThreadState.MIGRATING: "moving to another capability",
    ThreadState.UNKNOWN: "in a state that is not known",
}


def structure_text(wait: Awaited) -> str:
    article = "an" if wait.structure == "Async" else "a"
    return f"the {wait.structure} {wait.name}" if wait.name else f"{article} {wait.structure}"


def wait_text(wait: Awaited, with_descriptor: bool) -> str:
    """Return what follows a thread's activity, which may have given the descriptor already."""
    if wait.descriptor is not None:
        where = f" on fd {wait.descriptor}" if with_descriptor else ""
        source = {"read": " from ", "write": " to "}[wait.direction or ""]
        return f"{where}, to {wait.direction}{source + wait.resource if wait.resource else ''}"
    if wait.seconds_left is not None:
        return f" with {wait.seconds_left:,.1f} s left"
    if wait.structure:
        return f", on {structure_text(wait)}"
    return f" ({wait.name})" if wait.name else ""
