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
    if wait.name:
        return f"the {wait.structure} {wait.name}"
    return "an Async" if wait.structure == "Async" else f"a {wait.structure}"


def wait_text(wait: Awaited, with_descriptor: bool) -> str:
    """Return what follows a thread's activity, which may have given the descriptor already."""
    if wait.descriptor is not None:
        text = f" on fd {wait.descriptor}" if with_descriptor else ""
        text += f", to {wait.direction}"
        if wait.resource:
            preposition = "from" if wait.direction == "read" else "to"
            text += f" {preposition} {wait.resource}"
        return text
    if wait.seconds_left is not None:
        return f" with {wait.seconds_left:,.1f} s left"
    if wait.structure:
        return f", on {structure_text(wait)}"
    return f" ({wait.name})" if wait.name else ""
