"""`fun-inspect stacks`: every thread's stack, and why they wait, from a process or a core."""

from __future__ import annotations

import argparse
import gc
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, islice, repeat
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
from gdb_ext.model.thread_filter import ThreadFilter, states_named
from gdb_ext.model.thread_progress import Marks, Progress, marks_of, progress_between
from gdb_ext.model.threads import (
    Cause,
    Signal,
    Stall,
    Surroundings,
    ThreadAccess,
    ThreadInfo,
    ThreadList,
    ThreadState,
    rechecked,
    settled,
)
from gdb_ext.model.trace import NO_LIMIT, Trace, Tracer
from gdb_ext.render.backtrace import frame_text
from gdb_ext.render.folding import repeats
from gdb_ext.render.many_traces import ManyTraces
from gdb_ext.render.style import DEFAULT_CODES, PLAIN, Style
from gdb_ext.render.threads import cause_lines, grouped, heading, origin_line, progress_lines
from gdb_ext.targets.brief_pause import BriefPause
from gdb_ext.targets.core import Core
from gdb_ext.targets.live import LiveProcess, PausedProcess
from gdb_ext.targets.pausing.stop_guard import stop_guard
from gdb_ext.targets.sandbox.stalls import lasts_in_copy, lasts_in_process
from gdb_ext.targets.surroundings import surroundings_of

_FRAMES_FOR_IDLENESS = 64  # These innermost frames tell whether an OS thread is idle.
_FRAMES_AT_ONCE = 4096  # The JSON of a deep stack is written in pieces of this many frames.
_PARAGRAPHS_AT_ONCE = 64
_STACKS_KEPT, _FRAMES_KEPT = 1 << 10, 1 << 14  # As JSON.
_BETWEEN_LOOKS, _MAX_LOOKS = 0.01, 40
_MOST_PAUSED = 3.0  # Seconds in all, after which no further look is taken.
_LONGEST_INTERVAL = 86_400
_STOPPED = "the process is stopped by a signal, so no thread runs; `kill -CONT {}` resumes it."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "fun-inspect stacks [OPTION]... (-p PID | [--sysroot DIR] BINARY CORE)"
    add_target_arguments(parser)
    parser.add_argument("--all", action="store_true", help="show the runtime's idle threads too")
    parser.add_argument(
        "--json", action="store_true", help="write JSON, with an entry for each thread"
    )
    parser.add_argument("--label", default="", metavar="TEXT", help="only threads with this label")
    parser.add_argument("--state", metavar="STATE,...", help="only threads in one of these states")
    parser.add_argument(
        "--function", default="", metavar="TEXT", help="only threads with a frame of this function"
    )
    parser.add_argument("--origin", action="store_true", help="say where each thread was forked")
    parser.add_argument(
        "--progress",
        type=float,
        metavar="SECONDS",
        help="look again after so long, and say which threads have run",
    )


class Wishes(NamedTuple):
    """What a report is to hold. Each takes time while the process is paused."""

    members: bool = False  # Only JSON needs an entry for each thread.
    origins: bool = False
    progress: float | None = None  # The seconds until the second look.
    only: ThreadFilter = ThreadFilter()


class _Group(NamedTuple):
    """Threads with one stack."""

    heading: str
    trace: Trace
    members: list[dict[str, Any]]  # The JSON fields of each thread, apart from its frames.
    idle: int = 0  # The number of threads, if they are the runtime's and have nothing to do.
    notes: Sequence[str] = ()


