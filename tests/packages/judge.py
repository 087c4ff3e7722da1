"""Compares what gdb showed of a package with the truth, and counts the results."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from tests.packages import nexts, tracing
from tests.packages.truth import SPAN, Module, Span

MOST_HITS = 200
# A "no" to one of these is a wrong answer of the debugger's, and not just a missing one.
WRONG = {
    "a frame's line is in its function",
    "a frame's expression has run",
    "a listed variable is in scope",
    "a passed value is the same",
    "a value is the traced copy's",
    "the stack is read to its end",
}
_FRAME = re.compile(rf"^#(\d+) +(.+?) at (\S+?):({SPAN})(.*)", re.M)
_UNKNOWN = re.compile(r"<(optimized out|unavailable|error|unreadable).*")


class Frame(NamedTuple):
    name: str
    module: Module
    span: Span
    marks: str
    variables: list  # Names and values: the arguments, and then the locals.

    def __str__(self):
        return f"{self.name} at {self.module.path}:{self.span.start[0]}:{self.span.start[1]}"


class Judge:
    def __init__(self, modules, folder):
        self.modules = modules
        self.folder = folder
        self.counts = Counter()  # By question and answer.
        self.faults = []
        self.step_seconds = []

    def judge(self, observed, traced):
        for place, (hits, listing) in observed["count_hits"].items():
            self._judge_hits(place, hits, listing)
        for stack in observed["read_stacks"]:
            self._judge_stack(stack)
        for place, (hits, stops) in observed["read_traced"].items():
            if hits == len(traced[place]):  # Otherwise the stops cannot be paired with the runs.
                self._judge_traced(place, traced[place], stops)
        for place, _, said, after in observed["take_nexts"]:
            self._judge_next(place, said, after)
        self.step_seconds = observed["time_steps"]

    def _count(self, question, answer, detail=""):
        self.counts[question, answer] += 1
        if answer != "yes":
            self.faults.append((question, answer, detail))

    def _check(self, question, is_right, detail):
        self._count(question, "yes" if is_right else "no", detail)

    def _locate(self, place):
        path, line = place.rsplit(":", 1)
        return self.modules[path], int(line)

    def _frames(self, backtrace):
        """The frames of `hs bt` that are in the package, by number."""
        return {
            int(number): Frame(name, self.modules[path], Span.parse(span), marks, [])
            for number, name, written, span, marks in _FRAME.findall(backtrace)
            if (path := written.removeprefix("./")) in self.modules
        }

    def _judge_hits(self, place, hits, listing):
        module, line = self._locate(place)
        counts = [min(box.count, MOST_HITS + 1) for box in module.boxes_on[line]]
        is_there = bool(re.search(rf"{re.escape(place)}\b", listing))
        detail = f"{place} hits {hits}, hpc {sorted(set(counts))}: {module.lines[line].strip()}"
        if not any(counts):
            if is_there:
                self._check("a line that never ran has no stop", not hits, detail)
            return
        answer = "moved" if not is_there else "yes" if hits else "no"
        self._count("a line's breakpoint stops there", answer, detail)
        if answer == "yes":
            first = module.expressions_on(line)[0].count
            answer = "yes" if hits in counts else "more" if hits > first else "no"
            self._count("it stops as often as hpc counts", answer, detail)

    def _judge_stack(self, stack):
        frames = self._frames(stack["spans"])
        top = frames.get(0)
        is_there = top and f"{top.module.path}:{top.span.start[0]}" == stack["place"]
        if is_there:
            # C's `main` follows even a Haskell stack that could not be read to its end.
            is_whole = "hs_main" in stack["outermost"] and "<unreadable" not in stack["outermost"]
            self._check("the stack is read to its end", is_whole, stack["outermost"])
        for number, frame in frames.items():
            if number < len(stack["frames"]):
                entry, variables = stack["frames"][number]
                frame.variables.extend(variables)
                self._judge_frame(frame, entry)
                self._judge_variables(frame, "callers" if number else "the top frame")
        for inner, outer in pairwise(frames):
            if outer == inner + 1:
                self._judge_call(frames[outer], frames[inner])

    def _judge_frame(self, frame, entry):
        module, span = frame.module, frame.span
        definitions = module.defined_around(span.start)
        # A pattern binding's frame is named after the pattern.
        words = re.findall(r"[\w'#]+", frame.name.rpartition(".")[2])
        is_inside = any(frame.name.endswith(f".{name}") or name in words for name in definitions)
        is_same = entry.endswith(f"{module.path}:{span.start[0]}")
        self._check("a frame's line is in its function", is_inside and is_same, f"{frame} {entry}")
        exact = [box for box in module.boxes_on.get(span.start[0], ()) if box.span == span]
        if boxes := exact or [box for box in module.boxes if _is_within(span, box.span)][-1:]:
            self._check("a frame's expression has run", any(box.count for box in boxes), str(frame))

    def _judge_variables(self, frame, where):
        expected = {binding.name for binding in frame.module.in_scope(frame.span.start)}
        for name in sorted(expected):
            shown = dict(frame.variables).get(name)
            if shown is None or _UNKNOWN.fullmatch(shown):
                answer = "no"
            else:
                answer = "collected" if shown == "<collected>" else "yes"
            self._count(f"a variable is shown in {where}", answer, f"{name} = {shown} in {frame}")
        near = {
            binding.name
            for binding in frame.module.bindings
            if any(_overlap(scope, frame.span) for scope in binding.scopes)
        }
        for name in dict(frame.variables):
            if not re.fullmatch(r"arg\d+", name):
                self._check("a listed variable is in scope", name in near, f"{name} in {frame}")

    def _judge_call(self, caller, callee):
        """Where a caller passes a variable straight on, both frames show the same value."""
        function, *arguments = _application(caller.module, caller.span)
        if not callee.name.endswith(f".{function}") or "thunk" in callee.marks:
            return
        if "omitted" in caller.marks + callee.marks:
            return
        around = caller.module.in_scope(caller.span.start)
        if any(binding.name == function and not binding.is_in_group for binding in around):
            return  # The function is a parameter, whose name says nothing of the callee.
        passed, received = _unshadowed(caller.variables), _unshadowed(callee.variables)
        bindings = callee.module.in_scope(callee.span.start)
        in_scope = [name for name, _ in {(binding.name, binding.place) for binding in bindings}]
        for argument, parameter in zip(arguments, _parameters(callee, function), strict=False):
            if in_scope.count(parameter) > 1:  # The parameter is shadowed.
                continue
            values = passed.get(argument), received.get(parameter)
            if any(not value or _UNKNOWN.fullmatch(value) for value in values):
                continue
            if not _is_instantiated(caller, *values):
                detail = f"{argument} in {caller}, {parameter} in {callee}: {values}"
                self._check("a passed value is the same", _are_same(*values), detail)

    def _judge_traced(self, place, runs, stops):
        for traced, variables in zip(runs, stops, strict=False):
            shown = _unshadowed(variables)
            # Tracing makes a thunk of a constructor's application, which may then run out of turn.
            fitting = (run for run in [traced, *runs] if all(_compare(run, shown).values()))
            run = next(fitting, traced)
            for name, is_right in _compare(run, shown).items():
                answer = "no" if not is_right else "yes" if run is traced else "out of turn"
                detail = f"{place} {name} = {shown[name]}, traced as {run[name]}"
                self._count("a value is the traced copy's", answer, detail)

    def _judge_next(self, place, said, after):
        module, line = self._locate(place)
        frame = self._frames(after).get(0)
        allowed = nexts.expected_lines(module, line)
        is_right = frame and frame.module is module and frame.span.start[0] in allowed
        detail = f"{place} to {frame or said[:200]}, not to {list(allowed)}"
        self._check("`next` stops where the rule says", is_right, detail)


def _unshadowed(variables):
    """The values of the names that are listed once."""
    listings = Counter(name for name, _ in variables)
    return {name: value for name, value in variables if listings[name] == 1}


def _compare(traced, shown):
    """Whether each variable agrees with the traced copy's, of those that can be compared."""
    verdicts = {name: tracing.agrees(traced[name], shown[name]) for name in traced.keys() & shown}
    return {name: verdict for name, verdict in verdicts.items() if verdict is not None}


