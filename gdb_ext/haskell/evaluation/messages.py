"""Takes the wrapper out of GHC's messages about an expression."""

from __future__ import annotations

import re

from gdb_ext.text import printable

_HEADING = re.compile(r"(?m)^(?=\S.*: error\b)")
_SEVERITY = re.compile(r": error:(?: \[[\w-]+\])*")
_OURS = re.compile(r"'fun\d*\b|<wrapper>|\b(?:Fun|Type)'\.")
# Where GHC says which signature has bound a type variable or a constraint, that is the wrapper's.
_BINDER = re.compile(r"(?s),?\s+bound by\s.*")
_CONTEXT = re.compile(r"(?:\u2022 )?(?:In |Relevant bindings|Possible fix|Probable fix)")
_IMPORTED_AT = re.compile(r"(?<=\u2019) at <wrapper>:\d+:\d+(?:-\d+)?")
_MAX_ERRORS = 3


def cleaned(output: str) -> str:
    errors = [error.strip() for error in _HEADING.split(output) if error.strip()]
    own = [error for error in errors if not error.startswith("<wrapper>")]
    if not own and "parse error" in output:
        return "<expression>: parse error: it is incomplete"
    return "\n".join(map(_error, (own or errors)[:_MAX_ERRORS]))


def _error(text: str) -> str:
    first, *rest = text.split("\n")
    heading, _, remark = _SEVERITY.sub(":\0", first).partition("\0")
    if not heading.startswith(("<expression>", "<definition>")):
        heading = "" if _SEVERITY.search(first) else heading
    paragraphs = filter(None, map(_paragraph, _paragraphs([f"    {remark.strip()}", *rest])))
    lines = [line for paragraph in paragraphs for line in paragraph.split("\n")]
    lines[:1] = [f"{heading} {''.join(lines[:1]).strip()}".strip()]
    return "\n".join(map(printable, lines))


def _paragraphs(lines: list[str]) -> list[str]:
    """Group each line with those that are indented beneath it."""
    paragraphs: list[str] = []
    indent = 0
    for line in (line.replace("\u2022 ", "  ", 1) for line in lines if line.strip()):
        own = len(line) - len(line.lstrip())
        if paragraphs and own > indent:
            paragraphs[-1] += f"\n{line[2:]}"
        else:
            paragraphs.append(line[2:])
            indent = own
    return paragraphs


def _paragraph(text: str) -> str:
    if _CONTEXT.match(text.strip()) and (_OURS.search(text) or text.strip().startswith("In ")):
        return ""
    if text.strip().startswith("Use -v"):
        return ""
    text = _IMPORTED_AT.sub("", text)
    if _OURS.search(text):
        text = _BINDER.sub("", text)
    return "\n".join(line for line in text.split("\n") if not _OURS.search(line))
