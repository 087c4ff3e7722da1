"""Renders a list of threads, and the explanation of a hang."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gdb_ext.model.describe import describe_site
from gdb_ext.model.image import Program
from gdb_ext.model.thread_progress import Progress
from gdb_ext.model.threads import Cause, Mask, ThreadInfo, TracedThread
from gdb_ext.render.backtrace import frame_text
from gdb_ext.render.style import Style

# How deep the list looks for a frame of the user's, and compares stacks to group them.
FRAMES_COMPARED = 1000
_MAX_RANGES = 8
_MASKS = {
    None: "",
    Mask.INTERRUPTIBLE: ", masked",
    Mask.UNINTERRUPTIBLE: ", masked uninterruptibly",
}
_PROGRESS = {
    Progress.RAN: "ran",
    Progress.STILL: "showed no sign of running",
    Progress.SPINNING: "running, but allocated next to nothing",
    Progress.ENDED: "ended",
    Progress.NEW: "began",
    Progress.UNKNOWN: "cannot be told",
}
_NOTHING_FOUND = "Nothing found: no thread waits on another, or keeps the others from running."
_WAITS = "What threads wait for:"
_ONLY_WAITS = "Nothing is certainly wrong. What threads wait for:"


def grouped(threads: Iterable[ThreadInfo], limit: int = FRAMES_COMPARED) -> list[list[ThreadInfo]]:
    """Group the threads that have the same stack and state, whichever object each waits on."""
    by_stack: dict[object, list[ThreadInfo]] = {}
    by_representative: dict[object, list[ThreadInfo]] = {}
    for thread in threads:
        activity = thread.shared_activity, thread.shown_mask
        key = thread.representative, activity
        if (group := by_representative.get(key)) is None:
            trace = thread.representative.trace(limit)
            stack = activity, trace.key(limit), tuple(trace.problems)
            group = by_representative[key] = by_stack.setdefault(stack, [])
        group.append(thread)
    return list(by_stack.values())


def heading(group: Sequence[ThreadInfo]) -> str:
    """Return a line that says which threads these are, and what they are doing."""
    first = group[0]
    has_label = first.label and all(thread.label == first.label for thread in group)
    label = f' "{first.label}"' if has_label else ""
    role = " [runtime]" if first.is_helper else ""
    mask = _MASKS[first.shown_mask]
    if len(group) == 1:
        if not role and first.is_main:
            role = " [main]"
        return f"{first.id}{label}{role}: {first.activity}{first.detail}{mask}"
    share_object = all(thread.blocked_on == first.blocked_on for thread in group)
    activity = first.activity + first.detail if share_object else first.shared_activity
    ids = _id_ranges(thread.id for thread in group)
    return f"{ids} ({len(group):,} threads){label}{role}: {activity}{mask}"


def list_lines(
    program: Program,
    threads: Sequence[ThreadInfo],
    style: Style,
    group: bool,
    selected: int | None,
    origins: bool = False,
) -> Iterator[str]:
    """Yield a line for each thread, or with `group` for each group. A star marks `selected`."""
    places: dict[ThreadInfo, str] = {}
    groups = grouped(threads) if group else ([thread] for thread in threads)
    for members in groups:
        representative = members[0].representative
        if representative not in places:
            places[representative] = _place(program, representative, style)
        is_selected = selected is not None and any(thread.id == selected for thread in members)
        yield f"{'*' if is_selected else ' '} {heading(members)}{places[representative]}"
        if origins:
            yield from origin_line(members[0])


def origin_line(thread: ThreadInfo) -> list[str]:
    """Return the line that says where a thread was forked, if anything can be told."""
    origin = thread.origin if isinstance(thread, TracedThread) else ""
    return [f"    {origin}"] if origin else []


def progress_lines(progress: Mapping[int, Progress]) -> Iterator[str]:
    """Yield a line for each thing that has become of some threads."""
    for kind, text in _PROGRESS.items():
        if ids := sorted(thread for thread in progress if progress[thread] is kind):
            yield f"  {text}: {_id_ranges(ids, len(ids))}"


def cause_lines(causes: Sequence[Cause], is_complete: bool) -> list[str]:
    """Return the explanation. It says that nothing is wrong only if every thread was read."""
    if not causes and is_complete:
        return [_NOTHING_FOUND]
    lines = [line for cause in causes if cause.is_problem for line in _sentences(cause)]
    if waits := [line for cause in causes if not cause.is_problem for line in _sentences(cause)]:
        lines.append(_WAITS if lines or not is_complete else _ONLY_WAITS)
    return lines + waits


def _sentences(cause: Cause) -> Iterator[str]:
    yield f"{'Inferred' if cause.is_inferred else 'Known'}: {cause.text}"
    if cause.cure:
        yield f"Usual cure: {cause.cure}."


def _id_ranges(ids: Iterable[int], most: int = _MAX_RANGES) -> str:
    """Return some ids in the form `1-4,7`."""
    ranges: list[list[int]] = []
    for number in ids:
        if ranges and ranges[-1][1] + 1 == number:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:most]]
    if len(ranges) > most:
        texts.append("...")
    return ",".join(texts)


def _place(program: Program, thread: ThreadInfo, style: Style) -> str:
    """Return the end of a thread's line: its innermost frame in the program's own code."""
    site = next(thread.user_sites(FRAMES_COMPARED), None)
    description = site and describe_site(program, site)
    text = ", in " + frame_text(description, style) if description else ""
    problems = thread.trace(FRAMES_COMPARED).problems
    return text + "".join(f" (some frames are missing: {problem})" for problem in problems)
