"""Copies a stack that its runtime frees before calling `exit`, so that a stop there has frames."""

from __future__ import annotations

import contextlib

import gdb

from gdb_ext.debugger.host.inferior import keep_memory, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.errors import BadDataError


class StackAtExit(gdb.Breakpoint):
    def __init__(self, session: Session, language: str, location: str) -> None:
        self._session = session
        self._language = language
        super().__init__(location, internal=True)

    def stop(self) -> bool:
        self._session.errors.contained(self._copy)()
        return False

    def _copy(self) -> None:
        runtime = self._session.runtimes.get(self._language)
        if runtime is None or runtime.freed_stacks is None:
            return
        with contextlib.suppress(BadDataError):
            for extent in runtime.freed_stacks(read_memory()):
                keep_memory(extent)
