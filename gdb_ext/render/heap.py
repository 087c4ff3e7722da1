"""Renders the report on a heap, and reads and writes its JSON."""

from __future__ import annotations

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gdb_ext.errors import BadDataError
from gdb_ext.model.heap_report import HeapReport, Holder, Retention, amount
from gdb_ext.text import printable

FORMAT, VERSION = "fun-gdb heap", 1
_WIDTH = 100
_SHOWN_HOLDERS = 3


def _wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _path_lines(path: Sequence[str], lead: str) -> list[str]:
    return _wrapped(" > ".join(path), lead, " " * len(lead)) if path else []


def report_lines(report: HeapReport, top: int, has_findings: bool = True) -> Iterator[str]:
    for finding in report.findings:
        yield from _wrapped(f"{'Inferred' if finding.is_inferred else 'Known'}: {finding.text}")
        yield from _path_lines(finding.path, "  Held by: ")
        yield from _wrapped(f"Usual cure: {finding.cure}.", "  ")
        yield ""
    if has_findings and not report.findings and not report.problems:
        yield from ("Nothing stands out: no one thing holds much of this heap.", "")
    heap, process, paused = report.footprint
    sizes = f"{amount(report.live_bytes)} is live, in {report.objects:,} objects"
    sizes += f"; the heap takes {amount(heap)}"
    yield sizes + (f", and the process {amount(process)}." if process else ".")
    yield ""
    yield f"{'bytes':>9} {'share':>6} {'objects':>11}  what"
    for row in report.census[:top]:
        text = (
            row.name
            + (f" :: {row.type}" if row.type else "")
            + (f", at {row.place}" if row.place else "")
        )
        share = row.bytes / report.live_bytes
        yield f"{amount(row.bytes):>9} {share:6.1%} {row.objects:11,}  {printable(text)}"
    if len(report.census) > top:
        yield f"{'':30}... and {len(report.census) - top:,} more rows"
    if report.holders:
        yield ""
        yield from holder_lines(report.holders[: max(_SHOWN_HOLDERS, top // 3)], report.live_bytes)
    if paused is not None:
        yield from ("", f"The process was paused for {paused * 1000:.0f} ms.")


def holder_lines(holders: Iterable[Holder], live: int) -> Iterator[str]:
    yield f"{'retains':>9} {'share':>6}  what, and who holds it"
    for name, objects, size, contents, path in holders:
        others = ", ".join(each for each in contents if each != name)
        text = f"{objects:,} of {name}" if name else "a root"
        text += others and f", with {others}"
        yield f"{amount(size):>9} {size / live:6.1%}  {printable(text)}"
        yield from _path_lines(path, " " * 20)


def size_lines(found: Retention) -> list[str]:
    return [
        f"It reaches {amount(found.reached_bytes)} in {found.objects:,} objects, "
        f"and alone retains {amount(found.retained_bytes)}."
    ]


def retainer_lines(found: Retention) -> Iterator[str]:
    yield from _path_lines(found.paths[0], "Held by: ")
    for path in found.paths[1:]:
        yield from _path_lines(path, "Also by: ")
    if found.referrers > len(found.paths):
        yield f"{found.referrers:,} objects point to it in all."


def as_json(report: HeapReport) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "objects": report.objects,
        "live_bytes": report.live_bytes,
        "heap_bytes": report.footprint.heap,
        "process_bytes": report.footprint.process,
        "paused_seconds": report.footprint.paused_seconds,
        "findings": [each._asdict() for each in report.findings],
        "census": [each._asdict() for each in report.census],
        "holders": [each._asdict() for each in report.holders],
        "problems": report.problems,
    }


class Baseline:
    """The sizes in an earlier report. Addresses change, so they go by names and paths."""

    def __init__(self, document: Any) -> None:
        self.live = int(document["live_bytes"])
        self.rows: Counter[str] = Counter()
        self.holders: Counter[str] = Counter()
        self.contents: dict[str, list[str]] = {}
        for row in document["census"]:
            self.rows[str(row["name"])] += int(row["bytes"])
        for holder in document["holders"]:
            path = re.sub(r" \([^()]* times\)", "", " > ".join(holder["path"]))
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
    now = Baseline(as_json(report))

    def changes(new: Counter[str], old: Counter[str]) -> list[dict[str, Any]]:
        found = [{"name": name, "bytes": new[name] - old[name]} for name in {*new, *old}]
        return sorted(
            (each for each in found if each["bytes"]),
            key=lambda each: (-each["bytes"], each["name"]),
        )

    def is_real(change: dict[str, Any]) -> bool:
        """What has only come to be held in another way has not grown."""
        rows = now.contents.get(change["name"], ())
        return bool(2 * sum(now.rows[each] - earlier.rows[each] for each in rows) > change["bytes"])

    holders = changes(now.holders, earlier.holders) if report.holders else []
    return {
        "live_bytes": now.live - earlier.live,
        "census": changes(now.rows, earlier.rows),
        "holders": list(filter(is_real, holders)),
    }


def growth_lines(grown: dict[str, Any], top: int) -> Iterator[str]:
    change = grown["live_bytes"]
    direction = "grown" if change >= 0 else "shrunk"
    yield f"Since the baseline, the live data has {direction} by {amount(abs(change))}."
    for key, lead, most in (("census", "", top // 2), ("holders", "held by ", _SHOWN_HOLDERS)):
        for each in grown[key][:most]:
            if each["bytes"] > abs(change) / 100:
                yield from _wrapped(
                    lead + each["name"], f"{'+' + amount(each['bytes']):>10}  ", " " * 12
                )
    yield ""
