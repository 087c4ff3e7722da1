"""The commands about the past: `history`, `back`, `forward`, `origin` and `trace`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from functools import cache

import gdb

from gdb_ext.debugger.commands.print_value import ExpressionEvaluator
from gdb_ext.debugger.expressions.own_syntax import text_of
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.history.describing import describer_for, excerpt_at, past_of
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values import pretty_printers
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.past import Stride
from gdb_ext.render.past import Options, history_lines, origin_lines
from gdb_ext.text import printable

_COUNT = re.compile(r"0*[1-9][0-9]{0,17}")
_STRIDES = {"-over": Stride.OVER, "-out": Stride.OUT}


def _parse(argument: str, options: tuple[str, ...]) -> tuple[set[str], int | None]:
    """Return the options that are given, and the count if there is one."""
    given, count = set(), None
    for word in argument.split():
        if word in options:
            given.add(word)
        elif _COUNT.fullmatch(word) and count is None:
            count = int(word)
        else:
            listed = ", ".join(f'"{option}"' for option in options[:-1])
            raise InspectError(f'Expected a count, {listed} or "{options[-1]}", not "{word}".')
    return given, count


def run_history(extension: Extension, language: str, argument: str) -> None:
    session, travel = extension.session, extension.past(language).travel
    names = [word for word in argument.split() if not re.match(r"-+[a-z]|\d", word)]
    others = " ".join(word for word in argument.split() if word not in names)
    given, count = _parse(others, ("-calls", "-all", "-full"))
    history = travel.history()
    options = Options(
        count or Options().rows,
        "-calls" in given,
        "-all" in given,
        history.steps_back(travel.moment),
        _is_within(session, language, names) if names else None,
    )
    describer = describer_for(session, pretty_printers.limits() if "-full" in given else None)
    lines, total = history_lines(history.entries, options, describer)
    title = f"{language} thread {history.thread}, by steps back from "
    title += "here. " if travel.is_in_past else "now. "
    if history.is_complete:
        title += "The record begins where the thread does."
    else:
        title += f"The record begins {history.steps_back(0) - options.steps_back:,} steps back."
    if total > options.rows:
        title += f" These are the last {options.rows} of {total} rows."
    elif not history.is_complete:
        title += f" `set {declaration_named(language).prefix} history-length` keeps more."
    session.console.write([title, *lines])


def _is_within(session: Session, language: str, patterns: list[str]) -> Callable[[int], bool]:
    """Return a test for the code of some functions, and of the bindings in them."""
    found = map(past_of(session, language).functions, patterns)
    prefixes = tuple({f"{name}." for functions in found for name in functions.values()})

    @cache
    def is_within(address: int) -> bool:
        place = session.program.place(address)
        return place is not None and f"{place.name}.".startswith(prefixes)

    return is_within


def run_back(extension: Extension, language: str, argument: str) -> None:
    _move(extension, language, argument, -1)


def run_forward(extension: Extension, language: str, argument: str) -> None:
    _move(extension, language, argument, 1)


def _move(extension: Extension, language: str, argument: str, direction: int) -> None:
    given, count = _parse(argument, (*_STRIDES, "-break", *["-now"] * (direction > 0)))
    if len(given) > 1:
        raise InspectError(f"{' and '.join(sorted(given))} cannot be used together.")
    travel, option = extension.past(language).travel, "".join(given)
    start, title, is_whole = travel.moment, "", True
    if direction > 0 and not travel.is_in_past:
        raise InspectError("This is the present already; `step` runs on.")
    if option == "-now":
        travel.go_to(travel.history().now)
    elif option == "-break":
        for _ in range(count or 1):
            breakpoint = travel.move_to_breakpoint(direction)
            title = f"Breakpoint {breakpoint.number}, " if breakpoint else ""
            if breakpoint is None:
                is_whole = direction > 0
                break
    else:
        is_whole = travel.move(direction, _STRIDES.get(option, Stride.LINE), count or 1)
    if not is_whole:
        is_start = travel.history().is_complete and option in ("", "-break")
        what = "The thread began here" if is_start else "The record goes back no further"
        if travel.moment == start:
            raise InspectError(f"{what}.")
        extension.session.console.write([f"{what}."])
    travel.show_place(title)


def run_origin(extension: Extension, language: str, argument: str) -> None:
    session = extension.session
    past = past_of(session, language)
    if not re.fullmatch(r"\S+", argument):
        raise InspectError("Argument required: a variable, an address or a top-level name.")
    if gdb.selected_thread() is None:
        raise InspectError("There is no process or core.")
    value = ExpressionEvaluator(session, language, read_memory()).evaluate(argument)
    history = None
    with contextlib.suppress(InspectError):  # The thread may have none left.
        history = extension.past(language).travel.history()
    threads = ThreadSelection(session, extension.parked, language).read()
    origin, describer = past.origin(threads, value, history), describer_for(session)
    travel = extension.past(language).travel
    if origin.steps_back and history:  # `back` counts from the selected moment.
        steps = origin.steps_back - history.steps_back(travel.moment)
        origin = origin._replace(steps_back=max(steps, 0))
    lines = [
        f"{printable(f'{argument} is {origin.summary}')}{describer.place(origin.address, True)}"
    ]
    lines += excerpt_at(session, origin.address)
    command = f"{declaration_named(language).prefix} back"
    session.console.write([*lines, *origin_lines(origin, describer, command)])


def run_trace(extension: Extension, language: str, argument: str) -> None:
    extension.past(language).traces.add(argument)


def call_trace(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate the condition of a trace, `$PREFIX_trace("ARGUMENTS")`."""
    return extension.past(language).traces.stops(text_of(arguments))


def call_nan(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate the condition of a catchpoint for NaN, `$PREFIX_nan("")`."""
    return extension.past(language).nans.stops()
