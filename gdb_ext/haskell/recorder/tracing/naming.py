"""Which source variable each local of the generated code is.

Most uniques survive from the desugarer to the simplifier's output. CorePrep then renews them all,
and they last into Cmm. It keeps the names, which are unique only along one chain of scopes.
"""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from string import digits
from typing import NamedTuple

from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.readers.debug_fun import contains
from gdb_ext.haskell.recorder.readers import core
from gdb_ext.haskell.recorder.readers.core import (
    Case,
    CoreApplication,
    CoreTick,
    Expression,
    Lambda,
    Let,
)
from gdb_ext.haskell.recorder.tracing.desugared import (
    Desugared,
    EqualNames,
    Place,
    Skipping,
    first_note,
    place_of,
    split_binder,
)

_BOX = re.compile(r"GHC\.[\w.]+\.(?:[IW](?:8|16|32|64)?|[DFC])#")
_TUPLES = (core.UNBOXED_TUPLE, "GHC.Prim.(#")
_WORKER = re.compile(r"(?:[\w.]+\.)?\$w")
_NUMBER = re.compile(r"(?:Int|Word)\d*|Char|Double|Float")
_CONSTRUCTORS = {"[]": ": []", "String": ": []", "Maybe": "Just Nothing", "Either": "Left Right"}
_GENERATED_NAMES = frozenset("ww w eta sat ds ipv wild lvl acc".split())

# The numbers of the source variables that a local is, each with whether the match is only inferred.
Names = dict[int, bool]


class _Binder(NamedTuple):
    unique: str
    kind: str  # The constructor and the position in a pattern, or "let", "lambda" or "case".
    first: Place | None  # The first note in its scope or, for a `let`, in its definition.
    around: Place | None


class _BindingFacts:
    """What one top-level binding says of its binders."""

    def __init__(self) -> None:
        self.binders: dict[str, list[_Binder]] = defaultdict(list)  # By name.
        self.equal = EqualNames()
        self.boxes: list[tuple[str, str]] = []  # A boxed number, and the number.
        self.noted: list[tuple[Place, str]] = []  # A note, and the lone binder within it.
        # A note, what the case in it examines, and the constructors that it looks for.
        self.scrutinised: list[tuple[Place, str, set[str]]] = []
        self.defined: list[tuple[Place, str, Expression]] = []  # Each `let`, with its first note.
        self.workers: list[Lambda] = []
        self.fields: set[str] = set()
        self.repeated: set[Place] = set()  # The notes that one path through the code meets twice.
        self._path: set[Place] = set()

    def add(self, name: str, value: Expression) -> None:
        self._define(name, value, None)

    def _bind(self, binder: str, kind: str, first: Place | None, around: Place | None) -> None:
        name, unique = split_binder(binder)
        self.binders[name].append(_Binder(unique, kind, first, around))

    def _define(self, binder: str, value: Expression, around: Place | None) -> None:
        unique, inner = split_binder(binder)[1], core.without_notes(value)
        self._bind(binder, "let", first_note(value), around)
        if place := first_note(value):
            self.defined.append((place, binder, inner))
        if isinstance(inner, Lambda) and _WORKER.match(binder):
            self.workers.append(inner)
        if isinstance(inner, CoreApplication) and len(inner.parts) == 2:
            box, number = inner.parts[0], core.without_notes(inner.parts[1])
            if isinstance(box, str) and isinstance(number, str) and _BOX.fullmatch(box):
                self.boxes.append((unique, split_binder(number)[1]))
        self._visit(value, around)

    def _visit(self, expression: Expression, around: Place | None) -> None:
        if isinstance(expression, CoreTick):
            self._visit_note(expression, around)
        elif isinstance(expression, Case):
            self._visit_case(expression, around)
        elif isinstance(expression, Let):
            for binder, value in expression.bindings:
                self._define(binder, value, around)
            self._visit(expression.body, around)
        elif isinstance(expression, Lambda):
            for binder in expression.binders:
                self._bind(binder, "lambda", first_note(expression), around)
            self._visit(expression.body, around)
        elif isinstance(expression, CoreApplication):
            for part in expression.parts:
                if not isinstance(part, str):
                    self._visit(part, around)

    def _visit_note(self, note: CoreTick, around: Place | None) -> None:
        place, body = place_of(note), note.body
        if isinstance(body, str):
            self.noted.append((place, split_binder(body)[1]))
        elif isinstance(body, Case) and isinstance(body.scrutinee, str):
            constructors = {bare(alternative.constructor) for alternative in body.alternatives}
            self.scrutinised.append((place, split_binder(body.scrutinee)[1], constructors))
        if place in self._path:
            self.repeated.add(place)
            self._visit(body, place)
        else:
            self._path.add(place)
            self._visit(body, place)
            self._path.remove(place)

    def _visit_case(self, case: Case, around: Place | None) -> None:
        self._visit(case.scrutinee, around)
        scrutinee = core.without_notes(case.scrutinee)
        whole = [
            split_binder(name)[1] for name in (case.binder, scrutinee) if isinstance(name, str)
        ]
        whole = [name for name in whole if name]
        if len(whole) == 2:
            self.equal.join(*whole)
        for number, (constructor, binders, body) in enumerate(case.alternatives):
            first = first_note(body)
            if case.binder and not number:
                self._bind(case.binder, "case", first, around)
            for position, binder in enumerate(binders):
                self._bind(binder, f"{bare(constructor)} {position}", first, around)
            uniques = [split_binder(name)[1] for name in binders]
            if not constructor.startswith(_TUPLES) and "Solo#" not in constructor:
                self.fields.update(uniques)
            if _BOX.fullmatch(constructor):
                self.boxes += [(box, inner) for box in whole for inner in uniques]
            self._visit(body, around)


