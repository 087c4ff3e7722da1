"""Shows a write: who made it, the two values, and the nearest frame of the program's."""

from __future__ import annotations

from itertools import islice

import gdb

from gdb_ext.debugger.frames.source_lines import source_excerpt
from gdb_ext.debugger.host import queries, settings
from gdb_ext.debugger.host.inferior import code_address, frames_from, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import describe_site
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.values import Limits, Opaque
from gdb_ext.model.watching import Watch, Write
from gdb_ext.render.backtrace import frame_text
from gdb_ext.render.value import show

EMPTY = "<empty>"
NO_FRAME = "No frame of the program's is on the stack."
_MAX_FRAMES = 200


def shown(session: Session, watch: Watch, pointer: int) -> str:
    if not pointer:
        return EMPTY
    return show(watch.value(session.memory_for_values(), pointer), pretty_printers.limits())


def gdb_value(session: Session, watch: Watch, pointer: int) -> gdb.Value:
    if not pointer:
        return gdb.Value(EMPTY)
    return pretty_printers.as_gdb_value(session, watch.value(read_memory(), pointer))


def write_lines(session: Session, title: str, watch: Watch, write: Write, thread: int) -> list[str]:
    writer = f"thread {thread}" if thread else "C code"
    return [
        "",
        f"{title}, {write.verb} by {writer}",
        f"Old value = {shown(session, watch, write.old)}",
        f"New value = {shown(session, watch, write.new)}",
        *(f"  ({note})" for note in (write.note, _hint(watch, write.new)) if note),
    ]


def _hint(watch: Watch, pointer: int) -> str:
    if not pointer or settings.is_on("force"):
        return ""
    node = watch.value(read_memory(), pointer).decode(Limits())
    if not (isinstance(node, Opaque) and node.is_lazy):
        return ""
    return f"`{settings.command_to_enable('force')}` shows what thunks will give"


def programs_frame(session: Session) -> gdb.Frame | None:
    """Return the innermost frame of the program's own code."""
    for frame in islice(frames_from(gdb.newest_frame()), _MAX_FRAMES):
        place = session.program.place(code_address(frame))
        if place and place.origin >= Origin.PROGRAM:
            return frame
    return None


def select_programs_frame(session: Session) -> bool:
    """Return whether there is such a frame."""
    if frame := programs_frame(session):
        frame.select()
    return frame is not None


def frame_lines(session: Session) -> list[str]:
    """Return the selected frame's heading and source line, without running a gdb command."""
    frame, program, console = gdb.selected_frame(), session.program, session.console
    site = Site(frame.pc(), FrameKind.RETURN if frame.level() else FrameKind.RUNNING)
    place, description = program.place(site.address), describe_site(program, site)
    assert place is not None and description is not None
    lines = [f"#{frame.level():<2} {frame_text(description, console.style())}"]
    if description.location:
        lines += source_excerpt(console, place, site.address, description.location)
    return lines


def finish_stop() -> None:
    """Do what gdb leaves out at a silent stop: point `list` at the frame, and show the displays."""
    queries.run_quietly("frame")
    gdb.execute("display")
