"""Carries out one language's step: arms what it waits for, and resumes until it has arrived."""

from __future__ import annotations

import io

import gdb

from gdb_ext.debugger.host import capture, queries
from gdb_ext.debugger.host.editor_events import EditorEvents
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.inferior import breakpoints_hit, is_code_breakpoint, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.line_starts import LineStarts
from gdb_ext.debugger.stepping.traps import Traps
from gdb_ext.model.stepping import Arrival, CallsC, Step, Wait

# A step that waits for more lines than this uses a `Patch` instead of breakpoints.
MAX_BREAKPOINTS = 400


class Stepper:
    def __init__(
        self, step: Step, session: Session, editor: EditorEvents, lines: LineStarts
    ) -> None:
        self.step = step
        self.is_closed = False
        self.arrival: Arrival | None = None
        self.was_interrupted = False  # By the user's breakpoint, a signal, or the program's end.
        self._session = session
        self._editor = editor
        self._lines = lines
        self._arch = lines.program.arch
        self._traps = Traps(self._decide, editor)
        self._armed: Wait | None = None
        self._thread = gdb.selected_thread()
        self._can_watch = True
        self._first_instruction: frozenset[int] = frozenset()
        # Addresses that are left out of the patch, so that gdb can step threads past them.
        self._spared: set[int] = set()
        self._event: gdb.StopEvent | None = None
        self._wanted_stop = False
        self._last_seen = session.call_registers()
        gdb.events.stop.connect(self._stopped)

    @property
    def is_over(self) -> bool:
        return self.arrival is not None or self.was_interrupted

    def close(self) -> None:
        self.is_closed = True
        gdb.events.stop.disconnect(self._stopped)
        self._traps.clear()
        self._editor.report_stop()

    def _stopped(self, event: gdb.StopEvent) -> None:
        self._event = event
        self.was_interrupted |= any(each.visible for each in breakpoints_hit(event))

    def _decide(self, watched: bool) -> bool:
        """Return whether to stop at a trap. Declining here is far cheaper than a real stop."""
        try:
            registers = self._session.call_registers()
            if registers == self._last_seen and queries.may_be_back_from_signal_handler():
                return False
            self._last_seen = registers
            if self.arrival is None:
                self.arrival = self.step.observe(read_memory(), registers, watched)
            is_first = registers[self._arch.pc] in self._first_instruction
            is_first = is_first and gdb.selected_thread() == self._thread
        except KeyboardInterrupt:
            self.arrival, is_first = Arrival("Interrupted."), False
        except Exception as error:
            self.arrival, is_first = Arrival(f"The step ended early: {explain(error)}"), False
        self._wanted_stop |= self.arrival is not None or is_first or self.step.wait != self._armed
        return self._wanted_stop

    def stop_after_one_instruction(self, successors: frozenset[int], command: str) -> None:
        """Set traps so that gdb's own command stops after one instruction."""
        self._first_instruction = successors
        self._armed = self.step.wait
        self._traps.set_addresses(successors)
        self._traps.then(command)

    def arm(self) -> None:
        """Set the step's traps, for a caller that resumes the program itself."""
        self._arm(may_patch=False)

    def _arm(self, may_patch: bool) -> bool:
        """Set the step's traps. Return whether a `Patch` is needed to cover every line."""
        if self._first_instruction:
            self._first_instruction = frozenset()
            self._traps.clear()
        wait = self._armed = self.step.wait
        addresses = wait.addresses
        if self._can_watch:
            try:
                self._traps.set_watch(wait.watch)
            except gdb.error:
                self._can_watch = False
        if not self._can_watch:
            addresses |= wait.unless_watched
        lines = self._lines.all if wait.any_line else frozenset()
        if wait.any_line and isinstance(self.step, CallsC):
            addresses |= self._lines.in_c(self.step.c_callees())
        patches = may_patch and len(lines) > MAX_BREAKPOINTS
        if patches:
            self._spared |= {gdb.newest_frame().pc(), *_breakpoint_addresses(), *addresses}
            lines &= self._spared
        self._traps.set_addresses(addresses | lines)
        return patches

    def run(self) -> None:
        while not self.is_over:
            try:
                if self._arm(may_patch=self._session.console.is_plain_terminal()):
                    self._continue_patched()
                else:
                    gdb.execute("continue")
                    self.note_stop()
            except gdb.error:
                if not (self._can_watch and self.step.wait.watch):
                    raise
                self._can_watch = False  # The user's own watchpoints have taken every register.
                self._traps.set_watch(0)

    def note_stop(self) -> None:
        """Record whether the stop, or the exit, that has just happened was caused by our traps."""
        self._event = None
        if not self._wanted_stop or not gdb.selected_inferior().pid:
            self.was_interrupted = True
        self._wanted_stop = False

    def _continue_patched(self) -> None:
        patch = self._lines.patch
        # gdb takes a trap that it did not set for a signal, and would announce it.
        output = io.StringIO()
        try:
            with capture.standard_output(output):
                patch.apply(excepting=self._spared)
                gdb.execute("continue")
        except BaseException:
            gdb.write(output.getvalue())
            raise
        finally:
            patch.remove()
        is_trap = type(self._event) is gdb.StopEvent  # Neither a breakpoint nor another signal.
        address = gdb.newest_frame().pc() - self._arch.pc_after_trap if is_trap else 0
        if address in patch.addresses and address not in self._spared:
            gdb.execute(f"set var $pc = {address:#x}")
            self._spared.add(address)
            self._decide(watched=False)
            self._event, self._wanted_stop = None, False
        else:
            gdb.write(output.getvalue())
            self.note_stop()


def _breakpoint_addresses() -> set[int]:
    code = filter(is_code_breakpoint, gdb.breakpoints())
    return {location.address for breakpoint in code for location in breakpoint.locations}
