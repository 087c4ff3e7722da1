"""Carries out one language's step: arms what it waits for, and resumes until it has arrived."""

from __future__ import annotations

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.inferior import breakpoints_hit, is_live, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.nearby_lines import NearbyLines
from gdb_ext.debugger.stepping.termination import HeldTermination
from gdb_ext.debugger.stepping.traps import TrapKeeper, Traps
from gdb_ext.model.stepping import Arrival, Step, Wait

# If every line must be trapped and there are more than this, they share a few breakpoints.
MAX_BREAKPOINTS = 400


class Stepper:
    def __init__(
        self, step: Step, session: Session, keeper: TrapKeeper, nearby: NearbyLines
    ) -> None:
        self.step = step
        self.is_closed = False
        self.arrival: Arrival | None = None
        self.was_interrupted = False  # By the user's breakpoint, a signal, or the program's end.
        self._session = session
        self._editor = keeper.editor
        self._nearby = nearby
        self._lines = nearby.lines
        self._arch = nearby.lines.program.arch
        self._is_near = False  # Whether the traps on nearby code stand for those on every line.
        self._must_rearm = False
        self._traps_all = False  # Once every line is trapped, the step does not search again.
        self._traps = Traps(keeper, self._decide)
        self._armed: Wait | None = None
        self._thread = gdb.selected_thread()
        self._inferior = gdb.selected_inferior()
        self._can_watch = True
        self._successors: frozenset[int] = frozenset()  # Of the instruction that gdb runs first.
        self._wanted_stop = False
        self._last_seen = session.call_registers()
        self._termination = HeldTermination()
        self._undo: dict[int, bytes] = {}
        self._written: Wait | None = None
        self._stops = {breakpoint.number: _stops_of(breakpoint) for breakpoint in gdb.breakpoints()}
        gdb.events.stop.connect(self._stopped)
        self._write()

    @property
    def is_over(self) -> bool:
        return self.arrival is not None or self.was_interrupted

    def close(self) -> None:
        self.is_closed = True
        gdb.events.stop.disconnect(self._stopped)
        try:
            was_replaced = self._traps.is_closed
            if self.was_interrupted or not self.arrival or self.arrival.note:
                self._traps.set_nearby(None)  # A thread may have passed one unnoticed.
            self._traps.close()
            if not was_replaced:  # After an exec, the addresses belong to another program.
                self._take_back()
            self._editor.report_stop()
        finally:
            self._termination.release()

    def _write(self) -> None:
        """Make the writes that the step asks for, while the addresses that it found still hold."""
        wait = self.step.wait
        if wait is not self._written:
            self._written = wait
            self._undo.update(wait.undo)
            for address, data in wait.writes:
                gdb.selected_inferior().write_memory(address, data)

    def _take_back(self) -> None:
        if self._undo and is_live():
            for address, data in self._undo.items():
                gdb.selected_inferior().write_memory(address, data)

    def _stopped(self, event: gdb.StopEvent) -> None:
        # gdb also lists a breakpoint whose condition has failed, if a trap is at its address.
        self.was_interrupted |= any(
            breakpoint.visible and _stops_of(breakpoint) != self._stops.get(breakpoint.number)
            for breakpoint in breakpoints_hit(event)
        )

    def _decide(self, watched: bool) -> bool:
        """Return whether to stop at a trap. Declining here is far cheaper than a real stop."""
        try:
            if not self._is_followed(gdb.selected_inferior()):
                return False
            is_first = False
            if self._termination.is_pending:
                self.arrival = Arrival("Terminated.")
            if (pc := self._traps.nearby_hit) and not self._may_end_at(pc):
                self._must_rearm |= self._nearby.follow(self.step, self._traps, pc)
            else:
                registers = self._session.call_registers()
                if registers == self._last_seen and queries.may_be_back_from_signal_handler():
                    return False
                self._observe(registers, watched)
                is_first = registers[self._arch.pc] in self._successors
                is_first = is_first and gdb.selected_thread() == self._thread
        except KeyboardInterrupt:
            self.arrival, is_first = Arrival("Interrupted."), False
        except Exception as error:
            self.arrival, is_first = Arrival(f"The step ended early: {explain(error)}"), False
        self._wanted_stop |= self.arrival is not None or is_first or self._needs_arming()
        return self._wanted_stop

    def _may_end_at(self, pc: int) -> bool:
        """Return whether a hit on nearby code concerns the step, and not just the traps."""
        if self._successors:  # Only another thread, or a signal's handler, can get there first.
            return False
        return self._lines.program.starts_line(pc) or not self._lines.program.place(pc)

    def _observe(self, registers: Registers, watched: bool) -> None:
        self._last_seen = registers
        if self.arrival is None:
            self.arrival = self.step.observe(read_memory(), registers, watched)
            self._write()
        if self._is_near:
            pc = registers[self._arch.pc]
            self._must_rearm |= self._nearby.follow(self.step, self._traps, pc)

    def _needs_arming(self) -> bool:
        if self._must_rearm and not self._successors:
            return True
        return self._armed is None or _traps_of(self.step.wait) != _traps_of(self._armed)

    def stop_after_one_instruction(self, successors: frozenset[int], command: str) -> None:
        """Set traps so that gdb's own command stops after one instruction."""
        self._successors = successors
        self._armed = self.step.wait
        self._arm_nearby()  # Other threads run during that instruction too.
        self._traps.set_addresses(successors)
        self._traps.then(command)

    def _is_followed(self, inferior: gdb.Inferior) -> bool:
        return inferior == self._inferior or gdb.parameter("follow-fork-mode") == "child"

    def arm(self) -> None:
        """Set the traps that the step now waits for."""
        if self._successors:
            self._successors = frozenset()
            self._traps.set_addresses(frozenset())
        self._write()
        wait = self._armed = self.step.wait
        addresses = wait.addresses
        if self._can_watch:
            try:
                self._traps.set_watch(wait.watch)
            except gdb.error:
                self._can_watch = False
        if not self._can_watch:
            addresses |= wait.unless_watched
        self._arm_nearby()
        lines = self._lines.all if self._traps_all else frozenset()
        if self._traps_all and self.step.c_callees:
            addresses |= self._lines.in_c(self.step.c_callees())
        in_bulk = len(lines) > MAX_BREAKPOINTS
        if in_bulk:
            self._traps.set_addresses(addresses - lines)
            self._traps.set_lines(self._lines.probe_locations())
        else:
            self._traps.set_addresses(addresses | lines)
            self._traps.set_lines(())

    def _arm_nearby(self) -> None:
        any_line, self._must_rearm = self.step.wait.any_line, False
        if any_line and not self._traps_all:
            self._is_near = self._nearby.arm(self.step, self._traps)
        else:
            self._is_near = False
            self._traps.set_nearby(None)
        self._traps_all = any_line and not self._is_near

    def run(self) -> None:
        while not self.is_over:
            try:
                self.arm()
                gdb.execute("continue")
                self.note_stop()
            except gdb.error:
                if not (self._can_watch and self.step.wait.watch and is_live()):
                    raise
                self._can_watch = False  # The user's own watchpoints have taken every register.
                self._traps.set_watch(0)

    def note_stop(self) -> None:
        """Record whether the stop, or the exit, that has just happened was caused by our traps."""
        if not self._wanted_stop or self._traps.is_closed or not gdb.selected_inferior().pid:
            self.was_interrupted = True
        self._wanted_stop = False


def _stops_of(breakpoint: gdb.Breakpoint) -> int:
    """Return a number that grows at each hit that is not ignored."""
    return breakpoint.hit_count + breakpoint.ignore_count


def _traps_of(wait: Wait) -> Wait:
    return wait._replace(writes=(), undo=())
