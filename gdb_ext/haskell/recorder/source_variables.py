"""The programmer's local variables, with their scopes and uses, from a module's syntax tree."""

from __future__ import annotations

import os
from typing import NamedTuple

from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, SourceVariable, Span
from gdb_ext.haskell.recorder.readers.hie import HieFile, Identifier, Name, Node

_NOWHERE: Span = (0, 0, 0, 0)
_BINDERS = ("Match", "GRHS", "BindStmt", "LetStmt", "HsLet")


class UsedVariable(NamedTuple):
    record: SourceVariable
    uses: list[Span]


class _Around(NamedTuple):
    """The syntax around a node."""

    binder: str = ""  # The innermost of _BINDERS.
    binder_span: Span = _NOWHERE
    is_clause: bool = False  # Whether the binder is a clause of a named function.
    function: Span = _NOWHERE
    do_block: Span = _NOWHERE
    is_under_function: bool = False  # Whether the node's parent is the binding itself.


def contains(outer: Span, inner: Span) -> bool:
    return outer[:2] <= inner[:2] and inner[2:] <= outer[2:]


def variables_of(hie: HieFile) -> list[UsedVariable]:
    variables: list[UsedVariable] = []
    for file, tree in hie.trees.items():
        finder = _Finder(os.path.normpath(file))
        finder.visit(tree, _Around())
        variables += [
            variable._replace(uses=finder.uses.get(name, []))
            for name, variable in finder.bound.items()
        ]
    return variables


class _Finder:
    def __init__(self, file: str) -> None:
        self.bound: dict[Name, UsedVariable] = {}
        self.uses: dict[Name, list[Span]] = {}
        self._file = file
        self._outside: dict[Span, _Around] = {}  # What is around each named binding.

    def visit(self, node: Node, around: _Around) -> None:
        if "FunBind" in node.kinds:
            self._outside.setdefault(node.span, around)
        for identifier in node.identifiers:
            if identifier.binding:
                self._bind(identifier, around)
            elif identifier.is_use:
                self.uses.setdefault(identifier.name, []).append(node.span)
        inside = _entered(node, around) if node.kinds else around
        for child in node.children:
            self.visit(child, inside)

    def _bind(self, identifier: Identifier, around: _Around) -> None:
        name, binding = identifier.name, identifier.binding
        assert binding is not None
        if not binding.is_pattern:  # A function's name stands within its clauses.
            around = self._outside.get(around.function, around)
        if name in self.bound and self.bound[name].record.type != UNKNOWN_TYPE:
            return
        spans = list(binding.scopes)
        if around.binder in ("Match", "HsLet"):
            spans.append(around.binder_span)
        elif around.binder == "LetStmt":  # GHC ends a let's scope with the next statement.
            spans.append(around.binder_span)
            if contains(around.do_block, around.binder_span):
                spans.append(around.binder_span[:2] + around.do_block[2:])
        if not spans or name.defined_at is None or name.text.startswith("$d"):
            return
        scope = min(span[:2] for span in spans) + max(span[2:] for span in spans)
        is_parameter = around.is_clause and binding.is_pattern and not binding.whole
        whole = None if binding.is_pattern else binding.whole
        record = SourceVariable(
            name.text, identifier.type, self._file, scope, is_parameter, whole, around.function
        )
        self.bound[name] = UsedVariable(record, [])


def _entered(node: Node, around: _Around) -> _Around:
    kinds = node.kinds
    is_function = "FunBind" in kinds
    inside = around._replace(is_under_function=True, function=node.span) if is_function else around
    if "HsDo" in kinds:
        inside = inside._replace(do_block=node.span)
    if binder := next((kind for kind in _BINDERS if kind in kinds), ""):
        is_clause = binder == "Match" and inside.is_under_function
        return inside._replace(
            binder=binder, binder_span=node.span, is_clause=is_clause, is_under_function=False
        )
    return inside
