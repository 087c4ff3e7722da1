"""Sourced into gdb: runs the workload, and writes out the history of its threads.

It reads the tree that `hs history` prints, as the text shows a loop's rounds side by side.
"""

import gc
import json
import random
import re
from functools import cache
from itertools import groupby
from pathlib import Path

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.history.describing import describer_for
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.haskell.rts import events
from gdb_ext.model.values import Limits


def say(command):
    return gdb.execute(command, to_string=True)


@cache
def extension():
    gc.unfreeze()  # Python does not list frozen objects.
    return next(found for found in gc.get_objects() if isinstance(found, Extension))


def rows_of(history):
    describer = describer_for(extension().session, Limits(elements=60, depth=8))
    line_at = cache(lambda address: describer.location(address).line)
    pending = [(0, entry) for entry in reversed(history.entries)]
    while pending:
        depth, entry = pending.pop()
        pending += [(depth + 1, child) for child in reversed(entry.children)]
        row = {"depth": depth, "line": line_at(entry.address), "back": entry.steps_back}
        if entry.call:
            name, note, arguments, _ = entry.call()
            row |= {"name": name, "note": "operand" if entry.site.is_anonymous else note}
            row["arguments"] = [describer.value(value) for _, value in arguments]
        if entry.outcome:
            value, is_raised = entry.outcome()
            row["outcome"] = ["raise" if is_raised else "return", describer.value(value)]
        yield row


def migrations_of(thread):
    """How often two successive events of a thread are in the rings of different capabilities."""
    program, memory = extension().session.program, read_memory()
    first = events.recorders(program, memory)[0]
    own = events.thread_events(program, memory, thread)[0]
    return sum(1 for _ in groupby(first.first <= event.slot < first.end for event in own)) - 1


def histories(folder):
    """The history of each worker that has one, by its position among them."""
    stopped = int(re.search(r"thread (\d+)", say("hs history"))[1])
    workers = map(int, re.findall(r"ThreadId (\d+)", (folder / "printed").read_text()))
    for worker, thread in enumerate(workers):
        say(f"hs thread {thread}")
        try:
            say("hs history")
        except gdb.error as error:
            if "has nothing of thread" in str(error):
                continue
            raise
        history = extension().past("Haskell").travel.history()
        yield {
            "worker": worker,
            "is_complete": history.is_complete,
            "is_stopped": thread == stopped,
            "migrations": migrations_of(thread),
            "rows": list(rows_of(history)),
        }


def start(plan, folder):
    end = gdb.Breakpoint(plan["end"])
    say("tbreak Main.main")
    say(f"run {plan['arguments']} > {folder}/printed")
    return end


def recall_everything(folder):
    folder = Path(folder)
    plan = json.loads((folder / "plan.json").read_text())
    say(f"set hs history-length {plan['length']}")
    start(plan, folder)
    say("continue")
    (folder / "observed.json").write_text(json.dumps(list(histories(folder))))


def recall_at_random(folder):
    """Stop at lines that are drawn at random, with a trace under way."""
    folder = Path(folder)
    plan = json.loads((folder / "plan.json").read_text())
    chance, found = random.Random(plan["arguments"]), []
    say(f"hs trace -file {folder}/trace {' '.join(plan['functions'])}")
    end = start(plan, folder)
    while not end.hit_count:
        gdb.Breakpoint(plan["task"], temporary=True).ignore_count = chance.randrange(plan["gap"])
        say("continue")
        if not end.hit_count:
            lines = chance.sample(plan["lines"], 4)
            points = {line: gdb.Breakpoint(f"Main.hs:{line}") for line in lines}
            say("continue")
            for line, point in points.items():
                if point.hit_count:
                    found += [{**history, "line": line} for history in histories(folder)]
                point.delete()
    (folder / "observed.json").write_text(json.dumps(found))
