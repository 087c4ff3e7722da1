"""What goes into the symbol file: a language's choices, and the units that are joined."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gdb_ext.index import reuse
from gdb_ext.index.named_variables import NamedVariables, Stamping
from gdb_ext.index.part import IndexPart

# A unit has a piece of each of these, and offsets into that piece.
REFERRED_SECTIONS = (".debug_line", ".debug_loc", ".debug_ranges", ".debug_addr")

# Adds the source variables of a range of a part's routines.
PartNamer = Callable[[range, NamedVariables], None]


class VariableNamer(Protocol):
    """Gives the symbol file a binary's source variables."""

    def of_part(self, part: IndexPart, inquiry: reuse.Inquiry) -> PartNamer:
        """`inquiry` must hear of all that the variables depend on, apart from the part itself."""

    def answer(self, question: reuse.Question) -> object: ...


class Dialect(NamedTuple):
    """What a language, and the gdb in use, decide about the symbol file."""

    language: int
    value_type: str
    variables: VariableNamer | None = None
    stamping: Stamping | None = None
    orders_by_start: bool = False  # For gdb 18 and later; see symbol_units.py.
    pins_breakpoints: bool = False  # Whether gdb must be kept from looking for prologues.


class SymbolUnit(NamedTuple):
    start: int
    is_main: bool  # Whether it has a target for some module's `main`, and lines.
    entries: bytes
    pieces: list[bytes]  # By `REFERRED_SECTIONS`.
    references: list[list[int]]  # Likewise: where the entries hold offsets into the piece.
    markers: list[int]  # Where the entries hold the unit's `marker_name`.
    sequences: list[int]  # Where the line program holds an address.
    stamping_at: int  # Where the entries hold the code of `Dialect.stamping`, or -1.
