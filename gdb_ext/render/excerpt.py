"""A source line with one expression in it marked."""

from __future__ import annotations

import itertools
import unicodedata

from gdb_ext.index.schema import Location
from gdb_ext.render.style import Style
from gdb_ext.text import printable

_MAX_WIDTH = 500
_KEPT_BEFORE = 40  # Characters that are shown before an expression far into a long line.
_MARK_ON, _RESET = "\x1b[1;4m", "\x1b[m"


def excerpt(
    lines: list[str], span: Location, lexer: str, style: Style, indent: str = ""
) -> list[str]:
    """Return the line at which `span` starts, numbered as by gdb, and a line of marks."""
    if not 0 < span.line <= len(lines):
        return []
    text = lines[span.line - 1]
    before, marked, after = (printable(part) for part in _split(text, span))
    if len(before) > _MAX_WIDTH:
        before = "..." + before[-_KEPT_BEFORE:]
    marked, after = marked[:_MAX_WIDTH], after[:_MAX_WIDTH]
    shown = before + marked + after
    if style.enabled:
        shown = _highlight(shown, len(before), len(before) + len(marked), lexer)
    result = [f"{indent}{span.line}\t{shown}"]
    if span.column and marked:
        marks = "^" + "~" * (_width(marked) - 1) if span.end_line else "^"
        result.append(f"{indent}\t{' ' * _width(before)}{marks}")
    return result


def _split(text: str, span: Location) -> tuple[str, str, str]:
    """Return the parts of a line before, within and after a span."""
    start = max(span.column - 1, 0)
    if span.end_line > span.line:
        end = len(text.rstrip())
    elif span.end_line:
        end = span.end_column - 1
    else:  # Only the start is known, so mark one character, or none without a column.
        end = start + 1 if span.column else start
    end = max(start, end)
    return text[:start], text[start:end], text[end:]


def _width(text: str) -> int:
    """Return the terminal cells that text takes. Compilers count characters instead."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def _highlight(text: str, start: int, end: int, lexer_name: str) -> str:
    """Return a line with `start` to `end` underlined, and coloured if Pygments is installed."""
    try:
        from pygments import format as format_tokens
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers import get_lexer_by_name
    except ImportError:
        return text[:start] + _MARK_ON + text[start:end] + _RESET + text[end:]
    formatter = TerminalFormatter()
    parts, at = [], 0
    for kind, token in get_lexer_by_name(lexer_name, stripnl=False).get_tokens(text):
        token = token.rstrip("\n")
        # A token is cut where the underlining starts or ends within it.
        cuts = [edge - at for edge in (start, end) if 0 < edge - at < len(token)]
        for left, right in itertools.pairwise(sorted({0, *cuts, len(token)})):
            coloured = format_tokens([(kind, token[left:right])], formatter)
            parts.append(_MARK_ON + coloured + _RESET if start <= at + left < end else coloured)
        at += len(token)
    return "".join(parts)
