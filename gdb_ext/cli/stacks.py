"""`fun-inspect stacks`: every thread's stack, and why they wait, from a process or a core."""

from __future__ import annotations

import argparse
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.cli.main import say
from gdb_ext.cli.target_options import add_target_arguments, open_core
from gdb_ext.errors import InspectError
from gdb_ext.languages import languages_in
from gdb_ext.model.describe import Description, describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import (
    Cause,
    Stall,
    Surroundings,
    ThreadAccess,
    ThreadInfo,
    ThreadList,
    ThreadState,
    settled,
)
from gdb_ext.model.trace import NO_LIMIT, Trace, Tracer
from gdb_ext.render.backtrace import frame_text, problem_lines, trace_lines
from gdb_ext.render.folding import fold
from gdb_ext.render.style import DEFAULT_CODES, PLAIN, Style
from gdb_ext.render.threads import cause_lines, grouped, heading
from gdb_ext.targets.brief_pause import BriefPause
from gdb_ext.targets.core import Core
from gdb_ext.targets.live import Held, LiveProcess
from gdb_ext.targets.pausing.stop_guard import stop_guard
from gdb_ext.targets.sandbox.stalls import lasts_in_copy, lasts_in_process
from gdb_ext.targets.surroundings import surroundings_of

_FRAMES_FOR_IDLENESS = 64
_FRAMES_AT_ONCE = 4096  # Of JSON. A deep stack that does not fold is written in pieces.
_STOPPED = "the process is stopped by a signal, so no thread runs; `kill -CONT {}` resumes it."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "fun-inspect stacks [--json] [--all] (-p PID | [--sysroot DIR] BINARY CORE)"
    add_target_arguments(parser)
    parser.add_argument("--all", action="store_true", help="show the runtime's idle threads too")
    parser.add_argument(
        "--json", action="store_true", help="write JSON, with an entry for each thread"
    )


class _Group(NamedTuple):
    """Threads with one stack."""

    heading: str
    trace: Trace
    members: list[dict[str, Any]]
    idle: int = 0  # How many they are, if they are the runtime's and have nothing to do.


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
        for runtime in self._runtimes.values():
            if runtime.threads:
                runtime.threads.prepare()
        self._idle_os_threads: set[int] = set()
        self._descriptions: dict[Site, list[Description]] = {}

    def read(
        self, memory: Memory, os_threads: Mapping[int, Registers], around: Surroundings
    ) -> None:
        for language, runtime in self._runtimes.items():
            if runtime.threads:
                try:
                    self._add_threads(
                        language, runtime.threads, runtime.threads.read(memory, os_threads, around)
                    )
                except InspectError as error:
                    self.problems.append(str(error))
        tracer = Tracer(self.program, list(self._runtimes.values()), memory)
        alike: dict[Hashable, _Group] = {}
        for os_thread, registers in sorted(os_threads.items()):
            trace = Trace()
            tracer.extend(trace, registers, interrupted=True)
            alike.setdefault(trace.key(), _Group("", trace, [])).members.append(
                {"os_thread": os_thread}
            )
        schedulers = [each.threads for each in self._runtimes.values() if each.threads]
        for group in alike.values():
            ids = [member["os_thread"] for member in group.members]
            is_idle = self._idle_os_threads.issuperset(ids) or any(
                each.is_idle(group.trace.sites[:_FRAMES_FOR_IDLENESS]) for each in schedulers
            )
            title = f"OS thread {','.join(map(str, ids))}"
            if around.signal and around.signal.os_thread in ids and around.signal.sender is None:
                is_idle, title = (
                    False,
                    f"{title}, which got {signal.Signals(around.signal.number).name}",
                )
            self.groups.append(group._replace(heading=title, idle=len(ids) * is_idle))

    def _add_threads(self, language: str, access: ThreadAccess, threads: ThreadList) -> None:
        for group in grouped(threads.all, NO_LIMIT):
            members = [_fields(thread) for thread in group] if self._lists_members else []
            title = f"{language} thread {heading(group)}"
            is_idle = all(
                each.is_helper and each.state is not ThreadState.RUNNING for each in group
            )
            if is_idle:
                self._idle_os_threads.update(
                    each.running.os_thread for each in group if each.running
                )
            trace = group[0].representative.trace()
            self.groups.append(_Group(title, trace, members, len(group) * is_idle))
        self.causes = access.explain(threads)
        self.problems += threads.problems

    def settle(self, lasts: Callable[[Stall], bool | None]) -> None:
        if self.causes:
            self.causes = settled(self.causes, lasts)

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
        "mask": thread.mask.value if thread.mask else None,
        "wait": thread.wait._asdict(),
    }


