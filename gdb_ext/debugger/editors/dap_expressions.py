"""Makes an editor's watches, hovers, console and completions Haskell in a Haskell frame."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import gdb

from gdb_ext.debugger.editors import dap_server, dap_syntax
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.expressions.own_syntax import LAST_NAME
from gdb_ext.debugger.expressions.syntax import with_c_not_equal
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.evaluation import GdbFrame
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.values.pretty_printers import MAX_CHILDREN, limits
from gdb_ext.errors import CompilerError, InspectError
from gdb_ext.model.evaluation import Answer, Evaluator
from gdb_ext.model.values import Value, named_parts, select_part
from gdb_ext.render.value import show
from gdb_ext.text import printable

_T = TypeVar("_T")
_FIRST_REFERENCE = 1_000_000_000  # gdb counts its own from 1.
_HOVER_SECONDS = 1
_HAS_ONLY_TYPE = re.compile(r"^(?:IO|STM)\b|[-=]>")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


class _Part(NamedTuple):
    """A part of a result. The next expression restarts the sandbox, so it is found anew."""

    frame_id: int
    text: str
    shown: str  # The whole result, as the editor has it.
    changes: int
    is_hover: bool
    path: tuple[str, ...] = ()


class _ForGdb(NamedTuple):
    """Says that a request is left to gdb."""

    changed: Json  # The arguments that differ from the editor's.
    refusal: str = ""  # The error to give in place of gdb's own.


class DapExpressions:
    def __init__(self, extension: Extension, language: str) -> None:
        self._extension = extension
        self._language = language
        self._parts: dict[int, _Part] = {}
        self._references = itertools.count(_FIRST_REFERENCE)
        self._changes = 0  # Counts the definitions and assignments, which can change a result.
        gdb.events.cont.connect(lambda event: self.forget_results())
        gdb.events.memory_changed.connect(self._note_change)
        dap_server.add_capability("supportsClipboardContext")
        dap_server.replace_request("evaluate", self._evaluate_request)
        dap_server.replace_request("variables", self._variables_request)
        dap_server.replace_request("completions", self._completions_request)

    def forget_results(self) -> None:
        self._parts.clear()

    def _note_change(self, event: object = None) -> None:
        self._changes += 1

    @property
    def _evaluator(self) -> Evaluator:
        return self._extension.evaluation(self._language).evaluator

    def _frame(self, frame_id: int | None) -> GdbFrame | None:
        """Select a frame, and return it if it has a scope."""
        thread = gdb.selected_thread()
        if frame_id is None or thread is None or not thread.is_stopped():
            return None
        if self._language not in self._extension.session.runtimes:
            return None
        dap_server.select_frame(frame_id)
        evaluation, frame = self._extension.evaluation(self._language), gdb.selected_frame()
        return evaluation.in_frame(frame) if evaluation.has_scope(frame) else None

    # The requests. These run in the server's thread.

    def _evaluate_request(self, arguments: Json, original: Original) -> Json:
        if arguments.get("context") == "clipboard":
            arguments = {**arguments, "context": "watch"}
        answer = dap_server.in_gdb(lambda: self._answer(arguments))
        if not isinstance(answer, _ForGdb):
            return answer
        try:
            return original({**arguments, **answer.changed})
        except dap_server.failures():
            if not answer.refusal:
                raise
            raise dap_server.refusal(answer.refusal) from None

    def _variables_request(self, arguments: Json, original: Original) -> Json:
        if arguments.get("variablesReference", 0) < _FIRST_REFERENCE:
            return original(arguments)
        return {"variables": dap_server.in_gdb(lambda: self._children(arguments))}

    def _completions_request(self, arguments: Json, original: Original) -> Json:
        targets, may_be_command = dap_server.in_gdb(lambda: self._completions(arguments))
        return {"targets": targets + (original(arguments)["targets"] if may_be_command else [])}

    # Evaluating.

    def _answer(self, arguments: Json) -> Json | _ForGdb:
        text, context = arguments["expression"].strip(), arguments.get("context")
        if context == "repl" and re.search(r"\b(?:let|source)\b", text):
            self._note_change()
        frame = self._frame(arguments.get("frameId"))
        if frame is None or not text:
            return _ForGdb({})
        evaluation, evaluator = self._extension.evaluation(self._language), self._evaluator
        if context == "repl" and dap_syntax.is_command(evaluator, frame, text):
            return _ForGdb({})
        try:
            if context == "repl" and evaluator.is_declaration(text):
                evaluator.declare(frame, text)
                return {"result": "", "variablesReference": 0}
            whole = _Part(arguments["frameId"], text, "", self._changes, context == "hover")
            return self._result(frame, whole)
        except InspectError as error:
            if context == "repl" and isinstance(error, CompilerError) and dap_syntax.is_query(text):
                return _ForGdb({}, explain(error))
            # Of a variable that the optimiser has taken apart, gdb still shows the fields.
            is_split = str(error).startswith(f"{text} has no value")
            if not is_split and not dap_syntax.is_for_gdb(evaluation, frame, text, error):
                raise
            as_watch = {"context": "watch"} if context == "repl" else {}
            return _ForGdb({"expression": with_c_not_equal(text), **as_watch}, explain(error))

    def _result(self, frame: GdbFrame, whole: _Part) -> Json:
        if whole.is_hover:
            type_text = self._evaluator.type_of(frame, whole.text)
            if _HAS_ONLY_TYPE.search(_outside_brackets(type_text)):
                return {"result": printable(f":: {type_text}"), "variablesReference": 0}

        def described(answer: Answer) -> Json:
            shown = show(answer.value, limits())
            return {
                "result": "  ".join([shown, *(f"({printable(note)})" for note in answer.notes)]),
                "variablesReference": self._reference(whole._replace(shown=shown), answer.value),
            }

        return self._evaluated(frame, whole, described)

    def _evaluated(self, frame: GdbFrame, part: _Part, use: Callable[[Answer], _T]) -> _T:
        if not part.is_hover:
            return self._evaluator.evaluate(frame, part.text, use)
        with self._extension.session.forcing.at_most(_HOVER_SECONDS):
            return self._evaluator.evaluate(frame, part.text, use)

    def _reference(self, part: _Part, value: Value) -> int:
        """Return the number by which to ask for a value's parts; zero if it has none."""
        try:
            if not any(named_parts(value, limits())):
                return 0
        except InspectError:  # The value's own text says why it cannot be read.
            return 0
        reference = next(self._references)
        self._parts[reference] = part
        return reference

    def _children(self, arguments: Json) -> list[Json]:
        part = self._parts.get(arguments["variablesReference"])
        frame = self._frame(part.frame_id) if part else None
        if part is None or frame is None:
            raise InspectError("That value is from an earlier stop.")
        start, shown = arguments.get("start") or 0, limits()
        count = min(arguments.get("count") or MAX_CHILDREN, shown.elements)

        def listed(answer: Answer) -> list[Json]:
            value = answer.value
            if part.changes != self._changes and (
                "..." in part.shown or show(value, shown) != part.shown
            ):
                raise InspectError("That value may have changed; evaluate it again.")
            for selector in part.path:
                value = select_part(value, selector)
            parts = named_parts(value, shown._replace(elements=start + count))
            return [
                {
                    "name": printable(name),
                    "value": show(child, shown),
                    "variablesReference": self._reference(
                        part._replace(path=(*part.path, name)), child
                    ),
                }
                for name, child in itertools.islice(parts, start, start + count)
            ]

        return self._evaluated(frame, part, listed)

    # Completing.

    def _completions(self, arguments: Json) -> tuple[list[Json], bool]:
        """Return the names that fit, and whether gdb should add what it can complete."""
        frame, line = self._frame(arguments.get("frameId")), dap_server.before_cursor(arguments)
        last = LAST_NAME.search(line)
        if frame is None or last is None:
            return [], True
        prefix, is_first = last[0], not line[: last.start()].strip()
        if not is_first and dap_syntax.is_command(self._evaluator, frame, line.lstrip()):
            return [], True
        try:
            names = [name for name in self._evaluator.names(frame) if name.startswith(prefix)]
        except InspectError:
            return [], True
        return [{"label": printable(name), "length": len(prefix)} for name in names], is_first


def _outside_brackets(text: str) -> str:
    while _BRACKETS.search(text):
        text = _BRACKETS.sub("", text)
    return text
