"""Routines for the procedures that a linker has folded into one, because their code is the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from gdb_ext.binary.elf import SYMBOL, Elf, string_at
from gdb_ext.haskell.indexer.symbol_table import CODE_SUFFIXES, Extent
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import shared_by
from gdb_ext.index.builder import Routine
from gdb_ext.index.schema import Origin


class Claim(NamedTuple):
    """The code and the name that the debug data gives to one procedure."""

    entry: int
    end: int
    name: str
    is_library: bool


def has_folded_code(symbols: Elf) -> bool:
    """Return whether two procedures' symbols have one address, without reading most names."""
    table, names = symbols.symbol_tables()
    sized = [(row[4], row[0]) for row in SYMBOL.iter_unpack(table) if row[5]]
    counts = Counter(map(itemgetter(0), sized))
    shared = [(at, string_at(names, name_at)) for at, name_at in sized if counts[at] > 1]
    entries = [
        at for at, name in shared if name.endswith(CODE_SUFFIXES) and demangle.parse_symbol(name)
    ]
    return len(set(entries)) < len(entries)


def folded_extents(claims: Iterable[Claim], sharers: dict[int, set[str]]) -> dict[int, Extent]:
    """Return a routine for each entry that is claimed twice, or that has `sharers` by symbol.

    The routine has no position, because nothing tells which of the procedures is running.
    """
    by_entry: dict[int, list[Claim]] = defaultdict(list)
    for claim in claims:
        by_entry[claim.entry].append(claim)
    extents = {}
    for entry, group in by_entry.items():
        if len(group) > 1 or entry in sharers:
            names = sorted({claim.name for claim in group}.union(sharers.get(entry, ())))
            origin = Origin.LIBRARY if all(claim.is_library for claim in group) else Origin.PROGRAM
            routine = Routine(entry - 1, entry, max(claim.end for claim in group), origin)
            name = shared_by(names) if len(names) > 1 else names[0]
            routine.line_ranges.append((entry - 1, name, 0, 0))
            extents[entry] = Extent(routine.start, routine.end, routine)
    return extents
