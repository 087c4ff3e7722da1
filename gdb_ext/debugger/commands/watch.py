"""The command that watches a mutable variable, and the functions in its watchpoints."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.commands.print_value import ExpressionEvaluator
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.inferior import code_address, is_live, read_memory
from gdb_ext.debugger.watching.conditions import set_gdbs_condition, set_own_condition
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.watching import Found
from gdb_ext.text import printable

_KEYWORD = re.compile(r"\"(?:[^\"\\]|\\.)*\"|(?<![\w'.$])(if|then)(?![\w'])")
_PATH = re.compile(r"\$?[\w'.]+#*")  # What `print` takes, and the evaluator has no better use for.
_GDB_VARIABLE = re.compile(r"(?<![\w')\]])\$(?!\w+_thread\b)\w")


def run_watch(extension: Extension, language: str, argument: str) -> None:
    text, condition = _split(argument)
    if not text or condition == "":
        raise InspectError(f"Usage: {declaration_named(language).prefix} watch EXPR [if CONDITION]")
    if not is_live():
        raise InspectError("The program is not being run, so it has no variable to watch.")
    watchpoint = extension.watches(language).add(text, _find(extension, language, text))
    try:
        evaluation = extension.evaluation(language)
        nearest = evaluation.nearest()
        if evaluation.has_scope(nearest):
            watchpoint.scope = code_address(nearest)
        if condition and watchpoint.scope and not _GDB_VARIABLE.search(condition):
            set_own_condition(evaluation, watchpoint, condition)
        elif condition:
            set_gdbs_condition(language, watchpoint, condition)
    except BaseException:
        watchpoint.breakpoint.delete()
        raise
    watch = watchpoint.watch
    line = f"Watchpoint {watchpoint.breakpoint.number} watches the {watch.kind} {printable(text)}"
    extension.session.console.write([f"{line}, {watch.remark}." if watch.remark else f"{line}."])


def _split(argument: str) -> tuple[str, str | None]:
    """Split at the first `if` that has no `then`."""
    unmatched = []
    for token in _KEYWORD.finditer(argument):
        if token[1] == "if":
            unmatched.append(token)
        elif token[1] and unmatched:
            unmatched.pop()
    if not unmatched:
        return argument.strip(), None
    return argument[: unmatched[0].start()].strip(), argument[unmatched[0].end() :].strip()


def _find(extension: Extension, language: str, text: str) -> Found:
    """Take the text as `print` does, then as `force` does, and then as `eval` does."""
    session, evaluation = extension.session, extension.evaluation(language)
    access = extension.watches(language).access
    try:
        try:
            value = ExpressionEvaluator(session, language, read_memory()).evaluate(text)
            if not access.is_unevaluated(value):
                return access.find(value)
        except InspectError:
            if not (_PATH.fullmatch(text) and "." in text):  # A field may be within a thunk.
                raise
        value = ExpressionEvaluator(session, language, session.forcing.fresh()).evaluate(text)
    except (InspectError, gdb.error):
        nearest = evaluation.nearest()
        is_gdbs = _PATH.fullmatch(text) and re.match(r"[$\d]|[a-z_][\w']*\.", text)
        if is_gdbs or not evaluation.has_scope(nearest):
            raise
        frame = evaluation.in_frame(nearest)
        return evaluation.evaluator.evaluate(frame, text, lambda answer: access.find(answer.value))
    return access.find(value)


def _key(arguments: tuple[gdb.Value, ...]) -> int:
    is_given = len(arguments) > 1 and arguments[1].type.code == gdb.TYPE_CODE_INT
    return int(arguments[1]) if is_given else 0


def call_watch(extension: Extension, language: str, *arguments: gdb.Value) -> int | str:
    """Evaluate the expression of a watchpoint, `$PREFIX_watch("EXPR", KEY, WORDS)`."""
    return extension.watches(language).value_of(_key(arguments))


def call_watch_if(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate the condition of a watchpoint, `$PREFIX_watch_if("CONDITION", KEY)`."""
    watchpoint = extension.watches(language).with_key(_key(arguments))
    return bool(watchpoint.write and watchpoint.test and watchpoint.test(watchpoint.write))
