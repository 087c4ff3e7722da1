"""Builds the workload and its traced copy, debugs the first, and judges what gdb showed."""

import functools
import json
import re

from tests.history.accuracy import events, judge
from tests.support.building import BUILDS, PROGRAMS, ROOT, build, ghc_command, locked, run
from tests.support.debugging import debug

SOURCES = PROGRAMS / "workload"
TEMPLATE = (SOURCES / "Main.hs.in").read_text()
FUNCTIONS = sorted(set(re.findall(r'«(?:call|value) "([\w.]+)"', TEMPLATE)))
LINES = [
    number
    for number, line in enumerate(TEMPLATE.splitlines(), start=1)
    if re.search(r"«(?:at|step) ", line)
]
RUNTIME_FLAGS = "-N2 -A8k -C0"
EVENTS_OF_A_TASK = 4000  # More than the ring needs, on average.


def built_program(series, is_traced):
    sources = BUILDS / "sources" / ("workload-traced" if is_traced else "workload")
    with locked(sources):
        sources.mkdir(exist_ok=True)
        (sources / "Main.hs").write_text(re.sub("«(.*?)»", r"\1" if is_traced else "", TEMPLATE))
        if is_traced:
            (sources / "Log.hs").write_text((SOURCES / "Log.hs").read_text())
        return build(sources, ghc_command(sources, series, "-O0 -threaded", not is_traced))


@functools.lru_cache(maxsize=1)
def true_events(seed, tasks):
    return events.from_log(run([built_program("9.6", True).binary, str(seed), str(tasks)]))


def _observe(task, series, seed, tasks, collector, folder):
    built = built_program(series, False)
    plan = {
        "arguments": f"{seed} {tasks} +RTS {RUNTIME_FLAGS} {collector}",
        "length": tasks * EVENTS_OF_A_TASK,
        "functions": [f"Main.{name}" for name in FUNCTIONS],
        "lines": LINES,
        "task": built.at("task"),
        "end": built.at("finished"),
        "gap": 12,
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    for name in ("observed.json", "trace"):
        (folder / name).unlink(missing_ok=True)
    driver = f"source {ROOT / 'tests/drivers/recalling.py'}"
    outputs = debug(built, driver, f"python {task}({str(folder)!r})")
    assert (folder / "observed.json").exists(), outputs
    return json.loads((folder / "observed.json").read_text())


def judge_whole_history(series, seed, tasks, collector, folder):
    """Judge a record that is long enough for all that the workers did."""
    histories = _observe("recall_everything", series, seed, tasks, collector, folder)
    verdict = judge.Verdict()
    for history, truth in zip(histories, true_events(seed, tasks), strict=True):
        verdict.counts["changes of capability", "seen"] += history["migrations"]
        verdict.note("whole records", "same" if history["is_complete"] else "wrong", "it is cut")
        shown = events.from_history(history["rows"], FUNCTIONS, LINES)
        verdict.add(judge.compare("whole history", shown, truth, 0, is_finished=True))
    return verdict


def judge_stops_and_trace(series, seed, tasks, collector, folder):
    """Judge the default record of every worker at random stops, and a trace of the same run."""
    histories = _observe("recall_at_random", series, seed, tasks, collector, folder)
    verdict, truths = judge.Verdict(), true_events(seed, tasks)
    for history in histories:
        rows = history["rows"]
        if rows[-1]["back"] == 0 and not history["is_stopped"]:
            rows.pop()  # It says where the thread is, and is no event.
        shown = events.from_history(rows, FUNCTIONS, LINES)
        if history["is_stopped"]:
            answer = "same" if rows[-1]["line"] == history["line"] else "wrong"
            verdict.note("records that end at the stop", answer, rows[-1], history["line"])
        elif shown:
            shown.pop()  # A call may have yet to choose its equation.
        verdict.add(judge.compare_anywhere("default history", shown, truths[history["worker"]]))
    workers = events.workers_in((folder / "printed").read_text())
    traces = events.from_trace((folder / "trace").read_text(), workers)
    for shown, truth in zip(traces, truths, strict=True):
        calls = [event for event in truth if event.name]
        verdict.add(judge.compare("trace", shown, calls, 0, is_finished=True))
    return verdict
