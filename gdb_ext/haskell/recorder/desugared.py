"""Which source variable each binder of the desugarer's output is.

The `.hie` file has no uniques, and Core has no position for a binder. But the notes around a
binder's uses say which of its namesakes it must be.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.readers.debug_fun import Span
from gdb_ext.haskell.recorder.readers import core
from gdb_ext.haskell.recorder.readers.core import (
    Case,
    CoreApplication,
    CoreTick,
    Expression,
    Lambda,
    Let,
)
from gdb_ext.haskell.recorder.source_variables import UsedVariable, contains

Place = tuple[str, Span]
_NOWHERE: Place = "", (0, 0, 0, 0)
_FROM_SOURCE, _FROM_DESUGARER = "a", "d"  # The first letters of uniques.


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
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for number, variable in enumerate(variables):
            self._by_name[variable.record.name].append(number)
        self._notes: dict[str, list[Place]] = {}  # The note around each use of a binder.
        self._first_notes: dict[str, Place] = {}  # The first note in each binder's scope.
        self._aliases: list[tuple[str, str]] = []

    def read(self, dump: str) -> None:
        """Fill in `by_unique`, `parameters` and `origins` from the desugarer's dump."""
        for name, text in core.top_level_texts(dump):
            if "src<" in text:
                self._define(name, core.parse(text), None)
        for binder, notes in self._notes.items():
            name, unique = split_binder(binder)
            if unique not in self.by_unique:
                self.by_unique[unique].update(
                    self._identify(name, notes, self._first_notes.get(binder))
                )
        self._share_among_aliases()
        self._find_origins()

    def _define(self, binder: str, value: Expression, note: Place | None) -> None:
        self._visit(value, note)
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

    def _bind(self, binders: Sequence[str], body: Expression, note: Place | None) -> None:
        for binder in binders:
            name, unique = split_binder(binder)
            if unique.startswith(_FROM_SOURCE) and name in self._by_name:
                self._notes.setdefault(binder, [])
                if place := first_note(body) or note:
                    self._first_notes[binder] = place

    def _visit(self, expression: Expression, note: Place | None) -> None:
        while not isinstance(expression, str):
            if isinstance(expression, CoreApplication):
                self._note_call(expression)
                for part in expression.parts:
                    self._visit(part, note)
                return
            if isinstance(expression, Case):
                self._visit_case(expression, note)
                return
            if isinstance(expression, CoreTick):
                note = place_of(expression)
            elif isinstance(expression, Lambda):
                self._visit_lambda(expression, note)
            else:
                self._visit_let(expression, note)
            expression = expression.body
        if note and expression in self._notes:
            self._notes[expression].append(note)

    def _visit_lambda(self, function: Lambda, note: Place | None) -> None:
        self._bind(function.binders, function.body, note)
        if isinstance(function.body, CoreTick):
            uniques = [
                split_binder(binder)[1] for binder in function.binders if not binder.startswith("$")
            ]
            self.parameters.setdefault(place_of(function.body), uniques)

    def _visit_let(self, let: Let, note: Place | None) -> None:
        self._bind([binder for binder, _ in let.bindings], let.body, note)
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
            if not isinstance(value, str):  # Such a use is the desugarer's own.
                self._define(binder, value, note)

    def _visit_case(self, case: Case, note: Place | None) -> None:
        self._visit(case.scrutinee, note)
        if isinstance(scrutinee := core.without_notes(case.scrutinee), str):
            self._aliases.append((split_binder(case.binder)[1], split_binder(scrutinee)[1]))
        for _, binders, body in case.alternatives:
            self._bind([case.binder, *binders], body, note)
            self._visit(body, note)

    def _identify(self, name: str, notes: list[Place], first: Place | None) -> list[int]:
        """Return the variable that a binder is; none if the notes leave any doubt."""
        variables, namesakes = self.variables, self._by_name[name]
        for note in notes:
            if (number := self.used_at.get(note)) in namesakes:
                return [number]
        if first is None:
            return []
        in_scope = [
            number
            for number in namesakes
            if first[0] == variables[number].record.file
            and _overlap(variables[number].record.scope, first[1])
        ]
        if len(in_scope) > 1 and all(variables[number].uses for number in in_scope):
            for _, span in notes:
                in_scope = [
                    n for n in in_scope if any(contains(span, use) for use in variables[n].uses)
                ]
        return in_scope if len(in_scope) == 1 else []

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


def _overlap(one: Span, other: Span) -> bool:
    return one[:2] < other[2:] and other[:2] < one[2:]
