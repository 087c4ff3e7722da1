"""What the history needs to know of each site: the call that it is in, and that call's values."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.names.types import FUNCTION
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Type
from gdb_ext.haskell.readers.site_table import NONE, Role, Slot, Use
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.stepping.returned_value import UNBOXED_FORMATS, type_of_run
from gdb_ext.haskell.stepping.site_maps import SiteMap, SiteMaps, Stop
from gdb_ext.haskell.values import written
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.typed import typed
from gdb_ext.model.image import Program
from gdb_ext.model.past import Call
from gdb_ext.model.values import Atom, Known, Opaque, Value
from gdb_ext.render.exceptions import summary_of

_HEADS = (Role.ENTRY, Role.VALUE, Role.LAMBDA)


class Parameter(NamedTuple):
    name: str
    type: Type
    slot: Slot


class SiteFacts:
    def __init__(self, program: Program, sites: SiteMap, number: int) -> None:
        self._program = program
        self._slots = sites.slots
        self.map = sites
        self.number = number
        self.table = sites.table
        self.site = sites.table.sites[number]
        self.place = sites.table.places[self.site.place]
        self.address = sites.start + self.site.offset
        self.stops = sites.stops_of(number)
        self.depth = sites.slots.depths[self.site.node]
        self.frame = sites.start, self.place.frame  # The same for all the sites of one frame.

    def _own_stops(self) -> Iterator[tuple[Stop, int]]:
        """Yield the stops and their places, without the constants that the site stands in for."""
        for stop, (place, _) in zip(self.stops, self.site.stops, strict=True):
            if self.table.places[place].binding == self.place.binding:
                yield stop, place

    @cached_property
    def call_stop(self) -> int:
        """The address at which a breakpoint on the site's binding stops; zero if it does not."""
        return next((stop.address for stop, _ in self._own_stops() if stop.use & Use.CALL), 0)

    @cached_property
    def starts_frame(self) -> bool:
        """Whether a function, a lambda or a thunk begins here."""
        if self.call_stop or self.place.role == Role.ENTRY:
            return True
        is_lambda = self.table.places[self.place.frame].role == Role.LAMBDA
        return is_lambda and any(stop.use & Use.START for stop, _ in self._own_stops())

    @cached_property
    def head_stops(self) -> frozenset[int]:
        """The addresses of the stops that say which equation a call runs."""
        return frozenset(
            stop.address for stop, _ in self._own_stops() if stop.use & (Use.START | Use.CALL)
        )

    @cached_property
    def is_anonymous(self) -> bool:
        """Whether its frame is the thunk of a mere operand."""
        return self.table.places[self.place.frame].role == Role.OPERAND

    @cached_property
    def name(self) -> str:
        place = self._program.place(self.map.jump_of(self.number))
        return place.name if place else ""

    @cached_property
    def note(self) -> str:
        if self.site.is_thunk:
            return "thunk"
        return "lambda" if self.table.places[self.place.frame].role == Role.LAMBDA else ""

    @cached_property
    def parameters(self) -> list[Parameter]:
        return self.parameters_of(self.place.frame)

    def parameters_of(self, head: int) -> list[Parameter]:
        """Return the arguments of a function or a lambda that the site is in."""
        table, stored = self.table, self._slots.at(self.site.node)
        place = table.places[head]
        if place.role == Role.LAMBDA:
            has_own = place.parent == NONE or place.scope != table.places[place.parent].scope
            numbers = table.scopes[place.scope].declared if has_own else []
            named = [(number, number) for number in numbers]
        else:
            # Only the positional variable is stored if the equation has a pattern there.
            named = [(self._slots.best_name(names), names[0]) for names in place.parameters]
        return [
            Parameter(table.variables[name].name, table.variables[number].type, stored[number])
            for name, number in named
            if number in stored
        ]

    def heads(self) -> Iterator[int]:
        """Yield the places of the lambdas and bindings around the site, the innermost first."""
        place = self.site.place
        while place != NONE:
            if self.table.places[place].role in _HEADS:
                yield place
            place = self.table.places[place].parent

    def has_node_of(self, other: SiteFacts) -> bool:
        """Return whether the site's chain of nodes leads to another site's node."""
        return self.map is other.map and other.site.node in self._slots.chain(self.site.node)

    @cached_property
    def result_type(self) -> Type:
        """The type of the binding's result, if that is what the site's frame returns."""
        is_binding = self.place.frame == self.place.binding
        return (
            self.table.places[self.place.binding].result if is_binding else None
        ) or UNKNOWN_TYPE


