"""`hs bt`: the whole stack, read in bulk and without gdb's unwinder."""

from __future__ import annotations

import re
from typing import NamedTuple

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import console
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.debugger.views import parked_thread
from gdb_ext.errors import InspectError
from gdb_ext.index.reader import Location, SourceFile
from gdb_ext.model.c_unwinder import has_essentials
from gdb_ext.model.frames import Kind, Site
from gdb_ext.model.image import Program
from gdb_ext.model.trace import NO_LIMIT, Trace, Tracer
from gdb_ext.render.backtrace import Description, describe_site, frame_text, trace_lines

_SYMBOL_NAME = re.compile(r"(\S+)(?: \+ \d+)? in section ")


class Options(NamedTuple):
    frames: int = 0
    full: bool = False
    symbols: bool = False


def parse_options(argument: str) -> Options:
    options = Options()
    for word in argument.split():
        if word.lstrip("-") == "full":
            options = options._replace(full=True)
        elif word.lstrip("-") == "symbols":
            options = options._replace(symbols=True)
        elif re.fullmatch(r"-?0*[1-9][0-9]{0,17}", word):
            options = options._replace(frames=int(word))
        else:
            raise InspectError(f'Expected a count of frames, "full" or "symbols", not "{word}".')
    return options


class Backtrace:
    """A trace, with gdb's knowledge of its C frames."""

    def __init__(self, program: Program, trace: Trace, first_number: int = 0) -> None:
        self._first_number = first_number
        self.program = program
        self.trace = trace
        self._from_gdb: list[Description] = []

    def follow_selected_thread(self, tracer: Tracer) -> None:
        """gdb unwinds the C frames on top, as it knows of the vDSO, signals and tail calls."""
        frame: gdb.Frame | None = gdb.newest_frame()
        interrupted = True
        while frame is not None and not self.trace.is_cut:
            registers = session.registers(frame.read_register)
            is_whole = frame.type() == gdb.NORMAL_FRAME and has_essentials(registers)
            if is_whole and tracer.segment(registers, interrupted):
                tracer.extend(self.trace, registers, interrupted, lambda at: len(_functions_at(at)))
                return
            self.trace.add_site(Site(frame.pc(), Kind.RUNNING if interrupted else Kind.NATIVE))
            self._from_gdb.append(_describe_frame(frame))
            interrupted = frame.type() == gdb.SIGTRAMP_FRAME
            frame = frame.older()

    def describe(self, number: int) -> Description:
        if number < len(self._from_gdb):
            return self._from_gdb[number]
        site = self.trace.sites[number]
        if description := describe_site(self.program, site):
            return description
        functions = _functions_at(site.address)
        inner = 0
        while inner < number and self.trace.sites[number - inner - 1] is site:
            inner += 1
        return functions[inner % len(functions)]

    def lines(self, options: Options) -> list[str]:
        style = console.style()

        def render(number: int) -> list[str]:
            description = self.describe(number)
            lines = [frame_text(description, style, options.symbols)]
            address = self.trace.sites[number].address
            place = self.program.place(address)
            if options.full and place and description.location:
                lines += console.source_excerpt(place, address, description.location, "    ")
            return lines

        lines = list(trace_lines(self.trace, render, style, options.frames, self._first_number))
        return lines + [f"Some frames are missing: {problem}." for problem in self.trace.problems]


def of_selected_thread(limit: int = NO_LIMIT) -> Backtrace:
    session.require_stack()
    tracer = session.tracer()
    if overlay := parked_thread.current():
        return Backtrace(tracer.program, overlay.trace(), parked_thread.first_level())
    backtrace = Backtrace(tracer.program, Trace(limit))
    backtrace.follow_selected_thread(tracer)
    return backtrace


def run(argument: str) -> None:
    options = parse_options(argument)
    backtrace = of_selected_thread(options.frames if options.frames > 0 else NO_LIMIT)
    console.write(backtrace.lines(options))


def _location(symtab: gdb.Symtab | None, line: int) -> Location | None:
    if symtab is None or not line:
        return None
    return Location(
        SourceFile(symtab.filename, symtab.fullname().removesuffix(symtab.filename)), line, 0
    )


def _describe_frame(frame: gdb.Frame) -> Description:
    if frame.type() == gdb.SIGTRAMP_FRAME:
        return Description("<signal handler called>")
    line = frame.find_sal()
    return Description(frame.name() or _unnamed(frame.pc()), _location(line.symtab, line.line))


def _functions_at(address: int) -> list[Description]:
    """The C function at an address, after those that were inlined into it there."""
    line = gdb.find_pc_line(address)
    location = _location(line.symtab, line.line)
    functions = []
    block = gdb.block_for_pc(address)
    while block is not None:
        if block.function is not None:
            functions.append(Description(block.function.print_name, location))
            location = _location(block.function.symtab, block.function.line)
        block = block.superblock
    if functions:
        return functions
    symbol = _SYMBOL_NAME.match(output_of(f"info symbol {address:#x}"))
    return [Description(symbol[1] if symbol else _unnamed(address))]


def _unnamed(address: int) -> str:
    library = gdb.solib_name(address)
    return f"<C code in {library.rpartition('/')[2]}>" if library else f"<C code at {address:#x}>"
