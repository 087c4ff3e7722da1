"""The commands and convenience functions that take an expression in a language's own syntax."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.expressions.own_syntax import LAST_NAME, text_of
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host import queries, settings
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import is_code_breakpoint
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.debugger.watching.conditions import set_own_condition
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.evaluation import Answer
from gdb_ext.render.value import show
from gdb_ext.text import printable

_TYPE = re.compile(r"(?:-type|:type|:t)(?:\s+|$)")  # The last two are GHCi's.
_CONDITIONAL = re.compile(r"(.*?)(?:^|\s)if\b\s*(.*)", re.DOTALL)


def run_eval(extension: Extension, language: str, argument: str) -> None:
    session, evaluation = extension.session, extension.evaluation(language)
    option = _TYPE.match(argument)
    text = argument[option.end() :] if option else argument
    if not text:
        raise InspectError(f"Argument required: a {language} expression.")
    evaluator = evaluation.evaluator
    if gdb.selected_thread() is None and (option or evaluator.is_declaration(text)):
        frame = evaluation.before_start()
    else:
        nearest = evaluation.nearest()
        if nearest != gdb.selected_frame():
            say(f"the scope is that of frame #{nearest.level()}, the nearest that has one")
        frame = evaluation.in_frame(nearest)
    if option:
        session.console.write([printable(evaluator.type_of(frame, text))])
    elif evaluator.is_declaration(text):
        evaluator.declare(frame, text)
    else:
        session.console.write(evaluator.evaluate(frame, text, _lines))


def _lines(answer: Answer) -> list[str]:
    shown = show(answer.value, pretty_printers.limits())
    remarks = ["mutable values have their present contents"] * (
        answer.is_action and settings.shows_past
    )
    return [shown, *(f"  ({printable(note)})" for note in (*answer.notes, *remarks))]


def complete_name(extension: Extension, language: str, line: str, word: str) -> list[str]:
    """Complete `word`, which is the part of the line's last name that gdb takes for one."""
    if line.startswith("import"):
        return []
    evaluation = extension.evaluation(language)
    evaluator, frame = evaluation.evaluator, evaluation.in_frame(evaluation.nearest())
    start = LAST_NAME.search(line)
    prefix = start[0] if start and len(start[0]) > len(word) else word
    names = (name for name in evaluator.names(frame) if name.startswith(prefix))
    return [printable(name[len(prefix) - len(word) :]) for name in names]


def run_break(extension: Extension, language: str, argument: str) -> None:
    parts = _CONDITIONAL.fullmatch(argument)
    if parts is None or not parts[2]:
        raise InspectError(f"Usage: {declaration_named(language).prefix} break LOCATION if EXPR")
    earlier = gdb.breakpoints()
    announcement = queries.set_breakpoint(parts[1])
    created = [breakpoint for breakpoint in gdb.breakpoints() if breakpoint not in earlier]
    for breakpoint in (breakpoint for breakpoint in created if breakpoint.visible):
        try:
            _set_condition(extension, language, breakpoint, parts[2])
        except BaseException:
            breakpoint.delete()
            raise
    gdb.write(announcement)


def run_condition(extension: Extension, language: str, argument: str) -> None:
    number, text = (*argument.split(maxsplit=1), "", "")[:2]
    if not number:
        raise InspectError("Argument required: a breakpoint's number.")
    wanted = str(gdb.parse_and_eval(number)) if number.startswith("$") else number
    breakpoint = next((one for one in gdb.breakpoints() if str(one.number) == wanted), None)
    watchpoint = extension.watches(language).numbered(breakpoint.number) if breakpoint else None
    if breakpoint is None or not (watchpoint or is_code_breakpoint(breakpoint)):
        raise InspectError(f"No breakpoint on a line or a function has the number {number}.")
    if f"${declaration_named(language).prefix}_trace(" in (breakpoint.condition or ""):
        extension.past(language).traces.set_condition(breakpoint, text)
    elif text and watchpoint:
        set_own_condition(extension.evaluation(language), watchpoint, text)
    elif text:
        _set_condition(extension, language, breakpoint, text)
    else:
        gdb.execute(f"condition {breakpoint.number}")


def _set_condition(
    extension: Extension, language: str, breakpoint: gdb.Breakpoint, text: str
) -> None:
    addresses = [location.address for location in breakpoint.locations]
    breakpoint.condition = extension.evaluation(language).checked_condition(addresses, text)


def call_if(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate `$PREFIX_if("EXPRESSION")`."""
    evaluation = extension.evaluation(language)
    return evaluation.evaluator.holds(evaluation.in_frame(gdb.selected_frame()), text_of(arguments))


def call_eval(extension: Extension, language: str, *arguments: gdb.Value) -> gdb.Value:
    """Evaluate `$PREFIX_eval("EXPRESSION")`. An error would stop the program at a `dprintf`."""
    evaluation, text = extension.evaluation(language), text_of(arguments)
    try:
        frame = evaluation.in_frame(evaluation.nearest())
        shown = evaluation.evaluator.evaluate(frame, text, _lines)[0]
    except InspectError as error:
        shown = f"<{printable(' '.join(str(error).split()))}>"
    return pretty_printers.text_value(extension.session.console.encodable(shown))


def call_thread_id(extension: Extension, language: str, *arguments: gdb.Value) -> int:
    """Evaluate `$PREFIX_thread_id()`."""
    return extension.current_thread.id_of(language)
