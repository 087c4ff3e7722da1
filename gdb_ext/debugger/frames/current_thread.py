"""Keeps `$PREFIX_thread`, the id of the language's thread that is selected.

gdb runs no code of ours when it reads a convenience variable. So the variable is set at each stop
and before a value is printed, and a condition has it replaced by a call of `$PREFIX_thread_id`.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.languages import declaration_named


class CurrentThread:
    def __init__(self, session: Session, parked: ParkedThread) -> None:
        self._session = session
        self._parked = parked

    def id_of(self, language: str) -> int:
        """Return zero if the OS thread is running none of the language's threads."""
        if overlay := self._parked.current():
            return overlay.thread
        threads = self._session.runtime(language).threads
        try:
            registers = self._session.registers()
        except gdb.error:  # There is no OS thread, or it is running.
            return 0
        return (threads.id_on(read_memory(), registers) if threads else None) or 0

    def update(self, event: object = None) -> None:
        for language in map(declaration_named, self._session.runtimes):
            if language.has_evaluator:
                gdb.set_convenience_variable(f"{language.prefix}_thread", self.id_of(language.name))
