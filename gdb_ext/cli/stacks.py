"""`fun-inspect stacks`: every thread's stack, and why they wait, from a process or a core."""

from __future__ import annotations

import argparse
import gc
import json
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.cli.messages import say
from gdb_ext.cli.target_options import add_target_arguments, open_core
from gdb_ext.errors import InspectError
from gdb_ext.languages import languages_in
from gdb_ext.model.describe import Description, describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Cause, ThreadAccess, ThreadInfo
from gdb_ext.model.trace import NO_LIMIT, Trace, Tracer
from gdb_ext.render.backtrace import frame_text, problem_lines, trace_lines
from gdb_ext.render.folding import fold
from gdb_ext.render.style import DEFAULT_CODES, PLAIN, Style
from gdb_ext.render.threads import cause_lines, grouped, heading
from gdb_ext.targets.brief_pause import BriefPause
from gdb_ext.targets.core import Core
from gdb_ext.targets.live import LiveProcess


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "fun-inspect stacks [--json] (-p PID | BINARY CORE)"
    add_target_arguments(parser)
    parser.add_argument(
        "--json", action="store_true", help="write JSON, with an entry for each thread"
    )


class _Group(NamedTuple):
    """Threads with one stack."""

    heading: str
    trace: Trace
    members: list[dict[str, Any]]


class StackReport:
    """Reads what a report needs from memory. Frames are named later, from the files alone."""

    def __init__(self, program: Program, lists_members: bool) -> None:
        self._lists_members = lists_members
        self.program = program
        self.groups: list[_Group] = []
        self.causes: list[Cause] | None = None
        self.problems: list[str] = []
        self.paused_seconds: float | None = None
        self._runtimes = {
            language.name: language.runtime(program, lambda error: self.problems.append(str(error)))
            for language in languages_in(program)
        }
        if not self._runtimes:
            raise InspectError("that program was not built by a supported compiler")
        self._descriptions: dict[Site, list[Description]] = {}

    def read(self, memory: Memory, os_threads: Mapping[int, Registers]) -> None:
        for language, runtime in self._runtimes.items():
            if runtime.threads:
                try:
                    self._read_threads(language, runtime.threads, memory, os_threads)
                except InspectError as error:
                    self.problems.append(str(error))
        tracer = Tracer(self.program, list(self._runtimes.values()), memory)
        alike: dict[tuple[Site, ...], _Group] = {}
        for os_thread, registers in sorted(os_threads.items()):
            trace = Trace()
            tracer.extend(trace, registers, interrupted=True)
            alike.setdefault(tuple(trace.sites), _Group("", trace, [])).members.append(
                {"os_thread": os_thread}
            )
        for group in alike.values():
            ids = ",".join(str(member["os_thread"]) for member in group.members)
            self.groups.append(group._replace(heading=f"OS thread {ids}"))

    def _read_threads(
        self,
        language: str,
        access: ThreadAccess,
        memory: Memory,
        os_threads: Mapping[int, Registers],
    ) -> None:
        threads = access.read(memory, os_threads)
        for group in grouped(threads.all, NO_LIMIT):
            members = [_fields(thread) for thread in group] if self._lists_members else []
            title = f"{language} thread {heading(group)}"
            self.groups.append(_Group(title, group[0].representative.trace(), members))
        self.causes = access.explain(threads)
        self.problems += threads.problems

    def describe(self, site: Site) -> list[Description]:
        if site not in self._descriptions:
            self._descriptions[site] = describe(self.program, site)
        return self._descriptions[site]


def _fields(thread: ThreadInfo) -> dict[str, Any]:
    return {
        "id": thread.id,
        "label": thread.label or None,
        "state": thread.state.value,
        "activity": thread.activity,
        "capability": thread.capability if thread.running else None,
        "os_thread": thread.running.os_thread if thread.running else None,
        "is_main": thread.is_main,
        "is_runtime": thread.is_helper,
    }


def run(arguments: argparse.Namespace) -> int:
    core = open_core(arguments)
    gc.disable()  # Python's collector would only lengthen the pause.
    report = (
        _from_core(core, arguments.json) if core else _from_process(arguments.pid, arguments.json)
    )
    if arguments.json:
        print(json.dumps(as_json(report)))
    else:
        is_coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        for text in as_text(report, Style(DEFAULT_CODES) if is_coloured else PLAIN):
            print(text)
    gc.freeze()  # Or Python would collect all those threads as it exits.
    problems = [
        *report.problems,
        *(problem for group in report.groups for problem in group.trace.problems),
    ]
    if problems:
        sys.stdout.flush()
        say(
            problems[0] + (f" (and {len(problems) - 1} more problems)" if len(problems) > 1 else "")
        )
    return 1 if report.problems else 0


def _from_core(core: Core, lists_members: bool) -> StackReport:
    report = StackReport(core.program, lists_members)
    report.problems += core.problems
    report.read(core.memory(), core.threads)
    return report


def _from_process(pid: int, lists_members: bool) -> StackReport:
    process = LiveProcess(pid, say)
    report = StackReport(process.program(), lists_members)
    with BriefPause(process, report.program) as pause:
        report.read(pause.memory, pause.threads)
    report.paused_seconds = pause.seconds
    report.problems += [
        f"OS thread {thread} is in uninterruptible sleep" for thread in process.unstopped
    ]
    return report


def as_text(report: StackReport, style: Style) -> Iterator[str]:
    @cache
    def lines_of(site: Site) -> list[str]:
        first, *hosts = (frame_text(each, style) for each in report.describe(site))
        return [first, *(f"    inlined into {host}" for host in hosts)]

    for heading_line, trace, _ in report.groups:
        render = partial(lambda sites, number: lines_of(sites[number]), trace.sites)
        yield "\n  ".join([heading_line, *trace_lines(trace, render, style), *problem_lines(trace)])
        yield ""
    if report.causes is not None:
        yield from cause_lines(report.causes, not report.problems)
    if report.paused_seconds is not None:
        yield f"The process was paused for {report.paused_seconds * 1000:.0f} ms."


def as_json(report: StackReport) -> dict[str, Any]:
    threads: list[dict[str, Any]] = []
    for group in report.groups:
        frames = list(_json_frames(report, group.trace))
        threads += [
            {**member, "frames": frames, "problems": group.trace.problems}
            for member in group.members
        ]
    return {
        "threads": sorted((each for each in threads if "id" in each), key=lambda each: each["id"]),
        "os_threads": [each for each in threads if "id" not in each],
        "findings": [cause._asdict() for cause in report.causes or ()],
        "problems": report.problems,
        "paused_seconds": report.paused_seconds,
    }


def _json_frames(report: StackReport, trace: Trace) -> Iterator[dict[str, Any]]:
    for each in fold(trace.sites):
        for number in range(each.start, each.start + each.length):
            for name, location, _, inferred in report.describe(trace.sites[number]):
                yield {
                    "level": number,
                    "name": name,
                    "file": location.file.path if location else None,
                    "line": location.line if location else None,
                    "inferred_from": inferred or None,
                    "times": each.times,
                }
