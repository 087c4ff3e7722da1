"""Renders a trace as text."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from gdb_ext.index.schema import Location
from gdb_ext.model.describe import Description
from gdb_ext.model.frames import Site
from gdb_ext.model.trace import Trace
from gdb_ext.render.folding import Fold, fold
from gdb_ext.render.style import Style
from gdb_ext.text import printable

# A stack that does not fold is shown as its two ends.
MAX_INNER, MAX_OUTER = 200, 50
_OUTER_FRAMES_FOLDED = 5000


def span_text(span: Location) -> str:
    """Format a span as GHC does, with an inclusive end."""
    text = str(span.line)
    if span.end_line > span.line:
        return f"({span.line},{span.column})-({span.end_line},{span.end_column - 1})"
    if span.column:
        text += f":{span.column}"
    return f"{text}-{span.end_column - 1}" if span.end_column > span.column + 1 else text


def frame_text(description: Description, style: Style, symbols: bool = False) -> str:
    """Return `name at file:span [mark]`, and with `symbols` the compiler's symbol too."""
    text = style("function", printable(description.name))
    if location := description.location:
        text += f" at {style('filename', printable(location.file.name))}:{span_text(location)}"
    if mark := description.inferred or description.note:
        text += " " + style("metadata", f"[{mark}]")
    if symbols and description.symbol:
        text += " " + style("metadata", f"<{printable(description.symbol)}>")
    return text


def trace_lines(
    trace: Trace,
    render: Callable[[int], list[str]],
    style: Style,
    count: int = 0,
    first_number: int = 0,
) -> Iterator[str]:
    """Yield the innermost `count` frames, the outermost if it is negative, or all if it is zero.

    `render` gives the lines for a frame by its number. The first line follows `#NUMBER`.
    """
    total = len(trace.sites)
    sites = trace.sites[:count] if count > 0 else trace.sites
    shown_to = max(total + count, 0) if count < 0 else 0
    folds = fold(sites, shown_to) if count else _both_ends(sites)
    for folded in folds:
        if folded.start > shown_to:
            first, last = shown_to + first_number, folded.start + first_number - 1
            yield style("metadata", f"    ... #{first} to #{last} are left out; a count shows them")
        for number in range(folded.start, folded.start + folded.length):
            yield from numbered(number + first_number, render(number))
        if folded.times > 1:
            yield repeat_line(folded._replace(start=folded.start + first_number), style)
        shown_to = folded.end
    if shown_to < total:
        yield "(More stack frames follow...)"


def numbered(number: int, lines: list[str]) -> list[str]:
    return [f"#{number:<2} {lines[0]}", *lines[1:]]


def problem_lines(trace: Trace) -> list[str]:
    return [f"Some frames are missing: {problem}." for problem in trace.problems]


def _both_ends(sites: Sequence[Site]) -> list[Fold]:
    """Return the folds to show of a whole stack. If there are too many, the middle is left out."""
    inner = list(islice(fold(sites), MAX_INNER))
    if len(inner) < MAX_INNER:
        return inner
    resume = max(inner[-1].end, len(sites) - _OUTER_FRAMES_FOLDED)
    return [*inner, *deque(fold(sites, resume), maxlen=MAX_OUTER)]


def repeat_line(folded: Fold, style: Style) -> str:
    last = folded.start + folded.length - 1
    what = f"#{last} repeats" if folded.length == 1 else f"#{folded.start} to #{last} repeat"
    return style(
        "metadata", f"    ... {what} {folded.times - 1:,} more times, to #{folded.end - 1}"
    )
