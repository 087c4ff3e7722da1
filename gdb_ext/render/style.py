"""The look of terminal text: colours, and the aligned rows of `doctor` and `info`.

Text from a binary must be made printable before it is coloured.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from gdb_ext.model.language import Finding
from gdb_ext.text import printable

DEFAULT_CODES = {
    "function": "33",
    "filename": "32",
    "address": "34",
    "metadata": "2",
    "variable": "36",
}


class Style:
    """Colours by gdb's style names. A style without codes leaves all text plain."""

    def __init__(self, codes: Mapping[str, str] | None = None) -> None:
        self.enabled = codes is not None
        self._codes = codes or {}

    def __call__(self, name: str, text: str) -> str:
        code = self._codes.get(name)
        return f"\x1b[{code}m{text}\x1b[m" if code else text


PLAIN = Style()


def finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield a `topic: text` row for each finding, with any advice beneath it."""
    for finding in findings:
        yield f"{finding.topic + ':':<14}{printable(finding.text)}"
        if finding.advice:
            yield f"{'':<14}-> {finding.advice}"
