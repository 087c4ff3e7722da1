"""What native code reveals of its data: the slots that hold pointers, and the widths of fields."""

from __future__ import annotations

import struct
from collections.abc import Mapping

from gdb_ext.sml import layout, x86
from gdb_ext.sml.layout import ALIGNMENT, WORD, Tag
from gdb_ext.sml.native_flow import NativeFlow
from gdb_ext.sml.x86 import ESCAPE, NO_REGISTER, RBP, Shape

_MAX_SEARCHED = 200
_MAX_INITIALISERS = 400
_REAL_STORES = {(ESCAPE + 0x11, 0xF2): "d", (ESCAPE + 0x11, 0xF3): "f"}
_BYTE_STORES = (0x88, 0xC6)
_EXCHANGE = 0x87


def live_slots(flow: NativeFlow, start: int, known: Mapping[int, set[int]]) -> set[int]:
    """The slots that surely hold pointers at an instruction, given those `known` elsewhere.

    The collector's tables cover only calls. But a slot that is live at a call, and is not written
    on some path from here to there, is live here too.
    """
    code, live, seen = flow.code.bytes, set[int](), set[int]()
    paths = [(start, frozenset[int]())]
    while paths and len(seen) < _MAX_SEARCHED:
        at, written = paths.pop()
        if at in seen or at not in flow.before or flow.before[at].register != RBP:
            continue
        seen.add(at)
        if at in flow.pushes or at in known:
            live |= (known[at] if at in known else set(flow.pushes[at].pointers)) - written
            continue
        shape = x86.decode(code, at)
        if shape.base == RBP and x86.writes_operand(shape):
            offset = shape.displacement(code, at) - flow.before[at].offset
            size = WORD if shape.is_wide or shape.opcode >= ESCAPE else ALIGNMENT
            written = written.union(range(offset - WORD + 1, offset + size))
        paths += [(following, written) for following in flow.successors(at)]
    return live


class FieldFinder:
    """The tables give only the total size of an object's unboxed fields, padding included.

    The code that makes an object stores its header, and each field with a store of its width.
    """

    def __init__(self, types: list[layout.ObjectType]) -> None:
        self._types = types
        self._found: dict[int, set[tuple[int, str]]] = {}
        self._doubtful: set[int] = set()

    def learn(self, flow: NativeFlow) -> None:
        code = flow.code.bytes
        for at in flow.header_stores:
            shape = x86.decode(code, at)
            number, is_header = divmod(shape.constant(code, at), 2)
            if is_header and 0 <= number < len(self._types) and self._has_data(number):
                start = _allocation(flow, at, shape.base)
                stores = self._initialisers(code, start, shape.base, number) if start else None
                if stores is not None and self._found.setdefault(number, stores) != stores:
                    self._doubtful.add(number)

    def fields(self, number: int) -> str:
        """As `ObjectType` has them, if all the code that was understood agrees."""
        stores = () if number in self._doubtful else self._found.get(number, ())
        return " ".join(f"{form}{offset}" for offset, form in sorted(stores))

    def _has_data(self, number: int) -> bool:
        return self._types[number].tag == Tag.NORMAL and self._types[number].data_size > 0

    def _initialisers(
        self, code: bytes, at: int, holder: int, number: int
    ) -> set[tuple[int, str]] | None:
        """None unless the last field was seen, since any other might then be stored later too."""
        _, _, data_size, pointer_count, _ = self._types[number]
        stores: dict[int, str] = {}
        for _ in range(_MAX_INITIALISERS):
            shape = x86.decode(code, at)
            if shape.base == holder and shape.scaled == NO_REGISTER and x86.writes_operand(shape):
                offset = shape.displacement(code, at)
                if offset >= data_size:
                    return set(stores.items()) or None
                form = _format(shape)
                if offset in stores or not form or offset + struct.calcsize(form) > data_size:
                    return None
                if offset >= 0:
                    stores[offset] = form
            elif shape.flow or x86.written_register(shape) == holder or shape.opcode == _EXCHANGE:
                break
            at += shape.size
        ends_in_last_word = stores and max(stores) >= data_size - WORD and 0 in stores
        return set(stores.items()) if ends_in_last_word and not pointer_count else None


def _allocation(flow: NativeFlow, at: int, holder: int) -> int:
    """The instruction after the one that pointed a register at a new object, or zero."""
    for _ in range(_MAX_INITIALISERS):
        earlier = flow.predecessors(at)
        shape = x86.decode(flow.code.bytes, earlier[0]) if len(earlier) == 1 else None
        if shape is None or shape.flow or shape.opcode == _EXCHANGE:
            break
        if x86.written_register(shape) == holder:
            return at
        at = earlier[0]
    return 0


def _format(shape: Shape) -> str:
    if shape.opcode in _BYTE_STORES:
        return "B"
    if shape.opcode in (x86.STORE, x86.STORE_CONSTANT):
        return "q" if shape.is_wide else "h" if shape.prefix == 0x66 else "i"
    return _REAL_STORES.get((shape.opcode, shape.prefix), "")
