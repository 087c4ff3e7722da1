"""Compares what gdb showed with what the traced program reported.

A stop is placed in the truth by the number of lines that the program had printed by then.
"""

import re
from collections import Counter
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple

# What must never happen. Every other count is of something that was left unknown, or was right.
WRONG = (
    "wrong name",
    "wrong value",
    "wrong variable",
    "wrong exception",
    "late breakpoint",
    "early breakpoint",
    "other line",
    "unmarked head",
    "late finish",
    "early finish",
)
# What a debug build must not leave out either.
MISSED = (
    "missing caller",
    "missing tail call",
    "only the head's line",
    "missed call",
    "repeated breakpoint",
    "lost argument",
    "unchecked value",
    "skipped statement",
    "refused finish",
    "inferred finish elsewhere",
    "finish within the function",
    "lost result",
    "missed line",
    "repeated line",
    "in scope, lost",
    "used on the line, lost",
    "still to be used, lost",
    "still to be used by a caller, lost",
)
_USERS = ("Main.", "Store.")
_MARKED = re.compile("uncertain|inferred")


class Event(NamedTuple):
    kind: str
    chain: list  # FILE:LINE of the event, and then of each call that led to it.
    values: list
    said: int  # The outputs before it.


def read_events(text):
    events, said = [], 0
    for line in text.splitlines():
        kind, chain, *values = line.split("\t")
        events.append(Event(kind, chain.replace("./", "").split(), values, said))
        said += kind == "say"
    return events


def agrees(shown, true):
    """Whether a value could be the true one, where each `<...>` stands for anything."""
    shown = re.sub(r"(?<=[\d'])#+", "", shown)
    while (simpler := re.sub(r"<[^<>]*>", "\0", shown)) != shown:
        shown = simpler
    if " : " in shown or "++" in shown:  # A list that is evaluated in part.
        shown = re.sub(r"(?:(?:'.'|-?\d+|\0) : )+\0|\"[^\"]*\" \+\+ \0", "\0", shown)
    # A newtype leaves nothing in the heap, and nor does the type of an empty list.
    pattern, true = (re.sub(r"Age |[()]", "", each).replace('""', "[]") for each in (shown, true))
    return re.fullmatch(".*".join(map(re.escape, pattern.split("\0"))), true) is not None


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


def _line_number(event):
    return int(event.chain[0].partition(":")[2])


def _has_thunk_on_top(shown, chain):
    """Only a debug build says which frames are thunks. A callee may be forcing its caller's."""
    return shown[0] in chain and is_subsequence(shown[1:], chain)


def _is_marked(function, trace):
    """Whether `hs bt` marks each of a function's frames."""
    lines = (line for line in trace.splitlines() if f" {function} at " in line)
    return all(line.endswith("]") for line in lines)


