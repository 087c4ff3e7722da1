"""Makes each part that deals with a language's past, when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.history.nan_catchpoints import NanCatchpoints
from gdb_ext.debugger.history.recording import Recording
from gdb_ext.debugger.history.traces import Traces
from gdb_ext.debugger.history.travel import Travel
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.session import Session

if TYPE_CHECKING:
    from gdb_ext.debugger.frames.evaluation import Evaluation


class PastFeatures:
    def __init__(
        self,
        session: Session,
        parked: ParkedThread,
        hooks: Hooks,
        evaluation: Callable[[], Evaluation],
        language: str,
    ) -> None:
        self._session = session
        self._parked = parked
        self._hooks = hooks
        self._evaluation = evaluation
        self._language = language

    @cached_property
    def travel(self) -> Travel:
        return Travel(self._session, self._parked, self._hooks, self._language)

    @cached_property
    def recording(self) -> Recording:
        return Recording(self._session, self._hooks, self._language)

    @cached_property
    def traces(self) -> Traces:
        return Traces(self._session, self.recording, self._evaluation, self._language)

    @cached_property
    def nans(self) -> NanCatchpoints:
        return NanCatchpoints(self._session, self.recording, self._language)
