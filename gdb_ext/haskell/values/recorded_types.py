"""The program's types as `fun-ghc` recorded them, and so the true layout of each constructor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.types import LIST, bare, is_tuple, substituted
from gdb_ext.haskell.readers.debug_fun import DataConstructor, RecordedField, Type, TypeDeclaration
from gdb_ext.haskell.readers.recorded_modules import RecordedModules
from gdb_ext.haskell.source import data_types
from gdb_ext.haskell.source.data_types import DeclaredConstructor
from gdb_ext.haskell.values.field_layout import (
    C_TYPES,
    FORMATS,
    Nested,
    Pointer,
    Stored,
    UnboxedField,
)

STRING: Type = (LIST, ("Char",))
_SYNONYMS: dict[str, Type] = {"String": STRING, "GHC.IO.FilePath": STRING}
_C_MODULES = ("Foreign.C.Types.", "System.Posix.Types.")
# Each of these wraps one primitive object, which prints as the whole does.
_REFERENCES = (
    *("GHC.IORef.IORef", "GHC.STRef.STRef", "GHC.MVar.MVar", "GHC.Conc.Sync.TVar"),
    *("GHC.Conc.Sync.ThreadId", "Control.Concurrent.STM.TMVar.TMVar"),
)
_MAX_NESTING = 12


class _UnknownLayoutError(Exception):
    """A field is unpacked, and we do not know into what."""


class RecordedTypes:
    def __init__(self, files: Sequence[RecordedModules]) -> None:
        self._files = files
        self._declared_in = cache(self._read_module)

    def _read_module(self, module: str) -> dict[str, TypeDeclaration]:
        try:
            found = [each for file in self._files for each in file.declarations(module)]
        except BadDataError:
            return {}
        is_clear = found and all(each == found[0] for each in found)
        return {each.name: each for each in found[0]} if is_clear else {}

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
        for _ in range(_MAX_NESTING):
            own = self.declaration(of)
            if own is None or own.meaning is None or len(of) <= len(own.parameters):
                break
            of = (*substituted(own.meaning, _meanings(own, of)), *of[1 + len(own.parameters) :])
        return _SYNONYMS.get(of[0], of)

    def constructors(self, of: Type) -> list[DataConstructor]:
        """Return the constructors of an expanded type, with its arguments in their fields."""
        own = self.declaration(of)
        if own is None:
            return []
        meanings = _meanings(own, of)

        def filled(field: RecordedField) -> RecordedField:
            return field._replace(type=substituted(field.type, meanings))

        return [each._replace(fields=tuple(map(filled, each.fields))) for each in own.constructors]

    def wrapper(self, of: Type) -> DataConstructor | None:
        """Return the constructor of an expanded type, if that is a newtype."""
        own = self.declaration(of)
        is_newtype = own and own.keyword == "newtype" and own.constructors
        return next((each for each in self.constructors(of) if is_newtype and each.fields), None)

    def innermost(self, of: Type, past_labels: bool = True) -> Type:
        """Return the type whose values stand for this one's in the heap."""
        for _ in range(_MAX_NESTING):
            wrapper = self.wrapper(of := self.expanded(of))
            if wrapper is None or (wrapper.fields[0].label and not past_labels):
                break
            of = wrapper.fields[0].type
        return (C_TYPES.get(bare(of[0]), of[0]), *of[1:]) if of[0].startswith(_C_MODULES) else of

    def layout(self, constructor: DataConstructor) -> tuple[Stored, ...] | None:
        try:
            return self._fields(constructor, 0)
        except _UnknownLayoutError:
            return None

    def _fields(self, constructor: DataConstructor, depth: int) -> tuple[Stored, ...]:
        return tuple(
            self._stored(each.type, each.is_unpacked, depth) for each in constructor.fields
        )

    def _stored(self, of: Type, is_unpacked: bool, depth: int) -> Stored:
        of, name = self.expanded(of), self.innermost(of)[0]
        is_number = name.removesuffix("#") in FORMATS and (is_unpacked or name.endswith("#"))
        if depth > _MAX_NESTING or name in ("Addr#", "State#") or name.startswith("(#"):
            raise _UnknownLayoutError
        if not (is_number or is_unpacked) or name in _REFERENCES:
            return Pointer(type=of)
        if wrapper := self.wrapper(of):
            inner = self._stored(wrapper.fields[0].type, is_unpacked, depth + 1)
            return Nested(wrapper.name, declared(wrapper), (inner,))
        if is_number:
            return UnboxedField(name)
        if is_tuple(name):
            return Nested(
                name, DeclaredConstructor(()), tuple(Pointer(type=each) for each in of[1:])
            )
        constructors = self.constructors(of)
        if len(constructors) != 1:
            raise _UnknownLayoutError
        (only,) = constructors
        return Nested(only.name, declared(only), self._fields(only, depth + 1))


def declared(constructor: DataConstructor) -> DeclaredConstructor:
    """Return what it takes to write a constructor as `show` does."""
    fields = tuple(data_types.DeclaredField(each.label, "", "") for each in constructor.fields)
    is_record = any(each.name for each in fields)
    return DeclaredConstructor(fields, is_record, constructor.is_infix, constructor.precedence)


def _meanings(declaration: TypeDeclaration, of: Type) -> dict[str, Type]:
    return dict(zip(declaration.parameters, of[1:], strict=False))
