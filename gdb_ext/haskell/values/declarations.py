"""The program's constructors as its source declares them, and how far the binary bears that out."""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.source.data_types import (
    Declarations,
    DeclaredConstructor,
    read_declarations,
)
from gdb_ext.haskell.source.text import is_literate, read_haskell
from gdb_ext.haskell.values import field_layout, recorded_types
from gdb_ext.haskell.values.closure import ConstructorName
from gdb_ext.haskell.values.field_layout import SourceType, Stored
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.haskell.versions import Layout
from gdb_ext.index.schema import Location, Origin
from gdb_ext.model.image import Image, Program
from gdb_ext.model.values import Certainty


class Constructor(NamedTuple):
    """A constructor's declaration, the layouts that it may have, and how sure those are."""

    declared: DeclaredConstructor
    layouts: list[tuple[Stored, ...]]
    labels: Certainty
    types: Certainty  # The fields' types decide the order and the meaning of unboxed fields.
    is_recorded: bool = False  # Whether it comes from `fun-ghc`, and not from the source.


class _Module:
    def __init__(self, name: str, image: Image, path: str, lines: list[str]) -> None:
        self.declarations: Declarations = read_declarations(lines, is_literate(path))
        self.predates_build = image.is_newer_than(path)
        self._name = name
        self._image = image
        self._lines = lines

    @cached_property
    def _selectors(self) -> dict[str, list[Location]]:
        """Where the debug data puts each top-level function of the module."""
        index = self._image.index
        selectors: dict[str, list[Location]] = {}
        assert index is not None
        for part in index.parts_with_lines():
            for address, name in part.targets():
                if name.startswith(f"{self._name}."):
                    routine = part.routine_at(address)
                    location = part.location(part.line_range_positions[part.line_range_at(address)])
                    if location and routine is not None and part.origins[routine] == Origin.SOURCE:
                        selectors.setdefault(name[len(self._name) + 1 :], []).append(location)
        return selectors

    def certainty_of_label(self, label: str) -> Certainty:
        """Check a label against its selector function, whose position is that of the label."""
        for _, line, column, _, _ in self._selectors.get(label, ()):
            text = "".join(self._lines[line - 1 : line])[column - 1 :]
            following = text[len(label) : len(label) + 1]
            if text.startswith(label) and not following.isalnum() and following not in ("_", "'"):
                return Certainty.KNOWN
        return Certainty.UNKNOWN if label in self._selectors else Certainty.INFERRED


class SourceDeclarations:
    def __init__(self, program: Program, recorded: RecordedTypes) -> None:
        self._program = program
        self._recorded = recorded
        self._modules: dict[str, _Module | None] = {}
        self._constructors: dict[ConstructorName, Constructor | None] = {}

    def constructor(self, name: ConstructorName, runtime: Layout) -> Constructor | None:
        """Return a constructor's declaration; None if it is missing or cannot be trusted."""
        if name not in self._constructors:
            self._constructors[name] = self._read_constructor(name, runtime)
        return self._constructors[name]

    def type_of(self, name: ConstructorName) -> str:
        """Return the type that a constructor belongs to; empty if its source is not at hand."""
        if recorded := self._recorded.constructor(name.module, name.name):
            return recorded[0].name
        module = self._module(name.module)
        declared = module.declarations.constructors.get(name.name) if module else None
        return declared.type_name if declared else ""

    def constructors_of(self, type_name: str) -> list[str]:
        """Return the constructors of the program's types with a name, if it has any."""
        all_facts = [facts for _, facts, _ in haskell_files(self._program)]
        with_source = sorted({name for facts in all_facts for name in facts["sources"]})
        names: list[str] = []
        for module in filter(None, map(self._module, with_source)):
            declared = module.declarations.types.get(type_name)
            if declared and declared.keyword == "data":
                names += declared.constructors
        for facts in all_facts:
            for module_name, *_ in facts["records"]:
                recorded = self._recorded.declaration((f"{module_name}.{type_name}",))
                if recorded and recorded.keyword == "data":
                    names += (constructor.name for constructor in recorded.constructors)
        return names

    def _read_constructor(self, name: ConstructorName, runtime: Layout) -> Constructor | None:
        if recorded := self._recorded.constructor(name.module, name.name):
            _, constructor = recorded
            layout = self._recorded.layout(constructor)
            return Constructor(
                recorded_types.declared(constructor),
                layouts=[] if layout is None else [layout],
                labels=Certainty.KNOWN,
                types=Certainty.KNOWN,
                is_recorded=True,
            )
        module = self._module(name.module)
        declared = module.declarations.constructors.get(name.name) if module else None
        if module is None or declared is None:
            return None
        types = Certainty.KNOWN if module.predates_build else Certainty.INFERRED
        labels = types
        if declared.is_record and declared.fields:
            labels = min(module.certainty_of_label(field.name) for field in declared.fields)
        if labels is Certainty.UNKNOWN or (
            labels is Certainty.INFERRED and not module.predates_build
        ):
            return None
        layouts = field_layout.layouts(declared, partial(self._type, module), runtime)
        return Constructor(declared, layouts, labels, types)

    def _type(self, module: _Module, name: str) -> SourceType | None:
        """Find a type that a module declares, or imports from another of the program's."""
        imported = map(self._module, module.declarations.imports)
        for owner in filter(None, (module, *imported)):
            if declared := owner.declarations.types.get(name):
                names, only = declared.constructors, None
                if len(names) == 1:
                    only = owner.declarations.constructors.get(names[0])
                return SourceType(declared, only, partial(self._type, owner))
        return None

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            self._modules[name] = None
            for image, facts, _ in haskell_files(self._program):
                path = facts["sources"].get(name)
                if path and (lines := read_haskell(path)):
                    self._modules[name] = _Module(name, image, path, lines)
        return self._modules[name]
