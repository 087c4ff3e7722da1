"""Makes the C type of each variable, and the DWARF that fills it in from the variable's word."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_expressions import (
    AND,
    DEREF,
    DROP,
    DUP,
    EQUAL,
    MINUS,
    SHIFT_RIGHT,
    SWAP,
    XOR,
    choice,
    constant,
    convert,
    deref,
    is_within,
    plus,
    reinterpret,
)
from gdb_ext.haskell.names.types import type_text
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, WORD, ClosureType
from gdb_ext.haskell.values import field_layout
from gdb_ext.haskell.values.field_layout import FORMATS, Pointer, Stored, leaves
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.haskell.variables.contents import REQUEST, Form, Key
from gdb_ext.haskell.variables.pieces import UNEVALUATED, UNEVALUATED_FIELD, read_only
from gdb_ext.haskell.versions import Layout
from gdb_ext.index.named_variables import NamedVariables

# For `Integer` and `Natural`, the format is that of the first constructor's small number.
NUMBER_FORMATS = FORMATS | {"Char": "I", "Integer": "q", "Natural": "Q", "Bool": "?"}
MAX_DEPTH, MAX_MEMBERS = 3, 200
_INDIRECTIONS = (ClosureType.IND, ClosureType.IND_STATIC, ClosureType.BLACKHOLE)
_MAX_INDIRECTIONS = 3
_ZERO = DROP + constant(0)
# The next two expressions read the info table of the object whose address is on top.
CLOSURE_TYPE = DEREF + plus(layout.INFO_TYPE) + deref(4)
_TAG = DEREF + plus(layout.INFO_TAG) + deref(4)


class Described(NamedTuple):
    type: int
    # DWARF expressions, each of which turns the variable's word into the next part of its contents.
    steps: list[bytes]


class _Part(NamedTuple):
    """A variable, or a field within it."""

    type: Type
    # DWARF that turns the variable's word into the address of the part's evaluated closure or, for
    # an unpacked part, of the closure around it. The result is zero if the part is absent.
    route: bytes
    offsets: tuple[int, ...] | None = None  # The offset of each leaf of an unpacked part.


class GdbTypes:
    def __init__(self, unit: NamedVariables, types: RecordedTypes, runtime: Layout) -> None:
        self._unit = unit
        self._types = types
        self._runtime = runtime
        self._members_left = 0
        self.boxed = cache(self._boxed)
        self.unboxed = cache(self._unboxed)

    def _named(self, key: Key, target: int) -> int:
        keyed = self._unit.typedef(key.text(), target)
        return self._unit.typedef(type_text(key.own_type or key.type), keyed)

    def location(self, word: bytes, described: Described) -> bytes:
        """Return a variable's location, given an expression that reads its word."""
        if len(described.steps) == 1:
            return word + described.steps[0]
        read = self._unit.procedure(word)
        return self._unit.procedure(b"".join(read + step for step in described.steps))

    def _unboxed(self, of: Type, stored: str, is_inferred: bool) -> Described:
        """Describe a variable that is a bare number, given how that is stored."""
        kind = self._types.innermost(of)[0].removesuffix("#")
        natural = {"F64": "Double", "F32": "Float"}.get(stored, "Int")
        if kind not in FORMATS or (kind != natural and {kind, natural} & {"Double", "Float"}):
            # GHC has specialised it, so its type is not the one that was declared.
            kind, of = natural, (f"{natural}#",)
        number = self._named(Key(Form.NUMBER, of, (), is_inferred), self._number(kind))
        return Described(number, [self._unit.procedure(self._widened(kind) + read_only())])

    def _number(self, kind: str) -> int:
        """Return a type of one word. As in C, a narrow unsigned number is widened to signed."""
        encodings = {"d": dwarf.ATE_FLOAT, "f": dwarf.ATE_FLOAT, "Q": dwarf.ATE_UNSIGNED}
        return self._unit.number(kind, encodings.get(NUMBER_FORMATS[kind], dwarf.ATE_SIGNED), WORD)

    def _widened(self, kind: str) -> bytes:
        """Return the DWARF that widens the number in the low bytes of the word on top."""
        code = NUMBER_FORMATS[kind]
        if code == "f":
            bits = self._unit.number("Word32", dwarf.ATE_UNSIGNED, 4)
            single = self._unit.number("Single", dwarf.ATE_FLOAT, 4)
            return convert(bits) + reinterpret(single) + convert(self._number(kind)) + reinterpret()
        bits = 8 * struct.calcsize(code)
        if bits == 8 * WORD:
            return b""
        low_bits, sign = constant((1 << bits) - 1) + AND, constant(1 << bits - 1)
        return low_bits + sign + XOR + sign + MINUS if code.islower() else low_bits

    def positional(self, type_names: tuple[str, ...]) -> int:
        """Return the type of a variable such as `arg1`, which has one of several types."""
        members = [("", self._word, WORD)] * 2
        return self._named(Key(Form.POSITIONAL, ("_",), type_names), self._unit.structure(members))

    @cached_property
    def _word(self) -> int:
        return self._unit.number("Word", dwarf.ATE_UNSIGNED, WORD)

    def _boxed(self, of: Type, is_inferred: bool) -> Described:
        self._members_left = MAX_MEMBERS
        key = Key(Form.STRUCTURE, of, (), is_inferred)
        whole, steps = self._describe(key, _Part(of, self._evaluated))
        return Described(whole, [self._unit.procedure(step) for step in steps])

    def _describe(self, key: Key, part: _Part) -> Described:
        """Describe a part, with one step for each of its words."""
        key = key._replace(own_type=part.type if key.path else ())
        kind = self._types.innermost(part.type, past_labels=False)[0]
        if part.offsets or not key.path:  # A debug build keeps an unboxed variable in a box.
            kind = kind.removesuffix("#")
        if kind in NUMBER_FORMATS:
            address = part.route + DUP + choice(self._number_within(kind, part))
            size = struct.calcsize(NUMBER_FORMATS[kind])
            evaluated = SWAP + DROP + deref(size) + self._widened(kind) + read_only()
            unevaluated = DROP + (UNEVALUATED_FIELD if key.path else UNEVALUATED)
            number = self._named(key._replace(form=Form.NUMBER), self._number(kind))
            return Described(number, [DUP + address + DUP + choice(evaluated, unevaluated)])
        members, steps = [("", self._word, WORD)], list[bytes]()
        fields = dict(self._fields(part)) if len(key.path) < MAX_DEPTH else {}
        # The variable's own fields are all there. Deeper ones are, for as long as there is room.
        if not key.path or len(fields) <= self._members_left:
            self._members_left -= len(fields)
            for label, field in fields.items():
                member, field_steps = self._describe(key._replace(path=(*key.path, label)), field)
                members.append((label, member, WORD * len(field_steps)))
                steps += field_steps
        structure = self._named(key, self._unit.structure(members))
        return Described(structure, [read_only(len(steps)), *steps])

    def _number_within(self, kind: str, part: _Part) -> bytes:
        if part.offsets:
            return plus(part.offsets[0])
        if kind == "Bool":  # The constructor's tag is the value.
            return DEREF + plus(layout.INFO_TAG)
        return DUP + _TAG + choice(_ZERO, plus(self._runtime.header))

    def _fields(self, part: _Part) -> Iterator[tuple[str, _Part]]:
        of = self._types.innermost(part.type, past_labels=False)
        if wrapper := self._types.wrapper(of):
            yield wrapper.fields[0].label, part._replace(type=wrapper.fields[0].type)
            return
        by_label: dict[str, list[tuple[int, _Part]]] = {}
        for tag, constructor in enumerate(self._types.constructors(of)):
            stored = self._types.layout(constructor)
            offsets = iter(part.offsets or self._offsets(stored or ()))
            for number, field in enumerate(constructor.fields):
                candidate = _Part(field.type, _ZERO)  # The field's offset is unknown.
                if stored is not None:
                    candidate = self._field(field.type, stored[number], offsets)
                if field.label:
                    by_label.setdefault(field.label, []).append((tag, candidate))
        for label, candidates in by_label.items():
            first, step = candidates[0][1], _ZERO
            for tag, candidate in candidates:
                if candidate.offsets == first.offsets:
                    has_tag = DUP + _TAG + constant(tag) + EQUAL
                    step = (
                        candidate.route if part.offsets else has_tag + choice(candidate.route, step)
                    )
            yield label, first._replace(route=part.route + DUP + choice(step))

    def _field(self, of: Type, stored: Stored, offsets: Iterator[int]) -> _Part:
        """Return a field, with its route from the constructor that it is in."""
        leaf_offsets = tuple(next(offsets) for _ in leaves((stored,)))
        if isinstance(stored, Pointer):
            return _Part(of, plus(leaf_offsets[0]) + DEREF + self._evaluated)
        return _Part(of, b"", leaf_offsets) if leaf_offsets else _Part(of, _ZERO)

    def _offsets(self, stored: tuple[Stored, ...]) -> Iterator[int]:
        """Yield where each leaf is in a closure. The pointers come first."""
        are_pointers = [isinstance(leaf, Pointer) for leaf in leaves(stored)]
        codes = field_layout.number_codes(stored, self._runtime)
        pointers = numbers = 0
        for is_pointer in are_pointers:
            if is_pointer:
                yield self._runtime.header + WORD * pointers
                pointers += 1
            else:
                within = struct.calcsize(f"@{codes[:numbers]}0{codes[numbers]}")
                yield self._runtime.header + WORD * sum(are_pointers) + within
                numbers += 1

    @cached_property
    def _evaluated(self) -> bytes:
        """DWARF that turns a word into the address of the constructor it leads to, or into zero."""
        is_indirection = constant(sum(1 << kind for kind in _INDIRECTIONS))
        is_indirection += SWAP + SHIFT_RIGHT + constant(1) + AND
        step = _ZERO
        for _ in range(_MAX_INDIRECTIONS + 1):
            following = plus(self._runtime.header) + DEREF + step
            otherwise = DUP + CLOSURE_TYPE + is_indirection + choice(following, _ZERO)
            examined = DUP + CLOSURE_TYPE + is_within(CONSTRUCTORS) + choice(b"", otherwise)
            is_moved = DUP + DEREF + constant(1) + AND  # A running collection has moved the object.
            step = constant(~TAG_MASK) + AND + is_moved + choice(_ZERO, examined)
        is_request = DUP + constant(REQUEST) + AND
        unstamped = constant(REQUEST - 1) + AND
        return self._unit.procedure(is_request + choice(_ZERO, unstamped + step))