class StackReport:
    """Reads what a report needs from memory. Frames are named later, from the files alone."""

    def __init__(self, program: Program, wishes: Wishes) -> None:
        self.wishes = wishes
        self.progress: dict[int, Progress] | None = None
        self.looks = 1
        self._marks: Marks = {}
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
        """Add the threads of each language's scheduler, and then the OS threads."""
        for language, runtime in self._runtimes.items():
            if runtime.threads:
                try:
                    threads = runtime.threads.read(memory, os_threads, around)
                    self._add_threads(language, runtime.threads, threads)
                except InspectError as error:
                    self.problems.append(str(error))
        if not any(self.wishes.only):
            self._add_os_threads(memory, os_threads, around.signal)

    def read_again(
        self, memory: Memory, os_threads: Mapping[int, Registers], around: Surroundings
    ) -> tuple[list[Cause], Marks]:
        """Return the causes as a later look leaves them, and the marks of the threads' progress."""
        causes, marks = self.causes or [], {}
        for runtime in self._runtimes.values():
            if runtime.threads:
                threads = runtime.threads.read(memory, os_threads, around)
                causes = rechecked(causes, threads)
                if self.wishes.progress is not None:
                    marks.update(marks_of(threads.all))
        return causes, marks

    def note_progress(self, later: Marks) -> None:
        progress = progress_between(self._marks, later)
        self.progress = {thread: progress[thread] for thread in self._marks}

    def _add_os_threads(
        self, memory: Memory, os_threads: Mapping[int, Registers], fatal: Signal | None
    ) -> None:
        tracer = Tracer(self.program, list(self._runtimes.values()), memory)
        by_stack: dict[Hashable, tuple[Trace, list[int]]] = {}
        for os_thread, registers in sorted(os_threads.items()):
            trace = Trace()
            tracer.extend(trace, registers, interrupted=True)
            _, ids = by_stack.setdefault(trace.key(), (trace, []))
            ids.append(os_thread)
        schedulers = [runtime.threads for runtime in self._runtimes.values() if runtime.threads]
        for trace, ids in by_stack.values():
            is_idle = self._idle_os_threads.issuperset(ids) or any(
                scheduler.is_idle(trace.sites[:_FRAMES_FOR_IDLENESS]) for scheduler in schedulers
            )
            title = f"OS thread {','.join(map(str, ids))}"
            if fatal and fatal.os_thread in ids and fatal.sender is None:
                is_idle = False
                title += f", which got {signal.Signals(fatal.number).name}"
            members = [{"os_thread": os_thread} for os_thread in ids]
            self.groups.append(_Group(title, trace, members, len(ids) if is_idle else 0))

    def _add_threads(self, language: str, access: ThreadAccess, threads: ThreadList) -> None:
        wishes = self.wishes
        chosen = wishes.only.chosen(self.program, threads.all)
        if wishes.progress is not None:
            self._marks.update(marks_of(thread for thread in chosen if not thread.is_helper))
        for group in grouped(chosen, NO_LIMIT):
            members = [_fields(thread) for thread in group] if wishes.members else []
            notes = origin_line(group[0]) if wishes.origins else []
            if wishes.origins:
                for member in members:
                    member["origin"] = notes[0].strip() if notes else None
            title = f"{language} thread {heading(group)}"
            is_idle = group[0].is_helper and all(
                thread.is_helper and thread.state is not ThreadState.RUNNING for thread in group
            )
            if is_idle:
                self._idle_os_threads.update(
                    thread.running.os_thread for thread in group if thread.running
                )
            trace = group[0].representative.trace()
            self.groups.append(_Group(title, trace, members, len(group) if is_idle else 0, notes))
        self.causes = access.explain(threads)
        if any(wishes.only):
            ids = {thread.id for thread in chosen}
            self.causes = [
                cause for cause in self.causes if cause.is_problem or ids & set(cause.threads)
            ] or None
        self.problems += threads.problems

    def settle(self, lasts: Callable[[Stall], bool | None]) -> None:
        """Decide the open questions among the causes, by whether each stall lasts."""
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
    states = states_named(arguments.state) if arguments.state is not None else frozenset()
    only = ThreadFilter(arguments.label, states, arguments.function)
    wishes = Wishes(arguments.json, arguments.origin, arguments.progress, only)
    if wishes.progress is not None and not 0 <= wishes.progress <= _LONGEST_INTERVAL:
        raise InspectError(f"--progress takes from 0 to {_LONGEST_INTERVAL:,} seconds")
    core = open_core(arguments)
    if core and wishes.progress is not None:
        raise InspectError("--progress needs a process, as a core gives only one look")
    gc.disable()  # Python's collector would only lengthen the pause.
    report = _from_core(core, wishes) if core else _from_process(arguments.pid, wishes)
    if arguments.json:
        sys.stdout.writelines(as_json(report))
    else:
        is_coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        style = Style(DEFAULT_CODES) if is_coloured else PLAIN
        paragraphs = as_text(report, style, arguments.all)
        while some := list(islice(paragraphs, _PARAGRAPHS_AT_ONCE)):
            print("\n".join(some))
    gc.freeze()  # Or Python would collect all those threads as it exits.
    problems = [
        *report.problems,
        *(problem for group in report.groups for problem in group.trace.problems),
    ]
    if problems:
        sys.stdout.flush()
        more = f" (and {len(problems) - 1} more problems)" if len(problems) > 1 else ""
        say(problems[0] + more)
    return 1 if report.problems else 0


