"""Renders a value as source text, within limits and whatever state the memory is in."""

from __future__ import annotations

from collections.abc import Iterable

from gdb_ext.errors import BadDataError
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    LOOSEST,
    Application,
    Atom,
    Infix,
    Items,
    Leaf,
    Limits,
    Node,
    Record,
    Value,
    placeholder,
)

MAX_DEPTH = 150  # Python's stack allows no more, even when gdb's own limit is lifted.
# `elements` bounds each collection, as in gdb. The whole value gets this many times more.
_WHOLE_FACTOR = 10
_LINE_WIDTH = 80
_MORE = "..."
_PRESENT = "<present contents>"


def show(value: Value, limits: Limits) -> str:
    """Return a value as source text. Parts that cannot be read become placeholders."""
    return _Renderer(limits).render(value, LOOSEST, 0)


def _is_mutable(value: Value) -> bool:
    try:
        return bool(getattr(value, "is_mutable", False))
    except BadDataError:  # Decoding it will say why.
        return False


class _Renderer:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._budget = limits.elements * _WHOLE_FACTOR
        self._enclosing: set[int] = set()
        self._marks_mutable = limits.is_past

    def render(self, value: Value, context: int, depth: int) -> str:
        """Return a value's text, in parentheses if its precedence is below `context`."""
        if self._marks_mutable and _is_mutable(value):
            self._marks_mutable = False
            text = f"{self.render(value, APPLICATION, depth)} {_PRESENT}"
            self._marks_mutable = True
            return f"({text})" if context > APPLICATION else text
        self._budget -= 1
        try:
            address = value.address
            node = Atom("<cycle>") if address in self._enclosing else value.decode(self._limits)
        except BadDataError as error:
            node = placeholder(error)
        if isinstance(node, Leaf):
            text, precedence = node.text, node.precedence
        elif depth >= min(self._limits.depth, MAX_DEPTH):
            return _MORE
        else:
            if address:
                self._enclosing.add(address)
            text, precedence = self._compound(node, depth + 1)
            self._enclosing.discard(address)
        return f"({text})" if precedence < context else text

    def _compound(self, node: Node, depth: int) -> tuple[str, int]:
        """Return the text and the precedence of a node that has parts."""
        if isinstance(node, Application):
            parts = self._parts(node.arguments, ATOMIC, depth)
            return self._join([node.head, *parts], " "), APPLICATION if parts else ATOMIC
        if isinstance(node, Infix):
            parts = self._parts(node.operands, node.precedence + 1, depth, bounded=False)
            return self._join(parts, f" {node.operator} "), node.precedence
        if isinstance(node, Items):
            parts = self._parts(node.items(), LOOSEST, depth)
            return node.opening + self._join(parts, node.separator) + node.closing, node.precedence
        if isinstance(node, Record):
            parts = self._parts((value for _, value in node.fields), LOOSEST, depth)
            named = [
                f"{name} = {part}" for (name, _), part in zip(node.fields, parts, strict=False)
            ]
            return f"{node.head} {{{self._join(named, ', ')}}}", node.precedence
        assert not isinstance(node, Leaf)
        is_open = node.always_shows_parts or self._limits.captured
        parts = self._parts(node.parts if is_open else (), ATOMIC, depth)
        return f"<{self._join([node.text, *parts], ' ')}>", ATOMIC

    def _parts(
        self, values: Iterable[Value], context: int, depth: int, bounded: bool = True
    ) -> list[str]:
        parts: list[str] = []
        try:
            for value in values:
                if self._budget <= 0 or (bounded and len(parts) >= self._limits.elements):
                    return [*parts, _MORE]
                parts.append(self.render(value, context, depth))
        except BadDataError as error:
            parts.append(placeholder(error).text)
        return parts

    def _join(self, parts: list[str], separator: str) -> str:
        flat = separator.join(parts)
        if not self._limits.pretty or (len(flat) <= _LINE_WIDTH and "\n" not in flat):
            return flat
        return (separator.rstrip() + "\n").join(parts).replace("\n", "\n  ")
