"""The words that hold arguments, free variables and live values, at the places where that is known.

GHC records no variables, so they are found from info tables, and named by position.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import Any

from gdb_ext.arch.architecture import Architecture
from gdb_ext.binary.dwarf_lines import split_position
from gdb_ext.haskell.backend import StgRegisters, backend_for
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import HELD_TYPE, RAW_TYPE, SLOT_TYPE, UNKNOWN_TYPE, VALUE_TYPE
from gdb_ext.haskell.rts.info_tables import Arguments, function_arguments, small_bitmap
from gdb_ext.haskell.rts.layout import THUNKS, WORD, ClosureType
from gdb_ext.haskell.source.parameters import parameters_at
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.values import unboxed
from gdb_ext.haskell.versions import Layout

# The fields of `IndexedVariable` in index/schema.py, as plain data.
Variables = tuple[tuple[Any, ...], ...]
Scope = tuple[int, int, Variables]

_MAX_VARIABLES = 58
_SLOW_ENTRY_BYTES = 160
_MAX_TAG = 7


class Parameters(Enum):
    """Which of a unit's functions have their parameters named from the source."""

    NONE = auto()
    EXPORTED = auto()  # Any other may be a worker, which takes something else.
    ALL = auto()


def scopes(
    unit: Unit,
    bindings: Container[ProcedureTree],
    stops: set[int],
    layout: Layout,
    parsed_files: Mapping[int, ParsedSource],
    named: Parameters,
) -> list[Scope]:
    """Return a unit's scopes. Only the procedures in `bindings` have arguments."""
    code, header = unit.code, layout.header
    unit_scopes: list[Scope] = []
    ordered = sorted(stops)
    awaited = {procedure.action for procedure in unit.procedures}
    sp = _dwarf_number(code.arch, backend_for(code.arch).registers.sp)
    held: Variables = (("held", HELD_TYPE, sp, WORD, False),)
    for procedure in unit.procedures:
        has_stop = bisect_left(ordered, procedure.entry) < bisect_left(ordered, procedure.end)
        address = (
            code.after_checks(procedure.entry, procedure.entry, procedure.end) if has_stop else 0
        )
        # A lambda's arguments are not those of the function that it is in.
        is_call = procedure in bindings
        inlined = sorted({block.low for block in _inlined_on_entry(procedure)} - {address})
        for stop in (address, *inlined) if address in stops else inlined:
            if variables := _on_entry(code, procedure, stop, header, is_call and stop == address):
                if procedure.is_function and layout.has_small_fields:
                    following = code.bytes_between(
                        stop, min(stop + _SLOW_ENTRY_BYTES, procedure.end)
                    )
                    variables = _with_widths(
                        variables, procedure, parsed_files, code.arch, following
                    )
                if is_call and stop == address and named is not Parameters.NONE:
                    variables = _with_names(variables, procedure, parsed_files, named)
                unit_scopes.append((stop, stop + 1, variables))
        # A frame that is inferred from a closure is looked up just before that closure's code.
        if (
            header == WORD
            and procedure.allocated_at
            and (address in stops or procedure.entry in awaited)
        ):
            unit_scopes.append((procedure.entry - 1, procedure.entry, held))
        for label in procedure.return_points:
            is_small = code.closure_type(label) == ClosureType.RET_SMALL
            if is_small and (variables := _in_frame(code.number(label - 16, 8), sp)):
                unit_scopes.append((label - 1, label + 1, variables))
    return unit_scopes


def _inlined_on_entry(procedure: ProcedureTree) -> Iterator[Block]:
    """Yield the starts of the inlined calls that a procedure begins with."""
    for previous, block in pairwise(procedure.blocks):
        if (
            not block.inlined_at
            or block.parent is not previous
            or block.caller_pc == procedure.entry
        ):
            return
        yield block


def _with_names(
    variables: Variables,
    procedure: ProcedureTree,
    parsed_files: Mapping[int, ParsedSource],
    named: Parameters,
) -> Variables:
    """Give a top-level function's arguments the names and types that its source shows."""
    file, *head = split_position(procedure.blocks[0].position)
    if not procedure.is_function or procedure.blocks[0].parent or file not in parsed_files:
        return variables
    parsed, point = parsed_files[file], (head[0], head[1])
    symbol = demangle.parse_symbol(procedure.dwarf.symbol)
    is_itself = symbol.name == parsed.word_at(point) if symbol else named is Parameters.ALL
    if not is_itself or any(variable[1] != VALUE_TYPE for variable in variables):
        return variables
    parameters = parameters_at(parsed, point)
    argument_count = sum(is_argument for _, _, _, _, is_argument in variables)
    count = min(len(parameters), argument_count)
    return (*(variables[n] + parameters[n] for n in range(count)), *variables[count:])


