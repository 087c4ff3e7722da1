"""Looks at each file that gdb loads, and wakes the rest of the extension for a supported one."""

from __future__ import annotations

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.binary.errors import InspectError
from gdb_ext.debugger.guard import contained
from gdb_ext.languages import language_of


def watch() -> None:
    gdb.events.new_objfile.connect(lambda event: _examine(event.new_objfile))
    for objfile in gdb.objfiles():
        _examine(objfile)


def open_elf(objfile: gdb.Objfile) -> Elf | None:
    """None for a separate debug file, the vDSO, or anything else that is not a local ELF file."""
    if not objfile.is_valid() or objfile.owner is not None or not objfile.filename:
        return None
    try:
        # gdbserver on this machine reports the very files that are here.
        return Elf(objfile.filename.removeprefix("target:"))
    except InspectError:
        return None


@contained
def _examine(objfile: gdb.Objfile) -> None:
    elf = open_elf(objfile)
    if elf is None or (objfile.build_id or "") != elf.build_id():
        return
    if language := language_of(elf):
        from gdb_ext.debugger.activation import adopt

        adopt(objfile, elf, language)
