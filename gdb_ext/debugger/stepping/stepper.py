"""Carries out one language's step: arms what it waits for, and resumes until it has arrived."""

from __future__ import annotations

import contextlib
import io
import re
from functools import lru_cache

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import capture, console, editor_events, false_hits
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.debugger.stepping.traps import Traps, line_starts, patch_for
from gdb_ext.index.source_files import read_source
from gdb_ext.model import c_unwinder
from gdb_ext.model.stepping import Arrival, CallsC, Step, Wait

# Up to this many lines get ordinary breakpoints.
MAX_BREAKPOINTS = 400
_REGISTERS = (*c_unwinder.PRESERVED, "rsi", "rdx")
_LINKAGE_STUB = re.compile(r"([A-Za-z_]\w*)@plt in section")


class Stepper:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.arrival: Arrival | None = None
        self.was_interrupted = False  # By the user's breakpoint, a signal, or the program's end.
        self._program = session.loaded().program
        self._traps = Traps(self._decide)
        self._armed: Wait | None = None
        self._thread = gdb.selected_thread()
        self._can_watch = True
        self._first_instruction: frozenset[int] = frozenset()
        self._spared: set[int] = set()  # From the patch, so that gdb can step threads past them.
        self._event: gdb.StopEvent | None = None
        self._wanted_stop = False
        self._last_seen = session.registers(gdb.newest_frame().read_register, _REGISTERS)
        gdb.events.stop.connect(self._stopped)
        session.is_stepping = True

    @property
    def is_over(self) -> bool:
        return self.arrival is not None or self.was_interrupted

    def close(self) -> None:
        session.is_stepping = False
        gdb.events.stop.disconnect(self._stopped)
        self._traps.clear()
        editor_events.report_stop()

    def _stopped(self, event: gdb.StopEvent) -> None:
        self._event = event
        self.was_interrupted |= any(each.visible for each in getattr(event, "breakpoints", ()))

    def _decide(self, watched: bool) -> bool:
        """Called by gdb at a trap. Most are dismissed here, which is far cheaper than a stop."""
        try:
            registers = session.registers(gdb.newest_frame().read_register, _REGISTERS)
            if registers == self._last_seen and false_hits.is_back_from_handler():
                return False
            self._last_seen = registers
            if self.arrival is None:
                self.arrival = self.step.observe(session.memory(), registers, watched)
            is_first = registers["rip"] in self._first_instruction
            is_first = is_first and gdb.selected_thread() == self._thread
        except KeyboardInterrupt:
            self.arrival, is_first = Arrival("Interrupted."), False
        except Exception as error:
            self.arrival, is_first = Arrival(f"The step ended early: {explain(error)}"), False
        self._wanted_stop |= self.arrival is not None or is_first or self.step.wait != self._armed
        return self._wanted_stop

    def stop_after_one_instruction(self, successors: frozenset[int], command: str) -> None:
        """Arm for gdb's own command, which is to do no more than start the step."""
        self._first_instruction = successors
        self._armed = self.step.wait
        self._traps.set_addresses(successors)
        self._traps.then(command)

    def arm(self) -> None:
        """Arm for a resumption that someone else makes."""
        self._arm(may_patch=False)

    def _arm(self, may_patch: bool) -> bool:
        """Says whether the patch is to supply the lines."""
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
        lines = line_starts(self._program) if wait.any_line else frozenset()
        if wait.any_line and isinstance(self.step, CallsC):
            addresses |= _c_lines(self.step.c_callees())
        patches = may_patch and len(lines) > MAX_BREAKPOINTS
        if patches:
            self._spared |= {gdb.newest_frame().pc(), *_breakpoint_addresses(), *addresses}
            lines &= self._spared
        self._traps.set_addresses(addresses | lines)
        return patches

    def run(self) -> None:
        while not self.is_over:
            try:
                if self._arm(may_patch=console.is_plain_terminal()):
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
        """After the process has stopped or ended: was that our doing?"""
        self._event = None
        if not self._wanted_stop or not gdb.selected_inferior().pid:
            self.was_interrupted = True
        self._wanted_stop = False

    def _continue_patched(self) -> None:
        patch = patch_for(self._program)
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
        address = gdb.newest_frame().pc() - 1 if is_trap else 0
        if address in patch.addresses and address not in self._spared:
            gdb.execute(f"set var $pc = {address:#x}")
            self._spared.add(address)
            self._decide(watched=False)
            self._event, self._wanted_stop = None, False
        else:
            gdb.write(output.getvalue())
            self.note_stop()


def _breakpoint_addresses() -> set[int]:
    code = (
        each
        for each in gdb.breakpoints()
        if each.type in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT)
    )
    return {location.address for breakpoint in code for location in breakpoint.locations}


@lru_cache(maxsize=1)
def _c_lines(functions: frozenset[int]) -> frozenset[int]:
    """Where `break` would stop in each C function whose source is here."""
    found = set()
    for address in functions:
        with contextlib.suppress(gdb.error, RuntimeError):
            stub = _LINKAGE_STUB.match(output_of(f"info symbol {address:#x}"))
            block = gdb.block_for_pc(address)
            is_start = block is not None and block.start == address
            function = block.function if block and is_start else None
            name = stub[1] if stub else function.name if function else ""
            for line in gdb.decode_line(name)[1] or () if name.isidentifier() else ():
                if line.symtab and line.pc and read_source(line.symtab.fullname()):
                    found.add(_after_prologue(line.pc))
    return frozenset(found)


def _after_prologue(entry: int) -> int:
    """The start of a function's second row of lines, as long as the first only builds its frame."""
    line = gdb.find_pc_line(entry)
    builds_frame = b"\x55" in bytes(gdb.selected_inferior().read_memory(entry, 5))[::4]
    return line.last + 1 if builds_frame and line.last else entry