def _is_instantiated(caller, passed, received):
    """A polymorphic function may be passed in a new closure, which the caller makes."""
    made = (f"<function {caller.name} ", "<thunk")
    return passed != received and passed.startswith("<function") and received.startswith(made)


def _are_same(first, second):
    """A frame that has the value at a type variable shows it without what the type adds."""
    texts = (tracing.without_note(text).replace('""', "[]") for text in (first, second))
    shorter, longer = sorted(texts, key=len)
    return re.fullmatch(rf"{tracing.NEWTYPES}{re.escape(shorter)}[)}}]*", longer)


def _is_within(inner, outer):
    return outer.holds(inner.start) and outer.holds(inner.end)


def _overlap(first, second):
    return first.start <= second.end and second.start <= first.end


def _application(module, span):
    """The text of a function and of each argument, if the span is that of an application."""
    node, arguments = module.nodes.get(span), []
    while node and "HsApp" in node.kinds and len(node.children) == 2:
        node, argument = node.children
        arguments.insert(0, module.text(argument.span))
    return [module.text(node.span) if node else "", *arguments]


def _parameters(frame, function):
    """The text of each pattern of the function's equation that holds the frame."""
    for node in frame.module.node_at(frame.span.start).ancestors():
        parts = [frame.module.text(child.span) for child in node.children]
        if "Match" in node.kinds and parts[:1] == [function]:
            return [part.lstrip("!~").partition("@")[0] for part in parts[1:]]
    return []
