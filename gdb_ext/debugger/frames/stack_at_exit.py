"""Copies a stack that its runtime frees before calling `exit`, so that a stop there has frames."""

from __future__ import annotations

import contextlib

import gdb

from gdb_ext.debugger.host.inferior import keep_memory, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.errors import BadDataError
from gdb_ext.model.language import Language


class StackAtExit(gdb.Breakpoint):
    def __init__(self, session: Session, language: Language) -> None:
        self._session = session
        self._language = language.name
        super().__init__(language.teardown_location, internal=True)

    def stop(self) -> bool:
        self._session.errors.contained(self._copy)()
        return False

    def _copy(self) -> None:
        runtime = self._session.runtimes.get(self._language)
        with contextlib.suppress(BadDataError):
            for extent in runtime.freed_stacks(read_memory()) if runtime else ():
                keep_memory(extent)
