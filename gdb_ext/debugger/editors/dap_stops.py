"""What an editor is told of a stop: its reason, its thread, and the frame that it is about."""

from __future__ import annotations

import os
from itertools import islice
from typing import TYPE_CHECKING

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.editors.dap_threads import DapThreads
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.backtrace import Backtrace, BacktraceOptions
from gdb_ext.debugger.frames.parked_thread import first_parked_level
from gdb_ext.debugger.host.inferior import code_address, fatal_signal, frames_from
from gdb_ext.debugger.host.objfiles import path_of, source_path_of
from gdb_ext.debugger.watching.report import programs_frame
from gdb_ext.errors import InspectError
from gdb_ext.index.schema import Origin
from gdb_ext.languages import language_named
from gdb_ext.model.exceptions import Raise
from gdb_ext.model.image import Program
from gdb_ext.model.values import Certainty
from gdb_ext.render.exceptions import summary_of
from gdb_ext.text import printable

if TYPE_CHECKING:
    from gdb_ext.debugger.history.travel import Position

_ANYWHERE = ("pause", "attach", "stopped")  # gdb may give the last for `attach` or a core.
_MAX_FRAMES = 500
_MAX_TRACE_LINES = 50
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


def origin_of(program: Program, frame: gdb.Frame) -> Origin:
    """Return whose code a frame is in. For C, that is `FOREIGN`."""
    # A frame above level 0 need not be in a call: it may be parked, or around an inlined function.
    place = program.place(code_address(frame)) or program.place(frame.pc())
    return place.origin if place else Origin.FOREIGN