def _with_widths(
    variables: Variables,
    procedure: ProcedureTree,
    parsed_files: Mapping[int, ParsedSource],
    arch: Architecture,
    code: bytes,
) -> Variables:
    """Give each unboxed argument the type name that says how wide it may be."""
    if all(variable[1] != RAW_TYPE for variable in variables):
        return variables
    file, line, column = split_position(procedure.blocks[0].position)
    declared = RAW_TYPE
    if file in parsed_files:
        declared = unboxed.type_name(unboxed.signature_of(parsed_files[file], (line, column)))
    backend, whole = backend_for(arch), set()
    if scanner := backend.scanner:
        for argument in backend.registers.arguments:
            if scanner.bits_used(code, argument) == 64:
                whole.add(arch.dwarf_number(argument))
    retyped = []
    for name, type_name, register, *rest in variables:
        if type_name == RAW_TYPE:
            type_name = unboxed.WHOLE_TYPE if register in whole else declared
        retyped.append((name, type_name, register, *rest))
    return tuple(retyped)


@lru_cache(maxsize=1024)
def _in_frame(layout: int, sp: int) -> Variables:
    """Return a variable for each slot of a stack frame with a small bitmap."""
    size, raw = small_bitmap(layout)
    return tuple(
        (
            f"local{slot + 1}",
            SLOT_TYPE if raw >> slot & 1 else VALUE_TYPE,
            sp,
            WORD * (slot + 1),
            False,
        )
        for slot in range(size)
    )


def _on_entry(
    code: Code, procedure: ProcedureTree, address: int, header: int, is_call: bool
) -> Variables:
    """Return the arguments and free variables, at an address near a procedure's entry."""
    entry = procedure.entry
    kind, layout = code.closure_type(entry), code.number(entry - 16, 8)
    bitmap, slow, closure_at = Arguments(0, 0), b"", header + WORD
    if procedure.is_function:
        bitmap, arity, slow_entry = function_arguments(code.number, entry, header)
        slow = code.bytes_between(slow_entry, slow_entry + _SLOW_ENTRY_BYTES) if slow_entry else b""
        closure_at = header - (arity if arity <= _MAX_TAG else 0)
    elif kind not in THUNKS:
        return ()
    if kind in (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC):
        layout = 0
    before = code.bytes_between(entry, min(address, entry + _SLOW_ENTRY_BYTES))
    if scanner := backend_for(code.arch).dwarf_scanner:
        moves, loads = scanner.moved_registers(before), scanner.argument_loads(slow)
        return _entry_variables(code.arch, moves, bitmap, loads, layout, closure_at, is_call)
    if before:  # The code so far may have changed any register.
        return ()
    return _entry_variables(code.arch, (), bitmap, (), layout, closure_at, is_call)


def _dwarf_number(arch: Architecture, register: str) -> int:
    number = arch.dwarf_number(register)
    assert number is not None
    return number


@lru_cache(maxsize=4096)
def _entry_variables(
    arch: Architecture,
    moves: tuple[tuple[str, str | None], ...],
    bitmap: Arguments,
    loads: tuple[tuple[int, str, bool], ...],
    layout: int,
    closure_at: int,
    is_call: bool,
) -> Variables:
    homes, stg = dict(moves), backend_for(arch).registers
    variables: list[tuple[str, str, int, int | None, bool]] = []
    for number, (type_name, register, offset) in enumerate(_arguments(stg, bitmap, loads), start=1):
        home = homes.get(register, register)
        if home is None:
            type_name, home = UNKNOWN_TYPE, register
        name = f"arg{number}" if is_call else f"param{number}"
        variables.append((name, type_name, _dwarf_number(arch, home), offset, is_call))
    closure = homes.get(stg.r1, stg.r1)
    if closure is not None:
        pointers, raw_words = layout & 0xFFFFFFFF, layout >> 32
        for slot in range(min(pointers + raw_words, _MAX_VARIABLES)):
            type_name = VALUE_TYPE if slot < pointers else SLOT_TYPE
            base, offset = _dwarf_number(arch, closure), closure_at + WORD * slot
            variables.append((f"free{slot + 1}", type_name, base, offset, False))
    return tuple(variables)


def _arguments(
    stg: StgRegisters, bitmap: Arguments, loads: tuple[tuple[int, str, bool], ...]
) -> Iterator[tuple[str, str, int | None]]:
    """Yield each argument's type name, register and, if it is on the stack, offset."""
    loaded = {slot: (register, is_single) for slot, register, is_single in loads}
    if bitmap.floats:
        loaded = {0: (stg.reals[0], bitmap.floats == 4)}
    is_lost, stacked = False, 0
    for slot in range(min(bitmap.size, _MAX_VARIABLES)):
        is_raw = bool(bitmap.raw >> slot & 1)
        type_name = RAW_TYPE if is_raw else VALUE_TYPE
        is_lost |= is_raw and bitmap.is_general and not loaded
        if is_lost:
            yield UNKNOWN_TYPE, stg.r1, None
        elif slot in loaded:
            register, is_single = loaded[slot]
            if register in stg.reals:
                type_name = "float" if is_single else "double"
            yield type_name, register, None
        elif not loaded and slot < len(stg.arguments):
            yield type_name, stg.arguments[slot], None
        else:
            yield SLOT_TYPE if is_raw else VALUE_TYPE, stg.sp, WORD * stacked
            stacked += 1
