"""Stops the process wherever a step waits, and leaves nothing behind.

Every trap is one of gdb's own breakpoints. So gdb takes it out of a forked child, and out of a
process that it leaves for any reason, exactly as it does with the user's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set

import gdb

from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.editor_events import EditorEvents
from gdb_ext.debugger.stepping.stop_hook import StopHook

# A callback that is told whether a watchpoint fired, and returns whether to stop.
Decide = Callable[[bool], bool]


class _Trap(gdb.Breakpoint):
    """A breakpoint that the user does not see."""

    def __init__(self, owner: Traps, location: str, watch: bool = False, nearby: int = 0) -> None:
        self.owner, self._watch = owner, watch
        self.nearby = nearby  # Its address, if it is on nearby code.
        if watch:
            with gdb.with_parameter("language", "c"):
                super().__init__(location, gdb.BP_WATCHPOINT, gdb.WP_ACCESS, True)
        else:
            super().__init__(location, internal=True)
        self.silent = True

    def stop(self) -> bool:
        return self.owner.stops_at(self, self._watch)


class TrapKeeper:
    """Knows of every trap, and hides their stops from editors and from `hook-stop`."""

    def __init__(self, session: Session) -> None:
        self.editor = EditorEvents(session.console, session.errors)
        self.stop_hook = StopHook()
        self.sets: list[Traps] = []
        # The traps on every line. They are slow to make, so they wait, disabled, for another step.
        self._on_lines: list[_Trap] = []
        self._line_locations: Sequence[str] = ()
        # The traps on nearby code, by address. gdb is as slow to disable one as to delete it, so
        # they wait for another step as they are. It inserts none until the program is resumed.
        self.nearby: dict[int, _Trap] | None = None
        self.nearby_owner: Traps | None = None
        self._is_forking = False
        events, contained = gdb.events, session.errors.contained
        events.new_inferior.connect(self._fork_began)
        events.new_thread.connect(self._fork_ended)
        events.cont.connect(contained(self._resumed))
        events.clear_objfiles.connect(contained(self._program_replaced))
        for change in (
            events.exited,
            events.inferior_call,
            events.memory_changed,
            events.register_changed,
        ):
            change.connect(contained(self._changed_between_steps))

    def trap_lines(self, owner: Traps, locations: Sequence[str]) -> None:
        """Enable the traps on every line for a step, and make them if they are not there."""
        if locations != self._line_locations:
            self.drop_lines()
            for location in locations:
                self._on_lines.append(_Trap(owner, location))
            self._line_locations = locations
        for trap in self._on_lines:
            trap.owner = owner
            if not trap.enabled:
                trap.enabled = True

    def disable_lines(self) -> None:
        for trap in self._on_lines:
            if trap.enabled:
                trap.enabled = False

    def drop_lines(self) -> None:
        """Delete the traps on every line. Even disabled, they slow every other breakpoint."""
        self._line_locations = ()
        while self._on_lines:
            _delete(self._on_lines.pop())

    def drop_nearby(self) -> None:
        traps, self.nearby_owner = self.nearby, None
        while traps:
            _delete(traps.popitem()[1])
        self.nearby = None

    def _changed_between_steps(self, event: object) -> None:
        if self.nearby_owner not in self.sets:
            self.drop_nearby()

    def _fork_began(self, event: object) -> None:
        self._is_forking = True

    def _fork_ended(self, event: object) -> None:
        self._is_forking = False

    def _resumed(self, event: object) -> None:
        self._is_forking = False
        for traps in [traps for traps in self.sets if traps.is_closed]:
            traps.close()  # Ctrl-C cut its first closing short.
        if not self.sets:
            self.drop_lines()
        self._changed_between_steps(event)

    def _program_replaced(self, event: object) -> None:
        """Delete every trap at an exec, as gdb would set it at the same address in the new program.

        gdb sends the same event as it copies a program for a fork, before the child has a thread.
        """
        if not self._is_forking:
            self.drop_lines()
            self.drop_nearby()
            for traps in list(self.sets):
                traps.close()


class Traps:
    """The traps of one step: on some addresses, on nearby or all lines, and on a watched word."""

    def __init__(self, keeper: TrapKeeper, decide: Decide) -> None:
        self.is_closed = False
        self.nearby_hit = 0  # The address of the hit to decide on, if it is only on nearby code.
        self._keeper = keeper
        self._decide = decide
        self._breakpoints: dict[int, _Trap] = {}
        self._watch: tuple[int, _Trap] | None = None
        self._has_lines = False
        keeper.sets.append(self)
        keeper.stop_hook.prepare()

    def stops_at(self, trap: _Trap, watched: bool) -> bool:
        if self.is_closed or trap.nearby in self._breakpoints:  # One trap answers for an address.
            return False
        self.nearby_hit = trap.nearby
        stops = self._decide(watched)
        if stops:
            self._keeper.editor.hide_stop(trap.number)
            self._keeper.stop_hook.skip()
        return stops

    def set_addresses(self, addresses: frozenset[int]) -> None:
        for address in self._breakpoints.keys() - addresses:
            _delete(self._breakpoints[address])
            del self._breakpoints[address]
        for address in addresses - self._breakpoints.keys():
            self._breakpoints[address] = _Trap(self, f"*{address:#x}")

    @property
    def has_nearby(self) -> bool:
        """Whether there are traps on nearby code, and nothing has run without them."""
        return self._keeper.nearby is not None

    def is_nearby(self, address: int) -> bool:
        return address in (self._keeper.nearby or ())

    def set_nearby(self, addresses: Set[int] | None) -> None:
        """Trap nearby code, and take over the traps that the last step left there."""
        keeper = self._keeper
        if addresses is None:
            keeper.drop_nearby()
            return
        keeper.drop_lines()
        traps = keeper.nearby = keeper.nearby or {}
        keeper.nearby_owner = self
        for address in traps.keys() - addresses:
            _delete(traps.pop(address))
        for trap in traps.values():
            trap.owner = self
        self.add_nearby(addresses)

    def add_nearby(self, addresses: Set[int]) -> None:
        """Trap more code. Unlike deleting a trap, this is safe while gdb considers a hit."""
        traps = self._keeper.nearby
        if traps is not None:
            for address in addresses - traps.keys():
                traps[address] = _Trap(self, f"*{address:#x}", nearby=address)

    def set_lines(self, locations: Sequence[str]) -> None:
        """Trap every line, by the locations of a `ProbeFile`."""
        if locations:
            self._has_lines = True
            self._keeper.trap_lines(self, locations)
        elif self._has_lines:
            self._keeper.disable_lines()
            self._has_lines = False

    def then(self, command: str) -> None:
        """Have gdb run a command when it stops at one of the addresses, before it prompts."""
        for trap in self._breakpoints.values():
            trap.commands = f"silent\n{command}"

    def set_watch(self, address: int) -> None:
        """Watch one word. Raises gdb.error if the machine cannot."""
        if self._watch and self._watch[0] != address:
            _delete(self._watch[1])
            self._watch = None
        if address and not self._watch:
            self._watch = address, _Trap(self, f"*(unsigned long *) {address:#x}", watch=True)

    def close(self) -> None:
        self.is_closed = True
        self.set_lines(())
        self.set_addresses(frozenset())
        self.set_watch(0)
        if self in self._keeper.sets:
            self._keeper.sets.remove(self)


def _delete(trap: _Trap) -> None:
    if trap.is_valid():
        trap.delete()
