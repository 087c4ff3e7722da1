"""`frame function NAME`, and the same under `select-frame` and `info frame`.

gdb looks for a frame within the bounds of what `break NAME` finds. For a language's function that
is one instruction, and its code lies in many pieces. So these commands compare names instead.
"""

from __future__ import annotations

import re
from functools import partial

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.objfiles import source_name_of
from gdb_ext.debugger.host.registration import Command
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError

_NOTE = re.compile(r" \[[a-z ]+\]$")  # What may follow a frame's name, such as ` [tail call]`.
_COMMANDS = {
    "frame": "Select and print a stack frame by function name.",
    "select-frame": "Select a stack frame by function name.",
    "info frame": "Print information about a stack frame selected by function name.",
}


def register(session: Session) -> None:
    for command, summary in _COMMANDS.items():
        usage = f"Usage: {command} function NAME\nThe function's innermost frame is used."
        Command(f"{command} function", f"{summary}\n{usage}", partial(_run, session, command))


def _run(session: Session, command: str, name: str) -> None:
    if not name:
        raise InspectError("Missing function name argument")
    frame: gdb.Frame | None = gdb.newest_frame()
    wanted = _functions_named(session, name)
    while frame is not None:
        its_name, symbol = _NOTE.sub("", frame.name() or ""), frame.function()
        file = source_name_of(symbol.symtab) if symbol and symbol.symtab else ""
        is_named = name in (its_name, frame.name())
        if is_named or not wanted.isdisjoint([(its_name, ""), (its_name, file)]):
            gdb.execute(f"{command} level {frame.level():#x}")
            return
        frame = frame.older()
    raise InspectError(f'No frame for function "{name}".')


def _functions_named(session: Session, name: str) -> set[tuple[str, str]]:
    """Return the full name of each function that `break` would find, and its file if it is C."""
    try:
        lines = gdb.decode_line(name)[1] or ()
    except gdb.error:  # A function can have frames, but no place for a breakpoint.
        return set()
    functions = set()
    for line in lines:
        block = gdb.block_for_pc(line.pc)
        while block is not None and block.function is None:
            block = block.superblock
        if place := session.program.place(line.pc):
            functions.add((place.name, ""))
        elif block and block.function and block.function.symtab:
            functions.add((block.function.name, source_name_of(block.function.symtab)))
        else:
            functions.add((queries.symbol_covering(line.pc), ""))
    return functions
