"""SML values, as far as the layouts of objects tell.

The binary holds no types and no constructor names, and the compiler reorders and flattens fields.
So an object is shown as a tuple of its unboxed fields and then its pointers. A number is shown in
decimal only if its width is known; otherwise the bytes, which may include padding, are in hex.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.model.values import Application, Atom, Items, Known, Limits, Node, Opaque, Value
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap, is_pointer
from gdb_ext.sml.rts.layout import WORD, ObjectType, Tag

NIL = 1
_SEPARATOR = ", "
_MAX_TEXT = 1 << 20
_MAX_LIMBS = 200  # Python refuses to convert a much longer integer to decimal.
_MAX_CELLS_CHECKED = 1000
_SMALL_INTEGERS = range(-1 << 62, 1 << 62)
_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))
_VECTOR_FORMATS = {
    layout.REAL32_VECTOR: "f",
    layout.REAL64_VECTOR: "d",
    layout.WORD16_VECTOR: "h",
    layout.WORD32_VECTOR: "i",
    layout.WORD64_VECTOR: "q",
}
# Of any other sequence, only the size of an element is known: its usual format, and what else fits.
_LIKELY_FORMATS = {2: ("h", "pairs of bytes"), 4: ("i", "32-bit reals, or packed tuples")}


def string_literal(text: bytes) -> str:
    return '"' + "".join(map(_character, text)) + '"'


def _character(code: int) -> str:
    if code in _ESCAPES:
        return "\\" + _ESCAPES[code]
    return chr(code) if 0x20 <= code < 0x7F else f"\\{code:03d}"


def number_literal(number: float) -> str:
    text = repr(number)
    if isinstance(number, float) and math.isfinite(number):
        text = text.replace("e+", "E").replace("e", "E")
    return text.replace("-", "~")


def _unpack(form: str, data: bytes, offset: int = 0) -> Value:
    (number,) = struct.unpack_from(f"<{form}", data, offset)
    return Known(Atom(number_literal(float(f"{number:.9g}") if form == "f" else number)))


class Objects:
    """Decodes heap objects. `check` raises BadDataError if the heap cannot be read just now."""

    def __init__(self, heap: MltonHeap, check: Callable[[], None]) -> None:
        self._heap = heap
        self._memory = heap.memory
        self._check = check

    def value(self, word: int) -> Value:
        return _Object(self, word)

    def decode(self, address: int, limits: Limits) -> Node:
        self._check()
        if not is_pointer(address):
            return Atom(f"<unboxed {address:#x}>")
        number = self._heap.type_number(address)
        kind = self._heap.types[number]
        if number == layout.THREAD_TYPE:
            return Opaque("thread")
        if kind.tag == Tag.SEQUENCE:
            return self._sequence(address, number, kind, limits)
        if kind.tag == Tag.STACK:
            return Opaque("stack")
        if kind.tag == Tag.WEAK:  # A cleared weak pointer has a type without pointers.
            target = [self.value(word) for word in self._heap.pointers(address, kind)]
            text = "weak pointer to" if target else "weak pointer, cleared"
            return Opaque(text, target, always_shows_parts=True)
        if (tail := self._tail_field(address, number, kind)) is not None:
            return Items("[", "]", lambda: self._elements(address, number, tail), _SEPARATOR)
        fields = self._fields(address, kind)
        if not kind.is_mutable:
            return _tuple(fields)
        if len(fields) <= 1:
            return Application("ref", [_single(fields)])
        return Opaque("mutable", [Known(_tuple(fields))], always_shows_parts=True)

    def _fields(self, address: int, kind: ObjectType, omit: int = -1) -> list[Value]:
        """Return the unboxed fields, and then the pointers but for the one at `omit`."""
        data = self._memory.read(address, kind.data_size)
        if kind.fields:
            fields = [_unpack(field[0], data, int(field[1:])) for field in kind.fields.split()]
        else:
            fields = [
                Known(Atom(hex(int.from_bytes(data[at : at + WORD], "little"))))
                for at in range(0, len(data), WORD)
            ]
        pointers = enumerate(self._heap.pointers(address, kind))
        return fields + [self.value(word) for position, word in pointers if position != omit]

    def _has_type(self, word: int, number: int) -> bool:
        try:
            return is_pointer(word) and self._heap.type_number(word) == number
        except BadDataError:
            return False

    def _tail_field(self, address: int, number: int, kind: ObjectType) -> int | None:
        """Return the one field that links two or more like objects, and ends in nil.

        A single cell looks like any other pair whose second part is a constant.
        """
        pointers = self._heap.pointers(address, kind)
        links = [at for at, word in enumerate(pointers) if self._has_type(word, number)]
        if kind.is_mutable or len(links) != 1 or (len(pointers) == 1 and not kind.data_size):
            return None
        for _ in range(_MAX_CELLS_CHECKED):
            address = self._heap.pointers(address, kind)[links[0]]
            if not self._has_type(address, number):
                return links[0] if address == NIL else None
            others = self._heap.pointers(address, kind)
            if any(
                self._has_type(word, number) for at, word in enumerate(others) if at != links[0]
            ):
                return None
        return links[0]

    def _elements(self, address: int, number: int, tail: int) -> Iterator[Value]:
        kind, seen = self._heap.types[number], set()
        while address != NIL:
            if address in seen or not self._has_type(address, number):
                raise BadDataError(f"the list does not go on at {address:#x}")
            seen.add(address)
            yield _single(self._fields(address, kind, omit=tail))
            address = self._heap.pointers(address, kind)[tail]

    def _sequence(self, address: int, number: int, kind: ObjectType, limits: Limits) -> Node:
        length = self._memory.word(address + layout.SEQUENCE_LENGTH)
        size = kind.data_size + WORD * kind.pointer_count
        if length * size > self._heap.room(address):
            raise BadDataError(f"a sequence of {length} elements does not fit in the heap")
        if size == 1:
            shown = min(length, limits.elements, _MAX_TEXT)
            text = string_literal(self._memory.read(address, shown))
            if shown < length:
                text += "..."
            return Atom(f"<array {text}>" if kind.is_mutable else text)
        if number == layout.WORD64_VECTOR and (big := self._big_integer(address, length)):
            return big
        form = _VECTOR_FORMATS.get(number)
        opening, closing = ("[|", "|]") if kind.is_mutable else ("#[", "]")
        if form is None and size in _LIKELY_FORMATS:
            form, others = _LIKELY_FORMATS[size]
            data = self._memory.read(address, size * min(length, limits.elements, _MAX_TEXT))
            # A real or a second field would show in the upper half.
            half = 1 << (4 * size - 1)
            if not all(
                -half <= element < half for (element,) in struct.iter_unpack(f"<{form}", data)
            ):
                closing += f" (* or {others} *)"

        def elements() -> Iterator[Value]:
            for position in range(length):
                at = address + position * size
                if form:
                    yield _unpack(form, self._memory.read(at, size))
                else:
                    yield _single(self._fields(at, kind))

        return Items(opening, closing, elements, _SEPARATOR)

    def _big_integer(self, address: int, length: int) -> Atom | None:
        """Decode an IntInf, which is a vector of words: its sign, and then its limbs."""
        if length < 2:
            return None
        sign, last = self._memory.word(address), self._memory.word(address + WORD * (length - 1))
        if sign > 1 or not last:
            return None
        doubt = f"(* or a vector of {length} words *)"
        if length > _MAX_LIMBS:
            bits = 64 * (length - 2) + last.bit_length()
            noun = "negative integer" if sign else "integer"
            return Atom(f"<{noun} of {bits} bits> {doubt}")
        magnitude = int.from_bytes(self._memory.read(address + WORD, WORD * (length - 1)), "little")
        number = -magnitude if sign else magnitude
        return None if number in _SMALL_INTEGERS else Atom(f"{number_literal(number)} {doubt}")


class _Object(NamedTuple):
    objects: Objects
    address: int

    def decode(self, limits: Limits) -> Node:
        return self.objects.decode(self.address, limits)


def _tuple(fields: list[Value]) -> Node:
    return Items("(", ")", lambda: fields, _SEPARATOR)


def _single(fields: list[Value]) -> Value:
    return fields[0] if len(fields) == 1 else Known(_tuple(fields))
