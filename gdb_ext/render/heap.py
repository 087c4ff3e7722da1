"""Renders the report on a heap, and reads and writes its JSON."""

from __future__ import annotations

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gdb_ext.errors import BadDataError
from gdb_ext.model.heap_report import HeapReport, Holder, Outside, Retention, amount
from gdb_ext.text import printable

FORMAT, VERSION = "fun-gdb heap", 1
_WIDTH = 100
_SHOWN_HOLDERS = 3
_LITTLE = 4 << 20


def wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    """Return a paragraph's lines, with one indent for the first and another for the rest."""
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _path_lines(path: Sequence[str], lead: str) -> list[str]:
    return wrapped(" > ".join(path), lead, " " * len(lead)) if path else []


def report_lines(report: HeapReport, top: int, show_findings: bool = True) -> Iterator[str]:
    """Yield the findings, the totals, the `top` rows of the census, and the largest holders."""
    for finding in report.findings:
        lead = "Inferred" if finding.is_inferred else "Known"
        yield from wrapped(f"{lead if finding.is_problem else 'Note'}: {finding.text}")
        yield from _path_lines(finding.path, "  Held by: ")
        if finding.is_problem:
            yield from wrapped(f"Usual cure: {finding.cure}.", "  ")
        yield ""
    if show_findings and not report.findings and not report.problems:
        yield from ("Nothing stands out: no one thing holds much of this heap.", "")
    heap, process, paused = report.footprint
    sizes = f"{amount(report.live_bytes)} is live, in {report.objects:,} objects"
    sizes += f"; the heap takes {amount(heap)}"
    yield sizes + (f", and the process {amount(process)}." if process else ".")
    if report.probe_bytes:
        yield f"The debug build's probes take {amount(report.probe_bytes)} more, which is left out."
    yield ""
    yield f"{'bytes':>9} {'share':>6} {'objects':>11}  what"
    for row in report.census[:top]:
        text = row.name
        if row.type:
            text += f" :: {row.type}"
        if row.place:
            text += f", at {row.place}"
        share = row.bytes / report.live_bytes
        yield f"{amount(row.bytes):>9} {share:6.1%} {row.objects:11,}  {printable(text)}"
    if len(report.census) > top:
        yield f"{'':30}... and {len(report.census) - top:,} more rows"
    if report.holders:
        yield ""
        yield from holder_lines(report.holders[: max(_SHOWN_HOLDERS, top // 3)], report.live_bytes)
    if report.outside:
        yield from _outside_lines(report.outside, top // 2)
    if paused is not None:
        yield from ("", f"The process was paused for {paused * 1000:.0f} ms.")


def _outside_lines(outside: Outside, top: int) -> Iterator[str]:
    """Yield malloc's blocks by size, unless there is little memory outside the heap."""
    malloc = outside.malloc
    if malloc is None or malloc.live_bytes + malloc.free_bytes + outside.stack_bytes < _LITTLE:
        return
    yield ""
    yield from wrapped(
        f"Outside the heap, malloc has {'' if malloc.is_whole else 'at least '}"
        f"{amount(malloc.live_bytes)} in {malloc.blocks:,} live blocks, and keeps "
        f"{amount(malloc.free_bytes)} that is free. The stacks of OS threads take "
        f"{amount(outside.stack_bytes)}.",
        rest="",
    )
    yield ""
    yield f"{'bytes':>9} {'share':>6} {'blocks':>11}  size of each"
    for row in malloc.sizes[: max(top, 1)]:
        text = row.size_text
        if row.lost_blocks:
            text += f"; nothing points to {row.lost_blocks:,}"
        share = row.bytes / malloc.live_bytes
        yield f"{amount(row.bytes):>9} {share:6.1%} {row.blocks:11,}  {text}"


def holder_lines(holders: Iterable[Holder], live: int) -> Iterator[str]:
    yield f"{'retains':>9} {'share':>6}  what, and who holds it"
    for name, objects, size, contents, path in holders:
        others = ", ".join(row for row in contents if row != name)
        text = f"{objects:,} of {name}" if name else "a root"
        if others:
            text += f", with {others}"
        yield f"{amount(size):>9} {size / live:6.1%}  {printable(text)}"
        yield from _path_lines(path, " " * 20)


def size_lines(retention: Retention) -> list[str]:
    return [
        f"It reaches {amount(retention.reached_bytes)} in {retention.objects:,} objects, "
        f"and alone retains {amount(retention.retained_bytes)}."
    ]


def retainer_lines(retention: Retention) -> Iterator[str]:
    yield from _path_lines(retention.paths[0], "Held by: ")
    for path in retention.paths[1:]:
        yield from _path_lines(path, "Also by: ")
    if retention.referrers > len(retention.paths):
        yield f"{retention.referrers:,} objects point to it in all."


def as_json(report: HeapReport) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "objects": report.objects,
        "live_bytes": report.live_bytes,
        "probe_bytes": report.probe_bytes,
        "heap_bytes": report.footprint.heap,
        "process_bytes": report.footprint.process,
        "paused_seconds": report.footprint.paused_seconds,
        "findings": [finding._asdict() for finding in report.findings],
        "census": [row._asdict() for row in report.census],
        "holders": [holder._asdict() for holder in report.holders],
        "outside": _outside_json(report.outside) if report.outside else None,
        "problems": report.problems,
    }


def _outside_json(outside: Outside) -> dict[str, Any]:
    document = outside._asdict()
    if malloc := outside.malloc:
        document["malloc"] = {**malloc._asdict(), "sizes": [row._asdict() for row in malloc.sizes]}
    return document


def _path_key(path: Sequence[str]) -> str:
    return re.sub(r" \([^()]* times\)", "", " > ".join(path))


class Baseline:
    """The sizes in an earlier report, keyed by names and paths because addresses change."""

    def __init__(self, document: Any) -> None:
        self.live = int(document["live_bytes"])
        self.rows: Counter[str] = Counter()
        self.holders: Counter[str] = Counter()
        self.contents: dict[str, list[str]] = {}
        for row in document["census"]:
            self.rows[str(row["name"])] += int(row["bytes"])
        for holder in document["holders"]:
            path = _path_key(holder["path"])
            self.holders[path] += int(holder["retained_bytes"])
            self.contents[path] = holder["contents"]


def read_baseline(data: bytes, path: str) -> Baseline:
    try:
        document = json.loads(data)
        if document["format"] == FORMAT and document["version"] > VERSION:
            raise BadDataError(
                f"{path} has version {document['version']}, which needs a newer fun-gdb"
            )
        return Baseline(document)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise BadDataError(f"{path} was not written by `fun-inspect heap --json`") from None


def growth(report: HeapReport, earlier: Baseline) -> dict[str, Any]:
    """Return, as JSON, the change in live bytes since a baseline: in all, by row and by holder."""
    now = Baseline(as_json(report))

    def changes(new: Counter[str], old: Counter[str]) -> list[dict[str, Any]]:
        names = [name for name in {*new, *old} if new[name] != old[name]]
        names.sort(key=lambda name: (old[name] - new[name], name))
        return [{"name": name, "bytes": new[name] - old[name]} for name in names]

    def is_real(change: dict[str, Any]) -> bool:
        """Return whether a holder's contents grew, rather than passed to it from another holder."""
        rows = now.contents.get(change["name"], ())
        growth = sum(now.rows[row] - earlier.rows[row] for row in rows)
        return bool(growth > change["bytes"] / 2)  # Most of the change is of new objects.

    holders = changes(now.holders, earlier.holders) if report.holders else []
    return {
        "live_bytes": now.live - earlier.live,
        "census": changes(now.rows, earlier.rows),
        "holders": list(filter(is_real, holders)),
    }


def growth_by_path(report: HeapReport, grown: dict[str, Any]) -> dict[tuple[str, ...], int]:
    """Return the growth of each of a report's holders, given the result of `growth`."""
    changes = {change["name"]: change["bytes"] for change in grown["holders"]}
    return {holder.path: changes.get(_path_key(holder.path), 0) for holder in report.holders}


def growth_lines(grown: dict[str, Any], top: int) -> Iterator[str]:
    change = grown["live_bytes"]
    direction = "grown" if change >= 0 else "shrunk"
    yield f"Since the baseline, the live data has {direction} by {amount(abs(change))}."
    for key, lead, most in (("census", "", top // 2), ("holders", "held by ", _SHOWN_HOLDERS)):
        for entry in grown[key][:most]:
            if entry["bytes"] > abs(change) / 100:
                size = "+" + amount(entry["bytes"])
                yield from wrapped(lead + entry["name"], f"{size:>10}  ", " " * 12)
    yield ""
