"""Looks at each file that gdb loads, and wakes the rest of the extension for a supported one."""

from __future__ import annotations

import os

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger.host.errors import contained
from gdb_ext.errors import InspectError
from gdb_ext.languages import language_of
from gdb_ext.text import encode


def watch() -> None:
    gdb.events.new_objfile.connect(lambda event: _examine(event.new_objfile))
    for objfile in gdb.objfiles():
        _examine(objfile)


def path_of(file: gdb.Objfile | gdb.Progspace) -> str:
    """gdb's Python refuses a path that is not in the locale's character set."""
    try:
        return file.filename or ""
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def debug_file_of(objfile: gdb.Objfile) -> gdb.Objfile | None:
    """The separate debug file that gdb found for it, if asked before ours is handed over."""
    return next((each for each in gdb.objfiles() if each.owner == objfile), None)


def open_elf(objfile: gdb.Objfile) -> Elf | None:
    """None for a separate debug file, the vDSO, or anything else that is not a local ELF file."""
    if not objfile.is_valid() or objfile.owner is not None:
        return None
    try:
        # gdbserver on this machine reports the very files that are here.
        elf = Elf(path_of(objfile).removeprefix("target:"))
        return elf if elf.has(".text") or ".text" not in elf.sections else _executable(elf)
    except InspectError:
        return None


def _executable(debug: Elf) -> Elf | None:
    """The code that goes with a debug file, which `symbol-file` has loaded in its place."""
    from gdb_ext.debugger.host.queries import output_of

    line = output_of("info files").partition("Local exec file:\n\t`")[2]
    elf = Elf(os.fsdecode(encode(line.partition("',")[0])).removeprefix("target:"))
    return elf if elf.build_id() == debug.build_id() and elf.has(".text") else None


@contained
def _examine(objfile: gdb.Objfile) -> None:
    elf = open_elf(objfile)
    if elf is None or (objfile.build_id or "") != elf.build_id():
        return
    if language := language_of(elf):
        from gdb_ext.debugger.extension import adopt

        adopt(objfile, elf, language)
