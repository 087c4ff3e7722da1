"""Numbers, tuples, references, arrays, call stacks and exceptions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

from gdb_ext.haskell.library.registry import printer
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import Closure, ShapeError
from gdb_ext.haskell.values.typed import typed
from gdb_ext.model.values import (
    APPLICATION,
    Application,
    Atom,
    Infix,
    Items,
    Known,
    Limits,
    Node,
    Number,
    Opaque,
    Value,
)
from gdb_ext.text import printable

MAX_INTEGER_BYTES = 1 << 17
_MAX_CALLS = 1000
_MAX_INDEX_NESTING = 4
# The constructors of boxed integers, each with the size of its number in bytes.
_SIGNED = {"I#": 8, "IS": 8, "S#": 8, "I8#": 1, "I16#": 2, "I32#": 4, "I64#": 8}
_UNSIGNED = {"W#": 8, "NS": 8, "NatS#": 8, "W8#": 1, "W16#": 2, "W32#": 4, "W64#": 8}


def _name(value: Closure) -> str:
    return value.inspector.constructor(value.table).name


def small_number(value: Closure) -> int | None:
    """Return the value of an evaluated integer that fits in a word."""
    name = _name(value) if value.constructor.startswith("GHC.") else ""
    size = _SIGNED.get(name) or _UNSIGNED.get(name)
    if not size or not value.raw_bytes:
        return None
    return int.from_bytes(value.raw_bytes[:size], "little", signed=name in _SIGNED)


@printer("GHC.Types", "I#", "W#")
@printer("GHC.Int", *_SIGNED)
@printer("GHC.Word", *_UNSIGNED)
@printer("GHC.Num.Integer", "IS")
@printer("GHC.Num.Natural", "NS")
@printer("GHC.Integer.Type", "S#")
@printer("GHC.Natural", "NatS#")
def _small(value: Closure, limits: Limits) -> Node | None:
    number = small_number(value)
    return None if number is None else literals.integer(number)


@printer("GHC.Num.Integer", "IP", "IN")
@printer("GHC.Num.Natural", "NB")
@printer("GHC.Integer.Type", "Jp#", "Jn#")
@printer("GHC.Natural", "NatJ#")
def _big(value: Closure, limits: Limits) -> Node:
    limbs = value.field(0).byte_range()
    if len(limbs) > max(MAX_INTEGER_BYTES, limits.elements):
        return Opaque(f"integer of {len(limbs)} bytes; `set print elements unlimited` shows it")
    magnitude = int.from_bytes(value.heap.memory.read(limbs.start, len(limbs)), "little")
    return literals.integer(-magnitude if _name(value) in ("IN", "Jn#") else magnitude)


@printer("GHC.Types", "C#")
def _character(value: Closure, limits: Limits) -> Node:
    return literals.character(value.first_raw("I"))


@printer("GHC.Types", "D#")
def _double(value: Closure, limits: Limits) -> Node:
    return literals.real(value.first_raw("d"), literals.DOUBLE)


@printer("GHC.Types", "F#")
def _float(value: Closure, limits: Limits) -> Node:
    return literals.real(value.first_raw("f"), literals.FLOAT)


@printer("GHC.Real", ":%")
def _ratio(value: Closure, limits: Limits) -> Node:
    return Infix("%", 7, value.fields)


@printer("Data.Complex", ":+")
def _complex(value: Closure, limits: Limits) -> Node:
    return Infix(":+", 6, value.fields)


@printer("GHC.Base", ":|")
def _non_empty(value: Closure, limits: Limits) -> Node:
    return Infix(":|", 5, value.fields)


def typed_as(owner: Closure, part: Value, of: Type) -> Value:
    """Return a part of `owner` as a value of a known type."""
    return typed(part, of, owner.inspector.types)


def integer_of(value: Closure) -> int:
    """Return an Integer that is a strict field, or that a newtype stands for."""
    node = value.decode(Limits())
    if not isinstance(node, Number) or not isinstance(node.readings[0], int):
        raise ShapeError(value)
    return node.readings[0]


def tuple_of(*parts: Value) -> Items:
    return Items("(", ")", lambda: parts)


@printer("GHC.Tuple", "(,)")
def _tuple(value: Closure, limits: Limits) -> Node:
    return tuple_of(*value.fields)


@printer("GHC.Ptr", "Ptr", "FunPtr")
@printer("GHC.ForeignPtr", "ForeignPtr")
def _pointer(value: Closure, limits: Limits) -> Node:
    return Atom(f"{value.first_raw('Q'):#018x}")


@printer("GHC.STRef", "STRef")
@printer("GHC.MVar", "MVar")
@printer("GHC.Conc.Sync", "TVar", "ThreadId")
@printer("GHC.Weak", "Weak")
def _primitive_within(value: Closure, limits: Limits) -> Node | None:
    within = value.field(0)
    return None if within.constructor else within.decode(limits)


def _indices(low: Closure, high: Closure, depth: int = 0) -> Iterable[Value] | None:
    """Return every index within an array's bounds, or None if the bounds do not show the order."""
    first, last = small_number(low), small_number(high)
    if first is not None and last is not None:
        return (Known(literals.integer(index)) for index in range(first, last + 1))
    if low.constructor == high.constructor == "GHC.Types.C#":
        codes = range(low.first_raw("I"), high.first_raw("I") + 1)
        return (Known(literals.character(code)) for code in codes)
    is_tuple = low.constructor.endswith(",)") and high.constructor == low.constructor
    if is_tuple and depth < _MAX_INDEX_NESTING:
        bounds = list(zip(low.fields, high.exact_fields(len(low.fields)), strict=True))
        parts = [_indices(*pair, depth + 1) for pair in bounds]
        if all(part is not None for part in parts):
            is_empty = any(next(iter(part or ()), None) is None for part in parts)
            return iter(()) if is_empty else _product(bounds)
    return None


