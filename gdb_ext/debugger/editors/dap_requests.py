"""Gives an editor a language's own threads, exception filters and lazy values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_breakpoints import DapBreakpoints
from gdb_ext.debugger.editors.dap_expressions import DapExpressions
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.editors.dap_threads import DapThreads
from gdb_ext.debugger.editors.dap_travel import DapTravel
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.values.pretty_printers import LazyPrinter
from gdb_ext.debugger.watching.report import programs_frame
from gdb_ext.declaration import Declaration
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS, language_named
from gdb_ext.render.exceptions import summary_of

# An editor has one list of threads, so it gets those of the first language that has any.
_THREADED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_threads)
_EVALUATED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_evaluator)
_NAN_OPTION = "-nan"


class DapRequests:
    def __init__(self, extension: Callable[[], Extension], errors: Errors) -> None:
        if not dap_server.is_extensible():
            return
        self._extension = extension()
        self._threads = threads = DapThreads(self._extension, _THREADED_LANGUAGE)
        # The thread that each frame and each expandable variable belongs to.
        self._owners: dict[tuple[str, int], int] = {}
        self._language_frames: set[int] = set()  # The ids of the frames that are not in C.
        self._hidden_frames = 0  # How many lie above the frame that the latest stop is about.
        gdb.events.cont.connect(self._resumed)
        self._filter_languages: dict[str, Declaration] = {}  # By the id of the filter.
        labels, plain = {}, set()
        for language in DECLARATIONS:
            for name, (label, options) in language.exception_filters.items():
                self._filter_languages[name] = language
                labels[name] = label
                if options == _NAN_OPTION:
                    plain.add(name)
        dap_server.add_exception_filters(labels, plain, self._catch)
        dap_server.mark_lazy(LazyPrinter)
        DapBreakpoints(self._extension, _EVALUATED_LANGUAGE)
        # These come first, so that the handlers below have selected the thread when they run.
        self._expressions = DapExpressions(self._extension, _EVALUATED_LANGUAGE)
        travel = DapTravel(self._extension, threads, _THREADED_LANGUAGE, self._moved)
        travel.follow_console()
        dap_server.around_request("threads", dict, lambda _, answer: threads.listed() or answer)
        dap_server.around_request("stackTrace", self._before_backtrace, self._note_frames)
        for name in ("scopes", "variables", "evaluate"):
            dap_server.around_request(name, self._select_owner, self._note_variables)
        if dap_server.has_request("completions"):
            dap_server.before_request("completions", self._select_owner)
        dap_server.replace_request("stepOut", self._step_out)
        for name in ("next", "stepIn", "stepOut", "continue"):
            dap_server.before_request(name, partial(self._before_running, name != "continue"))
        travel.add_moves()
        for name in ("setVariable", "setExpression"):
            dap_server.before_request(name, self._before_assigning)
        change = errors.contained(self._change_event)
        dap_server.filter_events(lambda event, body: (change(event, dict(body)) or [body])[0])
        dap_server.filter_output(
            lambda text: not (threads.is_used and "[Switching to Thread" in text)
        )

    def _forget(self) -> None:
        self._owners.clear()
        self._language_frames.clear()

    def _resumed(self, event: object) -> None:
        self._forget()
        self._hidden_frames = 0

    def _moved(self) -> None:
        self._forget()
        self._expressions.forget_results()

    def _catch(self, name: str, more: str) -> gdb.Breakpoint:
        language = self._filter_languages[name]
        _, options = language.exception_filters[name]
        if options == _NAN_OPTION:
            return self._extension.past(language.name).nans.create()
        try:
            argument = " ".join([*options.split(), *more.split()])
            return self._extension.catchpoints(language.name).create(argument)
        except InspectError as error:
            raise dap_server.refusal(str(error)) from None

    def _select(self, thread: int) -> int:
        try:
            return self._threads.select(thread)
        except InspectError as error:
            raise dap_server.refusal(str(error)) from None

    def _before_backtrace(self, arguments: Json) -> Json:
        if not self._threads.is_used:
            return arguments
        first = self._select(arguments["threadId"])
        if not first and arguments["threadId"] == self._threads.current:
            first = self._hidden_frames
        first += arguments.get("startFrame", 0)
        dap_server.forget_backtraces()
        return {**arguments, "threadId": gdb.selected_thread().global_num, "startFrame": first}

    def _note_frames(self, arguments: Json, answer: Json) -> Json:
        if not self._threads.is_used:
            return answer
        frames, overlay = answer["stackFrames"], self._extension.parked.current()
        if overlay and frames and dap_server.is_outermost(frames[-1]["id"]):
            frames.pop()  # It is there only to end gdb's backtrace.
        for frame in frames:
            self._owners["frameId", frame["id"]] = arguments["threadId"]
            pc = int(frame["instructionPointerReference"], 16)
            if self._extension.session.program.place(pc):
                self._language_frames.add(frame["id"])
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
            # Globals would list the variables that go by position, which gdb cannot read there.
            # The record has no registers.
            unwanted = ["Globals", *["Registers"] * self._is_of_past(arguments)]
            answer["scopes"] = [
                scope for scope in answer["scopes"] if scope["name"] not in unwanted
            ]
        if (owner := self._owner_of(arguments)) is not None:
            for item in answer.get("scopes") or answer.get("variables") or [answer]:
                self._owners["variablesReference", item.get("variablesReference", 0)] = owner
        return answer

    def _before_running(self, is_step: bool, arguments: Json) -> Json:
        thread = gdb.selected_thread()
        if not self._threads.is_used or thread is None or not thread.is_stopped():
            return arguments
        if is_step and self._select(arguments["threadId"]):
            raise dap_server.refusal("That thread is not running, so it cannot be stepped.")
        if arguments["threadId"] != self._threads.current:
            self._hidden_frames = 0
        self._extension.parked.show(None)
        return {**arguments, "threadId": gdb.selected_thread().global_num}

    def _step_out(self, arguments: Json, original: Original) -> Json | None:
        """Leave the frame that the editor has on top. This runs in the server's thread."""
        level = self._hidden_frames
        if not level:
            return original(arguments)
        dap_server.step_out_of(level, arguments)
        return None

    def _change_event(self, event: str, body: Json) -> list[Json | None]:
        """Return an event's new body, or None to drop the event, as the one item of a list.

        The list tells that None from the one which `Errors.contained` returns for a failure.
        """
        if _THREADED_LANGUAGE not in self._extension.session.runtimes or "threadId" not in body:
            return [body]
        if event == "thread":
            return [None]
        if event == "stopped":
            raised = self._extension.raise_to_report()
            self._threads.note_stop(raised.thread if raised else None)
            if raised:
                body.update(reason="exception", text=summary_of(raised.exception))
            self._note_probe_stop(body)
        return [{**body, "threadId": self._threads.current or body["threadId"]}]

    def _note_probe_stop(self, body: Json) -> None:
        """A trace, a NaN or a watch stops in the runtime, on behalf of a frame of the program's."""
        session, hits = self._extension.session, body.get("hitBreakpointIds", [])
        self._hidden_frames = 0
        if not hits:
            return
        name, past = gdb.newest_frame().name(), session.runtime(_THREADED_LANGUAGE).past
        if name == language_named(_THREADED_LANGUAGE).nan_location:
            self._hidden_frames = 1
            body.update(reason="exception", text="NaN")
        elif past and name == past.trace_location:
            self._hidden_frames = 1
        elif body["reason"] == "data breakpoint":
            watches = self._extension.watches(_THREADED_LANGUAGE)
            if any(map(watches.numbered, hits)):
                body["hitBreakpointIds"] = [number for number in hits if number > 0]  # The user's.
                frame = programs_frame(session)
                self._hidden_frames = frame.level() if frame else 0
