"""Vectors, and unboxed arrays. The heap does not say what the bytes of an unboxed one are."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from gdb_ext.haskell.library.base import array_of, tuple_of, typed_as
from gdb_ext.haskell.library.registry import printer, typed_printer
from gdb_ext.haskell.library.sequences import characters
from gdb_ext.haskell.names.types import is_tuple
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.values import literals, written
from gdb_ext.haskell.values.closure import Closure, ShapeError
from gdb_ext.haskell.values.field_layout import FORMATS
from gdb_ext.model.values import Atom, Character, Items, Known, Limits, Node, Opaque, Value

_FORMATS = FORMATS | {"Char": "I", "Bool": "?"}
_STORABLE_FORMATS = _FORMATS | {"Bool": "i"}
_LIKELY = {1: "Word8", 2: "Word16", 4: "Int32", 8: "Int"}  # An element's type, by its size.
_UNKNOWN = "of a type that is not recorded"
Elements = Callable[[], Iterable[Value]]


def _numbers(owner: Closure, start: int, count: int, kind: str, code: str) -> Iterator[Value]:
    size = struct.calcsize(code)
    for at in range(start, start + count * size, size):
        (number,) = struct.unpack(f"<{code}", owner.heap.memory.read(at, size))
        yield Known(Atom(str(bool(number))) if kind == "Bool" else written.number(kind, number))


def _slice(value: Closure, capacity: int) -> tuple[int, int]:
    """Return a vector's offset and length, which must lie within its array's `capacity`."""
    offset, length = value.raw_words(2)
    if min(offset, length) < 0 or offset + length > capacity:
        raise ShapeError(value)
    return offset, length


@printer("Data.Vector", "Vector")
@printer("Data.Vector.Mutable", "MVector")
def _boxed(value: Closure, limits: Limits) -> Node:
    (array,) = value.exact_fields(1)
    offset, length = _slice(value, value.heap.slot(array.address, 0))

    def elements() -> Iterator[Value]:
        return islice(array.elements(offset), length)

    if codes := characters(list(islice(elements(), limits.elements + 1))):
        return literals.string(codes[: limits.elements], length > limits.elements)
    return Items("[", "]", elements)


def _unboxed_elements(value: Closure, element: Type) -> Elements:
    if value.constructor.startswith("Data.Vector.Unboxed.Base.V_") and is_tuple(element[0]):
        fields = value.exact_fields(len(element) - 1)
        columns = list(map(_unboxed_elements, fields, element[1:]))

        def rows() -> Iterator[Value]:
            for row in zip(*(column() for column in columns), strict=False):
                yield Known(tuple_of(*row))

        return rows
    kind = value.inspector.types.innermost(element)[0]
    if kind not in _FORMATS or value.constructor != "Data.Vector.Primitive.Vector":
        raise ShapeError(value)
    extent, size = value.field(0).byte_range(), struct.calcsize(_FORMATS[kind])
    offset, length = _slice(value, len(extent) // size)
    return lambda: _numbers(value, extent.start + offset * size, length, kind, _FORMATS[kind])


def _listed(value: Closure, elements: Elements, element: Type, limits: Limits) -> Node:
    if element == ("Char",):
        first = [item.decode(limits) for item in islice(elements(), limits.elements + 1)]
        codes = [node.code for node in first if isinstance(node, Character)]
        return literals.string(codes[: limits.elements], len(codes) > limits.elements)
    return Items("[", "]", lambda: (typed_as(value, item, element) for item in elements()))


@typed_printer("Data.Vector.Unboxed.Base.Vector", "Data.Vector.Primitive.Vector")
def _unboxed(value: Closure, of: Type, limits: Limits) -> Node:
    element = value.inspector.types.expanded(of[-1])
    return _listed(value, _unboxed_elements(value, element), element, limits)


@printer("Data.Vector.Primitive", "Vector")
def _untyped_vector(value: Closure, limits: Limits) -> Node:
    """Guess the elements' size if they seem to fill their array, and say that it is a guess."""
    extent = value.field(0).byte_range()
    offset, length = _slice(value, len(extent))
    if not length:
        return Atom("[]")
    end = offset + length
    # A vector that is built from a list grows by doubling.
    counts = (end, 1 << (end - 1).bit_length())
    size = next((size for count in counts for size in _LIKELY if size * count == len(extent)), 0)
    if not size:
        return Opaque(f"unboxed vector of {length} elements, {_UNKNOWN}")
    kind = _LIKELY[size]
    if size == WORD:
        words = value.heap.memory.read(extent.start + offset * size, size * min(length, 16))
        if any(1e-100 < abs(real) < 1e100 for (real,) in struct.iter_unpack("<d", words)):
            kind = "Double"
    return Items("[", f"] <if its elements are {kind}>", _unboxed_elements(value, (kind,)))


@typed_printer("Data.Vector.Storable.Vector")
def _storable(value: Closure, of: Type, limits: Limits) -> Node:
    kind = value.inspector.types.innermost(of[-1])[0]
    length, address = value.raw_words(2)
    if kind not in _STORABLE_FORMATS or length < 0:
        raise ShapeError(value)
    elements = partial(_numbers, value, address, length, kind, _STORABLE_FORMATS[kind])
    return _listed(value, elements, of[-1], limits)


@printer("Data.Vector.Storable", "Vector")
def _untyped_storable(value: Closure, limits: Limits) -> Node:
    length, address = value.raw_words(2)
    return Opaque(f"storable vector of {length} elements at {address:#x}, {_UNKNOWN}")


@typed_printer(
    "Data.Array.Base.UArray", "Data.Array.Base.STUArray", "Data.Array.IO.Internals.IOUArray"
)
def _unboxed_array(value: Closure, of: Type, limits: Limits) -> Node:
    low, high, array = value.exact_fields(3)
    (count,) = value.raw_words(1)
    kind, extent = value.inspector.types.innermost(of[-1])[0], array.byte_range()
    bits = 1 if kind == "Bool" else 8 * struct.calcsize(_FORMATS.get(kind, ""))
    if not bits or not 0 <= count * bits <= 8 * len(extent):
        raise ShapeError(value)

    def booleans() -> Iterator[Value]:
        for number in range(count):
            byte = value.heap.memory.unsigned(extent.start + number // 8, 1)
            yield Known(Atom(str(bool(byte >> number % 8 & 1))))

    numbers = partial(_numbers, value, extent.start, count, kind, _FORMATS[kind])
    return array_of(low, high, booleans if kind == "Bool" else numbers)


@printer("Data.Array.Base", "UArray", "STUArray")
def _untyped_array(value: Closure, limits: Limits) -> Node:
    low, high, array = value.exact_fields(3)
    parts: list[Value] = [Known(tuple_of(low, high)), array]
    return Opaque(f"unboxed array, {_UNKNOWN}:", parts, always_shows_parts=True)
