"""Renders thousands of backtraces, in which the same frames come again and again."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain

from gdb_ext.model.frames import Site
from gdb_ext.model.trace import Trace
from gdb_ext.parallel import map_forked
from gdb_ext.render.backtrace import MAX_INNER, numbered, problem_lines, repeat_line, trace_lines
from gdb_ext.render.folding import repeats
from gdb_ext.render.style import Style

_NEW_LINE = "\n  "
_WORTH_A_FORK, _SHARE = 5000, 500  # In traces.
_RUNS_KEPT = 1 << 14


class _Letters(dict[Site, str]):
    """A letter for each site. A stack that is spelt as a string is quick to fold and to look up."""

    def __init__(self) -> None:
        self.sites: list[Site] = []

    def __missing__(self, site: Site) -> str:
        self[site] = chr(len(self.sites))
        self.sites.append(site)
        return self[site]


class ManyTraces:
    def __init__(self, lines_of: Callable[[Site], list[str]], style: Style) -> None:
        self._lines_of = lines_of
        self._style = style
        self._letters = _Letters()
        self._frame = cache(self._frame_text)
        self._run = lru_cache(_RUNS_KEPT)(self._run_text)
        self._repeat = cache(lambda cycle: _NEW_LINE + repeat_line(cycle, style))

    def texts(self, traces: Sequence[Trace]) -> Iterator[str]:
        """Yield the text of each trace. If there are many, every core renders some."""
        if len(traces) < _WORTH_A_FORK:
            return map(self._text, traces)
        shares = map_forked(
            lambda number: list(map(self._text, traces[_SHARE * number : _SHARE * (number + 1)])),
            -(-len(traces) // _SHARE),
            lambda fraction: None,
        )
        return chain.from_iterable(shares)

    def _text(self, trace: Trace) -> str:
        """Return the lines of `trace_lines` and `problem_lines`, each indented after a newline."""
        sites = trace.sites
        if trace.problems or len(sites) > min(MAX_INNER, sys.maxunicode - len(self._letters)):
            lines = trace_lines(trace, lambda number: self._lines_of(sites[number]), self._style)
            return _NEW_LINE.join(["", *lines, *problem_lines(trace)])
        spelt, parts = "".join(map(self._letters.__getitem__, sites)), []
        for first, after, cycle in repeats(spelt):
            parts.append(self._run(first, spelt[first : after + cycle.length if cycle else after]))
            if cycle:
                parts.append(self._repeat(cycle))
        return "".join(parts)

    def _run_text(self, first: int, letters: str) -> str:
        return "".join(map(self._frame, range(first, first + len(letters)), letters))

    def _frame_text(self, number: int, letter: str) -> str:
        lines = self._lines_of(self._letters.sites[ord(letter)])
        return _NEW_LINE.join(["", *numbered(number, lines)])
