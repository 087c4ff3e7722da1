"""An index of just the modules that a few addresses fall in."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.haskell import backend
from gdb_ext.haskell.index_schema import ProbeSites, Procedures
from gdb_ext.haskell.indexer.build_facts import describe_build, map_of
from gdb_ext.haskell.indexer.folded_code import has_folded_code
from gdb_ext.haskell.indexer.module import UnitIndexer
from gdb_ext.haskell.indexer.records import Records
from gdb_ext.haskell.indexer.symbol_table import Extent
from gdb_ext.haskell.indexer.unit_headers import haskell_units
from gdb_ext.haskell.indexer.unit_result import extents_of
from gdb_ext.index.builder import IndexBuilder, join
from gdb_ext.model.image import Image

# An excerpt is not cached, so it must cost much less than the whole, which is.
_LARGEST_SHARE = 0.25


def build_excerpt(image: Image, addresses: Sequence[int]) -> bytes | None:
    """Return None unless each address is in a procedure of a small part of the debug data."""
    out = IndexBuilder()
    units = haskell_units(image.debug, out.warn)
    extents = [code_of(unit) for unit in units]
    found = {next((n for n, code in enumerate(extents) if at in code), -1) for at in addresses}
    chosen = sorted(found)
    if -1 in found or _size([units[n] for n in chosen]) > _LARGEST_SHARE * _size(units):
        return None
    if has_folded_code(image.symbols):  # Other modules may then have the same addresses.
        return None
    facts, _ = describe_build(image.elf, image.debug)
    records = Records(image.debug, out.warn)
    indexer = UnitIndexer(
        image, backend.code_of(image.elf), units, facts, records, map_of(image, facts)
    )
    out.files = indexer.sources.files
    runs: list[Extent] = []
    for number in chosen:
        result, header = indexer.index(number), indexer.headers[number]
        if isinstance(result, str):
            return None
        runs += extents_of(header, out.files[header.file], result)
    if not all(any(run.start <= at < run.end for run in runs) for at in addresses):
        return None
    routines = sorted((run.routine for run in runs if run.routine), key=attrgetter("start"))
    out.add_columns(ProbeSites((), (), (), ()))
    return out.finish(join(routines, Procedures._fields), facts)


def code_of(unit: dwarf.CompilationUnit) -> range:
    return range(unit.number(dwarf.AT_LOW_PC) or 0, unit.number(dwarf.AT_HIGH_PC) or 0)


def _size(units: Sequence[dwarf.CompilationUnit]) -> int:
    return sum(unit.end - unit.offset for unit in units)
