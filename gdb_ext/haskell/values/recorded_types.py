"""The program's types as `fun-ghc` recorded them, and so the true layout of each constructor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Protocol

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.types import CONSTRAINED, LIST, bare, is_tuple, substituted
from gdb_ext.haskell.readers.debug_fun import DataConstructor, RecordedField, Type, TypeDeclaration
from gdb_ext.haskell.source import data_types
from gdb_ext.haskell.source.data_types import DeclaredConstructor
from gdb_ext.haskell.values.field_layout import (
    C_TYPES,
    FORMATS,
    MAX_NESTING,
    Nested,
    Pointer,
    Stored,
    UnboxedField,
    UnknownLayoutError,
)

STRING: Type = (LIST, ("Char",))
_SYNONYMS: dict[str, Type] = {"String": STRING, "GHC.IO.FilePath": STRING}
_C_MODULES = ("Foreign.C.Types.", "System.Posix.Types.")
# Each of these wraps one primitive object, which prints as the whole does.
_REFERENCES = (
    *("GHC.IORef.IORef", "GHC.STRef.STRef", "GHC.MVar.MVar", "GHC.Conc.Sync.TVar"),
    *("GHC.Conc.Sync.ThreadId", "Control.Concurrent.STM.TMVar.TMVar"),
)


class Declarations(Protocol):
    def declarations(self, module: str) -> list[list[TypeDeclaration]]:
        """Return the types of each module with a name, in one file."""


class RecordedTypes:
    def __init__(self, files: Sequence[Declarations]) -> None:
        self._files = files
        self._declared_in = cache(self._read_module)

    def _read_module(self, module: str) -> dict[str, TypeDeclaration]:
        """Return a module's types by name; none if two modules of that name disagree."""
        try:
            copies = [copy for file in self._files for copy in file.declarations(module)]
        except BadDataError:
            return {}
        if not copies or any(copy != copies[0] for copy in copies):
            return {}
        return {declaration.name: declaration for declaration in copies[0]}

    def declaration(self, of: Type) -> TypeDeclaration | None:
        name = bare(of[0])
        return self._declared_in(of[0].removesuffix(name)[:-1]).get(name)

    def constructor(self, module: str, name: str) -> tuple[TypeDeclaration, DataConstructor] | None:
        for declaration in self._declared_in(module).values():
            for constructor in declaration.constructors:
                if constructor.name == name:
                    return declaration, constructor
        return None

    def expanded(self, of: Type) -> Type:
        """Return what a type stands for, if it is a synonym."""
        for _ in range(MAX_NESTING):
            synonym = self.declaration(of)
            if synonym is None or synonym.meaning is None or len(of) <= len(synonym.parameters):
                break
            further_arguments = of[1 + len(synonym.parameters) :]
            of = (*substituted(synonym.meaning, _meanings(synonym, of)), *further_arguments)
        return _SYNONYMS.get(of[0], of)

    def constructors(self, of: Type) -> list[DataConstructor]:
        """Return the constructors of an expanded type, with its arguments in their fields."""
        declaration = self.declaration(of)
        if declaration is None:
            return []
        meanings = _meanings(declaration, of)

        def filled(field: RecordedField) -> RecordedField:
            return field._replace(type=substituted(field.type, meanings))

        return [
            constructor._replace(fields=tuple(map(filled, constructor.fields)))
            for constructor in declaration.constructors
        ]

    def wrapper(self, of: Type) -> DataConstructor | None:
        """Return the constructor of an expanded type, if that is a newtype."""
        declaration = self.declaration(of)
        if declaration is None or declaration.keyword != "newtype":
            return None
        return next((wrapper for wrapper in self.constructors(of) if wrapper.fields), None)

    def innermost(self, of: Type, past_labels: bool = True) -> Type:
        """Return the type that is left when synonyms and newtypes are seen through.

        Without `past_labels`, a newtype whose field has a label is not seen through.
        """
        for _ in range(MAX_NESTING):
            of = self.expanded(of)
            wrapper = self.wrapper(of)
            if wrapper is None or (wrapper.fields[0].label and not past_labels):
                break
            of = wrapper.fields[0].type
        if of[0].startswith(_C_MODULES):
            return (C_TYPES.get(bare(of[0]), of[0]), *of[1:])
        return of

    def layout(self, constructor: DataConstructor) -> tuple[Stored, ...] | None:
        """Return how a constructor's fields are stored; None if an unpacked one is unknown."""
        try:
            return self._fields(constructor, 0)
        except UnknownLayoutError:
            return None

    def _fields(self, constructor: DataConstructor, depth: int) -> tuple[Stored, ...]:
        return tuple(
            self._stored(field.type, field.is_unpacked, depth) for field in constructor.fields
        )

    def _stored(self, of: Type, is_unpacked: bool, depth: int) -> Stored:
        of, name = self.expanded(of), self.innermost(of)[0]
        is_number = name.removesuffix("#") in FORMATS and (is_unpacked or name.endswith("#"))
        if depth > MAX_NESTING or name in ("Addr#", "State#") or name.startswith("(#"):
            raise UnknownLayoutError
        if not (is_number or is_unpacked) or name in _REFERENCES:
            return Pointer(type=of)
        if wrapper := self.wrapper(of):
            inner = self._stored(wrapper.fields[0].type, is_unpacked, depth + 1)
            return Nested(wrapper.name, declared(wrapper), (inner,))
        if is_number:
            return UnboxedField(name)
        if is_tuple(name):
            parts = tuple(Pointer(type=component) for component in of[1:])
            return Nested(name, DeclaredConstructor(()), parts)
        constructors = self.constructors(of)
        if len(constructors) != 1:
            raise UnknownLayoutError
        (only,) = constructors
        return Nested(only.name, declared(only), self._fields(only, depth + 1))


def is_dictionary(of: Type | None) -> bool:
    """Return whether a field's type is that of a dictionary from its constructor's context."""
    return of is not None and len(of) == 2 and of[0] == CONSTRAINED


def shown(constructor: DataConstructor) -> list[RecordedField]:
    """Return the fields that the source declares."""
    return [field for field in constructor.fields if not is_dictionary(field.type)]


def declared(constructor: DataConstructor) -> DeclaredConstructor:
    """Return what it takes to write a constructor as `show` does."""
    fields = tuple(data_types.DeclaredField(field.label, "", "") for field in shown(constructor))
    is_record = any(field.name for field in fields)
    return DeclaredConstructor(fields, is_record, constructor.is_infix, constructor.precedence)


def _meanings(declaration: TypeDeclaration, of: Type) -> dict[str, Type]:
    """Return the type that each parameter of a declaration has in `of`."""
    return dict(zip(declaration.parameters, of[1:], strict=False))
