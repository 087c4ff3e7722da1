"""`hs step`, `hs next` and `hs finish`, and what is shown when a step ends."""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import console
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.debugger.stepping.stepper import Stepper
from gdb_ext.debugger.views import parked_thread
from gdb_ext.errors import InspectError
from gdb_ext.model.c_unwinder import Registers, has_essentials
from gdb_ext.model.frames import Frame, Kind, Site
from gdb_ext.model.language import Runtime
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival, Mode
from gdb_ext.render.backtrace import describe_site

_FRAME_PREFIX = re.compile(r"^#0 +(?:0x[0-9a-f]+ in )?")


class Origin(NamedTuple):
    """A frame of a language's, from which a step can start."""

    runtime: Runtime
    memory: Memory
    registers: Registers
    frame: Frame

    def begin(self, mode: Mode) -> Stepper:
        return Stepper(self.runtime.begin_step(mode, self.memory, self.registers, self.frame))


def origin_of(frame: gdb.Frame) -> Origin | None:
    """None for a C frame."""
    tracer = session.tracer()
    first = frame
    while (newer := first.newer()) and tracer.program.place(newer.pc() - bool(newer.level())):
        if newer.type() != gdb.NORMAL_FRAME:
            break
        first = newer
    registers = session.registers(first.read_register)
    if not has_essentials(registers):
        return None
    for runtime in tracer.runtimes:
        if segment := runtime.segment(
            tracer.memory, registers, first.level() == 0, tracer.plumbing
        ):
            frames = (each for batch in segment.batches for each in batch.frames())
            found = next(islice(frames, frame.level() - first.level(), None), None)
            return found and Origin(runtime, tracer.memory, registers, found)
    return None


def origin_for(mode: Mode) -> Origin | None:
    if overlay := parked_thread.current():
        raise InspectError(
            f"Haskell thread {overlay.thread} is not running; `hs thread none` leaves it."
        )
    return origin_of(gdb.newest_frame() if mode in (Mode.STEP, Mode.NEXT) else gdb.selected_frame())


def current_function() -> str:
    return gdb.newest_frame().name() or ""


def take_steps(mode: Mode, count: int, first: Stepper | None = None, function: str = "") -> None:
    """Take `count` steps, of which `first` has begun, in `function`."""
    for done in range(count):
        stepper, first = first, None
        if stepper is None:
            function = current_function()
            origin = origin_for(mode)
            if origin is None:
                gdb.execute(f"{mode.value} {count - done}")
                return
            stepper = origin.begin(mode)
        try:
            stepper.run()
        finally:
            stepper.close()
        if stepper.was_interrupted:
            return
        assert stepper.arrival is not None
        show_arrival(
            stepper.arrival, names_frame=mode is Mode.FINISH or function != current_function()
        )


def show_arrival(arrival: Arrival, names_frame: bool) -> None:
    frame, program = gdb.newest_frame(), session.loaded().program
    # This also points `list`, and the TUI's window, at the new line.
    heading, *native_line = output_of("frame 0").splitlines()
    lines = [arrival.note] if arrival.note else []
    if names_frame or arrival.note:
        name = frame.name() or ""
        lines.append(
            _FRAME_PREFIX.sub("", heading).replace(name, console.style()("function", name), 1)
        )
    place = program.place(frame.pc())
    description = describe_site(program, Site(frame.pc(), Kind.RUNNING))
    if place and description and description.location:
        native_line = console.source_excerpt(place, frame.pc(), description.location) or native_line
    console.write([*lines, *native_line])
    _show_result(arrival)
    gdb.execute("display")


def _show_result(arrival: Arrival) -> None:
    if not gdb.parameter("print finish"):
        return
    if arrival.returned:
        from gdb_ext.debugger.views.pretty_printers import typed_value

        value = typed_value(*arrival.returned)
        console.write([f"Value returned is ${gdb.add_history(value)} = {value.format_string()}"])
    elif arrival.returned_text:
        console.write([f"Value returned is {arrival.returned_text}"])


def _explicit(mode: Mode, argument: str) -> None:
    if mode is Mode.FINISH and argument:
        raise InspectError('The "finish" command does not take any arguments.')
    count = int(gdb.parse_and_eval(argument)) if argument else 1
    if not session.is_live():
        raise InspectError("The program is not being run.")
    if origin_for(mode) is None:
        gdb.execute(f"{mode.value} {argument}")
    else:
        take_steps(mode, count)


def run_step(argument: str) -> None:
    _explicit(Mode.STEP, argument)


def run_next(argument: str) -> None:
    _explicit(Mode.NEXT, argument)


def run_finish(argument: str) -> None:
    _explicit(Mode.FINISH, argument)
