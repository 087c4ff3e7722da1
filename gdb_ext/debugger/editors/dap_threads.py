"""The thread list of an editor: a language's threads by their own ids."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.parked_thread import first_parked_level
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.errors import InspectError
from gdb_ext.model.threads import ThreadInfo
from gdb_ext.render.threads import heading

# An OS thread that has stopped outside all the language's threads is listed from this id on.
_OS_THREADS = 2_000_000_000


class DapThreads:
    def __init__(self, extension: Extension, language: str) -> None:
        self.current = 0  # The id of the thread of the latest stop; zero before any.
        self._extension = extension
        self._language = language
        self._threads: dict[int, ThreadInfo] | None = None
        self._listed: list[Json] = []
        self._selected = 0
        gdb.events.cont.connect(self._forget)
        gdb.events.exited.connect(lambda event: setattr(self, "current", 0))

    @property
    def is_used(self) -> bool:
        return bool(self.current)

    def _forget(self, event: object = None) -> None:
        self._threads, self._selected = None, 0

    @property
    def _selection(self) -> ThreadSelection:
        return ThreadSelection(self._extension.session, self._extension.parked, self._language)

    def note_stop(self, thread: int | None) -> None:
        self._forget()
        if thread is None:
            thread = self._selection.access.id_on(
                read_memory(), self._extension.session.registers()
            )
        self.current = thread or _OS_THREADS + gdb.selected_thread().global_num

    def _all(self) -> dict[int, ThreadInfo]:
        if self._threads is None:
            try:
                self._threads = {thread.id: thread for thread in self._selection.read().all}
            except InspectError:  # The runtime has not started.
                self._threads = {}
        return self._threads

    def listed(self) -> Json | None:
        """Return the threads or, while the program runs, those of its last stop."""
        if not self.is_used:
            return None
        thread = gdb.selected_thread()
        if thread is not None and thread.is_stopped():
            self._listed = [
                {"id": info.id, "name": heading([info])} for info in self._all().values()
            ]
            if self.current not in self._all():
                self._listed.insert(0, {"id": self.current, "name": "the runtime, or C code"})
        return {"threads": self._listed}

    def select(self, wanted: int) -> int:
        """Select a thread. Return the level of its first frame, which is zero if it is running."""
        parked = self._extension.parked
        if wanted != self._selected:
            thread = self._all().get(wanted)
            if thread is not None:
                self._selection.select(thread)
            elif wanted == self.current:
                parked.show(None)
                if wanted > _OS_THREADS:
                    gdb.execute(f"thread {wanted - _OS_THREADS}")
            else:
                raise InspectError(f"There is no {self._language} thread {wanted}.")
            self._selected = wanted
        return first_parked_level() if parked.current() else 0
