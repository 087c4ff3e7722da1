"""A profile as a summary for people, as a flame graph, and in the formats of other tools."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext import __version__
from gdb_ext.languages import short_names
from gdb_ext.model.profile import Activity, ProfileFrame
from gdb_ext.profiler.counting import Profile, Tally, label_text
from gdb_ext.render.flame_graph import Tree, draw
from gdb_ext.text import printable

_FEW_SAMPLES = 100
_ALWAYS_SHOWN = (Activity.LANGUAGE, Activity.FOREIGN, Activity.COLLECTOR)
_WITHOUT_SYMBOLS = {
    Activity.FOREIGN: "foreign code, or calls into the runtime",
    Activity.COLLECTOR: "",
    Activity.RUNTIME: "runtime, with the garbage collector",
}
_HUES = {
    "own code": 28,
    "libraries": 50,
    Activity.FOREIGN.value: 120,
    Activity.COLLECTOR.value: 205,
    Activity.RUNTIME.value: 275,
    Activity.KERNEL.value: 0,
    Activity.WAITING.value: 175,
}


class _Row(NamedTuple):
    text: str
    tally: Tally
    is_own: bool  # Whether the row is of the program's own code.


def summary_lines(profile: Profile, top: int) -> Iterator[str]:
    """Yield the shares of each activity, the tables of functions and lines, and any caveats."""
    activities = profile.by_activity()
    for activity in Activity:
        label = _label(profile, activity)
        if label and (activities[activity] or activity in _ALWAYS_SHOWN):
            yield f"{activities[activity] / profile.count:7.1%}  {label}"
    functions = profile.by_function().items()
    rows = [_Row(_function_text(call), tally, call.is_own) for call, tally in functions]
    yield from _table("function", rows, profile.count, top)
    lines = profile.by_line().items()
    rows = [_Row(f"{place}  {printable(name)}", tally, True) for (place, name), tally in lines]
    yield from _table("line", rows, profile.count, top)
    yield from _labels(profile, top)
    if notes := list(_notes(profile)):
        yield ""
        yield from notes


def _label(profile: Profile, activity: Activity) -> str:
    if activity is Activity.LANGUAGE:
        return " and ".join(profile.languages)
    name = str(activity.value)
    return name if profile.knows_collector else _WITHOUT_SYMBOLS.get(activity, name)


def _function_text(call: ProfileFrame) -> str:
    name = printable(call.name)
    if call.activity is Activity.LANGUAGE or call.name.startswith("<"):
        return name
    return f"{name} [foreign]" if call.activity is Activity.FOREIGN else f"{name} [runtime]"


def _table(title: str, rows: list[_Row], samples: int, top: int) -> Iterator[str]:
    """Yield the `top` rows by self time, and the program's own `top` rows by total time."""
    rows.sort(key=lambda row: (-row.tally.innermost, -row.tally.total, row.text))
    by_total = sorted((row for row in rows if row.is_own), key=lambda row: -row.tally.total)
    chosen = {*rows[:top], *by_total[:top]}
    if chosen:
        yield ""
        yield f"{'self':>7} {'total':>7}  {title}"
    for row in rows:
        if row in chosen:
            innermost, total = row.tally
            yield f"{innermost / samples:7.1%} {total / samples:7.1%}  {row.text}"
    if len(rows) > len(chosen):
        yield f"{'':17}... and {len(rows) - len(chosen):,} more; --top shows them"


def _labels(profile: Profile, top: int) -> Iterator[str]:
    """Yield the share of each thread label, and the function in which most of that is spent."""
    if not any(profile.labelled):
        return
    yield ""
    yield f"{'share':>7}  thread label, and its busiest function"
    counts = Counter({label: sum(stacks.values()) for label, stacks in profile.labelled.items()})
    for label, count in counts.most_common(top):
        tallies = profile.by_function(label)
        busiest = max(tallies, key=lambda function: tallies[function].innermost)
        yield (
            f"{count / profile.count:7.1%}  {printable(label_text(label))}: "
            f"{_function_text(busiest)}"
        )
    if len(counts) > top:
        yield f"{'':9}... and {len(counts) - top:,} more; --top shows them"


def _notes(profile: Profile) -> Iterator[str]:
    if not profile.languages:
        names = short_names("or")
        yield f"No {names} was found in this program."
    else:
        yield "Totals are lower bounds: tail calls and laziness leave callers off the stack."
        if not profile.has_lines:
            yield "The program has no lines; `fun-inspect doctor` names the flags that add them."
    if not profile.knows_collector:
        yield "The runtime has no symbols, so the collector's time cannot be told from its own."
    if profile.cut:
        yield (
            f"{profile.cut / profile.count:.1%} of the stacks were cut short, so the totals of "
            "outer functions are too low; --depth raises the limit."
        )
    if profile.count < _FEW_SAMPLES:
        yield f"With fewer than {_FEW_SAMPLES} samples, these shares are rough."


def flame_graph(profile: Profile, title: str) -> str:
    """Return the profile as an SVG file."""
    root = Tree()
    for calls, count in profile.drawn_stacks():
        node = root
        node.count += count
        for call in calls:
            node = node.children.setdefault((call.name, _kind(call)), Tree())
            node.count += count
    return draw(root, title, _HUES, lambda count: f"{count:,} samples")


def _kind(call: ProfileFrame) -> str:
    if call.activity is Activity.LANGUAGE:
        return "own code" if call.is_own else "libraries"
    return str(call.activity.value)


def folded(profile: Profile) -> str:
    """Return one line for each stack, as flamegraph.pl and inferno read them."""
    counts: Counter[str] = Counter()
    for calls, count in profile.drawn_stacks():
        names = (printable(call.name).replace(";", r"\x3b") for call in calls)
        counts[";".join(names)] += count
    return "".join(f"{stack} {count}\n" for stack, count in sorted(counts.items()))


def speedscope(profile: Profile, title: str) -> str:
    """Return the profile in the JSON that speedscope reads."""
    numbers: dict[tuple[str, Activity], int] = {}
    frames: list[dict[str, object]] = []
    counts: Counter[tuple[int, ...]] = Counter()

    def number(call: ProfileFrame) -> int:
        key = call.name, call.activity
        if key not in numbers:
            numbers[key] = len(frames)
            frames.append({"name": printable(call.name)})
        if call.location:
            frames[numbers[key]].setdefault("file", printable(call.location.file.path))
        return numbers[key]

    for calls, count in profile.drawn_stacks():
        counts[tuple(map(number, calls))] += count
    sampled = {
        "type": "sampled",
        "name": printable(title),
        "unit": "seconds",
        "startValue": 0,
        "endValue": profile.count / profile.rate,
        "samples": list(counts),
        "weights": [count / profile.rate for count in counts.values()],
    }
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"fun-gdb {__version__}",
        "name": printable(title),
        "shared": {"frames": frames},
        "profiles": [sampled],
    }
    return json.dumps(document) + "\n"
