"""Lists, String, Text and ByteString."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.library.registry import printer, typed_printer
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import Closure, ShapeError
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    Atom,
    Infix,
    Items,
    Known,
    Limits,
    Node,
    Opaque,
    Value,
    placeholder,
)

_CONS, _NIL, _CHAR = "GHC.Types.:", "GHC.Types.[]", "GHC.Types.C#"
_LIST_PRECEDENCE, _APPEND_PRECEDENCE = 5, 6
_MAX_STRING = 10_000
_MAX_BYTES_PER_CHARACTER = 4


class _Spine(NamedTuple):
    items: list[Closure]
    rest: Value | None  # What follows the items, such as a thunk; None at the end or at the limit.
    is_cut: bool


def _spine(cell: Closure, limit: int) -> _Spine:
    """Return up to `limit` items of a list, and what follows them."""
    items: list[Closure] = []
    seen = set()
    try:
        while cell.constructor == _CONS:
            if cell.address in seen:
                return _Spine(items, Known(Atom("<cycle>")), False)
            if len(items) >= limit:
                return _Spine(items, None, True)
            seen.add(cell.address)
            item, cell = cell.exact_fields(2)
            items.append(item)
        return _Spine(items, None if cell.constructor == _NIL else cell, False)
    except BadDataError as error:
        return _Spine(items, Known(placeholder(error)), False)


def characters(items: Sequence[Value]) -> list[int] | None:
    """Return the code points, if every item is an evaluated Char."""
    codes = []
    try:
        for item in items:
            if not isinstance(item, Closure) or item.constructor != _CHAR:
                return None
            codes.append(item.first_raw("I"))
        return codes
    except BadDataError:
        return None


def string_of(value: Closure) -> str | None:
    """Return the text of a String that is wholly evaluated, or is a literal."""
    items, rest, is_cut = _spine(value, _MAX_STRING)
    codes = characters(items)
    tail = value.inspector.string_literal(rest) if isinstance(rest, Closure) else None
    if codes is None or (rest is not None and tail is None) or max(codes, default=0) > 0x10FFFF:
        return None
    return "".join(map(chr, codes)) + (tail or "") + ("..." if is_cut else "")


class Gap(NamedTuple):
    """An unevaluated part of a collection's spine. It may hold any number of elements, or none."""

    thunk: Value
    address: int = 0

    def decode(self, limits: Limits) -> Node:
        return Opaque("unevaluated elements:", [self.thunk], always_shows_parts=True)


def collection(items: Callable[[], Iterable[Value]], limits: Limits, function: str = "") -> Node:
    """Return a list of items, or its runs and gaps joined by an operator if a gap would be shown.

    `function` is what makes the collection from a list, such as `fromList`.
    """
    run = partial(Items, "[", "]", precedence=ATOMIC)
    operator, precedence = "++", _LIST_PRECEDENCE
    if function:
        run = partial(Items, f"{function} [", "]", precedence=APPLICATION)
        operator, precedence = "<>", _APPEND_PRECEDENCE
    first = list(islice(items(), limits.elements + 1))
    if not any(isinstance(item, Gap) for item in first):
        return run(items)
    if len(first) > limits.elements:
        first[-1] = Known(Atom("..."))
    operands: list[Value] = []
    for is_gap, group in groupby(first, key=lambda item: isinstance(item, Gap)):
        if is_gap:
            operands += (gap.thunk for gap in group if isinstance(gap, Gap))
        else:
            operands.append(Known(run(list(group).copy)))
    if len(operands) == 1:
        return operands[0].decode(limits)
    return Infix(operator, precedence, operands)


def all_items(cell: Closure) -> Iterator[Value]:
    """Yield a list's items, and then a `Gap` if its end is not evaluated."""
    while cell.constructor == _CONS:
        item, cell = cell.exact_fields(2)
        yield item
    if cell.constructor != _NIL:
        yield Gap(cell)


@printer("GHC.Types", ":")
def _list(value: Closure, limits: Limits) -> Node:
    items, rest, is_cut = _spine(value, max(limits.elements, 1))
    codes = characters(items)
    if codes is not None:
        text = literals.string(codes, is_cut)
        return text if rest is None else Infix("++", _LIST_PRECEDENCE, [Known(text), rest])
    if rest is None:
        return Items("[", "]", lambda: all_items(value))
    return Infix(":", _LIST_PRECEDENCE, [*items, rest])


def _text_chunk(value: Closure, limit: int) -> str:
    package = value.inspector.constructor(value.table).package
    version = re.match(r"te?xt-(\d{1,9})", package)
    if version is None:
        raise ShapeError(value)  # The encoding depends on the version, which is not recorded.
    unit, encoding = (2, "utf-16-le") if int(version[1]) < 2 else (1, "utf-8")
    array, (offset, length) = value.field(0).byte_range(), value.raw_words(2)
    if min(offset, length) < 0 or (offset + length) * unit > len(array):
        raise BadDataError(f"the Text at {value.address:#x} runs outside its array")
    size = min(length * unit, limit * _MAX_BYTES_PER_CHARACTER)
    data = value.heap.memory.read(array.start + offset * unit, size)
    return data.decode(encoding, "replace")[:limit]


def _byte_chunk(value: Closure, limit: int) -> str:
    address, *offset, length = value.raw_words(2, 3)  # Versions before 0.11 have the offset.
    if length < 0:
        raise BadDataError(f"the ByteString at {value.address:#x} has a negative length")
    return value.heap.memory.read(address + sum(offset), min(length, limit)).decode("latin-1")


def _chunks(
    value: Closure, limits: Limits, read: Callable[[Closure, int], str], ascii_only: bool
) -> Node:
    """Decode a strict value, which is one chunk, or a lazy one, whose last pointer is the next."""
    text, rest, seen = "", None, set()
    while len(text) <= limits.elements and not value.constructor.endswith(".Empty"):
        if not value.constructor or value.address in seen:
            rest = Known(Atom("<cycle>")) if value.constructor else value
            break
        seen.add(value.address)
        text += read(value, limits.elements + 1 - len(text))
        if not value.constructor.endswith(".Chunk"):
            break
        value = value.field(-1)
    shown = literals.string(
        map(ord, text[: limits.elements]), len(text) > limits.elements, ascii_only
    )
    return shown if rest is None else Infix("<>", _APPEND_PRECEDENCE, [Known(shown), rest])


@printer("Data.Text.Internal", "Text")
@printer("Data.Text.Internal.Lazy", "Chunk", "Empty")
def _text(value: Closure, limits: Limits) -> Node:
    return _chunks(value, limits, _text_chunk, ascii_only=False)


@printer("Data.ByteString.Internal", "PS", "BS")
@printer("Data.ByteString.Internal.Type", "BS")
@printer("Data.ByteString.Lazy.Internal", "Chunk", "Empty")
def _bytes(value: Closure, limits: Limits) -> Node:
    return _chunks(value, limits, _byte_chunk, ascii_only=True)


@printer("Data.ByteString.Short.Internal", "SBS")
def _short_bytes(value: Closure, limits: Limits) -> Node:
    extent = value.field(0).byte_range()
    data = value.heap.memory.read(extent.start, min(len(extent), limits.elements))
    return literals.string(data, len(data) < len(extent), ascii_only=True)


@typed_printer("Data.ByteString.Short.Internal.ShortByteString")
def _short_bytes_newtype(value: Closure, of: Type, limits: Limits) -> Node | None:
    """Show a ShortByteString of bytestring 0.12 or later, which is a newtype of ByteArray."""
    return _short_bytes(value, limits)
