"""Gives a watch its condition, in the language or in gdb's own syntax."""

from __future__ import annotations

import re

from gdb_ext.debugger.expressions.own_syntax import quoted
from gdb_ext.debugger.frames.evaluation import Evaluation, GdbFrame
from gdb_ext.debugger.host.inferior import code_address
from gdb_ext.debugger.watching.watches import Watchpoint
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named


def set_gdbs_condition(language: str, watchpoint: Watchpoint, condition: str) -> None:
    prefix = declaration_named(language).prefix
    if re.search(r"(?<![\w$.])(?:old|new)\b", re.sub(r'"(?:[^"\\]|\\.)*"', "", condition)):
        raise InspectError(
            f"Here the condition is gdb's own, with ${prefix}_old and ${prefix}_new, "
            f"as in ${prefix}_is(${prefix}_new, 3)."
        )
    watchpoint.breakpoint.condition = condition


def set_own_condition(evaluation: Evaluation, watchpoint: Watchpoint, condition: str) -> None:
    """Give a watch a condition in the language, in the scope in which the watch was made."""
    if not watchpoint.scope:
        raise InspectError("That watchpoint was made where expressions have no scope.")
    nearest, later = evaluation.nearest(), GdbFrame(evaluation, watchpoint.scope, None)
    frame = evaluation.in_frame(nearest) if code_address(nearest) == watchpoint.scope else later
    test = evaluation.evaluator.test_of_writes(frame, watchpoint.text, condition)
    watchpoint.test = lambda write: test(GdbFrame(evaluation, watchpoint.scope, None), write)
    function = f"${declaration_named(evaluation.language).prefix}_watch_if"
    watchpoint.breakpoint.condition = f"{function}({quoted(condition)}, {watchpoint.key})"