class Judge:
    def __init__(self, program, events, observed, is_debug_build):
        self.counts, self.faults = Counter(), []
        self.is_debug_build = is_debug_build
        self._lines, self._events = program.lines, events
        self._paths = sorted({line.function for line in program.lines.values()}, key=len)
        for stop in observed["writes"]:
            self._check_write(stop)
        self._check_calls(observed["calls"])
        for name, stops in observed["nexts"].items():
            self._check_walk(name, stops)
        for name, stops in observed["finishes"]:
            self._check_finish(name, stops)
        self._check_raises(observed["raises"])

    def _fault(self, kind, *details):
        self.counts[kind] += 1
        self.faults.append((kind, *details))

    def _function(self, name):
        """The generated function that a frame's name is, or is a `let` of."""
        return next((each for each in self._paths[::-1] if f"{name}.".startswith(f"{each}.")), name)

    def _users(self, stop):
        """The program's own frames. A thunk is left out, as it need not run within its call."""
        noted = zip(stop["frames"], stop["notes"], strict=True)
        frames = [frame for frame, note in noted if frame[0].startswith(_USERS) and note != "thunk"]
        return [(self._function(name), place) for name, place in frames if "(Show" not in name]

    def _chain(self, event):
        return [self._lines[place].function for place in event.chain]

    def _window(self, stop, *kinds):
        return [each for each in self._events if each.said == stop["said"] and each.kind in kinds]

    def _check_names(self, stop, events, where):
        """Return an event whose call chain has the stop's frames."""
        self.counts["stops"] += 1
        shown = [name for name, _ in groupby(name for name, _ in self._users(stop))]
        chains = ((each, self._chain(each)) for each in events)
        found = next(
            (
                each
                for each, chain in chains
                if is_subsequence(shown, chain)
                or (not self.is_debug_build and _has_thunk_on_top(shown, chain))
            ),
            None,
        )
        if found is None:
            self._fault("wrong name", where, self._users(stop), [each.chain for each in events[:4]])
        return found

    def _check_write(self, stop):
        event = self._check_names(stop, self._window(stop, "say"), "write")
        if event is None:
            return
        users = self._users(stop)
        for place in event.chain:
            line = self._lines[place]
            shown = [at for name, at in users if name == line.function]
            if line.has_more:
                self.counts["waiting callers"] += 1
                if not shown:
                    self._fault("missing caller", place, users, event.chain)
            elif self.is_debug_build and "tail calls omitted" not in stop["notes"]:
                self.counts["tail calls"] += 1
                if not shown:
                    self._fault("missing tail call", place, users, event.chain)
            if shown:
                self.counts["frames"] += 1
                if not {place, *line.within} & set(shown):
                    is_head = all(
                        at not in self._lines or self._lines[at].kind == "head" for at in shown
                    )
                    self._fault("only the head's line" if is_head else "other line", place, shown)
                    if is_head and not _is_marked(line.function, stop["trace"]):
                        self._fault("unmarked head", place, stop["trace"])

    def _check_calls(self, stops):
        unseen = [each for each in self._events if each.kind == "enter"]
        self.counts["calls"] += len(unseen)
        for stop in stops:
            name = self._function(stop["frames"][0][0])
            events = [each for each in self._window(stop, "enter") if self._chain(each)[0] == name]
            if not events:
                self.counts["stops"] += 1
                is_running = any(
                    name in self._chain(each) for each in self._window(stop, "at", "say")
                )
                kind = "late breakpoint" if is_running else "early breakpoint"
                self._fault(kind, stop["frames"][0], stop["said"])
            elif event := self._check_names(
                stop, [e for e in events if e in unseen] or events, "call"
            ):
                self._check_arguments(stop, event)
                if event in unseen:
                    unseen.remove(event)
                else:
                    self._fault("repeated breakpoint", stop["frames"][0], stop["said"])
        for event in unseen:
            self._fault("missed call", event.chain)

    def _check_arguments(self, stop, event):
        if self.is_debug_build:
            named = self._lines[event.chain[0]].variables
            self._check_named_arguments(stop, dict(zip(named, event.values, strict=True)))
            return
        for name, shown in stop["arguments"].items():
            self.counts["values"] += 1
            if shown.startswith("<") or _MARKED.search(shown):
                self._fault("unknown value", shown)
            elif not any(agrees(shown, each) for each in event.values):
                # A worker takes a record's fields, and a transformer's own arguments.
                is_record = shown.startswith(("Order", "Parcel", "Account"))
                kind = "wrong value" if is_record else "unchecked value"
                self._fault(kind, stop["frames"][0], name, shown, event.values)

    def _check_named_arguments(self, stop, true, may_be_collected=False):
        for name in true.keys() | stop["arguments"].keys():
            shown = stop["arguments"].get(name, "<missing>")
            self.counts["values"] += 1
            if name not in true:
                self._fault("wrong variable", stop["frames"][0], name)
            elif shown.startswith("<thunk") or (may_be_collected and shown == "<collected>"):
                self._fault("unknown value", shown)
            elif shown.startswith("<"):
                self._fault("lost argument", stop["frames"][0], name, shown)
            elif not agrees(shown, true[name]):
                self._fault("wrong value", stop["frames"][0], name, shown, true[name])

    def _first_call(self, name, stop):
        """Return the events of the call that a stop is at, and the events after that call."""
        for start, event in enumerate(self._events):
            if event in self._window(stop, "enter") and self._chain(event)[0] == name:
                ends = (
                    n for n, each in enumerate(self._events) if n > start and each.kind == "leave"
                )
                end = next(n for n in ends if self._events[n].chain == event.chain)
                return self._events[start : end + 1], self._events[end + 1 :]
        return [], []

    def _check_walk(self, name, stops):
        call, _ = self._first_call(name, stops[0]) if stops else ([], [])
        if not call:
            return
        for stop in stops[1:]:
            self._check_names(
                stop, self._window(stop, "at", "enter", "leave", "say"), f"next {name}"
            )
        own = [each for each in call if each.kind == "at" and len(each.chain) == len(call[0].chain)]
        visited = {stop["frames"][0][1] for stop in stops}
        self.counts["statements"] += len({each.chain[0] for each in own})
        for place in {each.chain[0] for each in own} - visited:
            self._fault("skipped statement", name, place, [stop["frames"][0][1] for stop in stops])
        inside = [stop for stop in stops if self._function(stop["frames"][0][0]) == name]
        true = dict(zip(self._lines[call[0].chain[0]].variables, call[0].values, strict=True))
        for stop in inside[1:]:
            if stop["said"] > call[-1].said or stop["frames"][0] == stops[0]["frames"][0]:
                continue
            if self.is_debug_build:
                self._check_named_arguments(stop, true, may_be_collected=True)
            elif any(re.fullmatch(r"arg\d+", argument) for argument in stop["arguments"]):
                self._fault("wrong value", "arguments within", stop["frames"][0], stop["arguments"])

    def _check_finish(self, name, stops):
        call, _ = self._first_call(name, stops[0]) if len(stops) in (2, 4) else ([], [])
        if not call or self._function(stops[-2]["frames"][0][0]) != name:
            return
        stop = stops[-1]
        self.counts["finishes"] += 1
        if stop["shown"].startswith("error:"):
            self._fault("refused finish", name, stop["shown"])
            return
        self._check_names(stop, self._window(stop, "at", "enter", "leave", "say"), f"finish {name}")
        callers = self._users(stops[-2])[1:]
        if self.is_debug_build and callers and callers[0][0] == name:
            self._check_finish_of_lambda(call, stops[-2], stop, callers[0])
            return
        if stop["said"] != call[-1].said:
            if stop["shown"].startswith("Inferred:"):
                kind = "inferred finish elsewhere"
            elif stop["said"] > call[-1].said:
                kind = "late finish"
            elif self._function(stop["frames"][0][0]) == name:
                kind = "finish within the function"  # As from a lambda.
            else:
                kind = "early finish"
            self._fault(kind, name, stop["frames"][0], stops[-2]["frames"][:3])
        self.counts["inferred finishes"] += stop["shown"].startswith("Inferred:")
        value = re.search(r"Value returned is (?:\$\d+ = )?(.*)", stop["shown"])
        (result,) = call[-1].values
        bare = value and re.sub(r"^(Right )?\(?| <the result, or .*|,.*", "", value[1])
        if not value or bare.startswith(("<", "(<")):
            self._fault("unknown result", name)
            if self.is_debug_build and "<thunk" not in stop["shown"]:
                self._fault("lost result", name, stop["shown"])
        elif not agrees(bare, result):
            self._fault("wrong value", "finish", name, value[1], result, stops[-2]["frames"][:3])

    def _check_finish_of_lambda(self, call, start, stop, caller):
        """A lambda has a frame of its own. It ends when its function goes back, or leaves it."""
        place = start["frames"][0][1]
        own = (
            event for event in call if event.kind == "at" and event.chain[1:] == call[0].chain[1:]
        )
        later = dropwhile(lambda event: event.chain[0] != place, own)
        end = next(
            after
            for before, after in pairwise(later)
            if not self._lines[after.chain[0]].within or _line_number(after) <= _line_number(before)
        )
        if stop["said"] != end.said or self._users(stop)[0] != caller:
            kind = "early finish" if stop["said"] < end.said else "late finish"
            self._fault(kind, "lambda", place, stop["frames"][0])
        value = re.search(r"Value returned is (?:\$\d+ = )?(.*)", stop["shown"])
        if value and "()" not in value[1] and "<thunk" not in value[1]:
            self._fault("wrong value", "finish of a lambda", place, value[1])

    def _check_raises(self, stops):
        throws = [each for each in self._events if each.kind == "throw"]
        self.counts["exceptions"] += len(throws)
        if len(stops) != len(throws):
            self._fault("wrong exception", "count", [stop["shown"] for stop in stops], len(throws))
            return
        for stop, event in zip(stops, throws, strict=True):
            self._check_names(stop, [event], "raise")
            type_name, text = event.values
            heading, _, message = stop["shown"].partition(": ")
            if not (named := re.fullmatch(r"Haskell thread \d+ raises (\w+)", heading)):
                self._fault("unknown exception", stop["shown"], type_name)
            elif named[1] != type_name:
                self._fault("wrong exception", stop["shown"], type_name)
            elif type_name in ("Refusal", "Timeout") and not message.startswith("not evaluated"):
                if not agrees(message, text):
                    self._fault("wrong value", "exception", message, text)
