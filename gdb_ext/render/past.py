"""Renders a thread's history as an indented tree, and says where a value comes from."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.index.schema import Location
from gdb_ext.model.past import Call, Entry, NewNan, Origin
from gdb_ext.model.values import Limits, Value, placeholder
from gdb_ext.render.backtrace import span_text
from gdb_ext.render.folding import repeats
from gdb_ext.render.style import Style
from gdb_ext.render.value import show
from gdb_ext.text import printable

# A value is shown within the first of these limits that makes it short enough.
_BRIEF = [Limits(elements, depth, is_past=True) for elements, depth in ((24, 5), (8, 3), (3, 2))]
_BRIEF_WIDTH = 72
_MAX_INDENT, _MAX_CONTEXT, _MAX_SOURCE = 20, 4, 100
_FIRST_ROUNDS, _LAST_ROUNDS = 1, 2  # Of a loop or a recursion that is folded.
_LEAST_HIDDEN = 2
_MAX_CYCLE = 8  # The calls between two of one function, in a loop or a recursion.


class Row(NamedTuple):
    depth: int
    entry: Entry | None
    remark: str = ""  # In place of an entry.


class Options(NamedTuple):
    rows: int = 40
    only_calls: bool = False
    is_unfolded: bool = False
    steps_back: int = 0  # The moment at which the rows end.
    is_wanted: Callable[[int], bool] | None = None  # Given an entry's address.


class Describer(NamedTuple):
    style: Style
    location: Callable[[int], Location | None]
    source: Callable[[int], str]  # The line at an address.
    limits: Limits | None = None  # By default, values are cut short.

    def value(self, value: Value) -> str:
        if self.limits:
            return show(value, self.limits._replace(pretty=False, is_past=True))
        for limits in _BRIEF:
            if len(text := show(value, limits)) <= _BRIEF_WIDTH:
                break
        return text

    def call(self, call: Call) -> str:
        text = self.style("function", printable(call.name))
        if call.note:
            text += " " + self.style("metadata", f"[{call.note}]")
        arguments = [
            f"{self.style('variable', printable(name))}={self.value(value)}"
            for name, value in call.arguments
        ]
        if call.takes_more:
            arguments.append("...")
        return f"{text} ({', '.join(arguments)})" if arguments else text

    def place(self, address: int, with_span: bool = False) -> str:
        location = self.location(address)
        if location is None:
            return ""
        line = span_text(location) if with_span else location.line
        return f" at {self.style('filename', printable(location.file.name))}:{line}"


def _pruned(roots: list[Entry], options: Options) -> list[Entry]:
    """Return a copy of a tree with only the wanted entries, and none after the chosen moment."""
    copies: list[Entry] = []
    pending = [(entry, copies, True) for entry in reversed(roots)]
    while pending:
        entry, siblings, is_tail = pending.pop()
        if entry.steps_back is not None and entry.steps_back < options.steps_back:
            break
        is_tail = is_tail and entry.is_tail
        is_wanted = not options.is_wanted or options.is_wanted(entry.address)
        if is_wanted and (entry.call or entry.outcome or not options.only_calls):
            kept = copy.copy(entry)
            kept.children, kept.is_tail = [], is_tail
            siblings.append(kept)
            siblings, is_tail = kept.children, True
        if options.steps_back and entry.steps_back == options.steps_back:
            break
        pending += ((child, siblings, is_tail) for child in reversed(entry.children))
    return copies


class _Flattener:
    """Lists a tree's rows. It has its own stack, since a tree may be thousands deep."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._moved: set[Entry] = set()  # The tail calls that are shown as rounds of a loop.
        self._in_recursion: set[Entry] = set()
        self._skips: dict[Entry, tuple[int, Entry]] = {}

    def rows(self, roots: list[Entry]) -> Iterator[Row]:
        pending = self._level(roots, 0)[::-1]
        while pending:
            row = pending.pop()
            if row.entry in self._skips:
                assert row.entry is not None
                count, resumed = self._skips[row.entry]
                yield Row(row.depth, None, f"... {count:,} deeper calls")
                row = Row(row.depth + 1, resumed)
            yield row
            if row.entry:
                self._fold_recursion(row.entry)
                pending += self._level(row.entry.children, row.depth + 1)[::-1]

    def _level(self, children: list[Entry], depth: int) -> list[Row]:
        entries = []
        for child in children:
            entry = None if child in self._moved else child
            while entry:
                entries.append(entry)
                entry = self._next_round(entry)
        rows = [Row(depth, entry) for entry in entries]
        if self._options.is_unfolded:
            return rows
        cycles = [cycle for _, _, cycle in repeats([entry.key for entry in entries]) if cycle]
        for cycle in reversed(cycles):
            hidden = cycle.times - _FIRST_ROUNDS - _LAST_ROUNDS
            if hidden >= _LEAST_HIDDEN:
                start = cycle.start + _FIRST_ROUNDS * cycle.length
                remark = Row(depth, None, f"... {hidden:,} more rounds")
                rows[start : start + hidden * cycle.length] = [remark]
        return rows

    def _next_round(self, entry: Entry) -> Entry | None:
        """Return the tail call by which a function comes back to itself, if it does."""
        inner = entry
        for _ in range(_MAX_CYCLE):
            if not inner.children or not inner.children[-1].is_tail:
                break
            inner = inner.children[-1]
            if inner in self._moved:
                break
            if inner.key == entry.key:
                self._moved.add(inner)
                return inner
        return None

    def _fold_recursion(self, entry: Entry) -> None:
        if self._options.is_unfolded or not entry.call or entry in self._in_recursion:
            return
        calls = [entry]
        while inner := self._deeper_call(calls[-1]):
            calls.append(inner)
        self._in_recursion.update(calls)
        hidden = len(calls) - 2 * _LAST_ROUNDS - 1
        if hidden > _LEAST_HIDDEN:
            self._skips[calls[_LAST_ROUNDS]] = hidden, calls[_LAST_ROUNDS + hidden]

    def _deeper_call(self, entry: Entry) -> Entry | None:
        """Return the last call of the same function within one, unless that is a loop's round."""
        level, is_tail = [entry], True
        for _ in range(_MAX_CYCLE):
            level = [
                inner for outer in level for inner in outer.children[-_MAX_CYCLE:] if inner.call
            ]
            level = [inner for inner in level[-_MAX_CYCLE:] if inner not in self._moved]
            if same := [inner for inner in level if inner.key == entry.key]:
                return None if is_tail and same[-1].is_tail else same[-1]
            is_tail = is_tail and bool(level) and level[-1].is_tail
        return None


