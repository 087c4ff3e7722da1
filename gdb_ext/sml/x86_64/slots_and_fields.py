"""What native code reveals of its data: the slots that hold pointers, and the widths of fields."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import ESCAPE, NO_REGISTER, RBP, InstructionShape
from gdb_ext.sml.rts.layout import ALIGNMENT, WORD, ObjectType, Tag
from gdb_ext.sml.x86_64.native_codegen import NativeFlow

_MAX_PASSES = 4  # Each pass finds what is live round one more loop.
_MAX_FRAME = 1 << 16
_MAX_INITIALISERS = 400
_REAL_STORES = {(ESCAPE + 0x11, 0xF2): "d", (ESCAPE + 0x11, 0xF3): "f"}
_BYTE_STORES = (0x88, 0xC6)
_EXCHANGE = 0x87
_OPERAND_SIZE_PREFIX = 0x66


def live_slots(flow: NativeFlow, places: set[int]) -> dict[int, tuple[int, ...]]:
    """Return the slots that surely hold pointers at some instructions.

    The collector's tables cover only calls. But a slot that is live at a call, and is not written
    on some path from here to there, is live here too. A set of slots has a bit for each offset.
    """
    jumps, ends = flow.jumps, flow.ends
    targets = chain.from_iterable(jumps.values())
    kept = {at: _kept_by(flow, at) for at in flow.slot_stores}
    pushed = {
        at: _as_bits(frame.pointers) if flow.before[at].register == RBP else 0
        for at, frame in flow.pushes.items()
    }
    live = dict.fromkeys(sorted({*places, *jumps, *ends, *targets, *kept, *pushed})[::-1], 0)
    loop_heads = {target for at, leads_to in jumps.items() for target in leads_to if target <= at}
    for _ in range(_MAX_PASSES):
        earlier, bits = [live[at] for at in loop_heads], 0
        for at in live:
            if at in ends:
                bits = 0
            if at in jumps:
                for target in jumps[at]:
                    bits |= live[target]
            elif at in kept:
                bits &= kept[at]
            elif at in pushed:
                bits = pushed[at]
            live[at] = bits
        if earlier == [live[at] for at in loop_heads]:
            break
    return {at: _as_offsets(live[at]) for at in sorted(places)}


def _kept_by(flow: NativeFlow, at: int) -> int:
    """Return the slots that a store to the frame leaves whole."""
    shape, known = flow.shapes[at], flow.before[at]
    if known.register != RBP or shape.scaled != NO_REGISTER:
        return 0
    offset = shape.displacement(flow.code.bytes, at) - known.offset
    if not -WORD < offset < _MAX_FRAME:
        return -1
    size = WORD if shape.is_wide or shape.opcode >= ESCAPE else ALIGNMENT
    # A slot overlaps the store if it starts in it, or less than a word before it.
    first, after = max(offset - WORD + 1, 0), max(offset + size, 0)
    return ~((1 << after) - (1 << first))


@lru_cache(maxsize=1024)
def _as_bits(offsets: tuple[int, ...]) -> int:
    return sum(1 << offset for offset in set(offsets))


@lru_cache(maxsize=1024)
def _as_offsets(bits: int) -> tuple[int, ...]:
    return tuple(offset for offset, bit in enumerate(f"{bits:b}"[::-1]) if bit == "1")


def initialised_fields(flow: NativeFlow) -> Iterator[tuple[int, str]]:
    """Yield the type and the fields, as `ObjectType` has them, of each understood allocation.

    The tables give only the total size of an object's unboxed fields, padding included. The code
    that makes an object stores its header, and each field with a store of its width.
    """
    types = flow.tables.object_types
    for at in flow.header_stores:
        shape = flow.shapes[at]
        number, is_header = divmod(shape.constant(flow.code.bytes, at), 2)
        kind = types[number] if is_header and 0 <= number < len(types) else None
        if kind and kind.tag == Tag.NORMAL and kind.data_size:
            start = _allocation(flow, at, shape.base)
            if start and (stores := _initialisers(flow, start, shape.base, kind)):
                yield number, " ".join(f"{stores[offset]}{offset}" for offset in sorted(stores))


def _initialisers(flow: NativeFlow, at: int, register: int, kind: ObjectType) -> dict[int, str]:
    """Return the stores that fill a new object.

    Return none unless the last field was seen, since any other might then be stored later too.
    """
    stores: dict[int, str] = {}
    for _ in range(_MAX_INITIALISERS):
        if (shape := flow.shapes.get(at)) is None:
            break
        if shape.base == register and shape.scaled == NO_REGISTER and x86.writes_operand(shape):
            offset, form = shape.displacement(flow.code.bytes, at), _format(shape)
            if offset >= kind.data_size:
                return stores
            if offset in stores or not form or offset + struct.calcsize(form) > kind.data_size:
                return {}
            if offset >= 0:
                stores[offset] = form
        elif shape.flow or x86.written_register(shape) == register or shape.opcode == _EXCHANGE:
            break
        at += shape.size
    ends_in_last_word = 0 in stores and max(stores) >= kind.data_size - WORD
    return stores if ends_in_last_word and not kind.pointer_count else {}


def _allocation(flow: NativeFlow, at: int, register: int) -> int:
    """Return the instruction after the one that pointed a register at a new object, or zero."""
    for _ in range(_MAX_INITIALISERS):
        earlier = flow.predecessors(at)
        shape = flow.shapes[earlier[0]] if len(earlier) == 1 else None
        if shape is None or shape.flow or shape.opcode == _EXCHANGE:
            break
        if x86.written_register(shape) == register:
            return at
        at = earlier[0]
    return 0


def _format(shape: InstructionShape) -> str:
    """Return the `struct` code of what an instruction stores; empty if that is unknown."""
    if shape.opcode in _BYTE_STORES:
        return "B"
    if shape.opcode in (x86.STORE, x86.STORE_CONSTANT):
        if shape.is_wide:
            return "q"
        return "h" if shape.prefix == _OPERAND_SIZE_PREFIX else "i"
    return _REAL_STORES.get((shape.opcode, shape.prefix), "")
