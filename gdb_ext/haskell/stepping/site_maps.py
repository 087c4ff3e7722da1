"""Answers a step's questions about the sites of a debug build, and about the marks on a stack."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.haskell.index_schema import probed_module
from gdb_ext.haskell.readers.site_table import (
    NONE,
    ProbeSite,
    Role,
    SiteTable,
    Slots,
    SourcePlace,
    Use,
)
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.marks import Mark
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.program_cache import ProgramCache

Line = tuple[int, int, int]  # A module's address, a file and a line.


class Stop(NamedTuple):
    address: int
    line: Line
    use: int


class SiteMap:
    """The sites of one module, at the addresses that they have in the process."""

    def __init__(self, table: SiteTable, start: int) -> None:
        self.table = table
        self.start = start
        self._addresses = [start + site.offset for site in table.sites]

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.table)

    def number_at(self, address: int) -> int:
        return max(bisect_right(self._addresses, address) - 1, 0)

    def line_of(self, place: int) -> Line:
        known = self.table.places[place]
        return self.start, known.file, known.span[0]

    def stops_of(self, number: int) -> list[Stop]:
        first, size = self._addresses[number], self.table.stop_size
        return [
            Stop(first + size * order, self.line_of(place), use)
            for order, (place, use) in enumerate(self.table.sites[number].stops)
        ]

    def jump_of(self, number: int) -> int:
        return self._addresses[number] + self.table.stop_size * len(self.table.sites[number].stops)

    def ranges(self, numbers: Iterable[int]) -> list[range]:
        """Return ranges of addresses that have these sites, and no other at which steps stop."""
        ranges: list[range] = []
        last = 0
        for number in sorted(numbers):
            address = self._addresses[number]
            if ranges and not any(map(self.is_step, range(last + 1, number))):
                ranges[-1] = range(ranges[-1].start, address + 1)
            else:
                ranges.append(range(address, address + 1))
            last = number
        return ranges

    def is_step(self, number: int) -> bool:
        return any(use & Use.STEP for _, use in self.table.sites[number].stops)

    @cached_property
    def _by_binding(self) -> dict[int, list[int]]:
        sites = defaultdict(list)
        for number, site in enumerate(self.table.sites):
            sites[self.table.places[site.place].binding].append(number)
        return sites

    def of_frame(self, frame: int) -> list[int]:
        """Return the sites of a function, lambda or thunk, and of the lambdas that act in it."""
        places, sites = self.table.places, self.table.sites
        numbers = self._by_binding[places[frame].binding]
        acting = {
            places[sites[number].place].frame
            for number in numbers
            if sites[number].is_action or places[sites[number].place].role == Role.STATEMENT
        }
        included = {frame}
        for inner in sorted(acting):
            place = places[inner]
            if place.role == Role.LAMBDA and place.parent != NONE:
                if places[place.parent].frame in included:
                    included.add(inner)
        return [number for number in numbers if places[sites[number].place].frame in included]

    def starts_of(self, binding: int) -> list[int]:
        """Return the sites at which a step enters a binding."""
        places, sites = self.table.places, self.table.sites
        return [
            number
            for number in self._by_binding[binding]
            if places[sites[number].place].frame == binding
            and any(use & Use.START and self._is_head(place) for place, use in sites[number].stops)
        ]

    def _is_head(self, place: int) -> bool:
        """Return whether no lambda lies between a place and its binding."""
        places = self.table.places
        while place != NONE and places[place].role not in (Role.ENTRY, Role.VALUE, Role.LAMBDA):
            place = places[place].parent
        return place != NONE and places[place].role != Role.LAMBDA


class Marked(NamedTuple):
    """A mark, with what is known of its site."""

    mark: Mark
    map: SiteMap
    number: int
    call: int
    touches: bool  # Whether it lies directly beneath the mark before it.

    @property
    def site(self) -> ProbeSite:
        return self.map.table.sites[self.number]

    @property
    def place(self) -> SourcePlace:
        return self.map.table.places[self.site.place]

    @property
    def activation(self) -> tuple[int, int, int]:
        """What the marks of one frame have in common."""
        return self.call, self.map.start, self.place.frame

    @property
    def acts(self) -> bool:
        """Whether it is a statement or an action, after which the frame goes on to a new line."""
        is_running = self.mark.stage != marks.BUILT
        return is_running or self.site.is_action or self.place.role == Role.STATEMENT


class SiteMaps:
    """The maps of a program's modules, each made when a step first needs it."""

    def __init__(self, cache: ProgramCache) -> None:
        self._cache = cache
        self._mark = cache.program.symbol(marks.MARK_SYMBOL)
        self._maps: dict[int, SiteMap] = {}

    def map_at(self, address: int) -> SiteMap | None:
        """Return the map of the module whose stubs hold an address."""
        place = self._cache.program.place(address)
        module = probed_module(place) if place else None
        if place is None or module is None or not module[3] <= address - place.bias < module[4]:
            return None
        start = module[3] + place.bias
        if start not in self._maps:
            self._maps[start] = SiteMap(self._cache.recorded[place.image].site_table(module), start)
        return self._maps[start]

    def marked(self, heap: Heap, slot: int, touches: bool = False) -> Marked | None:
        mark = marks.mark_at(heap, slot)
        sites = self.map_at(mark.site)
        if sites is None:
            return None
        call = marks.call_number(heap, mark.node)
        return Marked(mark, sites, sites.number_at(mark.site), call, touches)

    def marks_from(self, heap: Heap, stack: Stack, first: int) -> Iterator[Marked]:
        """Yield the marks from the frame at a slot on."""
        is_reached, last = False, 0
        for slot, table in stack.frames():
            is_reached = is_reached or slot == first
            if is_reached and table.address == self._mark:
                if marked := self.marked(heap, slot, slot == last + WORD * marks.MARK_WORDS):
                    yield marked
                    last = slot
