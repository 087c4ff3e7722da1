"""Renders the list of Haskell threads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gdb_ext.haskell.threads.thread import State, Thread, Threads
from gdb_ext.render.backtrace import describe_site, frame_text
from gdb_ext.render.style import Style

# How deep the list looks for a frame of the user's, and compares stacks to group them.
FRAMES_COMPARED = 1000
_MAX_RANGES = 8
_ADDRESS = re.compile(r" 0x[0-9a-f]+$")


def grouped(threads: Iterable[Thread], limit: int = FRAMES_COMPARED) -> list[list[Thread]]:
    """Threads with the same stack and state, whichever object each waits on."""
    groups: dict[object, list[Thread]] = {}
    by_twin: dict[tuple[Thread, str], list[Thread]] = {}
    for thread in threads:
        twin = thread.twin
        activity = thread.mvar_operation if thread.state is State.MVAR else thread.activity
        if (twin, activity) not in by_twin:
            trace = twin.trace(limit)
            key = activity, tuple(trace.sites[:limit]), tuple(trace.problems)
            by_twin[twin, activity] = groups.setdefault(key, [])
        by_twin[twin, activity].append(thread)
    return list(groups.values())


def id_ranges(threads: Sequence[Thread]) -> str:
    ranges: list[list[int]] = []
    for thread in threads:
        if ranges and ranges[-1][1] + 1 == thread.id:
            ranges[-1][1] = thread.id
        else:
            ranges.append([thread.id, thread.id])
    texts = [
        str(first) if first == last else f"{first}-{last}" for first, last in ranges[:_MAX_RANGES]
    ]
    return ",".join(texts + ["..."] * (len(ranges) > _MAX_RANGES))


def heading(group: Sequence[Thread]) -> str:
    """Who they are, and what they are doing."""
    first, activity = group[0], group[0].activity
    label = f' "{first.label}"' if first.label else ""
    role = " [runtime]" if first.is_helper else ""
    if len(group) == 1:
        return f"{first.id}{label}{role or ' [main]' * first.is_main}: {activity}"
    if any(thread.label != first.label for thread in group):
        label = ""
    if any(thread.blocked_on != first.blocked_on for thread in group):
        activity = _ADDRESS.sub("s, not all the same", activity)
    return f"{id_ranges(group)} ({len(group):,} threads){label}{role}: {activity}"


def list_lines(threads: Threads, style: Style, group: bool, selected: int | None) -> Iterator[str]:
    places: dict[Thread, str] = {}
    for members in grouped(threads.all) if group else ([thread] for thread in threads.all):
        twin = members[0].twin
        if twin not in places:
            places[twin] = _place(threads, twin, style)
        is_selected = selected is not None and any(thread.id == selected for thread in members)
        yield f"{'*' if is_selected else ' '} {heading(members)}{places[twin]}"


def _place(threads: Threads, thread: Thread, style: Style) -> str:
    site = next(thread.user_sites(FRAMES_COMPARED), None)
    description = site and describe_site(threads.runtime.program, site)
    text = ", in " + frame_text(description._replace(inferred=""), style) if description else ""
    problems = thread.trace(FRAMES_COMPARED).problems
    return text + "".join(f" (some frames are missing: {problem})" for problem in problems)