class SiteCatalogue:
    def __init__(self, program: Program, maps: SiteMaps) -> None:
        self._program = program
        self._maps = maps
        self._numbered = cache(self._facts)
        self.at = cache(self._at)

    def _facts(self, sites: SiteMap, number: int) -> SiteFacts:
        return SiteFacts(self._program, sites, number)

    def _at(self, address: int) -> SiteFacts:
        """Return the site whose stub holds an address, which may have a stage in its low bits."""
        sites = self._maps.map_at(address)
        if sites is None:
            raise BadDataError(f"the history has {address:#x}, where there is no probe")
        return self._numbered(sites, sites.number_at(address))

    def has(self, address: int) -> bool:
        return self._maps.map_at(address) is not None

    def start_of(self, site: SiteFacts, head: int) -> SiteFacts | None:
        """Return the first site of a binding or a lambda in a site's module."""
        numbers = site.map.of_frame(site.table.places[head].frame)
        return self._numbered(site.map, numbers[0]) if numbers else None


def pointers_of(
    inspector: Inspector, parameters: list[Parameter], node: int, depth: int
) -> list[int]:
    """Return the words of some variables, given a node and how many others enclose it."""
    word, pointers = inspector.heap.memory.word, []
    for _, _, (own_depth, position) in parameters:
        holder = node
        for _ in range(depth - own_depth):
            holder = word(holder + marks.NODE_OUTER)
        pointers.append(word(holder + marks.NODE_VALUES + WORD * position))
    return pointers


def value_at(inspector: Inspector, pointer: int, of: Type) -> Value:
    if lost := inspector.cache.lost_values.get(pointer):
        return Known(Opaque(lost))
    return typed(inspector.closure(pointer), of, inspector.types)


def arguments_of(
    inspector: Inspector, parameters: list[Parameter], node: int, depth: int
) -> list[tuple[str, Value]]:
    pointers = pointers_of(inspector, parameters, node, depth)
    return [
        (name, value_at(inspector, pointer, of))
        for (name, of, _), pointer in zip(parameters, pointers, strict=True)
    ]


def call_at(inspector: Inspector, site: SiteFacts, node: int, note: str = "") -> Call:
    """Return the call of a mark."""
    arguments = arguments_of(inspector, site.parameters, node, site.depth)
    return Call(site.name, site.note or note, arguments, takes_more(inspector, site))


def takes_more(inspector: Inspector, site: SiteFacts) -> bool:
    """Return whether a site is in a function whose type has more arguments than its equations."""
    return bool(site.parameters) and inspector.types.expanded(site.result_type)[0] == FUNCTION


def final_type(inspector: Inspector, declared: Type, site_word: int) -> Type:
    """Return the type of what a mark exits with, given that of its expression."""
    of = inspector.types.expanded(declared)
    if site_word & marks.STAGE_MASK == marks.BUILT:
        return of
    return type_of_run(of) or UNKNOWN_TYPE


def is_pointer(inspector: Inspector, site_word: int) -> bool:
    """Return whether a mark exits with a pointer, as far as anything says otherwise."""
    address = site_word & ~marks.STAGE_MASK
    flags = inspector.heap.memory.unsigned(address + marks.SITE_RESULTS, 1)
    if site_word == address:
        return bool(flags & marks.GIVES_POINTER)
    return bool(flags & (marks.RUNS_TO_POINTER | marks.RUNS_TO_UNKNOWN))


def result_at(inspector: Inspector, declared: Type, site_word: int, word: int) -> Value:
    """Return the value of a mark's exit."""
    of = final_type(inspector, declared, site_word)
    if is_pointer(inspector, site_word):
        return value_at(inspector, word, of)
    name = inspector.types.innermost(of)[0]
    if name in UNBOXED_FORMATS and name not in ("Double#", "Float#"):
        (number,) = struct.unpack_from(f"<{UNBOXED_FORMATS[name]}", word.to_bytes(WORD, "little"))
        return Known(written.number(name, number))
    return Known(Opaque("unboxed"))


def exception_at(inspector: Inspector, pointer: int) -> Value:
    if lost := inspector.cache.lost_values.get(pointer):
        return Known(Opaque(lost))
    exception = inspector.closure(pointer)
    if exception.table.type == ClosureType.BLACKHOLE:  # A handler is looking at it.
        return exception
    return Known(Atom(summary_of(describe(inspector, exception))))
