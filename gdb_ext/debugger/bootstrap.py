"""Registers with gdb. Until a supported program is loaded, as little as possible is imported."""

from __future__ import annotations

import sys

import gdb

OLDEST_GDB = 13
OLDEST_PYTHON = (3, 10)
_installed = False


def install() -> None:
    global _installed
    if _installed:
        return
    _installed = True
    if major_version() < OLDEST_GDB or sys.version_info < OLDEST_PYTHON:
        needs = "gdb {} or later, with Python {}.{} or later".format(OLDEST_GDB, *OLDEST_PYTHON)
        gdb.write(f"fun-gdb: not loaded; it needs {needs}\n")
        return
    from gdb_ext.debugger.commands import table
    from gdb_ext.debugger.host import objfiles, settings

    table.register()
    settings.register()
    objfiles.watch()


def major_version() -> int:
    words = "".join(char if char.isdigit() or char == "." else " " for char in gdb.VERSION).split()
    return next((int(word.partition(".")[0]) for word in words if word[0].isdigit()), OLDEST_GDB)
