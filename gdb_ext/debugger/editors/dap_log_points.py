"""Writes the messages of an editor's log points, in the frames of our languages."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import gdb

from gdb_ext.debugger.editors import dap_server, dap_syntax
from gdb_ext.debugger.expressions.syntax import with_c_not_equal
from gdb_ext.debugger.frames.evaluation import Evaluation, GdbFrame
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.values.pretty_printers import limits
from gdb_ext.errors import InspectError
from gdb_ext.render.value import show


def log(breakpoint: gdb.Breakpoint, message: str, evaluation: Evaluation | None) -> None:
    """Write a message for one hit, unless the condition or the hit count excludes that hit."""
    try:  # gdb calls a log point before it looks at either.
        if breakpoint.condition and not gdb.parse_and_eval(breakpoint.condition):
            return
    except gdb.error as error:
        dap_server.write_console(f"{_failure(error)}\n")
        return
    if breakpoint.ignore_count:
        return
    shown: Callable[[str], str] = _shown_by_gdb
    if evaluation and evaluation.has_scope(gdb.newest_frame()):
        shown = partial(_shown, evaluation, evaluation.in_frame(gdb.newest_frame()))
    pieces = (
        text + (shown(expression) if expression else "")
        for text, expression in dap_syntax.split_message(message)
    )
    dap_server.write_console("".join(pieces).removesuffix("\n") + "\n")


def _shown(evaluation: Evaluation, frame: GdbFrame, text: str) -> str:
    evaluator = evaluation.evaluator
    try:
        return evaluator.evaluate(frame, text, lambda answer: show(answer.value, limits()))
    except InspectError as error:
        if not dap_syntax.is_for_gdb(evaluation, frame, text, error):
            return _failure(error)
        return _shown_by_gdb(with_c_not_equal(text), _failure(error))


def _shown_by_gdb(text: str, failure: str = "") -> str:
    try:
        return str(gdb.parse_and_eval(text))
    except gdb.error as error:
        return failure or _failure(error)


def _failure(error: Exception) -> str:
    return f"<{' '.join(explain(error).split())}>"
