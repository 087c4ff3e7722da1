"""Finds the procedures that a linker has folded into one, because their code is the same."""

from __future__ import annotations

import contextlib
from collections import defaultdict

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.other_code import Kind, Stretch
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.indexer.unit_procedures import read_procedures
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import shared_by
from gdb_ext.haskell.readers.dwarf_procedures import Procedure


def unfolded_ranges(binary: Binary) -> tuple[dict[int, list[tuple[int, int]]], list[Stretch]]:
    """Read every procedure. Return those that are a unit's alone, by its offset, and the rest.

    A folded procedure has no position, because nothing tells which of those in it is running.
    """
    claims: dict[int, list[tuple[Header, Procedure]]] = defaultdict(list)
    for header in binary.headers:
        with contextlib.suppress(BadDataError):  # Indexing the unit reports the damage.
            for procedure in read_procedures(binary, header).procedures:
                claims[procedure.entry].append((header, procedure))
    sharers = binary.symbols.sharers
    ranges: dict[int, list[tuple[int, int]]] = {header.unit.offset: [] for header in binary.headers}
    folded = []
    for entry, group in claims.items():
        if not sharers or (len(group) == 1 and entry not in sharers):
            for header, _ in group:
                ranges[header.unit.offset].append((entry, entry + 1))
            continue
        labels = {
            demangle.qualified(header.module, demangle.binding_name(procedure.label))
            for header, procedure in group
        }
        names = sorted(labels.union(sharers.get(entry, ())))
        is_library = all(header.is_library for header, _ in group)
        kind = Kind.FOLDED_LIBRARY if is_library else Kind.FOLDED_OWN
        end = max(procedure.end for _, procedure in group)
        folded.append(Stretch(entry - 1, kind, end, shared_by(names) if names[1:] else names[0]))
    return ranges, folded
