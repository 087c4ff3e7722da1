"""Loads a rebuilt program again before it is run, on a gdb that would keep its old symbols."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.objfiles import path_of
from gdb_ext.index.source_files import source_stamp

STARTING_COMMANDS = ("run", "start", "starti")


class Rebuilds:
    def __init__(self, errors: Errors, hooks: Hooks) -> None:
        self._stamps: dict[str, int] = {}  # Of each program as it was loaded, by its path.
        for command in STARTING_COMMANDS:
            hooks.before(command, errors.contained(self._reload))

    def note(self, objfile: gdb.Objfile) -> None:
        self._stamps[path_of(objfile)] = source_stamp(path_of(objfile))

    def _reload(self) -> None:
        space = gdb.current_progspace()
        path = path_of(space) if space else ""
        if path in self._stamps and source_stamp(path) not in (0, self._stamps[path]):
            if path.isprintable() and queries.executable_path() == path:
                queries.load("file", path)
