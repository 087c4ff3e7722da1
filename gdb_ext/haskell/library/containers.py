"""Map, Set, IntMap, IntSet, Seq, HashMap and HashSet. Each is walked only as far as it is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.library.base import tuple_of, typed_as
from gdb_ext.haskell.library.registry import printer, typed_printer
from gdb_ext.haskell.library.sequences import Gap, characters, collection
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.typed import untyped
from gdb_ext.model.values import (
    Application,
    Items,
    Known,
    Limits,
    Node,
    Value,
    parts_of,
    placeholder,
)

_MAX_HEIGHT = 200
_MAX_WIDTH = 1 << 20  # Of a hash map's node. Only colliding keys make a node wider than 32.


class _Branch(NamedTuple):
    node: Closure
    level: int = 0  # In a Seq, how many layers of nodes lie above the elements.


# Given a node and its level, returns the node's branches and elements in order.
Expand = Callable[[Closure, int], Sequence[_Branch | Value]]


def _in_order(root: Closure, expand: Expand) -> Iterator[Value]:
    """Yield a tree's elements. A damaged branch is one item, and an unevaluated one is a gap."""
    pending: list[tuple[_Branch | Value, tuple[int, ...]]] = [(_Branch(root), ())]
    while pending:
        item, above = pending.pop()
        if not isinstance(item, _Branch):
            yield item
            continue
        try:
            address = item.node.address
            if address in above or len(above) > _MAX_HEIGHT:
                raise BadDataError(f"the tree at {address:#x} contains itself")
            parts = expand(*item) if item.node.constructor else [Gap(item.node)]
        except BadDataError as error:
            parts = [Known(placeholder(error))]
            address = 0
        pending += [(part, (*above, address)) for part in reversed(parts)]


def _as_string(first: Sequence[Value], limits: Limits) -> Node | None:
    if codes := characters(first):
        text = literals.string(codes[: limits.elements], len(codes) > limits.elements)
        return Application("fromList", [Known(text)])
    return None


def _register(module: str, *constructors: str) -> Callable[[Expand], Expand]:
    """Register a printer for a tree, given the function that expands one of its nodes."""

    def register(expand: Expand) -> Expand:
        def checked(node: Closure, level: int) -> Sequence[_Branch | Value]:
            if not node.constructor.startswith(module):
                raise BadDataError(f"{node.constructor} does not belong in this tree")
            return expand(node, level)

        @printer(module, *constructors)
        def from_list(value: Closure, limits: Limits) -> Node:
            first = list(islice(_in_order(value, checked), limits.elements + 1))
            items = partial(_in_order, value, checked)
            return _as_string(first, limits) or collection(items, limits, "fromList")

        return expand

    return register


@_register("Data.Map.Internal", "Bin", "Tip")
def _map(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if not node.fields:
        return []
    key, value, left, right = node.exact_fields(4)
    return [_Branch(left), Known(tuple_of(key, value)), _Branch(right)]


@_register("Data.Set.Internal", "Bin", "Tip")
def _set(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if not node.fields:
        return []
    element, left, right = node.exact_fields(3)
    return [_Branch(left), element, _Branch(right)]


def _halves(node: Closure) -> Sequence[_Branch | Value]:
    """Return a node's branches in key order.

    If the node splits on the sign bit, the negative keys are on its right.
    """
    halves = [_Branch(field) for field in node.fields]
    return halves[::-1] if node.raw[-1:] == (-(1 << 63),) else halves


@_register("Data.IntMap.Internal", "Bin", "Tip", "Nil")
def _int_map(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if node.constructor.endswith(".Tip"):
        return [Known(tuple_of(Known(literals.integer(node.first_raw("q"))), node.field(0)))]
    return _halves(node)


@_register("Data.IntSet.Internal", "Bin", "Tip", "Nil")
def _int_set(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if node.constructor.endswith(".Tip"):
        prefix, bitmap = node.raw_words(2)
        return [Known(literals.integer(prefix + bit)) for bit in range(64) if bitmap >> bit & 1]
    return _halves(node)


@_register("Data.Sequence.Internal", "EmptyT", "Single", "Deep")
def _sequence(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if node.constructor.endswith(".Deep"):
        prefix, middle, suffix = node.exact_fields(3)
        return [_Branch(prefix, level), _Branch(middle, level + 1), _Branch(suffix, level)]
    if node.constructor.endswith(("Node2", "Node3")):
        level -= 1
    return [_Branch(field, level) if level > 0 else field for field in node.fields]


@_register("Data.HashMap.Internal", "Empty", "BitmapIndexed", "Leaf", "Full", "Collision")
def _hash_map(node: Closure, level: int) -> Sequence[_Branch | Value]:
    if node.constructor.endswith((".Leaf", ".L")) and len(node.fields) == 2:
        return [Known(tuple_of(*node.fields))]
    if node.constructor.endswith(".Leaf"):
        return [_Branch(node.field(0))]
    children = (child for array in node.fields for child in islice(array.elements(), _MAX_WIDTH))
    return [_Branch(child) for child in children]


def key_of(pair: Value, limits: Limits) -> Value:
    """Return the key of a map's item. A damaged item has no parts, and is returned as it is."""
    return next(iter(parts_of(pair.decode(limits))), pair)


@typed_printer("Data.HashSet.Internal.HashSet")
def _hash_set(value: Closure, of: Type, limits: Limits) -> Node | None:
    pairs = value.decode(limits)
    if not isinstance(pairs, Items):
        return None

    def keys() -> Iterator[Value]:
        for pair in pairs.items():
            yield typed_as(value, key_of(pair, limits), of[-1])

    first = [untyped(key) for key in islice(keys(), limits.elements + 1)]
    return _as_string(first, limits) or pairs._replace(items=keys)