class DapStops:
    def __init__(self, extension: Extension, threads: DapThreads, language: str) -> None:
        self._hidden_frames = 0  # How many lie above the frame that the latest stop is about.
        self.is_pause = False  # Whether the latest stop came at no particular place.
        self._thread = 0  # The editor's id for the thread of the latest stop.
        self._moment: Position | None = None  # The past that the latest stop is about, if any.
        self._extension = extension
        self._threads = threads
        self._language = language  # The one whose builds have probes.
        self._raised: Raise | None = None
        self._is_nan = False
        self._earlier_stops: dict[int, int] = {}  # `_stop_counts`, as the program resumed.
        gdb.events.cont.connect(self._resumed)
        gdb.events.exited.connect(self._forget)
        change = extension.session.errors.contained(self._change_event)
        dap_server.filter_events(lambda event, body: (change(event, dict(body)) or [body])[0])
        dap_server.add_capability("supportsExceptionInfoRequest")
        dap_server.add_request("exceptionInfo", self._exception_request)

    def hidden_frames_of(self, thread: int) -> int:
        """Return how many frames of a thread lie above the one that the editor has on top."""
        if thread != self._thread:
            return 0
        moment = self._threads.past if thread == self._threads.past_thread else None
        return self._hidden_frames if moment is self._moment else 0

    def _resumed(self, event: object) -> None:
        self._forget()
        self._earlier_stops = _stop_counts()

    def _forget(self, event: object = None) -> None:
        self._hidden_frames, self._moment, self._raised = 0, None, None
        self.is_pause = self._is_nan = False

    def _change_event(self, event: str, body: Json) -> list[Json | None]:
        """Return an event's new body, or None to drop the event, as the one item of a list.

        The list tells that None from the one which `Errors.contained` returns for a failure.
        """
        if not self._extension.is_active or "threadId" not in body:
            return [body]
        if event == "thread":
            return [None if self._has_threads else body]
        if event == "stopped":
            self._note_stop(body)
            self._thread = self._threads.current or body["threadId"]
        return [{**body, "threadId": self._threads.current or body["threadId"]}]

    @property
    def _has_threads(self) -> bool:
        return bool(self._threads.language)

    @property
    def _has_probes(self) -> bool:
        return self._language in self._extension.session.runtimes

    def _note_stop(self, body: Json) -> None:
        self._forget()
        self._drop_passed_breakpoints(body)
        self._raised = raised = self._extension.raise_to_report()
        if raised:
            body.update(reason="exception", text=_printable_lines(summary_of(raised.exception)))
        if self._has_threads:
            self._threads.note_stop(raised.thread if raised and self._has_probes else None)
        if self._has_probes:
            self._note_probe_stop(body)
        if raised and raised.is_test_failure:
            self._note_failure()
        is_anywhere = body["reason"] in _ANYWHERE and not body.get("hitBreakpointIds")
        if is_anywhere and self._extension.session.runtimes and not fatal_signal():
            self._note_pause()

    def _drop_passed_breakpoints(self, body: Json) -> None:
        """Where a step ends, gdb also names the log points and failed conditions on that line."""
        hits = body.get("hitBreakpointIds", [])
        users = [number for number in hits if number > 0]
        if not users or users == hits or body["reason"] == "data breakpoint":
            return
        unchanged = dict(_stop_counts().items() & self._earlier_stops.items())
        if all(number in unchanged for number in users):
            del body["hitBreakpointIds"]
            body["reason"] = "step"

    def _note_probe_stop(self, body: Json) -> None:
        """A trace, a NaN or a watch stops in the runtime, on behalf of a frame of the program's."""
        session, hits = self._extension.session, body.get("hitBreakpointIds", [])
        if not hits:
            return
        name, past = gdb.newest_frame().name(), session.runtime(self._language).past
        if name == language_named(self._language).nan_location:
            self._hidden_frames, self._is_nan = 1, True
            body.update(reason="exception", text="NaN")
        elif past and name == past.trace_location:
            self._hidden_frames = 1
        elif body["reason"] == "data breakpoint":
            watches = self._extension.watches(self._language)
            if any(map(watches.numbered, hits)):
                body["hitBreakpointIds"] = [number for number in hits if number > 0]  # The user's.
                frame = programs_frame(session)
                self._hidden_frames = frame.level() if frame else 0

    def _note_failure(self) -> None:
        """Show the failing test's own frame. That of a shrunk counterexample is in the past."""
        frame = self._extension.catchpoints(self._language).failures.select()
        self._hidden_frames = frame.level() if frame else 0
        overlay = self._extension.parked.current()
        if overlay and overlay.is_past:
            self._moment = self._extension.past(self._language).travel.position()
            self._threads.note_move(self._moment)

    def _note_pause(self) -> None:
        """A pause mostly lands in the runtime or the C library. Show the user's own frame."""
        self.is_pause = True
        if self._has_threads:
            self._threads.select_most_active()
        first = first_parked_level() if self._extension.parked.current() else 0
        levels = []
        for frame in islice(frames_from(gdb.newest_frame()), first, _MAX_FRAMES):
            if self._is_users(frame):
                # MLton compiles its library as a part of the program, but names no real file.
                if not _lacks_file(frame):
                    self._hidden_frames = frame.level()
                    return
                levels.append(frame.level())
        self._hidden_frames = min(levels, default=0)

    def _is_users(self, frame: gdb.Frame) -> bool:
        """Return whether a frame is in the program's own code, which may be C."""
        origin = origin_of(self._extension.session.program, frame)
        if origin != Origin.FOREIGN:
            return origin >= Origin.PROGRAM
        symtab = frame.find_sal().symtab
        if symtab is None or _lacks_file(frame):
            return False
        return not path_of(symtab.objfile.owner or symtab.objfile).startswith(_SYSTEM_FOLDERS)

    def _exception_request(self, arguments: Json) -> Json:
        return dap_server.in_gdb(lambda: self._exception_info(arguments.get("threadId")))

    def _exception_info(self, thread: int | None) -> Json:
        if thread != self._thread or not (self._raised or self._is_nan):
            raise InspectError("That thread has not stopped at an exception.")
        if self._raised is None:
            return {"exceptionId": "NaN", "breakMode": "always"}
        raised, exception = self._raised, self._raised.exception
        name = printable(summary_of(exception._replace(message="")))
        lines = Backtrace(self._extension.session, raised.trace).lines(BacktraceOptions())
        details = {"stackTrace": "\n".join(islice(lines, _MAX_TRACE_LINES))}
        if raised.is_test_failure or raised.is_fatal:  # These have no backtrace and no type.
            details.clear()
        elif exception.certainty is Certainty.KNOWN:
            details["typeName"] = name
        sentences = filter(None, [exception.message, *raised.notes])
        return {
            "exceptionId": name,
            "description": _printable_lines("\n".join(sentences)),
            "breakMode": "unhandled" if raised.is_uncaught else "always",
            "details": details,
        }


def _lacks_file(frame: gdb.Frame) -> bool:
    """Return whether a frame names a source file that does not exist."""
    symtab = frame.find_sal().symtab
    return symtab is not None and not os.path.exists(source_path_of(symtab))


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _stop_counts() -> dict[int, int]:
    """Return for each of the user's breakpoints a number that grows only if it causes a stop."""
    visible = (breakpoint for breakpoint in gdb.breakpoints() if breakpoint.visible)
    return {
        breakpoint.number: breakpoint.hit_count + breakpoint.ignore_count for breakpoint in visible
    }
