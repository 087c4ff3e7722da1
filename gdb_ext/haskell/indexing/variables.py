"""The words that hold arguments, free variables and live values, at the places where that is known.

GHC records no variables, so they are found from info tables, and named by position.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from gdb_ext.binary.dwarf_lines import split_position
from gdb_ext.haskell.indexing.blocks import Member, Unit
from gdb_ext.haskell.names.labels import HELD_TYPE, RAW_TYPE, SLOT_TYPE, UNKNOWN_TYPE, VALUE_TYPE
from gdb_ext.haskell.readers.source_bindings import Outline
from gdb_ext.haskell.rts.info_tables import Arguments, function_arguments, small_bitmap
from gdb_ext.haskell.rts.layout import FIRST_WITH_SMALL_FIELDS, THUNKS, WORD, ClosureType, Layout
from gdb_ext.haskell.values import unboxed
from gdb_ext.haskell.x86_64 import register_flow
from gdb_ext.haskell.x86_64.patterns import Code
from gdb_ext.haskell.x86_64.register_flow import R8, R9, R14, RBP, RBX, RDI, RSI, XMM, dwarf_number

# The fields of binary.index.Variable, as plain data.
Variables = tuple[tuple[str, str, int, int | None, bool], ...]
Scope = tuple[int, int, Variables]

_ARGUMENT_REGISTERS = (R14, RSI, RDI, R8, R9)
_COPY = re.compile(rb"[\x89\x8b\x10\x28]")
_SP = dwarf_number(RBP)
_MAX_VARIABLES = 58
_SLOW_ENTRY_BYTES = 160
_MAX_TAG = 7


def scopes(
    unit: Unit,
    entered: Iterable[int],
    stops: Iterable[int],
    layout: Layout,
    outlines: Mapping[int, Outline],
) -> list[Scope]:
    """`entered` and `stops` are where calls and lines are stopped at."""
    code, found, header = unit.code, [], layout.header
    calls, lines = set(entered), set(stops)
    ordered = sorted(calls | lines)
    awaited = {member.action for member in unit.members}
    held: Variables = (("held", HELD_TYPE, _SP, WORD, False),)
    for member in unit.members:
        has_stop = bisect_left(ordered, member.entry) < bisect_left(ordered, member.end)
        address = code.after_checks(member.entry, member.entry, member.end) if has_stop else 0
        if address in calls or address in lines:
            if variables := _on_entry(code, member, address, header):
                if member.is_function and layout.version >= FIRST_WITH_SMALL_FIELDS:
                    variables = _with_widths(variables, member, outlines)
                found.append((address, address + 1, variables))
        # A frame that is inferred from a closure is looked up just before that closure's code.
        if header == WORD and member.allocated_at and (address in lines or member.entry in awaited):
            found.append((member.entry - 1, member.entry, held))
    first, last = (unit.members[0].entry, unit.members[-1].end) if unit.members else (0, 0)
    for label in unit.stores:
        if (
            first < label < last
            and not label % WORD
            and code.closure_type(label) == ClosureType.RET_SMALL
        ):
            if variables := _in_frame(code.number(label - 16, 8)):
                found.append((label - 1, label + 1, variables))
    return found


def _with_widths(
    variables: Variables, member: Member, outlines: Mapping[int, Outline]
) -> Variables:
    if all(each[1] != RAW_TYPE for each in variables):
        return variables
    file, line, column = split_position(member.blocks[0].position)
    raw = unboxed.type_name(outlines[file].signature_at((line, column)) if file in outlines else "")
    return tuple((each[0], raw, *each[2:]) if each[1] == RAW_TYPE else each for each in variables)


@lru_cache(maxsize=1024)
def _in_frame(layout: int) -> Variables:
    size, raw = small_bitmap(layout)
    return tuple(
        (
            f"local{slot + 1}",
            SLOT_TYPE if raw >> slot & 1 else VALUE_TYPE,
            _SP,
            WORD * (slot + 1),
            False,
        )
        for slot in range(size)
    )


def _on_entry(code: Code, member: Member, address: int, header: int) -> Variables:
    entry = member.entry
    kind, layout = code.closure_type(entry), code.number(entry - 16, 8)
    bitmap, slow, closure_at = Arguments(0, 0), b"", header + WORD
    if member.is_function:
        bitmap, arity, slow_entry = function_arguments(code.number, entry, header)
        slow = code.bytes_between(slow_entry, slow_entry + _SLOW_ENTRY_BYTES) if slow_entry else b""
        closure_at = header - (arity if arity <= _MAX_TAG else 0)
    elif kind not in THUNKS:
        return ()
    if kind in (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC):
        layout = 0
    before = code.bytes_between(entry, min(address, entry + _SLOW_ENTRY_BYTES))
    return _entry_variables(
        _moves(before) if _COPY.search(before) else (),
        bitmap,
        _slow_loads(slow),
        layout,
        closure_at,
    )


@lru_cache(maxsize=4096)
def _moves(code: bytes) -> tuple[tuple[int, int | None], ...]:
    """For each register that a function's first instructions disturb, where its value is now."""
    homes: dict[int, int | None] = {}
    for instruction in register_flow.straight_line(code):
        target = instruction.writes
        if target is not None:
            owners = {homes.get(each, each): each for each in range(2 * XMM)}
            if target in owners:
                homes[owners[target]] = None
            if instruction.is_copy and instruction.reads[0] in owners:
                homes[owners[instruction.reads[0]]] = target
    return tuple(homes.items())


