"""Reads a thread's events from the traced copy's log, from a history, and from a trace."""

import re
from collections import defaultdict
from dataclasses import dataclass

_TRACE_LINE = re.compile(r"\[(\d+)\] ( *)(?:\((\d+)\) )?(= )?Main\.([\w.]+)(.*)")
_BUILT = ("return", "<action>")  # The traced copy logs an action only when it runs.
_ARGUMENT = re.compile(r"(?:^|, )[\w']+=")


@dataclass(eq=False)
class Event:
    """A call, or else a line."""

    parent: "Event | None"  # The call that it is within.
    line: int | None  # For a call, that of the equation. A trace gives none.
    name: str = ""
    arguments: tuple = ()
    outcome: tuple | None = None  # "return", "raise" or "retry", and a text.
    is_older: bool = False  # Whether it began before the record does.
    end: int = 0  # In the truth, how many events the thread had had when it ended.

    def __str__(self):
        return f"{self.name or 'line'}:{self.line} {list(self.arguments)} {self.outcome or ''}"

    def callers(self):
        call = self.parent
        while call:
            yield call
            call = call.parent


def workers_in(printed):
    return re.findall(r"ThreadId (\d+)", printed.partition("\n")[0])


def from_log(printed):
    """The true events of each worker."""
    events, inside = defaultdict(list), defaultdict(lambda: None)
    for text in printed.splitlines()[1:]:
        thread, kind, *fields = text.removeprefix("ThreadId ").split("\t")
        call = inside[thread]
        if kind == "line":
            events[thread].append(Event(call, int(fields[0])))
        elif kind == "call":
            inside[thread] = Event(call, int(fields[0]), fields[1], tuple(fields[2:]))
            events[thread].append(inside[thread])
        else:
            call.outcome, call.end = (kind, fields[0]), len(events[thread])
            inside[thread] = call.parent
    return [events[thread] for thread in workers_in(printed)]


def from_history(rows, functions, lines):
    """The events of the functions and the lines that the traced copy logs.

    That copy cannot see lambdas and the thunks of operands, so their events go to their caller.
    """
    events, around = [], []  # For each depth, its row and the innermost call.
    is_older = True
    for row in rows:
        is_older = is_older and row["back"] is None and row["depth"] == len(around)
        del around[row["depth"] :]
        outer, call = around[-1] if around else ({}, None)
        name = row.get("name", "").removeprefix("Main.")
        outcome = tuple(row["outcome"]) if "outcome" in row else None
        is_call = name in functions and row["note"] not in ("lambda", "operand")
        if is_call and row["note"] == "continued" and call:
            is_call = all(other.name != name for other in (call, *call.callers()))
        if is_call and outcome != _BUILT:
            call = Event(call, row["line"], name, tuple(row["arguments"]), outcome, is_older)
            events.append(call)
        elif not (name or outcome) and row["line"] in lines:
            if not (outer.get("note") == "operand" and outer["line"] == row["line"]):
                events.append(Event(call, row["line"]))
        around.append((row, call))
    return events


def _split_ending(text):
    """Split what follows a function's name into its arguments and its outcome."""
    parts = re.fullmatch(r"(?: \((.*?)\))?(?: (=|raised) (.*))?", text)
    arguments = tuple(_ARGUMENT.split(parts[1] or "")[1:])
    return arguments, parts[2] and ("return" if parts[2] == "=" else "raise", parts[3])


def from_trace(text, workers):
    """The calls of each worker. A result is also that of the calls that led to it by tail calls."""
    calls, chains = defaultdict(list), defaultdict(list)
    for line in text.splitlines():
        thread, indent, number, is_tail, name, rest = _TRACE_LINE.fullmatch(line).groups()
        depth, (arguments, outcome) = int(number or len(indent) // 2), _split_ending(rest)
        open_chains = chains[thread]
        del open_chains[depth + 1 :]
        is_open = len(open_chains) > depth
        if is_open and outcome and not is_tail and open_chains[depth][-1].name == name:
            open_chains[depth][-1].arguments = arguments
        else:
            if is_open and not is_tail:
                open_chains.pop()
            call = Event(open_chains[-1][-1] if open_chains else None, None, name, arguments)
            calls[thread].append(call)
            if not (is_open and is_tail):
                open_chains.append([])
            open_chains[-1].append(call)
        if outcome:
            for call in open_chains.pop():
                call.outcome = outcome
    return [[call for call in calls[thread] if call.outcome != _BUILT] for thread in workers]
