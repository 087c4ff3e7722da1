"""Starts a language's step, repeats it, and shows where it ended."""

from __future__ import annotations

from itertools import chain, islice
from typing import NamedTuple

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.frames.source_lines import source_excerpt
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.line_starts import LineStarts
from gdb_ext.debugger.stepping.nearby_lines import NearbyLines
from gdb_ext.debugger.stepping.stepper import Stepper
from gdb_ext.debugger.stepping.traps import TrapKeeper
from gdb_ext.debugger.values.pretty_printers import typed_value
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.describe import describe_site
from gdb_ext.model.frames import Frame, FrameKind, Site
from gdb_ext.model.language import Runtime
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival, Mode, Step


class StepStart(NamedTuple):
    """A language's frame from which a step can start."""

    language: str
    runtime: Runtime
    memory: Memory
    registers: Registers  # Of the innermost frame of its segment.
    frame: Frame

    def plan(self, mode: Mode) -> Step:
        return self.runtime.begin_step(mode, self.memory, self.registers, self.frame)


class Steps:
    def __init__(self, session: Session, parked: ParkedThread) -> None:
        self.session = session
        self.keeper = TrapKeeper(session)
        self._parked = parked
        self._nearby: NearbyLines | None = None
        self._latest: Stepper | None = None

    @property
    def is_stepping(self) -> bool:
        """True while a step is under way. Its intermediate stops are hidden from the user."""
        return self._latest is not None and not self._latest.is_closed

    def start_at(self, frame: gdb.Frame) -> StepStart | None:
        """Return the start of a step from a frame, or None if it is a C frame."""
        tracer = self.session.tracer()
        first = frame
        while (newer := first.newer()) and newer.type() == gdb.NORMAL_FRAME:
            site = Site(newer.pc(), FrameKind.RETURN if newer.level() else FrameKind.RUNNING)
            if tracer.program.place(site.address) is None:
                break
            first = newer
        registers, memory = self.session.registers(first), tracer.memory
        for language, runtime in self.session.runtimes.items():
            segment = runtime.segment(memory, registers, first.level() == 0, tracer.runtime_frames)
            if segment and not segment.starts_in_c:
                frames = chain.from_iterable(batch.frames() for batch in segment.batches)
                start = next(islice(frames, frame.level() - first.level(), None), None)
                return StepStart(language, runtime, memory, registers, start) if start else None
        return None

    def start_for(self, mode: Mode) -> StepStart | None:
        """Return the start of a step from the newest or the selected frame, as the mode needs."""
        self._parked.leave_past()
        if overlay := self._parked.current():
            thread = f"{overlay.language} thread {overlay.thread}"
            prefix = declaration_named(overlay.language).prefix
            raise InspectError(f"{thread} is not running; `{prefix} thread none` leaves it.")
        is_from_top = mode in (Mode.STEP, Mode.NEXT)
        return self.start_at(gdb.newest_frame() if is_from_top else gdb.selected_frame())

    def begin(self, step: Step) -> Stepper:
        program = self.session.program
        if self._nearby is None or not self._nearby.lines.is_for(program):
            self._nearby = NearbyLines(self.session, LineStarts(program))
        if not step.wait.any_line:
            self.keeper.drop_lines()
            self.keeper.drop_nearby()
        self._latest = Stepper(step, self.session, self.keeper, self._nearby)
        return self._latest

    def take(
        self, mode: Mode, count: int, first: Stepper | None = None, function: str = ""
    ) -> None:
        """Take `count` steps. `first` is one that has already begun, in `function`."""
        for done in range(count):
            stepper, first = first, None
            if stepper is None:
                function = current_function()
                start = self.start_for(mode)
                if start is None:
                    gdb.execute(f"{mode.value} {count - done:#x}")
                    return
                stepper = self.begin(start.plan(mode))
            try:
                stepper.run()
            finally:
                stepper.close()
            if stepper.was_interrupted or done == count - 1:
                self.keeper.stop_hook.catch_up()
            if stepper.was_interrupted:
                return
            assert stepper.arrival is not None
            names_frame = mode is Mode.FINISH or function != current_function()
            self.show_arrival(stepper.arrival, names_frame)

    def show_arrival(self, arrival: Arrival, names_frame: bool) -> None:
        console, program, pc = self.session.console, self.session.program, gdb.newest_frame().pc()
        heading, source = queries.select_frame(0)
        lines = [arrival.note] if arrival.note else []
        if names_frame or arrival.note:
            name = current_function()
            lines.append(heading.replace(name, console.style()("function", name), 1))
        place, description = program.place(pc), describe_site(program, Site(pc, FrameKind.RUNNING))
        if place and description and description.location:
            source = source_excerpt(console, place, pc, description.location) or source
        console.write([*lines, *source])
        if gdb.parameter("print finish") and (result := _result_text(self.session, arrival)):
            console.write([f"Value returned is {result}"])
        gdb.execute("display")


def current_function() -> str:
    return gdb.newest_frame().name() or ""


def _result_text(session: Session, arrival: Arrival) -> str:
    if arrival.returned is None:
        return arrival.returned_text
    value = typed_value(session, *arrival.returned)
    return f"${gdb.add_history(value)} = {value.format_string()}"
