"""Tells a process what to record: how much history, which calls, and whether to look for NaN.

Only the probes read what is written. It is put back when it is no longer wanted, or gdb lets go.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import gdb

from gdb_ext.debugger.history.describing import past_of
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.host.queries import is_core
from gdb_ext.debugger.host.silent import Silent
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.model.past import PastAccess, TraceRequest

LENGTH = "history-length"


class Recording:
    def __init__(self, session: Session, hooks: Hooks, language: str) -> None:
        self.requests: Callable[[], Sequence[TraceRequest]] = list
        self.wants_nan: Callable[[], bool] = bool
        self.on_new_process: list[Callable[[], None]] = []
        self._session = session
        self._language = language
        self._process = 0
        self._is_core = False
        self._written: Mapping[int, tuple[bytes, bytes]] = {}
        self._length = 0  # Zero until the setting is written.
        self._asked = -1
        self._start: Silent | None = None
        update = session.errors.contained(self._after_stop)
        gdb.events.stop.connect(update)
        gdb.events.before_prompt.connect(update)
        gdb.events.exited.connect(self._ended)
        gdb.events.gdb_exiting.connect(session.errors.contained(self._take_back))
        hooks.before("detach", self._take_back)
        hooks.before("disconnect", self._take_back)

    def _past(self) -> PastAccess | None:
        try:
            return past_of(self._session, self._language)
        except InspectError:  # The program has no probes, perhaps since it was built again.
            return None

    def _ended(self, event: object) -> None:
        self._process = 0

    def _after_stop(self, *event: object) -> None:
        """An attached process has not passed through its start."""
        if gdb.selected_inferior().pid != self._process:
            self.update()

    def update(self) -> None:
        """Bring the process in line with the wishes, now or as it starts."""
        past = self._past()
        if past is None:
            return
        length, lengths = settings.number(LENGTH), past.lengths
        if length != self._asked and length not in lengths:
            say(f"a history keeps from {lengths[0]} to {lengths[-1]:,} events, not {length:,}")
        self._asked = length
        if self._start is None or not self._start.is_valid():
            self._start = Silent(past.start_location, self._session.errors.contained(self._started))
        process = gdb.selected_inferior().pid
        if process and process != self._process:
            self._begin(is_core())
        if process and not self._is_core:
            self._write(past)

    def _started(self) -> None:
        if past := self._past():
            self._begin(is_core=False)
            self._write(past)

    def _begin(self, is_core: bool) -> None:
        self._process, self._is_core = gdb.selected_inferior().pid, is_core
        self._written, self._length = {}, 0
        for listener in self.on_new_process:
            listener()

    def _write(self, past: PastAccess) -> None:
        memory, write = read_memory(), gdb.selected_inferior().write_memory
        wanted = past.settings(memory, self.requests(), self.wants_nan())
        for address in self._written.keys() - wanted.keys():
            write(address, self._written[address][1])
        for address, (data, _) in wanted.items():
            if wanted[address] != self._written.get(address):
                write(address, data)
        self._written = wanted
        length = settings.number(LENGTH)
        if length != self._length and settings.was_set(LENGTH):
            for address, data in past.length_writes(memory, length).items():
                write(address, data)
            self._length = length

    def _take_back(self, *event: object) -> None:
        if self._process and gdb.selected_inferior().pid == self._process and not self._is_core:
            for address, (_, plain) in self._written.items():
                gdb.selected_inferior().write_memory(address, plain)
        self._written = {}
