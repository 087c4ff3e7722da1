"""The second text of a debug build's record in `.debug_fun`. docs/debug-fun.md specifies it.

A *place* is a span of source at which the program can be. A *site* is a probe, with a stub of code
that has one *stop* for each line that the probe stands for. Everything is known by its number in
its list, and -1 is none.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, IntFlag
from functools import cache
from typing import Any, NamedTuple

from gdb_ext.haskell.readers.debug_fun import Span, Type, as_type, checked, numbers_in, text_of

NONE = -1


class Role(IntEnum):
    ENTRY = 0  # A function's definition, before any pattern is matched.
    VALUE = 1  # A binding that has no patterns.
    EQUATION = 2  # An equation, once its patterns have matched.
    LAMBDA = 3
    ALTERNATIVE = 4
    GUARD = 5
    BODY = 6  # A right-hand side, a branch of `if`, or the body of `let`.
    STATEMENT = 7
    OPERAND = 8


class Use(IntFlag):
    """What a stop is for."""

    LINE = 1  # `break` on its line.
    CALL = 2  # `break` on its binding.
    STEP = 4
    START = 8  # It starts a function, a lambda or a thunk, even if on the line of the last stop.


class SourcePlace(NamedTuple):
    role: int
    file: int
    span: Span
    parent: int
    scope: int
    is_last: bool  # Whether its result is that of its frame.
    parameters: list[list[int]]  # Of a binding: the variables that stand for each argument.
    result: Type | None  # Of a binding.
    binding: int  # The place of the innermost named binding.
    frame: int  # The place of the function, lambda or thunk that it runs in.


class ProbeSite(NamedTuple):
    offset: int  # From the start of the module's stubs.
    stops: list[tuple[int, int]]  # Places and their `Use`, in the order in which they are passed.
    place: int  # Where the site's frame is while its expression runs.
    node: int
    is_thunk: bool
    is_action: bool
    takes_continuation: bool  # If so, what the action returns is not its own result.


class Scope(NamedTuple):
    outer: int
    declared: list[int]
    hidden: list[str]  # Names from outer scopes that are not shown.


class Variable(NamedTuple):
    name: str
    type: Type
    is_parameter: bool


class SiteTable(NamedTuple):
    """The field names are the stored keys."""

    directory: str
    unit: str
    files: list[str]
    variables: list[Variable]
    scopes: list[Scope]
    nodes: list[int]  # The enclosing node of each.
    slots: list[tuple[int, int, int]]  # A node, a position in it, and the variable that is there.
    places: list[SourcePlace]
    sites: list[ProbeSite]
    stop_size: int  # The bytes of code for one stop.
    jump_size: int  # Those of the jump after a stub's stops. Its frames wait in the bytes beyond.
    size: int  # The bytes of all the stubs.
    procedures: list[int]  # A place in each of the module's procedures, if it has any.


def read_site_table(record: bytes) -> SiteTable:
    """Decode the table. Every number must refer to something, and no links may form a circle."""
    with text_of(record, 1) as fields:
        counts = {name: len(fields[name]) for name in ("files", "variables", "scopes", "nodes")}
        counts["places"] = len(fields["places"])

        def one_of(kind: str, number: Any, may_be_none: bool = False) -> int:
            if checked(int, number) not in range(-may_be_none, counts[kind]):
                raise ValueError
            return int(number)

        def before(own: int, number: Any) -> int:
            if checked(int, number) not in range(NONE, own):
                raise ValueError
            return int(number)

        def variables(listed: Any) -> list[int]:
            return [one_of("variables", number) for number in listed]

        def place(own: int, listed: Any) -> SourcePlace:
            role, file, span, parent, scope, is_last, parameters, result, binding, frame = listed
            return SourcePlace(
                Role(role),
                one_of("files", file),
                numbers_in(span, 4),
                before(own, parent),
                one_of("scopes", scope),
                bool(is_last),
                list(map(variables, parameters)),
                as_type(result) if result else None,
                one_of("places", before(own + 1, binding)),
                one_of("places", before(own + 1, frame)),
            )

        def site(listed: Any) -> ProbeSite:
            offset, stops, waiting, node, is_thunk, is_action, takes_continuation = listed
            return ProbeSite(
                checked(int, offset),
                [(one_of("places", stop), checked(int, use)) for stop, use in stops],
                one_of("places", waiting),
                one_of("nodes", node),
                bool(is_thunk),
                bool(is_action),
                bool(takes_continuation),
            )

        return SiteTable(
            checked(str, fields["directory"]),
            checked(str, fields["unit"]),
            [checked(str, file) for file in fields["files"]],
            [
                Variable(checked(str, name), as_type(of), bool(is_parameter))
                for name, of, is_parameter in fields["variables"]
            ],
            [
                Scope(before(own, outer), variables(declared), [checked(str, n) for n in hidden])
                for own, (outer, declared, hidden) in enumerate(fields["scopes"])
            ],
            [before(own, outer) for own, outer in enumerate(fields["nodes"])],
            [
                (one_of("nodes", node), range(4)[position], one_of("variables", variable))
                for node, position, variable in fields["slots"]
            ],
            [place(own, listed) for own, listed in enumerate(fields["places"])],
            list(map(site, fields["sites"])),
            range(1, 17)[fields["stop_size"] - 1],
            range(1, 17)[fields["jump_size"] - 1],
            checked(int, fields["size"]),
            [one_of("places", number, may_be_none=True) for number in fields["procedures"]],
        )


def node_depths(nodes: list[int]) -> list[int]:
    """Return how many nodes enclose each node, given the one directly around each."""
    depths: list[int] = []
    for outer in nodes:
        depths.append(0 if outer == NONE else depths[outer] + 1)
    return depths


Slot = tuple[int, int]  # How many nodes enclose a variable's node, and its position there.


class Slots:
    """Says which variables a site shows, and where they are."""

    def __init__(self, table: SiteTable) -> None:
        self.depths = node_depths(table.nodes)
        self._table = table
        self._stored: dict[int, dict[int, Slot]] = {}
        for node, position, variable in table.slots:
            self._stored.setdefault(node, {})[variable] = self.depths[node], position
        self.at = cache(self._in_chain)

    def chain(self, node: int) -> Iterator[int]:
        """Yield a node, and then those around it."""
        while node != NONE:
            yield node
            node = self._table.nodes[node]

    def _in_chain(self, node: int) -> dict[int, Slot]:
        nodes = [self._stored.get(outer, {}) for outer in self.chain(node)]
        return {variable: slot for stored in reversed(nodes) for variable, slot in stored.items()}

    def shown_place(self, site: ProbeSite, stop: int) -> int:
        """Return the place whose scope a stop has. A constant has that of the code around it."""
        places = self._table.places
        is_own = places[stop].binding == places[site.place].binding
        return stop if stop < site.place and is_own else site.place

    def best_name(self, variables: list[int]) -> int:
        """Return the variable for an argument, before it is known which equation will match."""
        positional, *named = variables
        names = {self._table.variables[number].name for number in named}
        return named[0] if len(names) == 1 else positional
