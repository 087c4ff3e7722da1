"""One SML thread, as the front ends see it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gdb_ext.model.describe import Description, describe_site
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.threads import Awaited, Mask, Running, ThreadState
from gdb_ext.model.trace import NO_LIMIT, Trace
from gdb_ext.sml.threads.waits import Wait, event_text, is_users
from gdb_ext.text import printable

_FRAMES_NAMED = 200
_STATES = {"timeout": ThreadState.DELAY, "ivar": ThreadState.MVAR, "mvar": ThreadState.MVAR}


class SmlThread:
    capability = 0
    mask: Mask | None = None
    shown_mask: Mask | None = None

    def __init__(self, program: Program, address: int, read: Callable[[Trace], None]) -> None:
        self.address = address
        self.id = 0
        self.cml_id: int | None = None  # The compiler removes ids that the program never uses.
        self.label = ""
        self.running: Running | None = None
        self.blocked_on = 0
        self.is_main = False
        self.is_helper = False
        self.is_ready = False
        self.blocked: Wait | None = None
        self.role = ""  # The activity of a thread that is neither ready nor blocked.
        self.representative = self
        self._program = program
        self._read = read
        self._trace: Trace | None = None

    @property
    def state(self) -> ThreadState:
        if self.blocked:
            structures = {event.structure for event in self.blocked.events}
            only = structures.pop() if len(structures) == 1 else ""
            return _STATES.get(only, ThreadState.CHANNEL)
        if self.running and not self.is_helper:
            return ThreadState.RUNNING
        return ThreadState.RUNNABLE if self.is_ready else ThreadState.UNKNOWN

    @property
    def shared_activity(self) -> str:
        if self.blocked is None:
            return self.role or ("running" if self.running else "ready")
        operation = self.blocked.operation
        if not operation:
            return "blocked"
        return f"blocked in {operation}" + (" (inferred)" if self.blocked.is_inferred else "")

    @property
    def activity(self) -> str:
        if self.blocked is None:
            return self.shared_activity
        is_choice = self.blocked.operation not in ("send", "recv")
        events = sorted(event_text(event, is_choice) for event in self.blocked.events)
        joint = ", for" if is_choice and self.blocked.operation in ("sync", "select") else " on"
        return f"{self.shared_activity}{joint} {' or '.join(events) or 'no event'}"

    @property
    def wait(self) -> Awaited:
        if self.blocked is None or len(self.blocked.events) != 1:
            return Awaited()
        event = self.blocked.events[0]
        name = event.name if event.structure != "joinEvt" else ""
        return Awaited(name=name or None, structure=event.structure or None)

    @property
    def detail(self) -> str:
        call = self.blocked.call if self.blocked else None
        parts = [f"`{printable(self.wait.name)}`"] if self.wait.name else []
        parts += [f"at {call}"] if call else []
        return f" (by the source, {' '.join(parts)})" if parts else ""

    def trace(self, limit: int = NO_LIMIT) -> Trace:
        if self._trace is None or (self._trace.is_cut and self._trace.limit < limit):
            self._trace = Trace(limit)
            self._read(self._trace)
        return self._trace

    def user_sites(self, limit: int = NO_LIMIT) -> Iterator[Site]:
        for site in self.trace(limit).sites:
            if (frame := describe_site(self._program, site)) and is_users(frame):
                yield site

    def frames(self) -> list[Description]:
        """Return the innermost SML frames."""
        sites = self.trace(_FRAMES_NAMED).sites[:_FRAMES_NAMED]
        return [frame for site in sites if (frame := describe_site(self._program, site))]