def run(arguments: argparse.Namespace) -> int:
    core = open_core(arguments)
    gc.disable()  # Python's collector would only lengthen the pause.
    report = (
        _from_core(core, arguments.json) if core else _from_process(arguments.pid, arguments.json)
    )
    if arguments.json:
        sys.stdout.writelines(as_json(report))
    else:
        is_coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        style = Style(DEFAULT_CODES) if is_coloured else PLAIN
        print("\n".join(as_text(report, style, arguments.all)))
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
    report.read(core.memory(), core.threads, Surroundings(core.signal))
    report.settle(
        lambda stall: lasts_in_copy(core.memory(), core.all_registers(stall.os_thread), stall)
    )
    return report


def _from_process(pid: int, lists_members: bool) -> StackReport:
    process = LiveProcess(pid, say)
    program = process.program()
    # Runtimes are made and their code is loaded before the pause.
    reports = [StackReport(program, lists_members)]

    def read(memory: Memory, held: Held) -> tuple[StackReport, Held]:
        report = reports.pop() if reports else StackReport(program, lists_members)
        report.read(memory, held.registers, surroundings_of(process.pid))
        return report, held

    pause = BriefPause(process, program)
    with stop_guard():
        report, held = pause.read(read)
    report.paused_seconds = pause.seconds
    report.problems += held.problems
    if held.was_stopped:  # None of its threads is to blame for not pausing.
        report.settle(lambda stall: False)
        report.causes = [Cause(_STOPPED.format(process.pid), ()), *(report.causes or ())]
    else:
        report.settle(partial(lasts_in_process, process))
    return report


def as_text(report: StackReport, style: Style, shows_idle: bool) -> Iterator[str]:
    @cache
    def lines_of(site: Site) -> list[str]:
        first, *hosts = (frame_text(each, style) for each in report.describe(site))
        return [first, *(f"    inlined into {host}" for host in hosts)]

    if report.causes is not None and (lines := cause_lines(report.causes, not report.problems)):
        yield from (*lines, "")
    for heading_line, trace, _, idle in report.groups:
        if idle and not shows_idle:
            continue
        render = partial(lambda sites, number: lines_of(sites[number]), trace.sites)
        yield "\n  ".join([heading_line, *trace_lines(trace, render, style), *problem_lines(trace)])
        yield ""
    if not shows_idle and (count := sum(group.idle for group in report.groups)):
        yield f"Idle threads of the runtime, which --all shows: {count:,}."
    if report.paused_seconds is not None:
        yield f"The process was paused for {report.paused_seconds * 1000:.0f} ms."


def as_json(report: StackReport) -> Iterator[str]:
    """Yield the pieces of one line of JSON."""
    entries = [(member, group.trace) for group in report.groups for member in group.members]
    threads = sorted((entry for entry in entries if "id" in entry[0]), key=lambda it: it[0]["id"])
    yield '{"threads": ['
    yield from _json_threads(report, threads)
    yield '], "os_threads": ['
    yield from _json_threads(report, [entry for entry in entries if "id" not in entry[0]])
    findings = [
        {"text": cause.text, "threads": cause.threads, "is_inferred": cause.is_inferred}
        for cause in report.causes or ()
    ]
    rest = {
        "findings": findings,
        "problems": report.problems,
        "paused_seconds": report.paused_seconds,
    }
    yield f"], {_without_brackets(rest)}}}\n"


def _without_brackets(value: dict[str, Any] | list[dict[str, Any]]) -> str:
    return json.dumps(value)[1:-1]


def _json_threads(
    report: StackReport, entries: list[tuple[dict[str, Any], Trace]]
) -> Iterator[str]:
    def pieces_of(trace: Trace) -> Iterator[str]:
        frames, comma = _json_frames(report, trace), ""
        while piece := list(islice(frames, _FRAMES_AT_ONCE)):
            yield comma + _without_brackets(piece)
            comma = ", "

    whole = cache(lambda trace: list(pieces_of(trace)))  # Many threads may share a stack.
    for number, (member, trace) in enumerate(entries):
        yield f'{", " if number else ""}{{{_without_brackets(member)}, "frames": ['
        yield from whole(trace) if len(trace.sites) <= _FRAMES_AT_ONCE else pieces_of(trace)
        yield f'], "problems": {json.dumps(trace.problems)}}}'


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
