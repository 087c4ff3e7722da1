"""Gives an editor a language's own threads, exception filters and lazy values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_breakpoints import DapBreakpoints
from gdb_ext.debugger.editors.dap_expressions import DapExpressions
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.editors.dap_threads import DapThreads
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.values.pretty_printers import LazyPrinter
from gdb_ext.declaration import Declaration
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.render.exceptions import summary_of

# An editor has one list of threads, so it gets those of the first language that has any.
_THREADED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_threads)
_EVALUATED_LANGUAGE = next(language.name for language in DECLARATIONS if language.has_evaluator)


class DapRequests:
    def __init__(self, extension: Callable[[], Extension], errors: Errors) -> None:
        if not dap_server.is_extensible():
            return
        self._extension = extension()
        self._threads = threads = DapThreads(self._extension, _THREADED_LANGUAGE)
        # The thread that each frame and each expandable variable belongs to.
        self._owners: dict[tuple[str, int], int] = {}
        self._language_frames: set[int] = set()  # The ids of the frames that are not in C.
        gdb.events.cont.connect(self._forget)
        self._filter_languages: dict[str, Declaration] = {}  # By the id of the filter.
        labels = {}
        for language in DECLARATIONS:
            for name, (label, _) in language.exception_filters.items():
                self._filter_languages[name] = language
                labels[name] = label
        dap_server.add_exception_filters(labels, self._catch)
        dap_server.mark_lazy(LazyPrinter)
        DapBreakpoints(self._extension, _EVALUATED_LANGUAGE)
        # This comes first, so that the handlers below have selected the thread when it runs.
        DapExpressions(self._extension, _EVALUATED_LANGUAGE)
        dap_server.around_request("threads", dict, lambda _, answer: threads.listed() or answer)
        dap_server.around_request("stackTrace", self._before_backtrace, self._note_frames)
        for name in ("scopes", "variables", "evaluate"):
            dap_server.around_request(name, self._select_owner, self._note_variables)
        dap_server.before_request("completions", self._select_owner)
        for name in ("next", "stepIn", "stepOut", "continue"):
            dap_server.before_request(name, partial(self._before_running, name != "continue"))
        change = errors.contained(self._change_event)
        dap_server.filter_events(lambda event, body: (change(event, dict(body)) or [body])[0])
        dap_server.filter_output(
            lambda text: not (threads.is_used and "[Switching to Thread" in text)
        )

    def _forget(self, event: object) -> None:
        self._owners.clear()
        self._language_frames.clear()

    def _catch(self, name: str, more: str) -> gdb.Breakpoint:
        language = self._filter_languages[name]
        _, options = language.exception_filters[name]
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
        first = self._select(arguments["threadId"]) + arguments.get("startFrame", 0)
        dap_server.forget_backtraces()
        return {**arguments, "threadId": gdb.selected_thread().global_num, "startFrame": first}

    def _note_frames(self, arguments: Json, answer: Json) -> Json:
        if self._threads.is_used:
            for frame in answer["stackFrames"]:
                self._owners["frameId", frame["id"]] = arguments["threadId"]
                pc = int(frame["instructionPointerReference"], 16)
                if self._extension.session.program.place(pc):
                    self._language_frames.add(frame["id"])
        return answer

    def _owner_of(self, arguments: Json) -> int | None:
        keys = ((name, arguments.get(name, -1)) for name in ("frameId", "variablesReference"))
        return next((self._owners[key] for key in keys if key in self._owners), None)

    def _select_owner(self, arguments: Json) -> Json:
        if (owner := self._owner_of(arguments)) is not None:
            self._select(owner)
        return arguments

    def _note_variables(self, arguments: Json, answer: Json) -> Json:
        if "scopes" in answer and arguments["frameId"] in self._language_frames:
            # Globals would list the variables that go by position, which gdb cannot read there.
            answer["scopes"] = [scope for scope in answer["scopes"] if scope["name"] != "Globals"]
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
        self._extension.parked.show(None)
        return {**arguments, "threadId": gdb.selected_thread().global_num}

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
        return [{**body, "threadId": self._threads.current or body["threadId"]}]
