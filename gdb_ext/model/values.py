"""Values of any language, decoded one level at a time.

A language turns a word of the process into a `Node`, whose parts are again undecoded `Value`s. So
printing costs only what is shown, and the console, MI and JSON share one decoder.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.errors import InspectError

# How tightly a node binds; operators lie between 0 and 9.
LOOSEST, APPLICATION, ATOMIC = 0, 10, 11

_MAX_NAMED_FIELDS = 4096
_MAX_POSITION_DIGITS = 8  # A larger position would take too long to walk to.


class Certainty(IntEnum):
    """How sure a fact about a value is. A whole is as certain as the least of its parts."""

    UNKNOWN = 0  # The fact is not shown.
    INFERRED = 1  # The fact is shown with a mark.
    KNOWN = 2


class Limits(NamedTuple):
    """How much of a value to show, and in what layout."""

    elements: int = 200  # Parts of one whole printed value, and characters of each string.
    depth: int = 20
    pretty: bool = False  # Break what does not fit on a line.
    captured: bool = False  # Show the free variables of functions and thunks.
    is_past: bool = False  # The value is of an earlier moment, so mark what may have changed since.


class Value(Protocol):
    """One that can change in place may also have a true property `is_mutable`."""

    @property
    def address(self) -> int:
        """The address of the value's heap object, by which cycles are seen; zero if it has none."""

    def decode(self, limits: Limits) -> Node:
        """Decode one level. A BadDataError is shown as a placeholder, with its reason."""


@runtime_checkable
class Stored(Protocol):
    """A value that is one word of the process, and so can be kept in a gdb value."""

    pointer: int
    type_name: str


class Atom(NamedTuple):
    """A value that is shown as fixed text, such as a string or a constructor with no fields."""

    text: str  # Already printable.
    precedence: int = ATOMIC


class Number(NamedTuple):
    text: str
    precedence: int
    # The numbers that the text may stand for. There are several if the width of a machine integer
    # is not known, and none for NaN.
    readings: tuple[float, ...]


class Character(NamedTuple):
    text: str  # With its quotes.
    code: int
    precedence: int = ATOMIC


class Application(NamedTuple):
    """A constructor before its arguments, such as `Just 1`."""

    head: str
    arguments: Sequence[Value]


class Infix(NamedTuple):
    """Operands with an operator between each two, such as `1 : 2 : rest`."""

    operator: str
    precedence: int
    operands: Sequence[Value]


class Items(NamedTuple):
    """A list, tuple or array. Only the items that are shown are taken from the iterable."""

    opening: str
    closing: str
    items: Callable[[], Iterable[Value]]
    separator: str = ","
    precedence: int = ATOMIC


class Record(NamedTuple):
    head: str
    fields: Sequence[tuple[str, Value]]
    precedence: int = ATOMIC


class Opaque(NamedTuple):
    """What has no source form, such as a thunk: `<text part part>`."""

    text: str
    parts: Sequence[Value] = ()
    always_shows_parts: bool = False
    is_lazy: bool = False  # Whether evaluating it would tell more.


Leaf = Atom | Number | Character  # The nodes that are shown as their text, and have no parts.
Node = Leaf | Application | Infix | Items | Record | Opaque


class Known(NamedTuple):
    """A value that is decoded already."""

    node: Node
    address: int = 0

    def decode(self, limits: Limits) -> Node:
        return self.node


def placeholder(reason: object) -> Atom:
    """Return what is shown in place of a value that cannot be read."""
    return Atom(f"<unreadable: {reason}>")


def parts_of(node: Node) -> Iterable[Value]:
    """Return the values directly within a node, in the order in which they are shown."""
    if isinstance(node, Application):
        return node.arguments
    if isinstance(node, Infix):
        return node.operands
    if isinstance(node, Items):
        return node.items()
    if isinstance(node, Record):
        return [value for _, value in node.fields]
    return node.parts if isinstance(node, Opaque) else ()


def named_parts(value: Value, limits: Limits) -> Iterator[tuple[str, Value]]:
    """Yield a value's parts, by their field names or else numbered from 1."""
    node = value.decode(limits)
    if isinstance(node, Record):
        return iter(node.fields)
    return ((str(number), part) for number, part in enumerate(parts_of(node), start=1))


def select_part(value: Value, selector: str) -> Value:
    """Return the part with that name or number."""
    is_position = selector.isdecimal() and len(selector) <= _MAX_POSITION_DIGITS
    wanted = int(selector) if is_position else 0
    parts = named_parts(value, Limits(elements=wanted + 1))
    for number, (name, part) in enumerate(islice(parts, wanted or _MAX_NAMED_FIELDS), start=1):
        if name == selector or number == wanted:
            return part
    raise InspectError(f"That value has no field {selector}.")
