"""Gives the DAP servers of gdb 14 to 16 what later ones have."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.inferior import breakpoints_hit

_BREAKPOINT_REQUESTS = ("setBreakpoints", "setFunctionBreakpoints", "setExceptionBreakpoints")
_PAUSE_SIGNALS = ("SIGINT", "SIGSTOP")
_WATCHPOINTS = (
    gdb.BP_WATCHPOINT,
    gdb.BP_HARDWARE_WATCHPOINT,
    gdb.BP_READ_WATCHPOINT,
    gdb.BP_ACCESS_WATCHPOINT,
)


def add_missing_requests() -> None:
    for name in _BREAKPOINT_REQUESTS:
        dap_server.allow_while_running(name)
    if not dap_server.has_request("completions"):
        dap_server.add_capability("supportsCompletionsRequest")
        dap_server.add_request("completions", _completions_request)


def _completions_request(arguments: Json) -> Json:
    def complete() -> list[str]:
        if arguments.get("frameId") is not None:
            dap_server.select_frame(arguments["frameId"])
        found: Json = gdb.execute_mi("-complete", line)
        return list(found["matches"])

    line = dap_server.before_cursor(arguments)
    matches = dap_server.in_gdb(complete)
    return {"targets": [{"label": match, "length": len(line)} for match in matches]}


class StopReasons:
    """gdb 14 gives a stop the reason that it expected, or else calls it an exception."""

    def __init__(self, extension: Extension) -> None:
        self._extension = extension
        self._event: gdb.StopEvent | None = None
        self._stopped_process = 0  # The id of the process of the previous stop.
        if dap_server.guesses_reasons():
            dap_server.around_stop(self._note)
            dap_server.filter_events(self._corrected)

    def _note(self, event: gdb.StopEvent | None) -> None:
        self._event = event
        if event is None:
            self._stopped_process = gdb.selected_inferior().pid

    def _corrected(self, name: str, body: Json) -> Json:
        if name != "stopped":
            return body
        if not self._extension.is_active and body["reason"] != "exception":
            return body
        # An editor would follow the reason `exception` with our `exceptionInfo` request.
        return {**body, "reason": self._reason(self._event, body["reason"])}

    def _reason(self, event: gdb.StopEvent | None, guess: str) -> str:
        inferior = gdb.selected_inferior()
        if event is None:  # The stop is not gdb's, but that of a step of ours, a core or a call.
            if guess != "exception":
                return guess
            is_core = inferior.connection and inferior.connection.type == "core"
            return "attach" if is_core else "function call"
        if isinstance(event, gdb.SignalEvent):
            return "pause" if guess == "pause" and event.stop_signal in _PAUSE_SIGNALS else "signal"
        if any(hit.is_valid() and hit.type in _WATCHPOINTS for hit in breakpoints_hit(event)):
            return "data breakpoint"
        if guess != "exception":
            return guess
        is_first = inferior.was_attached and inferior.pid != self._stopped_process
        return "attach" if is_first else "step"
