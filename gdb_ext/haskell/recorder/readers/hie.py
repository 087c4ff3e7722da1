"""Reads a binary `.hie` file: a module's syntax tree, with each name's scope and type.

The format is that of compiler/GHC/Iface/Ext/Binary.hs and Types.hs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gdb_ext.binary import leb128
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names import types
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Span, Type
from gdb_ext.haskell.readers.ghc_paths import repaired_path
from gdb_ext.haskell.versions import series_numbered
from gdb_ext.text import decode

_T = TypeVar("_T")
_VARIABLE, _FIELD = 0, 4  # Name spaces.
_TYPE_KEYS, _CLASS_KEYS = "3", "2"
_CLASSES = dict(
    enumerate(
        """Bounded Enum Eq _ Floating Fractional Integral Monad Data Functor Num Ord Read Real
        RealFloat RealFrac Show Ix _ Typeable""".split(),
        start=1,
    )
) | {29: "MonadFail", 30: "MonadPlus", 33: "IsString", 34: "Applicative", 35: "Foldable"}
_MAX_TYPE_SIZE = 200


class Name(NamedTuple):
    text: str  # Qualified, unless it is local.
    is_local_variable: bool
    defined_at: Span | None


class HieBinding(NamedTuple):
    is_pattern: bool
    scopes: tuple[Span, ...]
    whole: Span | None  # All of the definition.


class Identifier(NamedTuple):
    name: Name
    type: Type
    is_use: bool
    binding: HieBinding | None


class Node(NamedTuple):
    kinds: frozenset[str]  # The constructors of GHC's syntax tree that have this span.
    span: Span
    identifiers: list[Identifier]  # Only the local variables.
    children: list[Node]


class HieFile(NamedTuple):
    source_path: str
    module: str
    trees: dict[str, Node]  # By the name of the file that their spans are in.
    source: bytes


def read_hie(data: bytes) -> HieFile:
    # GHC 9.0 writes offsets after each span of a name, unless it has Debian's patches.
    for has_offsets in (False, True):
        try:
            return _Reader(data, has_offsets).file()
        except (LookupError, ValueError):
            continue
    raise BadDataError("its .hie file is not of a form that is known")


class _Reader:
    def __init__(self, data: bytes, has_offsets: bool) -> None:
        magic, compiler, _ = data.split(b"\n", 2)
        if not magic.startswith(b"HIE"):
            raise ValueError
        self._data = data
        self._has_offsets = has_offsets
        major, minor = divmod(int(magic[3:]) // 10, 100)  # GHC 9.10.1 writes HIE9101.
        self._key = self._word if series_numbered(major, minor).has_unsigned_hie_keys else self._int
        start = len(magic) + len(compiler) + 2
        strings_at = self._at = int.from_bytes(data[start : start + 4], "big")
        self._strings = self._list(lambda: decode(self._bytes()))
        self._names_at = self._at = int.from_bytes(data[start + 4 : start + 8], "big")
        self._names = self._list(self._name_entry)
        if self._at != strings_at:
            raise ValueError
        self._at = start + 8
        self._types: list[Type] = []
        self._sizes: list[int] = []

    def file(self) -> HieFile:
        characters = "".join(self._list(lambda: chr(self._word())))
        path = repaired_path(decode(characters.encode("utf-8", "surrogatepass")))
        module = self._module()
        self._int(), self._int()  # The bounds of the array of types.
        for _ in range(self._int()):
            self._add_type()
        trees = dict(self._list(lambda: (self._string(), self._node())))
        return HieFile(path, module, trees, self._source())

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _word(self) -> int:
        first = self._data[self._at]
        if first < 0x80:
            self._at += 1
            return first
        value, self._at = leb128.unsigned(self._data, self._at)
        return value

    def _int(self) -> int:
        first = self._data[self._at]
        if first < 0x40:
            self._at += 1
            return first
        value, self._at = leb128.signed(self._data, self._at)
        return value

    def _bytes(self) -> bytes:
        size = self._int()
        if not 0 <= size <= len(self._data) - self._at:
            raise ValueError
        self._at += size
        return self._data[self._at - size : self._at]

    def _list(self, read: Callable[[], _T]) -> list[_T]:
        return [read() for _ in range(self._int())]

    def _maybe(self, read: Callable[[], _T]) -> _T | None:
        return read() if self._byte() else None

    def _string(self) -> str:
        return self._strings[self._word()]

    def _name(self) -> Name:
        return self._names[self._word()]

    def _span(self) -> Span:
        self._word()  # The file.
        number = self._int
        return number(), number(), number(), number()

    def _module(self) -> str:
        if self._byte():  # The module is an instance of a Backpack signature.
            raise ValueError
        self._word()
        return self._string()

    def _name_entry(self) -> Name:
        kind = self._byte()
        if kind == 2:
            family, key = chr(self._word()), self._key()
            if family == _TYPE_KEYS:  # Each type takes two keys.
                key //= 2
            known = {_TYPE_KEYS: types.BUILT_IN, _CLASS_KEYS: _CLASSES}.get(family, {})
            return Name(known.get(key) or UNKNOWN_TYPE[0], False, None)
        module = "" if kind else self._module()
        if (space := self._byte()) == _FIELD:
            self._word()
        text, span = self._string(), None
        if not self._byte():
            span = self._span()
            if self._has_offsets:
                self._maybe(lambda: (self._int(), self._int()))
        elif self._byte() == 4:  # Of the reasons for having no span, this one has a text.
            self._word()
        text = types.type_name(module, text) if module else text
        return Name(text, not module and space == _VARIABLE, span)

    def _add_type(self) -> None:
        """Read a type, whose parts are earlier ones. Sharing lets a small file hold a huge one."""
        head, parts = self._type_parts()
        size = 1 + sum(self._sizes[part] for part in parts)
        if isinstance(head, int):
            size, whole = size + self._sizes[head], self._types[head]
        else:
            whole = (head,)
        is_huge = size > _MAX_TYPE_SIZE
        self._types.append(UNKNOWN_TYPE if is_huge else (*whole, *(self._types[n] for n in parts)))
        self._sizes.append(1 if is_huge else size)

    def _type_parts(self) -> tuple[str | int, list[int]]:
        """Return a name or the number of a type, and the numbers of its arguments."""
        kind = self._byte()
        if kind == 0:
            return self._name().text, []
        if kind in (1, 2):
            head = self._int() if kind == 1 else self._type_constructor()
            arguments = self._list(lambda: (self._byte(), self._int()))
            return head, [number for is_visible, number in arguments if is_visible]
        if kind == 3:  # A forall.
            self._name(), self._int(), self._byte()
            return self._int(), []
        if kind == 4:
            self._int()  # The multiplicity.
            return types.FUNCTION, [self._int(), self._int()]
        if kind == 5:
            return types.CONSTRAINED, [self._int(), self._int()]
        if kind == 6:
            return self._literal(), []
        return (self._int() if kind == 7 else UNKNOWN_TYPE[0]), []

    def _type_constructor(self) -> str:
        name, _, sort = self._name().text, self._byte(), self._byte()
        arity = self._int() if sort in (1, 2) else 0
        if sort != 1:
            return name
        commas = "," * (arity - 1)
        return f"(#{commas}#)" if self._byte() == 1 else f"({commas})"

    def _literal(self) -> str:
        kind = self._byte()
        if kind == 2:
            return f'"{self._string()}"'
        if kind == 3:
            return repr(chr(self._word()))
        if not self._byte():
            return str(self._int())
        return str(int.from_bytes(bytes(self._list(self._byte)), "little"))

    def _node(self) -> Node:
        kinds, identifiers = set(), []
        number, word, strings = self._int, self._word, self._strings
        for _ in range(number()):
            self._at += 1  # Whether the compiler generated it.
            for _ in range(number()):
                kinds.add(strings[word()])
                word()
            for _ in range(number()):
                number()
            for _ in range(number()):
                if identifier := self._identifier():
                    identifiers.append(identifier)
        span = self._span()
        return Node(frozenset(kinds), span, identifiers, [self._node() for _ in range(number())])

    def _identifier(self) -> Identifier | None:
        name = self._names[self._word()] if self._byte() else self._word()
        of = self._types[self._int()] if self._byte() else UNKNOWN_TYPE
        is_use, binding = False, None
        for _ in range(self._int()):
            kind = self._byte()
            is_use |= kind == 0
            if kind in (3, 4):
                binding = self._binding(is_pattern=kind == 4) or binding
            elif kind:
                self._skip_context(kind)
        if isinstance(name, int) or not name.is_local_variable or not (is_use or binding):
            return None
        return Identifier(name, of, is_use, binding)

    def _binding(self, is_pattern: bool) -> HieBinding | None:
        """Read how a name is bound. Return None for a method or a top-level name."""
        is_method = not is_pattern and self._byte()
        scopes = [self._scope() for _ in range(2 if is_pattern else 1)]
        whole = self._maybe(self._span)
        if is_method or True in scopes:
            return None
        return HieBinding(
            is_pattern, tuple(scope for scope in scopes if isinstance(scope, tuple)), whole
        )

    def _scope(self) -> Span | bool:
        """Return a span, or whether the scope is the whole module."""
        kind = self._byte()
        return self._span() if kind == 1 else kind == 2

    def _skip_context(self, kind: int) -> None:
        if kind in (1, 6, 8):
            self._byte()
        if kind == 7:
            self._scope()
            if not self._byte():
                self._list(self._scope)
                return
            self._list(self._word)
        if kind == 10:
            source = self._byte()
            if source == 4:
                self._byte(), self._word()
            elif source == 5:
                self._list(self._word)
            self._scope()
        if kind in (5, 6, 7, 8, 10):
            self._maybe(self._span)
        elif kind not in (1, 2, 9, 11):
            raise ValueError

    def _source(self) -> bytes:
        """Read the source, which comes last. The exports before it differ in every version."""
        for start in range(self._at, self._names_at):
            self._at = start
            if self._data[start] and self._int() == self._names_at - self._at:
                return self._data[self._at : self._names_at]
        return b""
