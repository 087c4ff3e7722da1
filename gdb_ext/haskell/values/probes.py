"""Sees through what a debug build adds to a program: nodes, marks, and the cuts in its code.

A probe ends its procedure. The rest of the expression is the code of another closure, its *body*.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import (
    has_probe_runtime,
    is_probe_code,
    probed_module,
    site_row,
)
from gdb_ext.haskell.readers.recorded_modules import RecordedModules
from gdb_ext.haskell.readers.site_table import NONE, SiteTable, Variable
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Image, Place, Program

_NODE_SYMBOLS = [
    f"stg_fun_{kind}node{values}_info"
    for kind in ("", "weak_", "linked_")
    for values in range(1, 5)
]
_PROBE, _RUNS_A_BODY = "stg_fun_", "stg_fun_enter"
_MAX_CODE, _MAX_PIECES = 4096, 16
_MAX_NODES = 200
_MAX_NESTING = 3


class Piece(NamedTuple):
    """The code of one procedure, from some address on."""

    code: bytes
    # Each address that it mentions and whether it jumps there, without those of probes and bodies.
    mentions: list[tuple[int, bool]]
    sites: list[int]


class NodeVariable(NamedTuple):
    name: str
    pointer: int
    is_parameter: bool


class _Names(NamedTuple):
    """Where one module keeps its variables."""

    table: SiteTable
    node_of_site: dict[int, int]  # By the site's offset.
    in_node: dict[int, list[tuple[int, Variable]]]  # Each variable, with its position.


def procedure_of(program: Program, place: Place) -> Place:
    """Return the place that has the name, line and origin of a procedure with probes.

    That is its first byte. Any other place is returned as it is.
    """
    if place.origin == Origin.RUNTIME and probed_module(place):
        return program.place(place.entry - 1) or place
    return place


def is_between_probes(place: Place) -> bool:
    """Return whether some code needs no frame, because the first mark says what it is for."""
    return place.origin == Origin.RUNTIME and is_probe_code(place)


def is_users_place(place: Place) -> bool:
    """Return whether a frame is the user's own. Where there are marks, only one with a line is."""
    return place.origin >= Origin.PROGRAM and bool(place.location or not probed_module(place))


