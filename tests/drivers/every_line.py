"""Sourced into gdb: lists the lines that a Haskell thread runs, by `step` or by breakpoints."""

import gc

import gdb

from gdb_ext.debugger.extension import Extension

gc.unfreeze()  # Python does not list frozen objects.
PROGRAM = next(found for found in gc.get_objects() if isinstance(found, Extension)).session.program


def current_line():
    file, line = PROGRAM.place(gdb.newest_frame().pc()).line
    return f"{file}:{line}"


def by_stepping(last_line):
    lines = [current_line()]
    while lines[-1] != last_line:
        gdb.execute("step", to_string=True)
        lines.append(current_line())
    print("lines", *lines)


def by_breakpoints(last_line, id_offset):
    """Use gdb's own `continue`, with a breakpoint on every line of the program."""
    thread_id = f"*(int *) (*(long *) ($r13 + 872) + {id_offset})"
    thread, lines = int(gdb.parse_and_eval(thread_id)), [current_line()]

    class Line(gdb.Breakpoint):
        def stop(self):
            if gdb.parse_and_eval(thread_id) == thread:
                lines.append(current_line())
            return lines[-1] == last_line

    for _, index, bias in PROGRAM.indexed():
        for address in {stop for part in index.parts() for stop in part.stop_addresses}:
            if PROGRAM.starts_line(address + bias):
                Line(f"*{address + bias:#x}", internal=True)
    gdb.execute("continue", to_string=True)
    print("lines", *lines)
