"""`fun-inspect heap`: what fills a heap, and who holds it."""

from __future__ import annotations

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from gdb_ext.cli.main import say
from gdb_ext.cli.target_options import add_target_arguments, open_core, whole_number
from gdb_ext.errors import InspectError
from gdb_ext.heap.access import HeapAccess, access_of
from gdb_ext.heap.engines import Engine, local_engine
from gdb_ext.heap.reporting import flame_tree, with_growth
from gdb_ext.languages import languages_in
from gdb_ext.model.heap_report import ObjectKind, amount
from gdb_ext.model.image import Program
from gdb_ext.render import heap as render
from gdb_ext.render.flame_graph import draw
from gdb_ext.render.progress import announced
from gdb_ext.targets import heap_copy
from gdb_ext.targets.heap_survey import HeapSurvey, survey
from gdb_ext.targets.live import LiveProcess

_HUES = dict(zip((kind.value for kind in ObjectKind), (28, 205, 120, 275), strict=True))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] (-p PID | BINARY CORE)"
    add_target_arguments(parser)
    add = parser.add_argument
    add("--census", action="store_true", help="only count the objects, which is quicker")
    add("--retainers", metavar="NAME", help="say who holds one row of the census")
    add("--baseline", metavar="FILE.json", help="say what has grown since an earlier --json")
    add("--json", action="store_true", help="write JSON, with every row")
    add("--svg", metavar="FILE", help="also write the retained sizes as a flame graph")
    add("--top", type=whole_number(1, 10**9), default=10, metavar="N", help="rows to show (10)")


def run(arguments: argparse.Namespace) -> int:
    path = arguments.baseline
    baseline = render.read_baseline(Path(path).read_bytes(), path) if path else None
    heap = _survey(arguments, local_engine(say))
    analysis = heap.analysis
    with announced("finding who holds it", say):
        command = f"fun-inspect allocations -p {arguments.pid or 'PID'}"
        report = heap.report(arguments.census or bool(arguments.retainers), command)
        if arguments.retainers:
            report = report._replace(holders=analysis.holders_of(arguments.retainers))
    grown = render.growth(report, baseline) if baseline else None
    if grown:
        report = with_growth(report, render.growth_by_path(report, grown))
    if arguments.json:
        print(json.dumps({**render.as_json(report), "growth": grown}))
    elif arguments.retainers:
        print(*render.holder_lines(report.holders, report.live_bytes), sep="\n")
    else:
        lines = render.report_lines(report, arguments.top, not arguments.census)
        growth = render.growth_lines(grown, arguments.top) if grown else ()
        print(*growth, *lines, sep="\n")
    if arguments.svg:
        picture = draw(flame_tree(analysis), "Retained sizes", _HUES, amount)
        Path(arguments.svg).write_text(picture, "utf-8")
    sys.stdout.flush()
    for problem in report.problems:
        say(problem)
    return 1 if report.problems else 0


def _access(program: Program) -> HeapAccess:
    for language in languages_in(program):
        return access_of(language.runtime(program, lambda error: say(str(error))))
    raise InspectError("that program was not built by a supported compiler")


def _survey(arguments: argparse.Namespace, engine: Engine) -> HeapSurvey:
    core = open_core(arguments)
    if core is None:
        process = LiveProcess(arguments.pid, say)
        access = _access(process.program())
        return survey(engine, access, partial(heap_copy.from_process, engine, process, access), say)
    access = _access(core.program)
    take = partial(
        heap_copy.from_memory,
        engine,
        core.program,
        access,
        core.memory(),
        core.writable,
        core.threads,
    )
    heap = survey(engine, access, take, say)
    return heap._replace(problems=[*core.problems, *heap.problems])
