"""Where an exception that is being raised will be caught."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import CATCH_STM_HANDLER, FUNCTIONS, THUNKS, ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program

_CATCHING = (ClosureType.CATCH_FRAME, ClosureType.CATCH_STM_FRAME, ClosureType.STOP_FRAME)
_MAX_WRAPPING = 2
_MAX_CAPTURED = 8


class Catch(NamedTuple):
    slot: int
    handler: int  # Zero at the bottom of the stack.


def first_catch(heap: Heap, stack: Stack) -> Catch | None:
    """Return the innermost catch frame, or the stack's bottom; None if the stack is cut short."""
    for slot, table in stack.frames():
        if table.type == ClosureType.STOP_FRAME:
            return Catch(slot, 0)
        if table.type in _CATCHING:
            is_stm = table.type == ClosureType.CATCH_STM_FRAME
            offset = CATCH_STM_HANDLER if is_stm else heap.layout.catch_handler
            return Catch(slot, heap.field(slot, offset))
    return None


def user_code_in(program: Program, heap: Heap, handler: int) -> set[int]:
    """Return the user's code within a handler, which `catch` wraps in a type test."""
    entries: set[int] = set()
    pointers = [handler] if handler else []
    for _ in range(_MAX_WRAPPING + 1):
        wrapped: list[int] = []
        for pointer in pointers:
            try:
                address, table = heap.closure(pointer)
                place = program.place(table.address)
                is_code = table.type in FUNCTIONS or table.type in THUNKS
                if is_code and place and place.origin == Origin.SOURCE and place.location:
                    entries.add(table.address)
                elif table.type in FUNCTIONS:
                    count = min(table.pointers, _MAX_CAPTURED)
                    wrapped += heap.memory.words(address + heap.header, count)
                elif table.type == ClosureType.PAP:
                    wrapped.append(heap.slot(address, 1))
                elif table.type in (ClosureType.BLACKHOLE, ClosureType.IND_STATIC):
                    wrapped.append(heap.slot(address, 0))
            except BadDataError:
                continue
        pointers = wrapped
    return entries