class Naming:
    def __init__(self, desugared: Desugared, representations: dict[str, str]) -> None:
        """Make an empty naming. `representations` covers all of the module's locals."""
        self.names: dict[str, Names] = {}  # By local.
        self.fields: set[str] = set()  # The locals that are fields of a constructor.
        self.defined: dict[str, int] = {}  # The variable that a closure is the definition of.
        self.prepared: list[tuple[str, Expression]] = []  # The top-level bindings that have notes.
        self._source = desugared
        self._variables = desugared.variables
        self._representations = representations
        # By the variable's name, and by each line of the origin.
        self._origins: dict[tuple[str, int], list[tuple[int, Place]]] = defaultdict(list)
        for number, places in desugared.origins.items():
            name = self._variables[number].record.name.rstrip(digits)
            for place in places:
                for line in range(place[1][0], place[1][2] + 1):
                    self._origins[name, line].append((number, place))

    def read(self, simplified: str, prepared: str, skipping: Skipping) -> None:
        """Name the locals, from the dumps of the simplifier and of CorePrep."""
        # Under -dynamic-too, each binding is prepared twice.
        earlier = {bare(name): text for name, text in core.top_level_texts(simplified)}
        floated: list[tuple[str, str]] = []
        for name, text in core.top_level_texts(prepared):
            floated.append((name, text))  # CorePrep puts what it floats out just before its owner.
            if bare(name) in earlier:
                if "src<" in earlier[bare(name)]:
                    with skipping(name):
                        self._name_binding(name, earlier[bare(name)], floated)
                floated = []

    def _name_binding(self, name: str, simplified: str, prepared: list[tuple[str, str]]) -> None:
        before, after = _BindingFacts(), _BindingFacts()
        before.add(name, core.parse(simplified))
        for floated_name, text in prepared:
            self.prepared.append((floated_name, core.parse(text)))
            after.add(*self.prepared[-1])
        self.fields |= after.fields
        known = self._before_preparing(before)
        named: dict[str, Names] = defaultdict(dict)
        for text, binders in after.binders.items():
            if text in before.binders:
                namesakes = _Namesakes(before.binders[text], known)
                for binder in binders:
                    named[binder.unique] = dict(namesakes.names_of_match(binder))
        self._add_defined(after, named)
        for worker in after.workers:
            self._infer_parameters(worker, named)
        _spread(after, named)
        for unique, names in named.items():
            # If a function is inlined twice, the first copy's variables are live in the second.
            kept = {
                number: is_inferred
                for number, is_inferred in names.items()
                if self._function(number) not in before.repeated
            }
            if kept:
                self.names[unique] = kept

    def _function(self, number: int) -> Place:
        return self._variables[number].record.file, self._variables[number].record.function

    def _before_preparing(self, facts: _BindingFacts) -> dict[str, Names]:
        """Return the names of the simplifier's binders, by unique."""
        known: dict[str, Names] = defaultdict(dict)
        uniques = {binder.unique for binders in facts.binders.values() for binder in binders}
        for unique in uniques:
            if numbers := self._source.by_unique.get(unique):
                known[unique] = dict.fromkeys(numbers, False)
        certain = {number for names in known.values() for number in names}
        binders = {binder.unique: binder for named in facts.binders.values() for binder in named}
        for place, unique in facts.noted:
            used = self._source.used_at.get(place)
            if used is None or unique not in uniques or used in certain:
                continue
            # The note stays behind if GHC floats out a call on the variable, or selects a field.
            is_result = binders[unique].kind.startswith(("lambda", "case", core.UNBOXED_TUPLE))
            if is_result:
                known[unique][used] = True
        for place, unique, constructors in facts.scrutinised:
            used = self._source.used_at.get(place)
            if used is not None and unique in uniques and not known[unique]:
                # If GHC has taken the variable apart, the case may be on one of its fields.
                if _constructors_of(self._variables[used].record.type[0]) & constructors:
                    known[unique][used] = True
        return known

    def _add_defined(self, facts: _BindingFacts, named: dict[str, Names]) -> None:
        """Name what GHC has bound anew, under a variable's name, to where its value comes from.

        The parts of a constructor get that name and that note too. So this goes only for a number,
        whose one part is the number itself, and for a function.
        """
        for place, binder, value in facts.defined:
            name, unique = split_binder(binder)
            defined = self._source.defined_at.get(place)
            if defined in named[unique]:
                self.defined[unique] = defined
            for number, origin in self._origins.get((name.rstrip(digits), place[1][0]), ()):
                of = self._variables[number].record.type[0]
                is_whole = _NUMBER.fullmatch(of) or (
                    number == defined and isinstance(value, Lambda)
                )
                if is_whole and place[0] == origin[0] and contains(origin[1], place[1]):
                    named[unique].setdefault(number, place != origin)

    def _infer_parameters(self, worker: Lambda, named: dict[str, Names]) -> None:
        """Name a worker's parameters after its function's, for as far as they correspond."""
        place = first_note(worker)
        original = self._source.parameters.get(place, []) if place else []
        declared = [self._source.by_unique.get(unique, set()) for unique in original]
        binders = [binder for binder in worker.binders if not binder.startswith(("$", "void"))]
        parameters = [split_binder(binder) for binder in binders]
        for name, unique in parameters:
            if name in _GENERATED_NAMES:
                continue
            for numbers in declared:
                if any(self._variables[number].record.name == name for number in numbers):
                    named[unique] = named[unique] or dict.fromkeys(numbers, True)
        for (name, unique), numbers in zip(parameters, declared, strict=False):
            if not numbers:
                break
            if named[unique].keys() != numbers and not self._fits(name, unique, numbers):
                break
            named[unique] = named[unique] or dict.fromkeys(numbers, True)

    def _fits(self, name: str, unique: str, numbers: set[int]) -> bool:
        """Return whether a worker's parameter is stored as some source variables would be."""
        variables = [self._variables[number] for number in numbers]
        of, stored = variables[0].record.type[0], self._representations.get(unique, "")
        if not any(variable.uses for variable in variables):  # GHC may have dropped the parameter.
            return False
        if stored.startswith("P"):
            return name.rstrip(digits) == "w"
        is_real = of in ("Double", "Float")
        return bool(stored and _NUMBER.fullmatch(of)) and stored.startswith("F") == is_real


