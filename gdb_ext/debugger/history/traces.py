"""Traces: breakpoints that log calls. The program collects those, and gdb reads them in bulk."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gdb

from gdb_ext.debugger.frames.evaluation import Evaluation, RecordedFrame
from gdb_ext.debugger.history.conditional import ConditionalBreakpoints
from gdb_ext.debugger.history.describing import excerpt_at, past_of
from gdb_ext.debugger.history.recording import Recording
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import code_address, frame_at_level, read_memory
from gdb_ext.debugger.host.silent import Silent
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.errors import CompilerError, InspectError
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.past import PastAccess, Recorded, Returned, TraceReader, TraceRequest
from gdb_ext.text import printable

_CONDITIONAL = re.compile(r"(.*?)(?:(?:^|\s)if\b\s*(.*))?", re.DOTALL)
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_RESULT = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w\'.])(result)(?![\w\'])')
_MAX_NAMED = 4


class _Wish(NamedTuple):
    patterns: list[str]
    stops: bool
    file: str
    condition: str

    def __str__(self) -> str:
        words = [f'"{pattern}"' if " " in pattern else pattern for pattern in self.patterns]
        options = ["-stop"] * self.stops + [f'-file "{self.file}"'] * bool(self.file)
        return " ".join([*options, *words, *[f"if {self.condition}"] * bool(self.condition)])


def _parse(prefix: str, argument: str) -> _Wish:
    usage = f"Usage: {prefix} trace [-stop] [-file FILE] FUNCTION... [if EXPR]"
    parts = _CONDITIONAL.fullmatch(argument)
    assert parts is not None
    words = (match[2] or match[1] for match in _WORD.finditer(parts[1]))
    patterns, stops, file = [], False, ""
    for word in words:
        if word == "-stop":
            stops = True
        elif word == "-file":
            if not (file := next(words, "")):
                raise InspectError(usage)
            file = os.path.abspath(os.path.expanduser(file))
        elif re.match(r"-+[a-z]", word):
            raise InspectError(f'The options are "-stop" and "-file", not "{word}".')
        else:
            patterns.append(word)
    if not patterns or parts[2] == "":
        raise InspectError(usage)
    return _Wish(patterns, stops, file, parts[2] or "")


class Traces:
    def __init__(
        self,
        session: Session,
        recording: Recording,
        evaluation: Callable[[], Evaluation],
        language: str,
    ) -> None:
        self._session = session
        self._recording = recording
        self._evaluation = evaluation
        self._language = language
        self._prefix = declaration_named(language).prefix
        self.breakpoints = ConditionalBreakpoints(
            session.errors, f"{self._prefix}_trace", self._changed
        )
        self._requests: dict[str, TraceRequest | None] = {}  # By argument, for `_runtime`.
        self._runtime: object = None
        self._active: list[TraceRequest] = []  # What the process has been told.
        self._reader: TraceReader | None = None
        self._drainer: Silent | None = None
        self._stopping: list[TraceRequest] = []
        self._returned: Recorded | None = None
        self._hits: dict[int, int] = {}
        recording.requests = self._activate
        recording.on_new_process.append(self._forget_process)
        gdb.events.breakpoint_modified.connect(session.errors.contained(self._before_report))
        gdb.events.stop.connect(session.errors.contained(self._stopped))
        gdb.events.exited.connect(lambda event: self._forget_process())

    @property
    def _past(self) -> PastAccess:
        return past_of(self._session, self._language)

    def add(self, argument: str) -> None:
        past, wish = self._past, _parse(self._prefix, argument)
        functions = self._functions(wish)
        self._check(wish, functions)
        if wish.file:
            self._write(wish.file, [])
        breakpoint = self.breakpoints.create(past.trace_location, str(wish))
        names = list(dict.fromkeys(functions.values()))
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        listed = printable(", ".join(names[:_MAX_NAMED]))
        self._session.console.write([f"Breakpoint {breakpoint.number} traces {listed}{more}."])

    def set_condition(self, breakpoint: gdb.Breakpoint, text: str) -> None:
        earlier = self.breakpoints.argument_of(breakpoint) or ""
        wish = _parse(self._prefix, earlier)._replace(condition=text)
        self._check(wish, self._functions(wish))
        self.breakpoints.set_argument(breakpoint, str(wish))

    def _functions(self, wish: _Wish) -> dict[int, str]:
        found = (self._past.functions(pattern) for pattern in wish.patterns)
        return {address: name for functions in found for address, name in functions.items()}

    def _check(self, wish: _Wish, functions: dict[int, str]) -> None:
        for address, name in functions.items() if wish.condition else ():
            returned = Returned(address, 0) if _uses_result(wish.condition) else None
            frame = RecordedFrame(self._evaluation(), Recorded(address, 0, returned))
            try:
                self._evaluation().evaluator.check_condition(frame, wish.condition)
            except CompilerError as error:
                raise CompilerError(
                    f"In {name}:\n{error}" if len(functions) > 1 else error
                ) from None

    def _request(self, argument: str) -> TraceRequest | None:
        runtime = self._session.runtime(self._language)
        if runtime is not self._runtime:
            self._runtime, self._requests = runtime, {}
        if argument not in self._requests:
            self._requests[argument] = None  # So that a name which has gone is reported once.
            try:
                wish = _parse(self._prefix, argument)
                functions = frozenset(self._functions(wish))
            except InspectError as error:
                say(f"a trace does nothing: {error}")
                return None
            test = partial(self._holds, wish.condition) if wish.condition else None
            uses_result = _uses_result(wish.condition)
            request = TraceRequest(functions, test, uses_result, wish.stops, wish.file, argument)
            self._requests[argument] = request
        return self._requests[argument]

    def _holds(self, condition: str, recorded: Recorded) -> bool:
        evaluation = self._evaluation()
        return evaluation.evaluator.holds(RecordedFrame(evaluation, recorded), condition)

    def _changed(self) -> None:
        self._recording.update()
        if self.breakpoints.enabled and not (self._drainer and self._drainer.is_valid()):
            drain = self._session.errors.contained(self._drain)
            self._drainer = Silent(self._past.drain_location, drain)

    def _forget_process(self) -> None:
        self._reader, self._active = None, []

    def _activate(self) -> list[TraceRequest]:
        """Return what the process is to trace from now on."""
        self._active = list(filter(None, map(self._request, self.breakpoints.enabled)))
        earlier, self._reader = self._reader, None
        if self._active:
            self._reader = self._past.trace_reader(read_memory(), earlier)
        return self._active

    def _drain(self) -> None:
        if self._reader is None:
            return
        limits = pretty_printers.limits()._replace(pretty=False, is_past=True)
        registers = self._session.registers()
        drained = self._reader.drain(read_memory(), registers, self._active, limits)
        if drained.stops:
            self._stopping, self._returned = drained.stops, drained.returned
        for sink, lines in drained.lines.items():
            if lines:
                self._write(sink, lines)

    def _write(self, file: str, lines: list[str]) -> None:
        text = "".join(f"{line}\n" for line in lines)
        if not file:
            self._session.console.write_unpaged(text)
            return
        try:
            with open(file, "a", encoding="utf-8") as log:
                log.write(text)
        except OSError as error:
            self._session.console.write_unpaged(text)
            raise InspectError(
                f"The trace cannot be written to {file}: {error.strerror}."
            ) from None

    def stops(self, argument: str) -> bool:
        """Log what the process has collected, and return whether a trace stops here."""
        self._drain()
        earlier = self._stopping
        self._stopping = [request for request in earlier if request.name != argument]
        return self._stopping != earlier

    def _before_report(self, breakpoint: gdb.Breakpoint) -> None:
        """gdb counts a hit before it reports the stop, which the log must precede."""
        if self._reader and breakpoint.is_valid() and breakpoint.visible:
            if breakpoint.hit_count != self._hits.get(breakpoint.number, 0):
                self._hits[breakpoint.number] = breakpoint.hit_count
                self._drain()

    def _stopped(self, event: gdb.StopEvent) -> None:
        self._drain()
        returned, self._returned, self._stopping = self._returned, None, []
        if hit := self.breakpoints.were_hit(event):
            if returned and returned.returned and returned.returned.pointer:
                self._offer(returned.returned)
            show_caller(self._session, hit)

    def _offer(self, returned: Returned) -> None:
        self._evaluation().offer_result(frame_at_level(1), returned)
        value_type = language_named(self._language).value_type
        value = pretty_printers.typed_value(self._session, value_type, returned.pointer)
        gdb.set_convenience_variable(f"{self._prefix}_result", value)


def _uses_result(condition: str) -> bool:
    return any(_RESULT.findall(condition))


def show_caller(session: Session, hit: list[gdb.Breakpoint]) -> None:
    """At a trap in the probes: select the frame that the stop is about, and print it."""
    frame = frame_at_level(1)
    frame.select()
    # Any command of ours would make gdb run those of the breakpoint, in the middle of this.
    if not session.console.front_end and not any(one.silent or one.commands for one in hit):
        heading, source = queries.select_frame(1)
        source = excerpt_at(session, code_address(frame)) or source
        session.console.write([f"#1  {heading}", *source])