def _from_core(core: Core, wishes: Wishes) -> StackReport:
    report = StackReport(core.program, wishes)
    report.problems += core.problems
    report.read(core.memory(), core.threads, Surroundings(core.signal))
    report.settle(
        lambda stall: lasts_in_copy(
            core.program.arch, core.memory(), core.all_registers(stall.os_thread), stall
        )
    )
    return report


def _from_process(pid: int, wishes: Wishes) -> StackReport:
    process = LiveProcess(pid, say)
    program = process.program()
    # The first report is made before the pause, as that imports code. A retry needs a fresh one.
    reports = [StackReport(program, wishes)]

    def read(memory: Memory, paused: PausedProcess) -> tuple[StackReport, PausedProcess]:
        report = reports.pop() if reports else StackReport(program, wishes)
        report.read(memory, paused.registers, surroundings_of(process.pid))
        return report, paused

    pause = BriefPause(process, program)
    with stop_guard():
        report, paused = pause.read(read)
    report.paused_seconds = pause.seconds
    report.problems += paused.problems
    if paused.was_stopped:  # A stopped process's threads are not to blame for not pausing.
        report.settle(lambda stall: False)
        stopped = Cause(_STOPPED.format(process.pid), (), is_problem=True)
        report.causes = [stopped, *(report.causes or ())]
    else:
        report.settle(partial(lasts_in_process, process))
        _recheck(process, report)
    if wishes.progress is not None:
        time.sleep(wishes.progress)
        report.note_progress(_look_again(process, report))
    return report


def _recheck(process: LiveProcess, report: StackReport) -> None:
    """Look again for as long as some cause asks for that, unless the pauses grow long."""
    while any(cause.recheck for cause in report.causes or ()) and report.looks < _MAX_LOOKS:
        if report.looks > 1 and (report.paused_seconds or 0) > _MOST_PAUSED:
            return
        time.sleep(_BETWEEN_LOOKS)
        try:
            _look_again(process, report)
        except InspectError:  # The process has ended, so it was not stuck.
            report.causes = [cause for cause in report.causes or () if not cause.recheck]


def _look_again(process: LiveProcess, report: StackReport) -> Marks:
    pause = BriefPause(process, report.program)
    with stop_guard():
        causes, marks = pause.read(
            lambda memory, paused: report.read_again(memory, paused.registers, Surroundings())
        )
    if report.causes is not None:
        report.causes = sorted(causes, key=lambda cause: not cause.is_problem)
    report.paused_seconds = (report.paused_seconds or 0) + pause.seconds
    report.looks += 1
    return marks


