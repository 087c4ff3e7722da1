"""Which binding each position belongs to, from the spans that `fun-ghc` recorded."""

from __future__ import annotations

from bisect import bisect_right

from gdb_ext.haskell.readers.debug_fun import BindingSpan
from gdb_ext.haskell.source.layout import Binding, Point


class RecordedBindings:
    """Gives the names that a `ParsedSource` would, when the source is missing or has changed."""

    def __init__(self, spans: list[BindingSpan]) -> None:
        self._heads: list[Point] = []
        self._bindings: list[Binding] = []
        self._ends: dict[Point, Point] = {}  # By the binding's head.
        for name, span in sorted(spans, key=lambda binding: binding.span):
            head = span[:2]
            if head not in self._ends:
                self._bindings.append(Binding(name, head, self.binding_at(head)))
                self._heads.append(head)
                self._ends[head] = span[2:]

    def binding_at(self, point: Point) -> Binding | None:
        number = bisect_right(self._heads, point)
        binding = self._bindings[number - 1] if number else None
        while binding and self._ends[binding.head] <= point:
            binding = binding.outer
        return binding
