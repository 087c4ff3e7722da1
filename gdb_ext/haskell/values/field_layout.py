"""How GHC stores a constructor's fields, worked out from their declared types.

The layout depends on flags which the binary does not record. So there is one for each choice of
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
# The machine number that each of C's types is a newtype of.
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
_WIDENED = {"i": "q", "h": "q", "b": "q", "I": "Q", "H": "Q", "B": "Q"}  # To a whole word.
_SUMS = ("Bool", "Maybe", "Either", "Ordering", "Integer", "Natural")
_STRINGS = ("String", "FilePath", "[Char]")
MAX_NESTING = 12


class Pointer(NamedTuple):
    is_string: bool = False
    constructors: tuple[str, ...] = ()  # What a strict field can point to, if that is known.
    type: debug_fun.Type = debug_fun.UNKNOWN_TYPE  # Known only if `fun-ghc` has recorded it.


class UnboxedField(NamedTuple):
    type: str


class Nested(NamedTuple):
    """A constructor whose fields are stored in place: a newtype's, or one that was unpacked."""

    name: str
    declared: DeclaredConstructor
    parts: tuple[Stored, ...]


Stored = Pointer | UnboxedField | Nested


class SourceType(NamedTuple):
    """A type that is declared in the program's source."""

    declared: DataType
    only_constructor: DeclaredConstructor | None
    lookup: Lookup  # Finds the types that the declaring module can see.


Lookup = Callable[[str], SourceType | None]


class _Unpacking(Enum):
    NONE = auto()  # -O0.
    SMALL = auto()  # -O1 and -O2: what fits in a word, and what has an UNPACK pragma.
    ALL = auto()  # -funbox-strict-fields.


class _Storage(Enum):
    LAZY = auto()
    STRICT = auto()
    UNPACKED = auto()  # If the type allows it, and otherwise strict.
    UNPACK_PRAGMA = auto()  # The same, but GHC also unpacks types whose fields we do not know.


class UnknownLayoutError(Exception):
    """A field may be unpacked, and we do not know into what."""


def layouts(
    declared: DeclaredConstructor, lookup: Lookup, runtime: Layout
) -> list[tuple[Stored, ...]]:
    """Return each way in which a constructor's fields may be stored."""
    possible = []
    for unpacking, strict_data in product(_Unpacking, (False, True)):
        try:
            possible.append(_Flags(unpacking, strict_data, runtime).fields(declared, lookup, 0))
        except UnknownLayoutError:
            continue
    return list(dict.fromkeys(possible))


def leaves(stored: tuple[Stored, ...]) -> Iterator[Pointer | UnboxedField]:
    """Yield the pointers and unboxed fields in their declared order, without the nesting."""
    for field in stored:
        if isinstance(field, Nested):
            yield from leaves(field.parts)
        else:
            yield field


def number_codes(stored: tuple[Stored, ...], runtime: Layout) -> str:
    """Return the unboxed fields as a format of the struct module. They follow the pointers."""
    numbers = (leaf for leaf in leaves(stored) if isinstance(leaf, UnboxedField))
    codes = [FORMATS[leaf.type.removesuffix("#")] for leaf in numbers]
    if not runtime.has_small_fields:
        codes = [_WIDENED.get(code, code) for code in codes]
    return "".join(codes)


class _Flags(NamedTuple):
    """One choice of the compiler's flags, and the layout that follows from it."""

    unpacking: _Unpacking
    strict_data: bool
    runtime: Layout

    def fields(
        self, declared: DeclaredConstructor, lookup: Lookup, depth: int
    ) -> tuple[Stored, ...]:
        return tuple(self._field(field, lookup, depth) for field in declared.fields)

    def _field(self, field: DeclaredField, lookup: Lookup, depth: int) -> Stored:
        if field.type.endswith("#") and field.type[:-1] in FORMATS:
            return UnboxedField(field.type)
        is_strict = field.mark == "!" or (self.strict_data and not field.mark)
        if is_strict and self.unpacking is not _Unpacking.NONE and field.pragma != NOUNPACK:
            is_asked = field.pragma == UNPACK
            wanted = _Storage.UNPACK_PRAGMA if is_asked else _Storage.UNPACKED
            unpacked = self._stored(field, wanted, lookup, depth)
            is_small = len(list(leaves((unpacked,)))) <= 1
            if is_asked or is_small or self.unpacking is _Unpacking.ALL:
                return unpacked
        return self._stored(field, _Storage.STRICT if is_strict else _Storage.LAZY, lookup, depth)

    def _stored(self, field: DeclaredField, how: _Storage, lookup: Lookup, depth: int) -> Stored:
        """Look through synonyms and newtypes, and store the type that is left."""
        if depth > MAX_NESTING:  # The type is recursive, and GHC does not unpack those.
            raise UnknownLayoutError
        source = lookup(field.type)  # None for a library's type.
        if source and source.declared.meaning:
            return self._stored(source.declared.meaning, how, source.lookup, depth + 1)
        only = source.only_constructor if source else None
        if source and only and source.declared.keyword == "newtype":
            parts = (self._stored(inner, how, source.lookup, depth + 1) for inner in only.fields)
            return Nested(source.declared.constructors[0], only, tuple(parts))
        if how is _Storage.LAZY:
            return Pointer(is_string=not source and field.type in _STRINGS)
        if how is _Storage.STRICT:
            return _strict_pointer(field, source)
        if source and only:
            fields = self.fields(only, source.lookup, depth + 1)
            return Nested(source.declared.constructors[0], only, fields)
        if not source and (name := C_TYPES.get(field.type, field.type)) in FORMATS:
            return UnboxedField(name)
        if field.type.startswith("("):
            pair = DeclaredConstructor(field.parts)
            lazily = self._replace(strict_data=False)
            return Nested(field.type, pair, lazily.fields(pair, lookup, depth + 1))
        is_list = field.type.startswith("[") or (not source and field.type in _STRINGS)
        is_sum = source.declared.constructors if source else field.type in _SUMS
        can_unpack = not is_list and (not is_sum or self.runtime.unpacks_sums)
        if how is _Storage.UNPACK_PRAGMA and can_unpack:
            raise UnknownLayoutError
        return _strict_pointer(field, source)


def _strict_pointer(field: DeclaredField, source: SourceType | None) -> Pointer:
    if source:
        return Pointer(constructors=tuple(source.declared.constructors))
    if field.type.startswith("("):
        return Pointer(constructors=(field.type,))
    return Pointer(is_string=field.type in _STRINGS)
