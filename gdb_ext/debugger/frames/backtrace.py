"""The whole stack of the selected thread, read in bulk and without gdb's unwinder."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.frames.source_lines import source_excerpt
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.inferior import fault_address, read_memory
from gdb_ext.debugger.host.objfiles import source_name_of, source_path_of
from gdb_ext.debugger.session import Session
from gdb_ext.errors import BadDataError
from gdb_ext.index.schema import Location, SourceFile, is_marker
from gdb_ext.model import c_unwinder
from gdb_ext.model.describe import SIGNAL_FRAME, Description, describe_site
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.trace import Trace
from gdb_ext.render.backtrace import frame_text, problem_lines, trace_lines
from gdb_ext.text import printable

_FRAMES_BY_GDB = 64
_C_STACK_USED_UP = (
    "The C stack is used up. `ulimit -s` sets its size; the runtime's own options do not."
)


class BacktraceOptions(NamedTuple):
    frames: int = 0  # How many innermost frames to show; if negative, outermost; if zero, all.
    full: bool = False
    symbols: bool = False


class Backtrace:
    """A trace, with gdb's knowledge of its C frames."""

    def __init__(self, session: Session, trace: Trace, first_number: int = 0) -> None:
        self._session = session
        self._program = session.program
        self._trace = trace
        self._first_number = first_number
        self._from_gdb: list[Description] = []
        self._first_registers: Registers | None = None  # Of the innermost frame of a language.

    def follow_selected_thread(self) -> None:
        """Let gdb unwind the C frames on top, as it knows of the vDSO, signals and tail calls."""
        tracer, interrupted = self._session.tracer(), True
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame is not None and not self._trace.is_cut:
            registers = self._session.registers(frame)
            is_segment = frame.type() == gdb.NORMAL_FRAME and tracer.segment(registers, interrupted)
            if is_segment or self._can_take_over(frame):
                self._first_registers = registers if is_segment else None
                count_functions = cache(lambda address: len(_functions_at(address)))
                tracer.extend(self._trace, registers, interrupted, count_functions)
                return
            self._trace.add_site(
                Site(frame.pc(), FrameKind.RUNNING if interrupted else FrameKind.NATIVE)
            )
            self._from_gdb.append(_describe_frame(frame))
            interrupted = frame.type() == gdb.SIGTRAMP_FRAME
            frame = frame.older()

    def _can_take_over(self, frame: gdb.Frame) -> bool:
        """Return whether to unwind a deep run of C frames ourselves, which is much faster."""
        newer = frame.newer() if frame.level() >= _FRAMES_BY_GDB else None
        if newer is None or newer.type() != gdb.NORMAL_FRAME or frame.type() == gdb.TAILCALL_FRAME:
            return False
        return c_unwinder.has_rows(self._program, frame.pc() - 1)

    def verdict_lines(self) -> list[str]:
        """Return a line of explanation if the selected thread has overflowed its C stack."""
        fault, registers = fault_address(), self._session.registers()
        if fault is None or self._program.arch.sp not in registers:
            return []
        is_overflow = c_unwinder.is_stack_overflow(self._program, read_memory(), registers, fault)
        return [_C_STACK_USED_UP] if is_overflow else []

    def _describe(self, number: int) -> Description:
        if number < len(self._from_gdb):
            return self._from_gdb[number]
        site = self._trace.sites[number]
        if description := describe_site(self._program, site):
            return description
        # A C frame appears in the trace once for each function that was inlined there.
        functions = _functions_at(site.address)
        inner = 0
        while inner < number and self._trace.sites[number - inner - 1] is site:
            inner += 1
        return functions[inner % len(functions)]

    def lines(self, options: BacktraceOptions) -> list[str]:
        console = self._session.console
        style = console.style()

        def render(number: int) -> list[str]:
            description = self._describe(number)
            lines = [frame_text(description, style, options.symbols)]
            address = self._trace.sites[number].address
            place = self._program.place(address)
            if options.full and place and description.location:
                lines += source_excerpt(console, place, address, description.location, "    ")
            return lines

        frames = trace_lines(self._trace, render, style, options.frames, self._first_number)
        return [*frames, *problem_lines(self._trace)]

    def history_lines(self, language: str) -> list[str]:
        """Return the runtime's own record of the calls, if this build keeps one."""
        runtime = self._session.runtimes.get(language)
        if runtime is None or runtime.history is None or self._first_registers is None:
            return []
        try:
            calls = runtime.history.calls(read_memory(), self._first_registers)
        except BadDataError as error:
            return [f"{runtime.history.title}: {printable(str(error))}."]
        style = self._session.console.style()
        lines = [f"    {frame_text(call, style)}" for call in calls]
        return [f"{runtime.history.title}:", *lines] if lines else []


def _location(symtab: gdb.Symtab | None, line: int) -> Location | None:
    if symtab is None or not line:
        return None
    name = source_name_of(symtab)
    return Location(SourceFile(name, source_path_of(symtab).removesuffix(name)), line, 0)


def _describe_frame(frame: gdb.Frame) -> Description:
    if frame.type() == gdb.SIGTRAMP_FRAME:
        return SIGNAL_FRAME
    line = frame.find_sal()
    return Description(frame.name() or _unnamed(frame.pc()), _location(line.symtab, line.line))


def _functions_at(address: int) -> list[Description]:
    """Return the C function at an address, after those that were inlined into it there."""
    line = gdb.find_pc_line(address)
    location = _location(line.symtab, line.line)
    functions = []
    block = gdb.block_for_pc(address)
    while block is not None:
        if block.function is not None and not is_marker(block.function.name):
            functions.append(Description(block.function.print_name, location))
            location = _location(block.function.symtab, block.function.line)
        block = block.superblock
    return functions or [Description(queries.symbol_covering(address) or _unnamed(address))]


def _unnamed(address: int) -> str:
    library = gdb.solib_name(address)
    return f"<C code in {library.rpartition('/')[2]}>" if library else f"<C code at {address:#x}>"