def _product(
    bounds: list[tuple[Closure, Closure]], chosen: tuple[Value, ...] = ()
) -> Iterator[Value]:
    """Yield the tuples within some bounds, lazily: `itertools.product` would list each range."""
    if len(chosen) == len(bounds):
        yield Known(tuple_of(*chosen))
    else:
        for index in _indices(*bounds[len(chosen)]) or ():
            yield from _product(bounds, (*chosen, index))


def array_of(low: Closure, high: Closure, elements: Callable[[], Iterable[Value]]) -> Node:
    """Return an array with its indices, or else as a `listArray` if those cannot be listed."""
    bounds = Known(tuple_of(low, high))
    if _indices(low, high) is None:
        return Application("listArray", [bounds, Known(Items("[", "]", elements))])

    def associations() -> Iterator[Value]:
        pairs = zip(elements(), _indices(low, high) or (), strict=False)
        return (Known(tuple_of(index, element)) for element, index in pairs)

    return Application("array", [bounds, Known(Items("[", "]", associations))])


@printer("GHC.Arr", "Array", "STArray")
def _array(value: Closure, limits: Limits) -> Node:
    low, high, array = value.exact_fields(3)
    return array_of(low, high, array.elements)


def _source_position(place: Closure) -> str:
    """Format a SrcLoc. It has a package, a module, a file, and numbers that may be unpacked."""
    file = printable(string_of(place.field(2)) or "?")
    if place.raw:
        line, column, _, _ = place.raw_words(4)
        return f"{file}:{line}:{column}"
    return f"{file}:{small_number(place.field(3))}:{small_number(place.field(4))}"


def calls_of(stack: Closure) -> Iterator[str]:
    """Yield each call of a CallStack, such as `error at Main.hs:3:5`."""
    for _ in range(_MAX_CALLS):
        if stack.constructor.endswith(".FreezeCallStack"):
            stack = stack.field(0)
        elif stack.constructor.endswith(".PushCallStack"):
            function, place, stack = stack.exact_fields(3)
            text = printable(string_of(function) or "?")
            if place.constructor.endswith(".SrcLoc"):
                text += f" at {_source_position(place)}"
            yield text
        else:
            if not stack.constructor:
                yield "..."
            return


@printer("GHC.Stack.Types", "EmptyCallStack", "PushCallStack", "FreezeCallStack")
def _call_stack(value: Closure, limits: Limits) -> Node:
    calls = list(itertools.islice(calls_of(value), limits.elements + 1))
    return Items(
        "CallStack [", "]", lambda: (Known(Atom(call)) for call in calls), ", ", APPLICATION
    )


@printer("GHC.Exception.Type", "SomeException")
@printer("GHC.IO.Exception", "SomeAsyncException")
def _some_exception(value: Closure, limits: Limits) -> Node:
    return Application(_name(value), value.fields[-1:])
