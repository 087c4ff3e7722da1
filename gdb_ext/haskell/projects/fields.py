"""Reads the syntax that `.cabal` and `cabal.project` files share: fields within sections."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gdb_ext.errors import InspectError
from gdb_ext.index.source_files import read_lines

_FIELD = re.compile(r"([\w-]+)\s*:(.*)")
_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"|([^\s,]+)')
_CONDITIONALS = ("if", "elif", "else")


@dataclass
class Section:
    kind: str = ""  # Such as `executable`; empty for the whole file.
    name: str = ""
    fields: list[tuple[str, str]] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def values(self, name: str) -> Iterator[str]:
        """Yield each value of a field, with those in every branch of a conditional."""
        yield from (value for key, value in self.fields if key == name)
        for section in self.sections:
            if section.kind in _CONDITIONALS:
                yield from section.values(name)

    def last(self, name: str) -> str:
        """Return the value that wins, outside any conditional; empty if there is none."""
        value = dict(self.fields).get(name, "").strip()
        return words_in(value)[0] if value.startswith('"') else value


def words_in(value: str) -> list[str]:
    """Return the items of a list, which spaces or commas separate and quotes may enclose."""
    return [re.sub(r"\\(.)", r"\1", quoted) or bare for quoted, bare in _WORD.findall(value)]


def read_sections(path: str) -> Section:
    lines = read_lines(path)
    if lines is None:
        raise InspectError(f"cannot read {path}")
    return parse(lines)


def parse(lines: list[str]) -> Section:
    """Return a file's outline. A section ends at a lesser indent or, if it has braces, at `}`."""
    whole = Section()
    open_sections: list[tuple[int | None, Section]] = [(None, whole)]  # Braces have no indent.
    field_indent: int | None = None  # Of the field that a deeper line would continue.
    pending = [line for line in reversed(lines) if not line.lstrip().startswith("--")]
    while pending:
        line = pending.pop()
        text = line.strip()
        if not text:
            continue
        indent = len(line) - len(line.lstrip())
        if field_indent is not None and indent > field_indent:
            fields = open_sections[-1][1].fields
            fields[-1] = fields[-1][0], f"{fields[-1][1]}\n{text}"
            continue
        field_indent = None
        if text[0] in "{}":
            if text[0] == "{":
                open_sections[-1] = None, open_sections[-1][1]
            else:
                _close_braces(open_sections)
            pending.append(" " * indent + text[1:].lstrip())
            continue
        while (outer := open_sections[-1][0]) is not None and outer >= indent:
            open_sections.pop()
        parent = open_sections[-1][1]
        if match := _FIELD.fullmatch(text):
            value = match[2].strip()
            if value.endswith("}") and "{" not in value and len(open_sections) > 1:
                value = value[:-1].rstrip()
                pending.append("}")
            parent.fields.append((match[1].lower(), value))
            field_indent = indent
        else:
            heading, brace, rest = text.partition(" --")[0].partition("{")
            kind, *names = words_in(heading.replace("(", " (")) or [""]
            parent.sections.append(Section(kind.lower(), "".join(names[:1])))
            open_sections.append((indent, parent.sections[-1]))
            pending.append(" " * indent + brace + rest)
    return whole


def _close_braces(open_sections: list[tuple[int | None, Section]]) -> None:
    while len(open_sections) > 1:
        if open_sections.pop()[0] is None:
            return
