"""How GHC stores a constructor's fields, worked out from their declared types.

That depends on flags which the binary does not record. So there is one layout for each choice of
flags, and the object itself decides between them. The rules are those of `dataConSrcToImplBang` in
GHC's compiler/GHC/Types/Id/Make.hs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.source.data_types import (
    NOUNPACK,
    UNPACK,
    DataType,
    DeclaredConstructor,
    DeclaredField,
)
from gdb_ext.haskell.versions import Layout

# The struct format of each type that is a boxed machine number.
FORMATS = {
    **dict(zip(("Int", "Int64", "Int32", "Int16", "Int8"), "qqihb", strict=True)),
    **dict(zip(("Word", "Word64", "Word32", "Word16", "Word8"), "QQIHB", strict=True)),
    "Char": "Q",
    "Double": "d",
    "Float": "f",
}
C_TYPES = {
    "CInt": "Int32",
    "CUInt": "Word32",
    "CLong": "Int64",
    "CULong": "Word64",
    "CSize": "Word64",
    "CChar": "Int8",
    "CUChar": "Word8",
    "CShort": "Int16",
    "CUShort": "Word16",
    "Fd": "Int32",
    "CDouble": "Double",
    "CFloat": "Float",
}
_SUMS = ("Bool", "Maybe", "Either", "Ordering", "Integer", "Natural")
_STRINGS = ("String", "FilePath", "[Char]")
_MAX_NESTING = 12


class Pointer(NamedTuple):
    is_string: bool = False
    constructors: tuple[str, ...] = ()  # If it is strict, it is one of these, where they are known.
    type: debug_fun.Type = debug_fun.UNKNOWN_TYPE  # In full, if `fun-ghc` has recorded it.


class UnboxedField(NamedTuple):
    type: str


class Nested(NamedTuple):
    """A constructor whose fields are stored in place: a newtype's, or one that was unpacked."""

    name: str
    declared: DeclaredConstructor
    parts: tuple[Stored, ...]


Stored = Pointer | UnboxedField | Nested


class Type(NamedTuple):
    """A type that is declared in the program's source."""

    declared: DataType
    only_constructor: DeclaredConstructor | None
    lookup: Lookup  # Finds the types that its own module can see.


Lookup = Callable[[str], Type | None]


class _Unpacking(Enum):
    NONE = auto()  # -O0.
    SMALL = auto()  # -O1 and -O2: what fits in a word, and what has an UNPACK pragma.
    ALL = auto()  # -funbox-strict-fields.


class _UnknownLayoutError(Exception):
    """A field may be unpacked, and we do not know into what."""


def layouts(
    declared: DeclaredConstructor, lookup: Lookup, runtime: Layout
) -> list[tuple[Stored, ...]]:
    """Return each way in which a constructor's fields may be stored."""
    found = []
    for unpacking, strict_data in product(_Unpacking, (False, True)):
        try:
            found.append(_Flags(unpacking, strict_data, runtime).fields(declared, lookup, 0))
        except _UnknownLayoutError:
            continue
    return list(dict.fromkeys(found))


def leaves(stored: tuple[Stored, ...]) -> Iterator[Pointer | UnboxedField]:
    for each in stored:
        if isinstance(each, Nested):
            yield from leaves(each.parts)
        else:
            yield each


def number_codes(stored: tuple[Stored, ...], runtime: Layout) -> str:
    """Return the unboxed fields as a format of the struct module. They follow the pointers."""
    numbers = (each for each in leaves(stored) if isinstance(each, UnboxedField))
    codes = [FORMATS[each.type.removesuffix("#")] for each in numbers]
    if not runtime.has_small_fields:
        codes = [code if code in "df" else "q" if code.islower() else "Q" for code in codes]
    return "".join(codes)


class _Flags(NamedTuple):
    unpacking: _Unpacking
    strict_data: bool
    runtime: Layout

    def fields(
        self, declared: DeclaredConstructor, lookup: Lookup, depth: int
    ) -> tuple[Stored, ...]:
        return tuple(self._field(each, lookup, depth) for each in declared.fields)

    def _field(self, field: DeclaredField, lookup: Lookup, depth: int) -> Stored:
        if field.type.endswith("#") and field.type[:-1] in FORMATS:
            return UnboxedField(field.type)
        is_strict = field.mark == "!" or (self.strict_data and not field.mark)
        if is_strict and self.unpacking is not _Unpacking.NONE and field.pragma != NOUNPACK:
            is_asked = field.pragma == UNPACK
            unpacked = self._stored(field, lookup, depth, self._unpacked(is_asked))
            if is_asked or self.unpacking is _Unpacking.ALL or len([*leaves((unpacked,))]) <= 1:
                return unpacked
        return self._stored(field, lookup, depth, _strict if is_strict else _lazy)

    def _stored(self, field: DeclaredField, lookup: Lookup, depth: int, store: _Store) -> Stored:
        """Look through synonyms and newtypes, and store the type that is left."""
        if depth > _MAX_NESTING:  # The type is recursive, and GHC does not unpack those.
            raise _UnknownLayoutError
        own = lookup(field.type)
        if own and own.declared.meaning:
            return self._stored(own.declared.meaning, own.lookup, depth + 1, store)
        if own and own.declared.keyword == "newtype" and own.only_constructor:
            inner = own.only_constructor
            parts = (self._stored(each, own.lookup, depth + 1, store) for each in inner.fields)
            return Nested(own.declared.constructors[0], inner, tuple(parts))
        return store(field, own, lookup, depth)

    def _unpacked(self, is_asked: bool) -> _Store:
        def store(field: DeclaredField, own: Type | None, lookup: Lookup, depth: int) -> Stored:
            if own and own.only_constructor:
                parts = self.fields(own.only_constructor, own.lookup, depth + 1)
                return Nested(own.declared.constructors[0], own.only_constructor, parts)
            if not own and (name := C_TYPES.get(field.type, field.type)) in FORMATS:
                return UnboxedField(name)
            if field.type.startswith("("):
                pair = DeclaredConstructor(field.parts)
                lazily = self._replace(strict_data=False)
                return Nested(field.type, pair, lazily.fields(pair, lookup, depth + 1))
            is_list = field.type.startswith("[") or (not own and field.type in _STRINGS)
            is_sum = own.declared.constructors if own else field.type in _SUMS
            if is_asked and not is_list and (not is_sum or self.runtime.unpacks_sums):
                raise _UnknownLayoutError
            return _strict(field, own, lookup, depth)

        return store


_Store = Callable[[DeclaredField, Type | None, Lookup, int], Stored]


def _lazy(field: DeclaredField, own: Type | None, lookup: Lookup, depth: int) -> Stored:
    return Pointer(not own and field.type in _STRINGS)


def _strict(field: DeclaredField, own: Type | None, lookup: Lookup, depth: int) -> Stored:
    if own:
        return Pointer(constructors=tuple(own.declared.constructors))
    if field.type.startswith("("):
        return Pointer(constructors=(field.type,))
    return Pointer(field.type in _STRINGS)