@lru_cache(maxsize=1024)
def _slow_loads(code: bytes) -> tuple[tuple[int, int, bool], ...]:
    """A function's slow entry loads each argument from the stack into its register.

    That is the only record of which raw words are Doubles, and travel in other registers.
    """
    held: dict[int, tuple[int, bool] | None] = {}
    for each in register_flow.straight_line(code):
        if each.writes is not None and each.stack_offset is not None:
            held[each.writes] = each.stack_offset // WORD, each.is_single
        elif each.writes is not None:
            held[each.writes] = held.get(each.reads[0]) if each.is_copy else None
    registers = (*_ARGUMENT_REGISTERS, *range(XMM + 1, XMM + 7))
    loads = [
        (found[0], register, found[1]) for register in registers if (found := held.get(register))
    ]
    # Registers are filled in order; one that is out of order was used in passing.
    return tuple(
        load
        for before, load in zip([(-1, R14, False), *loads], loads, strict=False)
        if load[1] in (R14, XMM + 1)
        or (load[0] > before[0] and registers.index(load[1]) == registers.index(before[1]) + 1)
    )


@lru_cache(maxsize=4096)
def _entry_variables(
    moves: tuple[tuple[int, int | None], ...],
    bitmap: Arguments,
    loads: tuple[tuple[int, int, bool], ...],
    layout: int,
    closure_at: int,
) -> Variables:
    homes = dict(moves)
    found: list[tuple[str, str, int, int | None, bool]] = []
    for number, (type_name, register, offset) in enumerate(_arguments(bitmap, loads), start=1):
        home = homes.get(register, register)
        if home is None:
            type_name, home = UNKNOWN_TYPE, register
        found.append((f"arg{number}", type_name, dwarf_number(home), offset, True))
    closure = homes.get(RBX, RBX)
    pointers, raw_words = layout & 0xFFFFFFFF, layout >> 32
    for slot in range(min(pointers + raw_words, _MAX_VARIABLES) if closure is not None else 0):
        type_name = VALUE_TYPE if slot < pointers else SLOT_TYPE
        found.append(
            (
                f"free{slot + 1}",
                type_name,
                dwarf_number(closure or 0),
                closure_at + WORD * slot,
                False,
            )
        )
    return tuple(found)


def _arguments(
    bitmap: Arguments, loads: tuple[tuple[int, int, bool], ...]
) -> Iterator[tuple[str, int, int | None]]:
    loaded = {slot: (register, is_single) for slot, register, is_single in loads}
    if bitmap.floats:
        loaded = {0: (XMM + 1, bitmap.floats == 4)}
    is_lost, stacked = False, 0
    for slot in range(min(bitmap.size, _MAX_VARIABLES)):
        is_raw = bool(bitmap.raw >> slot & 1)
        type_name = RAW_TYPE if is_raw else VALUE_TYPE
        is_lost |= is_raw and bitmap.is_general and not loaded
        if is_lost:
            yield UNKNOWN_TYPE, RBX, None
        elif slot in loaded:
            register, is_single = loaded[slot]
            yield (
                type_name if register < XMM else "float" if is_single else "double",
                register,
                None,
            )
        elif not loaded and slot < len(_ARGUMENT_REGISTERS):
            yield type_name, _ARGUMENT_REGISTERS[slot], None
        else:
            yield SLOT_TYPE if is_raw else VALUE_TYPE, RBP, WORD * stacked
            stacked += 1