def as_text(report: StackReport, style: Style, shows_idle: bool) -> Iterator[str]:
    """Yield the report in paragraphs: the causes of a hang, and then each group of threads."""

    @cache
    def lines_of(site: Site) -> list[str]:
        first, *callers = (frame_text(function, style) for function in report.describe(site))
        return [first, *(f"    inlined into {caller}" for caller in callers)]

    if report.causes is not None and (lines := cause_lines(report.causes, not report.problems)):
        yield from (*lines, "")
    if report.progress is not None:
        yield f"The threads, {report.wishes.progress:g} s later:"
        yield from (*progress_lines(report.progress), "")
    if any(report.wishes.only) and not report.groups:
        yield from ("No thread matches.", "")
    shown = [group for group in report.groups if shows_idle or not group.idle]
    texts = ManyTraces(lines_of, style).texts([group.trace for group in shown])
    for group, text in zip(shown, texts, strict=True):
        yield "\n".join([group.heading, *group.notes]) + text + "\n"
    if not shows_idle and (count := sum(group.idle for group in report.groups)):
        yield f"Idle threads of the runtime, which --all shows: {count:,}."
    if report.paused_seconds is not None:
        looks = f", over {report.looks} looks" if report.looks > 1 else ""
        yield f"The process was paused for {report.paused_seconds * 1000:.0f} ms{looks}."


def as_json(report: StackReport) -> Iterator[str]:
    """Yield the pieces of one line of JSON."""
    entries = [(member, group.trace) for group in report.groups for member in group.members]
    threads = [(member, trace) for member, trace in entries if "id" in member]
    threads.sort(key=lambda entry: entry[0]["id"])
    if report.progress is not None:
        for member, _ in threads:
            member["progress"] = report.progress.get(member["id"], Progress.UNKNOWN).value
    os_threads = [(member, trace) for member, trace in entries if "id" not in member]
    yield '{"threads": ['
    yield from _json_threads(report, threads)
    yield '], "os_threads": ['
    yield from _json_threads(report, os_threads)
    findings = [
        {
            "text": cause.text,
            "threads": cause.threads,
            "is_inferred": cause.is_inferred,
            "is_problem": cause.is_problem,
            "cure": cause.cure or None,
        }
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
    @cache
    def functions_at(site: Site) -> list[str]:
        return [_without_brackets(_json_function(function)) for function in report.describe(site)]

    @lru_cache(_FRAMES_KEPT)
    def frame_at(number: int, site: Site, times: int) -> str:
        functions = functions_at(site)
        return ", ".join(f'{{"level": {number}, {text}, "times": {times}}}' for text in functions)

    def runs_of(sites: Sequence[Site]) -> Iterator[Iterator[str]]:
        for first, after, cycle in repeats(sites):
            yield map(frame_at, range(first, after), sites[first:after], repeat(1))
            if cycle:
                end = after + cycle.length
                yield map(frame_at, range(after, end), sites[after:end], repeat(cycle.times))

    def pieces_of(trace: Trace) -> Iterator[str]:
        frames, comma = filter(None, chain.from_iterable(runs_of(trace.sites))), ""
        while piece := list(islice(frames, _FRAMES_AT_ONCE)):
            yield comma + ", ".join(piece)
            comma = ", "

    # Many threads may share a stack.
    whole = lru_cache(_STACKS_KEPT)(lambda trace: "".join(pieces_of(trace)))
    for number, (member, trace) in enumerate(entries):
        comma = ", " if number else ""
        yield comma + "{" + _without_brackets(member) + ', "frames": ['
        yield from [whole(trace)] if len(trace.sites) <= _FRAMES_AT_ONCE else pieces_of(trace)
        yield f'], "problems": {json.dumps(trace.problems) if trace.problems else "[]"}}}'


def _json_function(function: Description) -> dict[str, Any]:
    name, location, _, inferred, note = function
    return {
        "name": name,
        "file": location.file.path if location else None,
        "line": location.line if location else None,
        "inferred_from": inferred or None,
        "note": note or None,
    }
