"""Step Back and Reverse Continue for an editor, and its steps forward through the past."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.editors.dap_threads import DapThreads
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.parked_thread import Overlay
from gdb_ext.debugger.history.describing import past_of
from gdb_ext.errors import InspectError
from gdb_ext.model.past import Stride

if TYPE_CHECKING:
    from gdb_ext.debugger.history.travel import Travel

_STRIDES = {"next": Stride.OVER, "stepIn": Stride.LINE, "stepOut": Stride.OUT}


class DapTravel:
    """The process does not run, so gdb has no stop to report. Each move makes its own event."""

    def __init__(
        self, extension: Extension, threads: DapThreads, language: str, on_move: Callable[[], None]
    ) -> None:
        self._extension = extension
        self._threads = threads
        self._language = language
        self._on_move = on_move

    def add_moves(self) -> None:
        dap_server.add_capability("supportsStepBack")
        dap_server.add_request("stepBack", partial(self._move_request, self._step_back))
        dap_server.add_request("reverseContinue", partial(self._move_request, self._run_back))
        for name, stride in _STRIDES.items():
            dap_server.replace_request(name, partial(self._step_request, stride))

    def follow_console(self) -> None:
        dap_server.replace_request("evaluate", self._evaluate_request)

    @property
    def _travel(self) -> Travel:
        return self._extension.past(self._language).travel

    # The requests. These run in the server's thread.

    def _move_request(self, move: Callable[[int], Json], arguments: Json) -> None:
        stop = dap_server.in_gdb(lambda: move(arguments["threadId"]))
        dap_server.send_after_response("stopped", stop)

    def _step_request(self, stride: Stride, arguments: Json, original: Original) -> Json | None:
        if not dap_server.in_gdb(lambda: self._threads.past_thread == arguments["threadId"]):
            return original(arguments)
        self._move_request(partial(self._step_forward, stride), arguments)
        return None

    def _evaluate_request(self, arguments: Json, original: Original) -> Json:
        """A command in the debug console may move too, even if it then fails."""
        if arguments.get("context") != "repl":
            return original(arguments)
        earlier = dap_server.in_gdb(self._shown_past)
        try:
            return original(arguments)
        finally:
            if stop := dap_server.in_gdb(lambda: self._stop_if_moved(earlier)):
                dap_server.send_after_response("stopped", stop)

    # Moving. Each move returns the body of its event.

    def _select(self, thread: int) -> None:
        session, os_thread = self._extension.session, gdb.selected_thread()
        if self._language not in session.runtimes:
            raise InspectError(f"Only a {self._language} debug build can step back.")
        past_of(session, self._language)
        if os_thread is None:
            raise InspectError("There is no process or core.")
        if not os_thread.is_stopped() or not self._threads.is_used:
            raise InspectError("The program is running; pause it first.")
        self._threads.select(thread)

    def _step_back(self, thread: int) -> Json:
        self._select(thread)
        return self._stop("step") if self._travel.move(-1, Stride.OVER) else self._stop_at_start()

    def _step_forward(self, stride: Stride, thread: int) -> Json:
        self._select(thread)
        self._travel.move(1, stride)
        return self._stop("step")

    def _run_back(self, thread: int) -> Json:
        self._select(thread)
        if breakpoint := self._travel.move_to_breakpoint(-1):
            return {**self._stop("breakpoint"), "hitBreakpointIds": [breakpoint.number]}
        return self._stop_at_start()

    def _stop_at_start(self) -> Json:
        remark = "The record goes back no further."
        if self._travel.moment == 0 and self._travel.history().is_complete:
            remark = "The thread began here."
        dap_server.write_console(f"{remark}\n")
        stop = self._stop("entry")
        return {**stop, "description": f"{stop['description']}. {remark}"}

    def _shown_past(self) -> Overlay | None:
        overlay = self._extension.parked.current()
        return overlay if overlay and overlay.is_past else None

    def _stop_if_moved(self, earlier: Overlay | None) -> Json | None:
        shown = self._shown_past()
        # If the command has let the program run, the past is forgotten and gdb reports the stop.
        if shown is earlier or not (shown or self._threads.past):
            return None
        return self._stop("step")

    def _stop(self, reason: str) -> Json:
        position = self._travel.position()
        thread = self._threads.note_move(position)
        dap_server.forget_stop()
        self._on_move()
        when = f"In the past, {position.distance}" if position else "In the present"
        return {
            "reason": reason,
            "description": when,
            "threadId": thread,
            "allThreadsStopped": True,
        }
