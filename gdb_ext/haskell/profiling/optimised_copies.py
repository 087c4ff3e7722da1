"""Finds the copies that GHC's optimiser made of each source function, such as workers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from gdb_ext.haskell.index_schema import Procedures
from gdb_ext.haskell.names import demangle
from gdb_ext.index.part import IndexPart
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import Location, Origin

PIECE = "piece"  # The kind of a part that GHC has moved out of its function, to the top level.
_MAX_NESTING = 1000
# `$w$sf`, or where GHC names a copy after what refers to it, `g_$sf`.
_MARKS = re.compile(r"(?:^|_)((?:\$[ws])+)(?=.)")


class OptimisedCopy(NamedTuple):
    kind: str
    compiler_name: str
    module: str  # The module whose object code holds the copy.
    address: int
    size: int  # With debug data, this includes its thunks and local functions.
    location: Location | None
    is_inferred: bool = False  # Whether only its name ties it to the function.

    @property
    def is_optimised(self) -> bool:
        return "specialised" in self.kind or self.kind == "worker"


def copies_by_function(index: Index, libraries: bool) -> dict[str, list[OptimisedCopy]]:
    """Return the top-level routines of a file, by the source function that each was made from."""
    least = Origin.LIBRARY if libraries else Origin.PROGRAM
    sizes = {
        routine: size
        for part in (index.parts() if libraries else index.own_parts())
        for routine, size in _sizes(part, least).items()
    }
    symbols = {(part, n): demangle.parse_symbol(part.symbol(n)) for part, n in sizes}
    known = {(symbol.module, symbol.name) for symbol in symbols.values() if symbol}
    modules = {
        part.groups[routine]: symbol.module
        for (part, routine), symbol in symbols.items()
        if symbol and ":" not in symbol.module
    }
    functions: dict[str, list[OptimisedCopy]] = defaultdict(list)
    unplaced = []  # Specialised copies whose debug data does not say which function they are of.
    for (part, routine), symbol in symbols.items():
        line_range, group = part.line_range_at(part.entries[routine]), part.groups[routine]
        name = part.line_range_name(line_range)
        location = part.location(part.line_range_positions[line_range])
        if name.startswith(("<", ":")) or (symbol and symbol.suffix != "info"):
            continue
        copy = OptimisedCopy(
            _kind(symbol, name, location is not None, known),
            symbol.name if symbol else part.symbol(routine).removesuffix("_info"),
            demangle.familiar_module(symbol.module if symbol else modules.get(group, "")),
            part.entries[routine],
            sizes[part, routine],
            location,
        )
        binding = demangle.binding_name(_MARKS.split(copy.compiler_name)[-1])
        is_placed = (
            location is not None and demangle.bare_name(binding).rstrip("0123456789") in name
        )
        if "specialised" in copy.kind and not is_placed:
            unplaced.append((binding, copy._replace(location=None)))
        else:
            functions[name].append(copy)
    for name, copy in list(_match_by_name(unplaced, functions)):
        functions[name].append(copy)
    return functions


def _sizes(part: IndexPart, least: Origin) -> dict[tuple[IndexPart, int], int]:
    """Return the size of each top-level routine, with all the closures that it allocates."""
    parents = part.read(Procedures).parent
    sizes: dict[tuple[IndexPart, int], int] = defaultdict(int)
    for routine, origin in enumerate(part.origins):
        if origin >= least and part.symbol(routine):
            root = routine
            for _ in range(_MAX_NESTING):
                if (parent := part.routine_at(parents[root])) is None:
                    break
                root = parent
            sizes[part, root] += part.ends[routine] - part.entries[routine]
    return sizes


def _kind(
    symbol: demangle.Symbol | None,
    function: str,
    is_placed: bool,
    known: Container[tuple[str, str]],
) -> str:
    """Return what sort of copy a symbol names. `known` has the module and name of every symbol."""
    if symbol is None:
        return "unnamed"
    marks = "".join(_MARKS.findall(symbol.name))
    if "$w" in marks:
        return "specialised worker" if "$s" in marks else "worker"
    # The worker of `f_$sf` is `$w$sf`, and that of `$fShowT_$cshow` is `$w$cshow`.
    local = "$" + symbol.name.partition("_$")[2] if "_$" in symbol.name else symbol.name
    has_worker = (symbol.module, "$w" + local) in known and not local.startswith("$c")
    if marks:
        return "specialised wrapper" if has_worker else "specialised"
    if has_worker:
        return "wrapper"
    stem = symbol.name.rstrip("0123456789")
    if (
        stem != symbol.name
        and (symbol.module, stem) in known
        and not is_placed
        and function.endswith(symbol.name)
    ):
        return f"original or {PIECE}"  # Only debug data tells GHC's `f1` from the programmer's.
    is_method = local.startswith("$c")
    return "original" if is_method or function.endswith("." + symbol.name) else PIECE


def _match_by_name(
    unplaced: list[tuple[str, OptimisedCopy]], functions: dict[str, list[OptimisedCopy]]
) -> Iterator[tuple[str, OptimisedCopy]]:
    """Match specialised copies to their functions by name.

    GHC names a copy after the module that uses it, and not the one that defines it.
    """
    full_names = defaultdict(set)
    for name, copies in functions.items():
        for copy in copies:
            full_names[name.removeprefix(copy.module + ".")].add(name)
    for binding, copy in unplaced:
        beside = f"{copy.module}.{binding}"
        if beside in functions:
            yield beside, copy._replace(is_inferred=True)
        elif len(full_names[binding]) == 1:
            yield min(full_names[binding]), copy._replace(is_inferred=True)
        else:
            yield f"<unknown module>.{binding}", copy
