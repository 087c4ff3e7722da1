"""Which source variable each binder of the desugarer's output is.

The plugin gives the uniques that the type checker knew. The desugarer adds binders of its own, such
as one for a parameter that several clauses share.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.readers.debug_fun import Span
from gdb_ext.haskell.recorder.facts import UsedVariable
from gdb_ext.haskell.recorder.readers import core
from gdb_ext.haskell.recorder.readers.core import (
    Case,
    CoreApplication,
    CoreTick,
    Expression,
    Lambda,
    Let,
)

Place = tuple[str, Span]
_NOWHERE: Place = "", (0, 0, 0, 0)
_FROM_SOURCE, _FROM_DESUGARER = "a", "d"  # The first letters of uniques.


class Skipping:
    """Leaves out the bindings that cannot be read, so that each costs only its own variables."""

    def __init__(self) -> None:
        self.reasons: list[str] = []

    @contextmanager
    def __call__(self, binding: str) -> Iterator[None]:
        try:
            yield
        except BadDataError as error:
            self.reasons.append(f"in {binding}, {error}")


def split_binder(binder: str) -> tuple[str, str]:
    """Return a binder's name and its unique."""
    name, _, unique = binder.rpartition("_")
    return name, unique


def place_of(note: CoreTick) -> Place:
    return _normal(note.file), note.span


_normal = lru_cache(maxsize=None)(os.path.normpath)


def first_note(expression: Expression) -> Place | None:
    """Return the note that a definition starts with, past its parameters and its dictionaries."""
    while isinstance(expression, Lambda | Let):
        expression = expression.body
    return place_of(expression) if isinstance(expression, CoreTick) else None


class EqualNames:
    """Disjoint sets of names that are known to stand for one value."""

    def __init__(self) -> None:
        self._group_of: dict[str, list[str]] = {}

    def join(self, one: str, other: str) -> None:
        groups = [self._group_of.setdefault(name, [name]) for name in (one, other)]
        small, large = sorted(groups, key=len)
        if small is not large:
            large += small
            self._group_of.update(dict.fromkeys(small, large))

    def groups(self) -> list[list[str]]:
        return list({id(group): group for group in self._group_of.values()}.values())


class Desugared:
    def __init__(self, variables: Sequence[UsedVariable]) -> None:
        self.variables = variables
        self.by_unique: dict[str, set[int]] = defaultdict(set)  # Indexes into `variables`.
        # The uniques of each function's parameters, by the span of its definition.
        self.parameters: dict[Place, list[str]] = {}
        self.used_at = {
            (variable.record.file, use): number
            for number, variable in enumerate(variables)
            for use in variable.uses
        }
        self.defined_at = {
            (variable.record.file, variable.record.binding): number
            for number, variable in enumerate(variables)
            if variable.record.binding
        }
        # The expressions that give each variable its value: a definition, a statement, an argument.
        self.origins: dict[int, list[Place]] = defaultdict(list)
        self._functions: dict[str, list[str]] = {}  # Each function's parameters, by its binder.
        self._calls: list[tuple[str, list[Place]]] = []
        self._results: list[tuple[str, Place]] = []  # Each binder of a statement, and its action.
        for number, variable in enumerate(variables):
            for unique in variable.uniques:
                self.by_unique[unique].add(number)
        self._aliases: list[tuple[str, str]] = []

    def read(self, dump: str, skipping: Skipping) -> None:
        """Fill in `by_unique`, `parameters` and `origins` from the desugarer's dump."""
        for name, text in core.top_level_texts(dump):
            if "src<" in text:
                with skipping(name):
                    self._define(name, core.parse(text))
        self._share_among_aliases()
        self._find_origins()

    def _define(self, binder: str, value: Expression) -> None:
        self._visit(value)
        if parameters := self.parameters.get(first_note(value) or _NOWHERE):
            self._functions[binder] = parameters

    def _note_call(self, application: CoreApplication) -> None:
        head, *arguments = application.parts
        if not isinstance(head := core.without_notes(head), str):
            return
        places = [place_of(argument) for argument in arguments if isinstance(argument, CoreTick)]
        self._calls.append((head, places))
        if bare(head) == ">>=" and places:
            rest = arguments[-1]
            if isinstance(rest, Lambda) and rest.binders:
                self._results.append((split_binder(rest.binders[-1])[1], places[0]))

    def _find_origins(self) -> None:
        passed = (
            pair
            for function, places in self._calls
            for pair in zip(self._functions.get(function, ()), places, strict=False)
        )
        for unique, place in (*passed, *self._results):
            for number in self.by_unique.get(unique, ()):
                self.origins[number].append(place)
        for place, number in self.defined_at.items():
            self.origins[number].append(place)

    def _visit(self, expression: Expression) -> None:
        while not isinstance(expression, str):
            if isinstance(expression, CoreApplication):
                self._note_call(expression)
                for part in expression.parts:
                    self._visit(part)
                return
            if isinstance(expression, Case):
                self._visit_case(expression)
                return
            if isinstance(expression, Lambda):
                self._visit_lambda(expression)
            elif isinstance(expression, Let):
                self._visit_let(expression)
            expression = expression.body

    def _visit_lambda(self, function: Lambda) -> None:
        if isinstance(function.body, CoreTick):
            uniques = [
                split_binder(binder)[1] for binder in function.binders if not binder.startswith("$")
            ]
            self.parameters.setdefault(place_of(function.body), uniques)

    def _visit_let(self, let: Let) -> None:
        for binder, value in let.bindings:
            name, unique = split_binder(binder)
            number = self.defined_at.get(first_note(value) or _NOWHERE)
            if number is not None and self.variables[number].record.name == name:
                self.by_unique[unique].add(number)
            inner = value
            # A polymorphic binding wraps a plain copy of itself.
            while isinstance(inner, Let | CoreTick):
                inner = inner.body
            if isinstance(inner, str):
                self._aliases.append((unique, split_binder(inner)[1]))
            self._define(binder, value)

    def _visit_case(self, case: Case) -> None:
        self._visit(case.scrutinee)
        if isinstance(scrutinee := core.without_notes(case.scrutinee), str):
            self._aliases.append((split_binder(case.binder)[1], split_binder(scrutinee)[1]))
        for alternative in case.alternatives:
            self._visit(alternative.body)

    def _share_among_aliases(self) -> None:
        """Give a variable's name to every binder that the desugarer made equal to it."""
        ours = (_FROM_SOURCE, _FROM_DESUGARER)
        equal = EqualNames()
        for one, other in self._aliases:
            if one.startswith(ours) and other.startswith(ours):
                equal.join(one, other)
        for group in equal.groups():
            shared = {number for unique in group for number in self.by_unique[unique]}
            self.by_unique.update(dict.fromkeys(group, shared))
