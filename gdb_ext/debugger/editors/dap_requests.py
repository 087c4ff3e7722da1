"""Gives an editor a language's own threads, frames, exception filters and lazy values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import gdb

from gdb_ext.debugger.editors import dap_older, dap_server
from gdb_ext.debugger.editors.dap_breakpoints import DapBreakpoints
from gdb_ext.debugger.editors.dap_expressions import DapExpressions
from gdb_ext.debugger.editors.dap_filters import DapFilters
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.editors.dap_stops import DapStops, origin_of
from gdb_ext.debugger.editors.dap_threads import DapThreads
from gdb_ext.debugger.editors.dap_travel import DapTravel
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.errors import InspectError
from gdb_ext.index.schema import Origin
from gdb_ext.languages import DECLARATIONS

_RECORDED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_past)
_EVALUATED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_evaluator)
# Globals would list the variables that go by position, which gdb cannot read there.
_SCOPES_FOR_C = ("Globals", "Registers")


class DapRequests:
    def __init__(self, extension: Callable[[], Extension], errors: Errors) -> None:
        if not dap_server.is_extensible():
            return
        self._extension = extension()
        self._threads = threads = DapThreads(self._extension)
        # The thread that each frame and each expandable variable belongs to.
        self._owners: dict[tuple[str, int], int] = {}
        self._language_frames: set[int] = set()  # The ids of the frames that are not in C.
        self._level_on_top = 0  # Of the editor's first frame, in the thread that is to be stepped.
        gdb.events.cont.connect(self._forget)
        dap_server.keep_requests_apart()
        dap_older.add_missing_requests()
        self._stops = DapStops(self._extension, threads, _RECORDED_LANGUAGE)
        dap_older.StopReasons(self._extension)  # The filter that is added last sees events first.
        filters = DapFilters(self._extension)
        dap_server.around_new_variable(pretty_printers.expandable)
        dap_server.mark_lazy(pretty_printers.LazyPrinter)
        DapBreakpoints(self._extension, _EVALUATED_LANGUAGE)
        # These come first, so that the handlers below have selected the thread when they run.
        self._expressions = DapExpressions(self._extension, _EVALUATED_LANGUAGE)
        travel = DapTravel(self._extension, threads, _RECORDED_LANGUAGE, self._moved)
        travel.follow_console()
        dap_server.around_request("threads", dict, lambda _, answer: threads.listed() or answer)
        dap_server.around_request("stackTrace", self._before_backtrace, self._note_frames)
        for name in ("scopes", "variables", "evaluate"):
            dap_server.around_request(name, self._select_owner, self._note_variables)
        dap_server.before_request("completions", self._select_owner)
        dap_server.replace_request("stepOut", self._step_out)
        for name in ("next", "stepIn"):
            dap_server.replace_request(name, self._step)
        for name in ("next", "stepIn", "stepOut", "continue"):
            dap_server.before_request(name, partial(self._before_running, name != "continue"))
        travel.add_moves()
        for name in ("setVariable", "setExpression"):
            dap_server.around_request(name, self._before_assigning, self._note_variables)
        dap_server.filter_output(
            lambda text: not (threads.is_used and "[Switching to Thread" in text)
        )
        filters.announce_if_late()

    def _forget(self, event: object = None) -> None:
        self._owners.clear()
        self._language_frames.clear()

    def _moved(self) -> None:
        self._forget()
        self._expressions.forget_results()

    def _select(self, thread: int) -> int:
        try:
            return self._threads.select(thread)
        except InspectError as error:
            raise dap_server.refusal(str(error)) from None

    def _before_backtrace(self, arguments: Json) -> Json:
        thread, first = arguments["threadId"], 0
        if self._threads.is_used:
            first = self._select(thread)
            dap_server.forget_backtraces()
            arguments = {**arguments, "threadId": gdb.selected_thread().global_num}
        first = max(first, self._stops.hidden_frames_of(thread))
        return {**arguments, "startFrame": first + (arguments.get("startFrame") or 0)}

    def _note_frames(self, arguments: Json, answer: Json) -> Json:
        if not self._extension.is_active or not self._extension.session.runtimes:
            return answer
        program = self._extension.session.program
        frames, overlay = answer["stackFrames"], self._extension.parked.current()
        if overlay and frames and dap_server.is_outermost(frames[-1]["id"]):
            frames.pop()  # It is there only to end gdb's backtrace.
        for frame in frames:
            if self._threads.is_used:
                self._owners["frameId", frame["id"]] = arguments["threadId"]
            origin = origin_of(program, dap_server.frame_with_id(frame["id"]))
            if origin != Origin.FOREIGN:
                self._language_frames.add(frame["id"])
            if origin < Origin.PROGRAM:
                _drop_missing_source(frame)
            if overlay and overlay.is_past and self._threads.past:
                frame["name"] = f"[{self._threads.past.distance}] {frame['name']}"
        return answer

    def _owner_of(self, arguments: Json) -> int | None:
        keys = ((name, arguments.get(name, -1)) for name in ("frameId", "variablesReference"))
        return next((self._owners[key] for key in keys if key in self._owners), None)

    def _select_owner(self, arguments: Json) -> Json:
        if (owner := self._owner_of(arguments) or self._threads.past_thread) is not None:
            self._select(owner)
        return arguments

    def _is_of_past(self, arguments: Json) -> bool:
        thread = self._threads.past_thread
        return thread is not None and self._owner_of(arguments) in (thread, None)

    def _before_assigning(self, arguments: Json) -> Json:
        if self._is_of_past(arguments):
            raise dap_server.refusal("The past cannot be changed.")
        return self._select_owner(arguments)

    def _note_variables(self, arguments: Json, answer: Json) -> Json:
        if "scopes" in answer and arguments["frameId"] in self._language_frames:
            scopes = answer["scopes"]
            answer["scopes"] = [scope for scope in scopes if scope["name"] not in _SCOPES_FOR_C]
        if (owner := self._owner_of(arguments)) is not None:
            for item in answer.get("scopes") or answer.get("variables") or [answer]:
                self._owners["variablesReference", item.get("variablesReference", 0)] = owner
        return answer

    def _before_running(self, is_step: bool, arguments: Json) -> Json:
        thread, wanted = gdb.selected_thread(), arguments["threadId"]
        self._level_on_top = self._stops.hidden_frames_of(wanted)
        if not self._threads.is_used or thread is None or not thread.is_stopped():
            return arguments
        if is_step and self._select(wanted):
            raise dap_server.refusal(
                "That thread is not running, so it cannot be stepped; continue to a breakpoint."
            )
        self._extension.parked.show(None)
        return {**arguments, "threadId": gdb.selected_thread().global_num}

    # The steps. These run in the server's thread.

    def _step_out(self, arguments: Json, original: Original) -> Json | None:
        """Leave the frame that the editor has on top."""
        if not self._level_on_top:
            return original(arguments)
        dap_server.step_out_of(self._level_on_top, arguments)
        return None

    def _step(self, arguments: Json, original: Original) -> Json | None:
        """After a pause in frames that the editor does not show, return to the first it does."""
        is_by_line = arguments.get("granularity") != "instruction"
        if not (self._level_on_top and self._stops.is_pause and is_by_line):
            return original(arguments)
        dap_server.step_out_of(self._level_on_top - 1, arguments)
        return None


def _drop_missing_source(frame: Json) -> None:
    """An editor goes to the first frame that has a source, and fails if there is no such file."""
    if "sourceReference" in frame.get("source", {}):  # gdb gives one only for a missing file.
        del frame["source"]
        frame["line"] = 0
    if "source" not in frame:
        frame["presentationHint"] = "subtle"
