"""`hs heap`, `hs size` and `hs retainers`, and the same under `sml`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import partial

import gdb

from gdb_ext.debugger.commands.print_value import ExpressionEvaluator
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.thread_selection import os_threads_of
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import read_memory, writable_regions
from gdb_ext.errors import InspectError
from gdb_ext.heap.access import access_of
from gdb_ext.heap.remote_engine import engine_for_gdb
from gdb_ext.languages import declaration_named
from gdb_ext.model.heap_report import Retention
from gdb_ext.model.values import Value
from gdb_ext.render import heap as render
from gdb_ext.targets.heap_copy import from_memory
from gdb_ext.targets.heap_survey import HeapSurvey, survey

_ROWS = 10


@contextlib.contextmanager
def _surveyed(
    extension: Extension, language: str, wanted: Value | None = None
) -> Iterator[HeapSurvey]:
    session = extension.session
    access = access_of(session.runtime(language))
    if gdb.selected_thread() is None:
        raise InspectError("There is no process or core.")
    if any(thread.is_running() for thread in gdb.selected_inferior().threads()):
        raise InspectError("Every thread must be stopped; use `interrupt -a`.")
    with contextlib.closing(engine_for_gdb(say)) as engine:
        threads = os_threads_of(session, extension.parked)
        take = partial(
            from_memory, engine, session.program, access, read_memory(), writable_regions(), threads
        )
        # Progress comes from another thread, which may not call gdb.
        yield survey(
            engine, access, take, lambda text: os.write(2, f"fun-gdb: {text}\n".encode()), wanted
        )


def run_heap(extension: Extension, language: str, argument: str) -> None:
    with _surveyed(extension, language) as heap_survey:
        command = f"{declaration_named(language).prefix} allocations"
        analysis, report = heap_survey.analysis, heap_survey.report(bool(argument), command)
        if argument:
            lines = render.holder_lines(analysis.holders_of(argument), analysis.live)
        else:
            lines = render.report_lines(report, _ROWS)
        extension.session.console.write(lines)
    for problem in report.problems:
        say(problem)


def _retention(extension: Extension, language: str, argument: str) -> Retention:
    if not argument:
        raise InspectError("Argument required: an address, a variable or a top-level name.")
    value = ExpressionEvaluator(extension.session, language, read_memory()).evaluate(argument)
    with _surveyed(extension, language, value) as (analysis, _, _, problems):
        retention = analysis.retention(analysis.heap.address_of(value))
    for problem in problems:
        say(problem)
    if retention is None:
        raise InspectError(
            "That value is a constant of the program's, and takes no room in the heap."
        )
    return retention


def run_size(extension: Extension, language: str, argument: str) -> None:
    extension.session.console.write(render.size_lines(_retention(extension, language, argument)))


def run_retainers(extension: Extension, language: str, argument: str) -> None:
    retention = _retention(extension, language, argument)
    extension.session.console.write(render.retainer_lines(retention))
