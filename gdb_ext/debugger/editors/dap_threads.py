"""The thread list of an editor: a language's threads by their own ids."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import gdb

from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.parked_thread import first_parked_level
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.host.inferior import frames_from, os_id, read_memory
from gdb_ext.debugger.watching.report import programs_frame
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.model.threads import ThreadInfo, ThreadState
from gdb_ext.render.threads import heading

if TYPE_CHECKING:
    from gdb_ext.debugger.history.travel import Position

# An OS thread that has stopped outside all the language's threads is listed from this id on.
_OS_THREADS = 2_000_000_000
# Editors take an id of zero for none, so a thread that has that one goes by this.
_THREAD_ZERO = _OS_THREADS - 1
_BUSY = (ThreadState.RUNNING, ThreadState.RUNNABLE)
_MAX_CANDIDATES = 200  # How many threads' stacks are searched for the program's own code.
_MAX_C_FRAMES = 20


class DapThreads:
    def __init__(self, extension: Extension) -> None:
        self.current = 0  # The id of the thread of the latest stop; zero before any.
        self._extension = extension
        self._threads: dict[int, ThreadInfo] | None = None
        self._listed: list[Json] = []
        self._selected = 0
        self.past: Position | None = None  # The moment at which one of the threads is shown.
        self._past_thread = 0
        gdb.events.cont.connect(self._forget)
        gdb.events.exited.connect(self._exited)

    @property
    def is_used(self) -> bool:
        return bool(self.current)

    @property
    def language(self) -> str:
        """The first of the program's languages that has threads, as an editor has one list."""
        runtimes = self._extension.session.runtimes
        names = (language.name for language in DECLARATIONS if language.name in runtimes)
        return next((name for name in names if runtimes[name].threads), "")

    def _forget(self, event: object = None) -> None:
        self._threads, self._selected, self.past = None, 0, None

    def _exited(self, event: object) -> None:
        self._forget()
        self.current = 0

    @property
    def _selection(self) -> ThreadSelection:
        return ThreadSelection(self._extension.session, self._extension.parked, self.language)

    def note_stop(self, thread: int | None) -> None:
        self._forget()
        self._past_thread = 0
        if thread is None:
            thread = self._selection.access.id_on(
                read_memory(), self._extension.session.registers()
            )
            if thread == 0:
                thread = _THREAD_ZERO
        self.current = thread or _OS_THREADS + gdb.selected_thread().global_num

    def select_most_active(self) -> None:
        """Make the stop one of the thread that is likeliest to show what the program is doing."""
        threads = [thread for thread in self._all().values() if not thread.is_helper]
        threads = [thread for thread in threads if thread.state in _BUSY] or threads
        if not threads:
            return
        threads.sort(key=_idleness)
        candidates = islice(threads, _MAX_CANDIDATES)
        chosen = next((thread for thread in candidates if any(thread.user_sites())), threads[0])
        self.current = _id_of(chosen)
        if chosen.state is ThreadState.RUNNING and chosen.running is None:
            self.current = self._lost_os_thread() or _id_of(chosen)
        self.select(self.current)

    def _lost_os_thread(self) -> int | None:
        """Find the OS thread of a thread that is in C without unwind tables, such as GMP's.

        gdb's guesses either get through to the program's frames, or end in one without a name.
        """
        known = {thread.running.os_thread for thread in self._all().values() if thread.running}
        selected, found = gdb.selected_thread(), None
        space = gdb.selected_inferior().progspace
        for os_thread in gdb.selected_inferior().threads():
            if os_thread.is_stopped() and os_id(os_thread) not in known:
                os_thread.switch()
                if programs_frame(self._extension.session):
                    return _OS_THREADS + os_thread.global_num
                frames = islice(frames_from(gdb.newest_frame()), _MAX_C_FRAMES)
                if not all(frame.name() or space.solib_name(frame.pc()) for frame in frames):
                    found = _OS_THREADS + os_thread.global_num
        selected.switch()
        return found

    def note_move(self, position: Position | None) -> int:
        """Take note of a move to the past, or with None to the present. Return its thread's id."""
        self.past, self._selected = position, 0
        if position:
            thread = position.history.thread
            # A thread that has finished is not listed, so the entry of the stop stands for it.
            self._past_thread = thread if thread in self._all() else self.current
        return self._past_thread or self.current

    @property
    def past_thread(self) -> int | None:
        return self._past_thread if self.past else None

    def _all(self) -> dict[int, ThreadInfo]:
        if self._threads is None:
            try:
                self._threads = {_id_of(thread): thread for thread in self._selection.read().all}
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
                {"id": _id_of(info), "name": heading([info])} for info in self._all().values()
            ]
            if self.current not in self._all():
                self._listed.insert(0, {"id": self.current, "name": "the runtime, or C code"})
        return {"threads": self._listed}

    def select(self, wanted: int) -> int:
        """Select a thread. Return the level of its first frame, which is zero if it is running."""
        parked = self._extension.parked
        if self.past and wanted == self._past_thread:
            self._extension.past(self.language).travel.return_to(self.past)
            self._selected = wanted
        elif wanted != self._selected:
            thread = self._all().get(wanted)
            if thread is not None:
                self._selection.select(thread)
            elif wanted == self.current:
                parked.show(None)
                if wanted > _OS_THREADS:
                    gdb.execute(f"thread {wanted - _OS_THREADS}")
            else:
                raise InspectError(f"There is no {self.language} thread {wanted}.")
            self._selected = wanted
        return first_parked_level() if parked.current() else 0


def _id_of(thread: ThreadInfo) -> int:
    return thread.id or _THREAD_ZERO


def _idleness(thread: ThreadInfo) -> tuple[bool, ...]:
    state = thread.state
    return (
        state is not ThreadState.RUNNING,
        state is not ThreadState.FOREIGN_CALL,
        not thread.is_main,
    )