def history_lines(
    entries: list[Entry], options: Options, describer: Describer
) -> tuple[list[str], int]:
    """Return the last rows of a tree under the calls that enclose them, and the number of all."""
    rows = list(_Flattener(options).rows(_pruned(entries, options)))
    first = max(len(rows) - options.rows, 0)
    context = _enclosing(rows, first)
    shown = rows[first:]
    if context:
        gap = [Row(shown[0].depth, None, "...")] if first > len(context) else []
        shown = [*context[-_MAX_CONTEXT:], *gap, *shown]
    base = min((row.depth for row in shown), default=0)
    places = [
        str(describer.location(row.entry.address) or "") if row.entry else "" for row in shown
    ]
    width = max(map(len, places), default=0)
    lines = []
    for row, place in zip(shown, places, strict=True):
        steps = row.entry.steps_back if row.entry else None
        last = "here" if options.steps_back else "now"
        number = "" if steps is None else steps - options.steps_back or last
        depth = row.depth - base
        indent = "  " * min(depth, _MAX_INDENT) + (f"({depth}) " if depth > _MAX_INDENT else "")
        column = describer.style("filename", place) + " " * (width - len(place))
        lines.append(f"{number:>5}  {column}  {indent}{_row_text(row, describer)}".rstrip())
    return lines, len(rows)


def _enclosing(rows: list[Row], first: int) -> list[Row]:
    """Return the calls that a row is within, the outermost first."""
    context, depth = [], rows[first].depth if rows else 0
    for row in reversed(rows[:first]):
        if row.depth < depth:
            context.append(row)
            depth = row.depth
    return context[::-1]


def _row_text(row: Row, describer: Describer) -> str:
    entry = row.entry
    if entry is None:
        return describer.style("metadata", row.remark)
    if not entry.call and not entry.outcome:
        return f"> {printable(describer.source(entry.address).strip()[:_MAX_SOURCE])}"
    try:
        text = describer.call(entry.call()) if entry.call else ""
        if entry.outcome:
            value, is_raised = entry.outcome()
            verb = ("raised" if entry.call else "raises") if is_raised else "="
            text += f" {verb} {describer.value(value)}"
    except BadDataError as error:
        return placeholder(error).text
    return text.strip()


def origin_lines(origin: Origin, describer: Describer, command: str) -> Iterator[str]:
    """Yield who built a value, and who forces it. `command` is the one that goes back."""
    for number, (call, address) in enumerate(origin.calls):
        text = f"  {'within' if number else origin.verb} {describer.call(call)}"
        text += describer.place(address)
        if origin.steps_back and not number:
            text += f"; `{command} {origin.steps_back}` goes there"
        yield text
    if origin.forcer:
        call, address = origin.forcer
        yield f"  forced by {describer.call(call)}{describer.place(address)}"


def nan_lines(found: NewNan, describer: Describer) -> Iterator[str]:
    yield f"{describer.call(found.call)} gives NaN{describer.place(found.address, with_span=True)}"
    for address, value in found.operands:
        yield f"  from {describer.value(value)}{describer.place(address, with_span=True)}"
    if found.given_in:
        yield f"  {printable(found.given_in)} has a NaN already, which no probe saw being made"
