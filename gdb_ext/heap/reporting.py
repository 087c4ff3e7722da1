"""Puts a heap's report together, with the findings that hold for every language."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gdb_ext.heap.access import HeapAccess
from gdb_ext.heap.analysis import Analysis, Group
from gdb_ext.heap.outside.findings import outside_findings
from gdb_ext.model.heap_report import Footprint, HeapFinding, HeapReport, Outside, amount
from gdb_ext.render.flame_graph import Tree
from gdb_ext.text import listed

SIGNIFICANT = 1 << 20  # Fewer bytes than this are never a finding.
_WORTH_A_GAP = 32 << 20


def report_on(
    analysis: Analysis, access: HeapAccess | None, footprint: Footprint, problems: list[str]
) -> HeapReport:
    """Return the report. Without `access`, it has only the census."""
    problems = [*problems, *analysis.heap.problems]
    if damaged := analysis.heap.damaged:
        problems = [*problems, f"{damaged:,} objects or pointers are damaged, and were left out"]
    report = HeapReport(
        analysis.objects, analysis.live, footprint, [], analysis.census(), [], problems
    )._replace(probe_bytes=analysis.heap.probe_bytes)
    if access is None:
        return report
    structures = analysis.structures()
    findings = list(access.findings(analysis))
    explained = sum(finding.bytes for finding in findings)
    for group in structures:
        is_large = group.retained > max(analysis.live / 3, SIGNIFICANT)
        if is_large and explained < group.retained / 2:
            findings.append(_structure(analysis, group))
    findings += _gap(analysis.live + report.probe_bytes, footprint, explained)
    holders = [analysis.holder(group) for group in structures]
    return report._replace(findings=_in_order(findings), holders=holders)


def with_outside(report: HeapReport, outside: Outside, command: str) -> HeapReport:
    """Add the memory outside the heap. `command` names the lines that call malloc."""
    findings = [*report.findings, *outside_findings(outside, report.footprint, command)]
    return report._replace(findings=_in_order(findings), outside=outside)


def _in_order(findings: list[HeapFinding]) -> list[HeapFinding]:
    return sorted(
        findings,
        key=lambda finding: (not finding.is_problem, finding.kind == "gap", -finding.bytes),
    )


def _structure(analysis: Analysis, group: Group) -> HeapFinding:
    holder, rows = analysis.holder(group), analysis.contents(group)
    text = (
        f"one structure holds {amount(group.retained)}, {group.retained / analysis.live:.0%} "
        f"of the live data. It is made of {listed([*holder.contents]) or 'many kinds of object'}"
    )
    for row in rows:
        if places := analysis.heap.made_in(row):
            text += f". The program's code makes {analysis.row(row).name} in {places}"
    # One look cannot tell a leak from data that the program needs, so this only describes.
    cure = analysis.heap.cure_for([analysis.row(row) for row in rows])
    text += ". That is a leak only if it keeps growing."
    return HeapFinding("structure", text, cure, group.retained, holder.path, is_problem=False)


def _gap(live: int, footprint: Footprint, explained: int) -> Iterator[HeapFinding]:
    spare = footprint.heap - live
    if spare - explained > max(2 * live, _WORTH_A_GAP):
        text = (
            f"the heap takes {amount(footprint.heap)} for {amount(live)} of live data. The rest is "
            "the nursery, garbage that waits for a major collection, and the collector's reserve. "
            "That is no leak."
        )
        yield HeapFinding("gap", text, "", live, is_inferred=True, is_problem=False)


def with_growth(report: HeapReport, grown: Mapping[tuple[str, ...], int]) -> HeapReport:
    """Make a problem of each large structure whose path has grown by a quarter since a baseline."""
    findings = []
    for finding in report.findings:
        growth = grown.get(finding.path, 0)
        if finding.kind == "structure" and growth > max(finding.bytes / 5, SIGNIFICANT):
            text = f"{finding.text} It has, by {amount(growth)} since the baseline."
            finding = finding._replace(text=text, is_problem=True)
        findings.append(finding)
    return report._replace(findings=_in_order(findings))


def flame_tree(analysis: Analysis) -> Tree:
    """Return the retained sizes, with the roots at the bottom."""
    root = Tree()
    pending = [(analysis.tree, root)]
    for group, node in pending:
        node.count += group.retained
        for child in group.children:
            if child.retained:
                row = analysis.row(child.row) if child.row and child.shallow else None
                name = row.name if row else "".join(analysis.heap.steps([child.example]))
                key = name, row.kind.value if row else ""
                pending.append((child, node.children.setdefault(key, Tree())))
    return root
