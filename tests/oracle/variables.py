"""Compares the variables that gdb showed with the values that the traced program reported.

The generator gives each variable a name of its own, so only the call is in question.
"""

import re
from collections import Counter, defaultdict

from tests.oracle.judge import agrees

WRONG_VARIABLE = "wrong variable"
_NAME = re.compile(r"\b(?:(?:n|item|total|limit|rate|step)\d+|start)\b")
_BINDS = re.compile(r"(?:let |\\)(\w+)|(\w+) <-")
_INFERRED = " <name inferred>"
_LOST = "<optimized out>"
_COLLECTED = "<collected>"


def is_exact(shown, true):
    """With types, a newtype and an empty String are shown too."""
    is_whole = "<" not in shown
    return shown == true if is_whole and "#" not in shown else agrees(shown, true)


class VariableJudge:
    def __init__(self, program, events, observed, is_debug_build):
        self.counts, self.faults = Counter(), []
        self.is_debug_build = is_debug_build
        self._lines = program.lines
        self._texts = {
            f"{file}:{number}": re.sub("«.*?»", "", text)
            for file, source in program.files.items()
            for number, text in enumerate(source.split("\n"), start=1)
        }
        self._main = next(at for at, text in self._texts.items() if text == "main = do")
        self._at = defaultdict(list)  # By place and outputs: the variables of each event.
        self._ever = defaultdict(list)  # By name: when it was first seen with each value.
        self._events = [each for each in events if each.kind in ("at", "enter")]
        for event in self._events:
            named = dict(zip(self._lines[event.chain[0]].variables, event.values, strict=True))
            self._at[event.chain[0], event.said].append(named)
            for name, value in named.items():
                self._ever[name].append((event.said, value))
        for stop in observed["lines"]:
            self._check_line(stop)
        for stop in observed["places"]:
            for frame in stop["frames"]:
                self._check_values(frame, self._so_far(frame[1], stop["said"]))
        for stop in observed["writes"]:
            self._check_callers(stop, events)
        if is_debug_build:
            self._check_hits(observed["lines"])

    def _check_hits(self, stops):
        """A line's breakpoint stops once for each time that the line runs."""
        hits = Counter((stop["frames"][0][0], stop["said"]) for stop in stops)
        for place, said in hits.keys() | self._at.keys():
            if place in self._lines and self._lines[place].kind == "let":
                continue  # It runs when its value is needed, which the traced program does not say.
            runs, stopped = len(self._at.get((place, said), ())), hits[place, said]
            runs += place == self._main and said == 0
            self.counts["runs of lines"] += runs
            if stopped != runs:
                kind = "missed line" if stopped < runs else "repeated line"
                self.counts[kind] += 1
                self.faults.append((kind, place, said, stopped, self._texts[place].strip()))

    def _so_far(self, names, said):
        """A thunk may run long after its call, and so may be of any call up to now."""
        return [
            {name: value}
            for name in names
            for when, value in self._ever[name]
            if when <= said or not name.startswith(("n", "item"))
        ]

    def _check_values(self, frame, truths):
        place, shown, pc = frame
        for name, text in shown.items():
            values = [each[name] for each in truths if name in each]
            if text in (_LOST, _COLLECTED) or not _NAME.fullmatch(name):
                continue
            bare = text.removesuffix(_INFERRED)
            if bare.startswith("<thunk"):
                self.counts["thunks"] += 1
            elif "uncertain" in bare:
                self.counts["uncertain layouts"] += 1
            elif not values:  # It is bound by this very statement, or by the last of its block.
                self.counts["unchecked"] += 1
            else:
                self.counts["values"] += 1
                self.counts["inferred names"] += text != bare
                if not any(is_exact(bare, each) for each in values):
                    self.counts[WRONG_VARIABLE] += 1
                    self.faults.append((WRONG_VARIABLE, place, hex(pc), name, text, values[:3]))

    def _check_line(self, stop):
        (frame,) = stop["frames"]
        place, shown, _ = frame
        truths = self._at.get((place, stop["said"]))
        self._check_values(frame, truths or self._so_far(shown, stop["said"]))
        if place not in self._lines:
            return
        text = self._texts[place]
        bound = {name for names in _BINDS.findall(text) for name in names}
        self._count("used on the line", set(_NAME.findall(text)) - bound, place, shown)
        if self._lines[place].kind != "let":
            needed = set(self._lines[place].variables) & self._used_from(place)
            self._count("still to be used", needed, place, shown)
        if self.is_debug_build:
            self._count("in scope", self._lines[place].variables, place, shown, lost=[_LOST])

    def _used_from(self, place, is_waiting=False):
        file, _, line = place.partition(":")
        later = (
            text
            for at, text in self._texts.items()
            if at.startswith(file) and int(at.partition(":")[2]) >= int(line)
        )
        if is_waiting or self._lines[place].kind == "head":
            next(later)
        return set(_NAME.findall("\n".join(later)))

    def _count(self, kind, names, place, shown, lost=(_LOST, _COLLECTED)):
        if kind == "used on the line" and self._lines[place].kind == "head":
            return
        for name in names:
            self.counts[kind] += 1
            if shown.get(name, _LOST) in lost:
                self.counts[f"{kind}, lost"] += 1
                self.counts[f"{kind}, lost records"] += name.startswith("item")
                self.faults.append((f"{kind}, lost", place, name, self._texts[place].strip()))

    def _check_callers(self, stop, events):
        """A waiting caller has the values that it had when it began its statement."""
        now = next(n for n, e in enumerate(events) if e.kind == "say" and e.said == stop["said"])
        for frame in stop["frames"]:
            truths = self._so_far(frame[1], stop["said"])
            if frame[0] in events[now].chain and self._lines[frame[0]].kind == "statement":
                last = next(e for e in events[now::-1] if e.kind == "at" and e.chain[0] == frame[0])
                truths = [dict(zip(self._lines[frame[0]].variables, last.values, strict=True))]
                if self.is_debug_build:
                    self._count_in_caller(*frame[:2])
            self._check_values(frame, truths)

    def _count_in_caller(self, place, shown):
        in_scope = self._lines[place].variables
        self._count("in scope", in_scope, place, shown, lost=[_LOST])
        needed = set(in_scope) & self._used_from(place, is_waiting=True)
        self._count("still to be used by a caller", needed, place, shown)
