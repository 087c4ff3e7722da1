"""Values with a recorded type, which tells what the heap cannot: a newtype, or an empty String."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat

from gdb_ext.haskell.names.labels import TYPED_TYPE
from gdb_ext.haskell.names.types import LIST, bare, is_tuple
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Type
from gdb_ext.haskell.values import written
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.recorded_types import STRING, RecordedTypes, declared, shown
from gdb_ext.model.values import (
    APPLICATION,
    Application,
    Atom,
    Infix,
    Items,
    Known,
    Leaf,
    Limits,
    Node,
    Number,
    Opaque,
    Record,
    Value,
)
from gdb_ext.text import printable

_POINTER_BITS, _MAX_TYPES = 48, 1 << 15
_PAIR = "(,)"
_FROM_LISTS = ("Data.Set.Internal.Set", "Data.Sequence.Internal.Seq")
_SEQUENCES = (LIST, *_FROM_LISTS, "Data.Vector.Vector")
_MAPS = ("Data.Map.Internal.Map", "Data.HashMap.Internal.HashMap")
_CELLS = ("GHC.IORef.IORef", "GHC.MVar.MVar", "GHC.Conc.Sync.TVar")
# The types that have been kept in a gdb value, each with the number that stands for it there.
_numbers: dict[Type, int] = {UNKNOWN_TYPE: 0}


def typed(value: Value, of: Type, types: RecordedTypes) -> Value:
    """Return a value that decodes itself, and its parts, in the light of a type."""
    value = untyped(value)
    if len(of) == 1 and "." not in of[0] and types.expanded(of) == of:
        return value  # This type adds nothing.
    if isinstance(value, Closure):
        return _TypedClosure(value, of, types)
    return _Typed(value, of, types)


def untyped(value: Value) -> Value:
    """Return the value that was given to `typed`. Any other value is returned as it is."""
    return value.value if isinstance(value, _Typed) else value


def type_of(value: Value) -> Type:
    """Return the type that was given to `typed`, if it added anything."""
    return value.type if isinstance(value, _Typed) else UNKNOWN_TYPE


def pointer_and_type(word: int) -> tuple[int, Type]:
    """Return the pointer and the type that a word of `TYPED_TYPE` stands for."""
    wanted, pointer = divmod(word, 1 << _POINTER_BITS)
    return pointer, next((of for of, number in _numbers.items() if number == wanted), UNKNOWN_TYPE)


class _Typed:
    def __init__(self, value: Value, of: Type, types: RecordedTypes) -> None:
        self.value = value
        self.type = types.expanded(of)
        self._types = types
        self._wrapper = types.wrapper(self.type)

    @property
    def address(self) -> int:
        return 0 if self._wrapper else self.value.address

    @property
    def is_mutable(self) -> bool:
        if self._wrapper or not isinstance(self.value, Closure):
            return False
        # Only its type says whether an array of bytes can change.
        return self.value.is_mutable or bare(self.type[0]) == "MutableByteArray#"

    def decode(self, limits: Limits) -> Node:
        if self._wrapper:
            inner = typed(self.value, self._wrapper.fields[0].type, self._types)
            return written.applied(self._wrapper.name, declared(self._wrapper), [inner])
        if isinstance(self.value, Closure):
            if form := self.value.inspector.typed_form(self.value, self.type, limits):
                return form
        node = self.value.decode(limits)
        if isinstance(node, Number) and self._is_unknown_type():
            text = f"{node.text} <inside a {printable(bare(self.type[0]))}>"
            return Number(text, APPLICATION, node.readings)
        if isinstance(node, Leaf):
            is_string = self.type[0] == LIST and self._element() == STRING[1]
            return Atom('""') if is_string and node.text == "[]" else node
        if isinstance(node, Items):
            items = node.items
            is_text = self.type[0] in _FROM_LISTS and self._element() == STRING[1]
            if is_text and next(iter(items()), None) is None:
                return Application("fromList", [Known(Atom('""'))])
            return node._replace(items=lambda: self._typed_parts(items(), self._item_types()))
        if isinstance(node, Application):
            return node._replace(arguments=self._fields(node.arguments))
        if isinstance(node, Infix):
            return node._replace(operands=self._fields(node.operands, node.operator))
        if isinstance(node, Record):
            labels, values = zip(*node.fields, strict=True) if node.fields else ((), ())
            return node._replace(fields=list(zip(labels, self._fields(values), strict=True)))
        assert isinstance(node, Opaque)
        is_cell = self.type[0] in _CELLS and node.always_shows_parts
        contents_types = self.type[1:] if is_cell else ()
        return node._replace(parts=list(self._typed_parts(node.parts, contents_types)))

    def _is_unknown_type(self) -> bool:
        """Return whether the type is a library's, which may be a newtype with its own meaning."""
        is_declared = self._types.declaration(self.type) is not None
        return "." in self._types.innermost(self.type)[0] and not is_declared

    def _element(self) -> Type:
        """Return the type's last argument, which for a container is the type of its elements."""
        return self._types.expanded(self.type[-1]) if self.type[1:] else UNKNOWN_TYPE

    def _typed_parts(self, parts: Iterable[Value], types: Iterable[Type | None]) -> Iterable[Value]:
        """Give each part its type. A part whose type is None or missing is left as it is."""
        remaining = iter(types)
        for part in parts:
            of = next(remaining, None)
            yield part if of is None else typed(part, of, self._types)

    def _item_types(self) -> Iterable[Type]:
        name, *arguments = self.type
        if is_tuple(name):
            return arguments
        if name in _SEQUENCES:
            return repeat(self._element())
        if name == "Data.IntMap.Internal.IntMap":
            return repeat((_PAIR, UNKNOWN_TYPE, self._element()))
        return repeat((_PAIR, *arguments)) if name in _MAPS else ()

    def _fields(self, parts: Sequence[Value], operator: str = "") -> list[Value]:
        """Give their types to a constructor's fields, or to the operands of `operator`."""
        name, *arguments = self.type
        types: Sequence[Type | None] = ()
        if name == LIST and operator == ":":
            types = [self._element()] * (len(parts) - 1)
        elif name in _SEQUENCES and operator == "<>":
            types = [self.type] * len(parts)
        elif name == "NonEmpty":
            types = [self._element(), (LIST, self._element())]
        elif isinstance(self.value, Closure) and self.value.constructor and arguments:
            actual = self.value.inspector.constructor(self.value.table).name
            if name in ("Maybe", "Either"):
                types = [arguments[0 if actual == "Left" else -1]]
            for constructor in self._types.constructors(self.type):
                fields = shown(constructor)
                if constructor.name == actual and len(fields) == len(parts):
                    types = [None if field.is_unpacked else field.type for field in fields]
        return list(self._typed_parts(parts, types))


class _TypedClosure(_Typed):
    """A typed closure, which a gdb value can keep as one word with its pointer and its type."""

    type_name = TYPED_TYPE

    @property
    def pointer(self) -> int:
        assert isinstance(self.value, Closure)
        if len(_numbers) < _MAX_TYPES:
            _numbers.setdefault(self.type, len(_numbers))
        return _numbers.get(self.type, 0) << _POINTER_BITS | self.value.pointer
