"""The name and the span of each binding that GHC compiled."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.readers.debug_fun import BindingSpan, Span
from gdb_ext.haskell.recorder.readers.hie import Node
from gdb_ext.haskell.source.layout import Binding
from gdb_ext.haskell.source.parsed import ParsedSource


def binding_spans(parsed: ParsedSource, tree: Node) -> list[BindingSpan]:
    """Return the bindings in source order.

    Our parser has the names, but also sees the code that CPP removed. GHC's tree does not.
    """
    spans: dict[Binding, Span] = {}
    for span in sorted(_spans_in(tree)):
        binding = parsed.binding_at(span[:2])
        if binding is None:
            continue
        if binding in spans:
            known = spans[binding]
            spans[binding] = known[:2] + max(known[2:], span[2:])
        elif span[1] == binding.head[1] and (binding.outer is None or binding.outer in spans):
            spans[binding] = span
    return [BindingSpan(binding.path, span) for binding, span in spans.items()]


def _spans_in(tree: Node) -> Iterator[Span]:
    """Yield the spans of the nodes below the root, which is the whole module."""
    pending = list(tree.children)
    while pending:
        node = pending.pop()
        yield node.span
        pending += node.children
