"""Compares the events that gdb showed with the true ones, and counts the answers."""

import re
from collections import Counter
from itertools import chain

_TOKEN = re.compile(r"<[^<>]*>|\.\.\.|-?[\w.]+|[^\s()]")
_UNKNOWN = re.compile(r"<.*>|\.\.\.")


def compare_values(shown, true):
    """Return "same" or "wrong", or else why the value has a hole that the true one fills."""
    if shown == true:
        return "same"
    if shown.isdigit():  # Most are numbers, and to compile a pattern is slow.
        return "wrong"
    tokens = _TOKEN.findall(shown)
    pattern = " ".join(".+" if _UNKNOWN.fullmatch(token) else re.escape(token) for token in tokens)
    if not re.fullmatch(pattern, " ".join(_TOKEN.findall(true))):
        return "wrong"
    if "<collected>" in shown or "<not tracked" in shown:
        return "collected"
    return "thunk" if any(map(_UNKNOWN.fullmatch, tokens)) else "same"


def _compare_outcomes(shown, true):
    if shown is None:
        return "missing"
    if shown[1] == "<result not recorded>":
        return "not recorded"
    if shown[1] == "<interrupted>":  # An exception from another thread leaves no event.
        return {"retry": "same", "raise": "not recorded", "return": "wrong"}[true[0]]
    if shown[0] != true[0]:
        return "wrong"
    if shown[0] == "raise" and "not evaluated yet: <thunk" in shown[1]:
        return "thunk"
    if shown[0] == "raise" and not _UNKNOWN.fullmatch(shown[1]):
        # An exception is shown by its type and its fields, and not by its `Show` instance.
        kind, _, text = true[1].partition(": ")
        has_numbers = set(re.findall(r"\d+", text)) <= set(re.findall(r"\d+", shown[1]))
        return "same" if f"{kind}:" in shown[1] and has_numbers else "wrong"
    return compare_values(shown[1], true[1])


class Verdict:
    def __init__(self):
        self.counts = Counter()
        self.faults = []

    def add(self, other):
        self.counts += other.counts
        self.faults += other.faults

    def note(self, question, answer, *evidence):
        self.counts[question, answer] += 1
        if answer in ("wrong", "missing"):
            self.faults.append(f"{question}: {answer}: {' | '.join(map(str, evidence))}")

    def compare_call(self, source, shown, true, has_ended):
        if len(shown.arguments) != len(true.arguments):
            self.note(f"{source}: arguments", "wrong", shown, true)
        for argument, true_argument in zip(shown.arguments, true.arguments, strict=False):
            if true_argument != "_":
                answer = compare_values(argument, true_argument)
                self.note(f"{source}: arguments", answer, shown, true)
        if has_ended or shown.outcome:
            answer = _compare_outcomes(shown.outcome, true.outcome)
            self.note(f"{source}: results", answer, shown, true)


def _is_same(shown, true):
    return shown.name == true.name and shown.line in (None, true.line)


def _older_call(shown, candidates):
    """The innermost true call that an older one can be. The stack drops some tail calls."""
    for true in candidates:
        pairs = zip(shown.arguments, true.arguments, strict=False)
        if shown.name == true.name:
            if all(right == "_" or compare_values(text, right) != "wrong" for text, right in pairs):
                return true
    return None


def compare(source, events, truth, start, is_finished, gives_up=False):
    """Judge events that should be the true ones from the number `start` on."""
    verdict, recorded = Verdict(), [event for event in events if not event.is_older]
    end = start + len(recorded)
    expected = truth[start:end]
    true_of, in_record = dict(zip(recorded, expected, strict=False)), set(expected)
    for number, (shown, true) in enumerate(true_of.items()):
        if not _is_same(shown, true):
            verdict.note(f"{source}: events", "wrong", shown, true, "after", recorded[number - 1])
            return verdict  # All that follows is out of step.
        if shown.parent in true_of or true.parent in in_record:
            is_placed = true_of.get(shown.parent) is true.parent
        else:
            is_placed = shown.parent is None or _older_call(shown.parent, true.callers())
        evidence = shown, "within", shown.parent, "not", true.parent
        verdict.note(f"{source}: events", "same" if is_placed else "wrong", *evidence)
        if shown.name:
            verdict.compare_call(source, shown, true, is_finished or true.end < end)
        if gives_up and verdict.faults:
            return verdict
    if len(expected) < len(recorded) or (is_finished and end < len(truth)):
        verdict.note(f"{source}: events", "wrong", f"{end} events, not {len(truth)}")
    callers = chain([truth[start - 1]], truth[start - 1].callers()) if start else ()
    for shown in reversed([event for event in events if event.is_older and start]):
        true = _older_call(shown, callers)
        verdict.note(f"{source}: older calls", "same" if true else "wrong", shown, truth[start - 1])
    return verdict


def _letters(events):
    return "".join(chr(2 * event.line + bool(event.name)) for event in events)


def compare_anywhere(source, events, truth):
    """Judge events that should be some stretch of the true ones, with no gap."""
    wanted, whole = _letters(event for event in events if not event.is_older), _letters(truth)
    starts = [match.start() for match in re.finditer(f"(?={re.escape(wanted)})", whole)]
    best = None
    for start in starts:
        verdict = compare(source, events, truth, start, False, gives_up=True)
        if not verdict.faults:
            return verdict
        if best is None or verdict.counts.total() > best.counts.total():
            best = verdict
    if best is None:
        best = Verdict()
        best.note(f"{source}: events", "wrong", "they are nowhere in the truth", *events[:12])
    return best
