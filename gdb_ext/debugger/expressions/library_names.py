"""Recognises a C library's variable where the user most likely meant one of their own.

If no variable in scope has a name, gdb goes on to every file that it has loaded. With the C
library's debug data installed, it finds an `a`, a `one` and a `state` there.
"""

from __future__ import annotations

import os
import re

import gdb

from gdb_ext.debugger.host.inferior import code_address
from gdb_ext.debugger.host.objfiles import path_of, source_name_of
from gdb_ext.debugger.session import Session
from gdb_ext.model.image import Place


def selected_place(session: Session) -> Place | None:
    """Return the selected frame's place, if that is in a language's code."""
    try:
        frame = gdb.selected_frame()
        return session.program.place(code_address(frame))
    except gdb.error:  # There is no stack, or the thread is running.
        return None


def library_with(session: Session, name: str, block: gdb.Block | None) -> str:
    """Return the C file or library whose symbol a name finds from a block; empty if none.

    The program's own global C variables are meant to be seen from anywhere, and do not count.
    """
    symbol = gdb.lookup_symbol(name, block)[0] if name[:1].islower() and block else None
    if symbol is None or symbol.symtab is None or symbol.type is None or symbol.needs_frame:
        return ""
    if not (symbol.is_variable or symbol.is_constant or symbol.is_function):
        return ""
    if session.is_our_type(symbol.type) or session.is_break_name(symbol.type):
        return ""
    if library := _library_name(symbol.symtab.objfile):
        return library
    is_global = gdb.lookup_global_symbol(name) is not None
    if is_global or symbol.is_function:
        return ""
    return os.path.basename(source_name_of(symbol.symtab))


def library_of(session: Session, value: gdb.Value) -> str:
    """Return the library that a value is a variable of, if a language's frame is selected.

    gdb does not tell a printer which expression gave a value, so this goes by the value alone.
    """
    value_type = value.type
    if (
        value_type.objfile is None
        or value_type.code == gdb.TYPE_CODE_FUNC
        or not selected_place(session)
    ):
        return ""
    # To give an address to an array that has none, gdb would call malloc. Its element is safe.
    is_array = value_type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
    start = value[value_type.strip_typedefs().range()[0]].address if is_array else value.address
    if start is None:  # A constant has no address, and so no symbol to look up.
        is_constant = str(value_type).startswith("const ") or value_type.code == gdb.TYPE_CODE_ENUM
        if is_constant and value_type.code != gdb.TYPE_CODE_PTR:
            return _library_name(value_type.objfile)
        return ""
    address = int(start)
    name = re.sub(r"^\w+ ?<?|[@+>].*", "", gdb.format_address(address))
    block = gdb.block_for_pc(code_address(gdb.selected_frame()))
    if not (library := library_with(session, name, block)):
        return ""
    symbol = gdb.lookup_symbol(name, block)[0]
    is_whole = (
        symbol is not None and symbol.type == value_type and symbol.value().address == address
    )
    return library if is_whole else ""


def _library_name(objfile: gdb.Objfile) -> str:
    path = path_of(objfile.owner or objfile)
    is_program = objfile.progspace is not None and path == path_of(objfile.progspace)
    return "" if is_program else os.path.basename(path)