def _constructors_of(type_name: str) -> set[str]:
    """Return a well-known type's constructors. For another type, guess one with its name."""
    if number := re.fullmatch(r"([IWDFC])(?:nt|ord|ouble|loat|har)(\d*)", type_name):
        return {f"{number[1]}{number[2]}#"}
    return set(_CONSTRUCTORS.get(type_name, bare(type_name)).split())


class _Namesakes:
    """The simplifier's binders that have one name, narrowed down by one field after another."""

    def __init__(
        self,
        binders: list[_Binder],
        known: dict[str, Names],
        fields: tuple[str, ...] = ("kind", "first", "around"),
    ) -> None:
        self._binders = binders
        self._known = known
        self._fields = fields if len(binders) > 1 else ()

    def names_of_match(self, binder: _Binder) -> Names:
        """Return the names of the binder that a prepared one was made from."""
        if not self._fields:
            return self._shared_names
        alike = self._by_field.get(getattr(binder, self._fields[0])) or self._by_later_fields
        return alike.names_of_match(binder)

    @cached_property
    def _shared_names(self) -> Names:
        candidates = [self._known.get(binder.unique, {}) for binder in self._binders]
        return candidates[0] if all(other == candidates[0] for other in candidates) else {}

    @cached_property
    def _by_field(self) -> dict[object, _Namesakes]:
        groups: dict[object, list[_Binder]] = defaultdict(list)
        for binder in self._binders:
            groups[getattr(binder, self._fields[0])].append(binder)
        return {
            key: _Namesakes(group, self._known, self._fields[1:]) for key, group in groups.items()
        }

    @cached_property
    def _by_later_fields(self) -> _Namesakes:
        return _Namesakes(self._binders, self._known, self._fields[1:])


def _spread(facts: _BindingFacts, named: dict[str, Names]) -> None:
    """Give each name to the evaluated and the unboxed forms of its value."""
    for box, contents in facts.boxes:
        if contents:
            facts.equal.join(box, contents)
    for group in facts.equal.groups():
        shared: Names = {}
        for unique in group:
            for number, is_inferred in named.get(unique, {}).items():
                shared[number] = shared.get(number, True) and is_inferred
        if shared:
            named.update(dict.fromkeys(group, shared))