class Probes:
    """In a program without probes, nothing is a node or a mark."""

    def __init__(self, program: Program, recorded: Mapping[Image, RecordedModules]) -> None:
        self._program = program
        self._recorded = recorded
        self._names_in = cache(self._read_names)
        is_linked = has_probe_runtime(program)
        symbols = _NODE_SYMBOLS if is_linked else []
        self.node_tables = frozenset(filter(None, map(program.symbol, symbols)))
        self.mark_table = program.symbol(marks.MARK_SYMBOL) if is_linked else 0

    def is_node(self, heap: Heap, pointer: int) -> bool:
        try:
            return bool(self.node_tables) and heap.closure(pointer)[1].address in self.node_tables
        except BadDataError:
            return False

    def without_marks(self, frames: Stack) -> Iterator[tuple[int, InfoTable]]:
        return (frame for frame in frames.frames() if frame[1].address != self.mark_table)

    def code_of_frame(self, heap: Heap, slot: int, table: InfoTable) -> Place | None:
        """Return the code that a frame belongs to. For a mark, that is its site."""
        if table.address == self.mark_table:
            site = self._program.place(site_address := marks.mark_at(heap, slot).site)
            return site if site and site_row(site, site_address) is not None else None
        place = self._program.place(table.address)
        return place and procedure_of(self._program, place)

    def pieces(self, heap: Heap, start: int) -> list[Piece]:
        """Return some code and the bodies that it goes on to; nothing without probes."""
        pieces, starts = [], [start]
        for address in islice(starts, _MAX_PIECES):
            place = self._program.place(address)
            if place and probed_module(place):
                piece, bodies = self._piece(heap, place, address)
                pieces.append(piece)
                starts += [body for body in bodies if body not in starts]
        return pieces

    def _piece(self, heap: Heap, place: Place, start: int) -> tuple[Piece, list[int]]:
        """Return the code from an address on, and the entries of its probes' bodies."""
        program, scanner = self._program, backend_for(self._program.arch).scanner
        rest = program.place(place.end) if place.end == place.entry + 1 else None
        code = heap.memory.read(start, min((rest or place).end - start, _MAX_CODE))
        piece, bodies = Piece(code, [], []), []
        first = 0  # The first mention since the last jump.
        for address, is_jump in (
            scanner.addresses_in(code, start, heap.memory.word) if scanner else ()
        ):
            target = program.place(address)
            if target is None:
                if not is_jump and program.mapping_at(address):
                    piece.mentions.append((address, is_jump))
            elif site_row(target, address) is not None:
                piece.sites.append(address)
            elif target.symbol.startswith(_PROBE):
                if target.symbol.startswith(_RUNS_A_BODY):
                    bodies += self._take_body(heap, piece.mentions, first)
                passed = piece.mentions[first:]
                piece.mentions[first:] = [at for at in passed if not self._is_unit(heap, at[0])]
                first = len(piece.mentions)
            elif address == target.entry or not probed_module(target):
                piece.mentions.append((address, is_jump))
                if is_jump:
                    first = len(piece.mentions)
        return piece, bodies

    def _take_body(self, heap: Heap, mentions: list[tuple[int, bool]], first: int) -> list[int]:
        """Remove a probe's body from the mentions before it, and return the body's entry.

        It is the last function that is allocated. If there is none, it is the last static one.
        """
        for is_static in (False, True):
            for number in reversed(range(first, len(mentions))):
                table = self._table_at(heap, mentions[number][0])
                if table and table.type in FUNCTIONS:
                    if is_static == (table.type == ClosureType.FUN_STATIC):
                        del mentions[number]
                        return [table.address]
        return []

    def _is_unit(self, heap: Heap, address: int) -> bool:
        """Return whether a closure is `()`, which a probe is given where there is no node."""
        table = self._table_at(heap, address)
        if table is None or table.type not in CONSTRUCTORS:
            return False
        return heap.description(table).endswith((".()", ".Unit"))

    def _table_at(self, heap: Heap, address: int) -> InfoTable | None:
        """Return the table of a procedure, or that of a static closure."""
        try:
            if self._program.place(address):
                return heap.tables.table(heap.memory, address)
            return heap.closure(address)[1]
        except BadDataError:
            return None

    def variables_of_mark(self, heap: Heap, slot: int) -> Iterator[NodeVariable]:
        """Yield each variable that a mark has, the innermost first."""
        mark = marks.mark_at(heap, slot)
        return self._variables(heap, mark.node, mark.site)

    def variables_of_closure(self, heap: Heap, closure: int) -> Iterator[NodeVariable]:
        """Yield the same for the node that a function or a thunk has captured."""
        for node, site in self.nodes_of_closure(heap, closure):
            yield from self._variables(heap, node, site)

    def nodes_of_closure(self, heap: Heap, closure: int) -> Iterator[tuple[int, int]]:
        """Yield the node that a function or a thunk has captured, with a site in its code."""
        address, table = heap.closure(closure)
        if self.node_tables and (table.type in FUNCTIONS or table.type in THUNKS):
            payload = address + heap.header + (WORD if table.type in THUNKS else 0)
            for pointer in heap.memory.words(payload, min(table.pointers, _MAX_NODES)):
                if self.is_node(heap, pointer) and (site := self._site_in(heap, table.address)):
                    yield pointer, site

    def _site_in(self, heap: Heap, entry: int, depth: int = _MAX_NESTING) -> int:
        """Return a site in a procedure, or else in a closure that it allocates; zero if none."""
        for piece in self.pieces(heap, entry)[:1]:
            if piece.sites:
                return piece.sites[0]
            for address, is_jump in piece.mentions if depth else ():
                if not is_jump and (site := self._site_in(heap, address, depth - 1)):
                    return site
        return 0

    def _variables(self, heap: Heap, node: int, site: int) -> Iterator[NodeVariable]:
        """Yield the variables of a node that is a site's own, or one of those around that."""
        place = self._program.place(site)
        module = probed_module(place) if place else None
        if place is None or module is None:
            return
        with contextlib.suppress(BadDataError):
            names = self._names_in(place.image, tuple(module))
            number, numbers = names.node_of_site.get(site - place.bias - module[3], NONE), []
            while number != NONE:
                numbers.append(number)
                number = names.table.nodes[number]
            nodes = list(islice(self.chain(heap, node), len(numbers) + 1))
            if len(nodes) > len(numbers):
                return
            for address, number in zip(nodes, numbers[len(numbers) - len(nodes) :], strict=True):
                for position, variable in names.in_node.get(number, ()):
                    pointer = heap.memory.word(address + marks.NODE_VALUES + WORD * position)
                    yield NodeVariable(variable.name, pointer, variable.is_parameter)

    def chain(self, heap: Heap, node: int) -> Iterator[int]:
        while self.is_node(heap, node):
            address, _ = heap.closure(node)
            yield address
            node = heap.memory.word(address + marks.NODE_OUTER)

    def _read_names(self, image: Image, module: tuple[int, int, int, int, int]) -> _Names:
        table = self._recorded[image].site_table(module)
        positional = {names[0] for place in table.places for names in place.parameters}
        in_node: dict[int, list[tuple[int, Variable]]] = {}
        for node, position, variable in table.slots:
            if variable not in positional:  # `arg1` is no name of the program's.
                in_node.setdefault(node, []).append((position, table.variables[variable]))
        return _Names(table, {site.offset: site.node for site in table.sites}, in_node)
