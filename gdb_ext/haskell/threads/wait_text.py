"""The words for a thread's state, and for what it waits on."""

from __future__ import annotations

from gdb_ext.haskell.rts import layout
from gdb_ext.model.threads import Awaited, ThreadState

STATES = {
    layout.NOT_BLOCKED: ThreadState.RUNNABLE,
    layout.ON_MVAR: ThreadState.MVAR,
    layout.ON_BLACK_HOLE: ThreadState.BLACK_HOLE,
    layout.ON_READ: ThreadState.IO,
    layout.ON_WRITE: ThreadState.IO,
    layout.ON_DELAY: ThreadState.DELAY,
    layout.ON_STM: ThreadState.STM,
    layout.ON_C_CALL: ThreadState.FOREIGN_CALL,
    layout.ON_INTERRUPTIBLE_C_CALL: ThreadState.FOREIGN_CALL,
    layout.ON_THROW_TO: ThreadState.THROW_TO,
    layout.MIGRATING: ThreadState.MIGRATING,
    layout.ON_MVAR_READ: ThreadState.MVAR,
    layout.ON_IO_COMPLETION: ThreadState.IO,
}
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
