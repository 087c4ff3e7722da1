"""Renders the doctor's findings."""

from collections.abc import Iterable, Iterator

from gdb_ext.model.language import Finding
from gdb_ext.text import printable


def report_lines(findings: Iterable[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"{finding.topic + ':':<14}{printable(finding.text)}"
        if finding.advice:
            yield f"{'':<14}-> {finding.advice}"
