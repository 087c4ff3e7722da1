"""Tells whether an exception is one that was raised before.

Until the next collection, its address proves that. Afterwards it can only be inferred: the
exception has outlived a collection, and looks as the earlier one did.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.blocks import has_survived
from gdb_ext.haskell.rts.layout import THUNKS, ClosureType
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import LAZY, Closure

_DEPTH, _WIDTH = 3, 6


class ValueShape(NamedTuple):
    """What a collection does not change in the top of a value."""

    table: int
    is_lazy: bool
    raw: bytes = b""
    parts: tuple[ValueShape, ...] = ()


def shape_of(value: Closure, depth: int = _DEPTH) -> ValueShape:
    try:
        is_lazy = value.table.type in (*LAZY, ClosureType.BLACKHOLE)
        fields = value.fields[-_WIDTH:] if depth and not _is_constant(value) else []
        parts = tuple(shape_of(field, depth - 1) for field in fields)
        return ValueShape(value.table.address, is_lazy, value.raw_bytes, parts)
    except BadDataError:
        return ValueShape(0, False)


def is_same(exception: Closure, pointer: int, trusts_constants: bool) -> bool:
    """Return whether this is the exception at an address, or a wrapper around what that held.

    A constant may be raised again from anywhere, so it is evidence only within a handler.
    """

    def is_evidence(closure: Closure) -> bool:
        return trusts_constants or not _is_constant(closure)

    try:
        earlier = exception.at(pointer)
        if exception.address == earlier.address:
            return is_evidence(earlier)
        # No handler has evaluated the earlier one, so none can have rethrown it.
        if earlier.table.type in THUNKS:
            return False
        payload = earlier.fields[-1:] if earlier.constructor else []
        held = {part.address for part in (exception, *references.held_by(exception))}
        return any(part.address in held and is_evidence(part) for part in (earlier, *payload))
    except BadDataError:
        return False


def may_have_moved(
    exception: Closure, earlier: ValueShape, is_handling: bool, same_type: bool
) -> bool:
    """Return whether a collection may have turned an earlier exception into this one.

    As for `is_same`, this one may also be a wrapper. `same_type` says that their types agree.
    """
    shapes = [earlier, *earlier.parts[-1:]]
    if earlier.is_lazy:  # A handler that tests the type evaluates it, but not the thunks within.
        shapes = [earlier, *_inner_thunks(earlier)] if same_type else [earlier]
    with contextlib.suppress(BadDataError):
        for part, depth in _parts(exception):
            if _is_constant(part):
                if is_handling and depth <= 1 and _fits_any(part, shapes):
                    return True
            elif has_survived(part.heap.memory, part.address):
                if _fits_any(part, shapes):
                    return True
                # With no thunk left in it, the exception can be known only by its type and its age.
                is_whole = depth == 0 or (is_handling and depth == 1)
                if earlier.is_lazy and same_type and is_whole and part.constructor:
                    return True
    return False


def _parts(value: Closure, depth: int = 0) -> Iterator[tuple[Closure, int]]:
    yield value, depth
    if depth < _DEPTH and not _is_constant(value):
        for field in value.fields[-_WIDTH:]:
            yield from _parts(field, depth + 1)


def _inner_thunks(shape: ValueShape) -> Iterator[ValueShape]:
    for part in shape.parts:
        if part.is_lazy and part.parts:
            yield part
        yield from _inner_thunks(part)


def _fits_any(value: Closure, shapes: list[ValueShape]) -> bool:
    return any(shape.table == value.table.address and _fits(value, shape) for shape in shapes)


def _fits(value: Closure, shape: ValueShape) -> bool:
    if value.table.address != shape.table:
        return shape.is_lazy
    pairs = zip(value.fields[-_WIDTH:], shape.parts, strict=False)
    return value.raw_bytes == shape.raw and all(_fits(field, part) for field, part in pairs)


def _is_constant(value: Closure) -> bool:
    mapping_at = value.inspector.program.mapping_at
    return bool(mapping_at(value.pointer) or mapping_at(value.address))
