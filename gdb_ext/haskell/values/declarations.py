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
from gdb_ext.haskell.values.field_layout import Stored, Type
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.haskell.versions import Layout
from gdb_ext.index.schema import Location, Origin
from gdb_ext.model.certainty import Certainty
from gdb_ext.model.image import Image, Program


class Constructor(NamedTuple):
    declared: DeclaredConstructor
    layouts: list[tuple[Stored, ...]]
    labels: Certainty
    types: Certainty  # These decide the order and the meaning of unboxed fields.
    is_recorded: bool = False  # By `fun-ghc`, and not read from the source.


class _Module:
    def __init__(self, name: str, image: Image, path: str, lines: list[str]) -> None:
        self.declarations: Declarations = read_declarations(lines, is_literate(path))
        self.is_older = image.is_newer_than(path)
        self._name = name
        self._image = image
        self._lines = lines

    @cached_property
    def _selectors(self) -> dict[str, list[Location]]:
        """Where the debug data puts each top-level function of the module."""
        index, found = self._image.index, dict[str, list[Location]]()
        assert index is not None
        for address, name in index.targets():
            if name.startswith(f"{self._name}."):
                routine = index.routine_at(address)
                location = index.location(index.line_range_positions[index.line_range_at(address)])
                if location and routine is not None and index.origins[routine] == Origin.SOURCE:
                    found.setdefault(name[len(self._name) + 1 :], []).append(location)
        return found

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
        names = {name for _, facts, _ in haskell_files(self._program) for name in facts["sources"]}
        modules = filter(None, map(self._module, sorted(names)))
        types = [module.declarations.types.get(type_name) for module in modules]
        found = [
            name for each in types if each and each.keyword == "data" for name in each.constructors
        ]
        for _, facts, _ in haskell_files(self._program):
            for module_name, *_ in facts["records"]:
                own = self._recorded.declaration((f"{module_name}.{type_name}",))
                if own and own.keyword == "data":
                    found += (each.name for each in own.constructors)
        return found

    def _read_constructor(self, name: ConstructorName, runtime: Layout) -> Constructor | None:
        if recorded := self._recorded.constructor(name.module, name.name):
            layout = self._recorded.layout(recorded[1])
            layouts = [] if layout is None else [layout]
            known = Certainty.KNOWN
            return Constructor(recorded_types.declared(recorded[1]), layouts, known, known, True)
        module = self._module(name.module)
        declared = module.declarations.constructors.get(name.name) if module else None
        if module is None or declared is None:
            return None
        types = Certainty.KNOWN if module.is_older else Certainty.INFERRED
        labels = types
        if declared.is_record and declared.fields:
            labels = min(module.certainty_of_label(field.name) for field in declared.fields)
        if labels is Certainty.UNKNOWN or (labels is Certainty.INFERRED and not module.is_older):
            return None
        layouts = field_layout.layouts(declared, partial(self._type, module), runtime)
        return Constructor(declared, layouts, labels, types)

    def _type(self, module: _Module, name: str) -> Type | None:
        """Find a type that a module declares, or imports from another of the program's."""
        imported = (self._module(each) for each in module.declarations.imports)
        for owner in filter(None, (module, *imported)):
            if declared := owner.declarations.types.get(name):
                names, only = declared.constructors, None
                if len(names) == 1:
                    only = owner.declarations.constructors.get(names[0])
                return Type(declared, only, partial(self._type, owner))
        return None

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            self._modules[name] = None
            for image, facts, _ in haskell_files(self._program):
                path = facts["sources"].get(name)
                if path and (lines := read_haskell(path)):
                    self._modules[name] = _Module(name, image, path, lines)
        return self._modules[name]
