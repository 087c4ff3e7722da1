"""Renders the list of Haskell threads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gdb_ext.haskell.threads import Thread, Threads
from gdb_ext.model.frames import Site
from gdb_ext.model.listing import describe_site, frame_text
from gdb_ext.model.style import Style

# How deep the list looks for a frame of the user's, and compares stacks to group them.
FRAMES_COMPARED = 1000
_MAX_RANGES = 8
_ADDRESS = re.compile(r" 0x[0-9a-f]+$")


def grouped(threads: Iterable[Thread], limit: int = FRAMES_COMPARED) -> list[list[Thread]]:
    """Threads with the same stack and state, whichever object each waits on."""
    groups: dict[object, list[Thread]] = defaultdict(list)
    for thread in threads:
        trace = thread.trace(limit)
        key = _ADDRESS.sub("", thread.activity), tuple(trace.sites[:limit]), tuple(trace.problems)
        groups[key].append(thread)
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
    first = group[0]
    labels = {thread.label for thread in group}
    label = f' "{first.label}"' if labels == {first.label} and first.label else ""
    activity = first.activity
    if any(thread.activity != activity for thread in group[1:]):
        activity = _ADDRESS.sub("s of their own", activity)
    count = f" ({len(group):,} threads)" if len(group) > 1 else ""
    role = " [runtime]" if first.is_helper else " [main]" * (len(group) == 1 and first.is_main)
    return f"{id_ranges(group)}{count}{label}{role}: {activity}"


def list_lines(threads: Threads, style: Style, group: bool, selected: int | None) -> Iterator[str]:
    texts: dict[Site | None, str] = {None: ""}
    for members in grouped(threads.all) if group else ([thread] for thread in threads.all):
        site = next(members[0].user_sites(FRAMES_COMPARED), None)
        if site is not None and site not in texts:
            description = describe_site(threads.runtime.program, site)
            assert description is not None
            texts[site] = ", in " + frame_text(description._replace(inferred=""), style)
        mark = "*" if any(thread.id == selected for thread in members) else " "
        problems = "".join(
            f" (some frames are missing: {each})"
            for each in members[0].trace(FRAMES_COMPARED).problems
        )
        yield f"{mark} {heading(members)}{texts[site]}{problems}"
