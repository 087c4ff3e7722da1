"""What the index of a Haskell binary holds, beyond the parts that every language has."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple, TypedDict

from gdb_ext.haskell.versions import NEWEST_SERIES
from gdb_ext.index.columns import Column, find_row
from gdb_ext.index.part import IndexPart
from gdb_ext.index.reader import Index
from gdb_ext.model.image import Image, Place, Program

LANGUAGE_NAME = "Haskell"

# A module of a debug build: its source file, its record's offset and size, and its stubs' bounds.
ProbedModule = tuple[int, int, int, int, int]
_PROBES_PREFIX = "stg_fun_"
# A stub ends with a byte for each way in which a frame can wait at its site. These never run, since
# gdb may put a breakpoint at any frame's pc.
WAYS_OF_WAITING = 3
WAITING, AFTER_TAIL_CALL, AFTER_TAIL_CALLS = range(WAYS_OF_WAITING)


class GhcFacts(TypedDict):
    version: str  # GHC's version; empty if that is not known.
    series: list[int]  # The version's first two numbers, or a guess from the runtime's features.
    catch_words: int  # The words in a catch frame after its header; zero if not known.
    way: str  # The runtime's variant, such as rts_thr; empty if the runtime is in another file.
    stg_run: int  # The address of StgRun; zero if the runtime is in another file.
    layout_mismatch: str  # How the runtime differs from rts/layout.py, if it does.
    packages: list[str]
    has_symbols: bool
    has_info_table_map: bool
    by_llvm: bool
    units: int  # How many modules have debug data.
    has_notes: bool  # Whether there are source notes, which give the ends of spans.
    has_blocks: bool  # Whether there are lexical blocks. -g1 leaves them out.
    lacks_own_source: bool  # Whether a source file of the program's own is missing or has changed.
    sources: dict[str, str]  # The path of each module whose source matches the binary.
    # For each record in .debug_fun: its module, offset and size, and the number of its source file.
    records: list[tuple[str, int, int, int]]
    type_digests: dict[str, list[str]]  # Of the declarations in those records, by module.
    probed: list[ProbedModule]  # Sorted.
    has_probe_runtime: bool  # Whether the probes do anything.


def no_facts() -> GhcFacts:
    return GhcFacts(
        version="",
        series=list(NEWEST_SERIES),
        catch_words=0,
        way="",
        stg_run=0,
        layout_mismatch="",
        packages=[],
        has_symbols=False,
        has_info_table_map=False,
        by_llvm=False,
        units=0,
        has_notes=False,
        has_blocks=False,
        lacks_own_source=False,
        sources={},
        records=[],
        type_digests={},
        probed=[],
        has_probe_runtime=False,
    )


class Part(IntEnum):
    """What a procedure is to the result of its binding."""

    OTHER = 0
    STATEMENT = 1  # A statement of the do block that gives the result, but not the last.
    WHOLE = 2  # The binding itself, or the rest of that do block. Its result is the binding's.


class Procedures(NamedTuple):
    """Columns with a row for each routine. They are zero for a routine without debug data."""

    unit: Column  # Its number in `units_of`.
    info_start: Column  # Where the routine's entry starts and ends, from the start of that unit.
    info_end: Column
    parent: Column  # The procedure that allocates the routine's closure.
    awaited_action: Column  # For the rest of a do block: the statement before.
    # Whether the code that makes its closure also starts the action that the closure waits for.
    is_continuation: Column
    is_binding: Column  # Whether this is a named function or value, and not just an expression.
    part: Column  # A `Part`.


class UnitPlace(NamedTuple):
    offset: int  # In .debug_info.
    abbreviations_at: int  # In .debug_abbrev.


class Continuations(NamedTuple):
    """Sorted: each top-level closure that serves only to follow a statement, and that one."""

    continuation_entry: Column  # The closure's code.
    continuation_action: Column


class UnplacedCalls(NamedTuple):
    """Sorted: the calls that go by their function's head, because their own line is unknown."""

    unplaced_return: Column


class SiteTrait(IntEnum):
    THUNK = 1
    LAST = 2  # The site's result is that of its frame.


class ProbeSites(NamedTuple):
    """Sorted: the sites of a debug build. readers/site_table.py has the terms."""

    site_address: Column
    site_waiting: Column  # The bytes at the end of its stub, where its frame waits.
    site_frame: Column  # A number that the sites of one function, lambda or thunk share.
    site_traits: Column  # A sum of `SiteTrait`s.


class MappedSpans(NamedTuple):
    """Sorted: each line range of a probe or an info table map, and the position after its span."""

    mapped_line_range: Column
    mapped_end: Column


ADDRESS_COLUMNS = (
    *("parent", "awaited_action", *Continuations._fields, *UnplacedCalls._fields),
    *("site_address", "site_waiting", "site_frame", "mapped_line_range"),
)


def facts_of(index: Index | IndexPart) -> GhcFacts:
    facts: GhcFacts = index.facts["language"]
    return facts


def units_of(part: IndexPart) -> list[UnitPlace]:
    return [UnitPlace(*fields) for fields in part.entry.language]


def is_haskell(image: Image) -> bool:
    return image.language is not None and image.language.name == LANGUAGE_NAME


def haskell_files(program: Program) -> Iterator[tuple[Image, GhcFacts, int]]:
    """Yield each file that GHC made, its facts, and its bias."""
    for image, index, bias in program.indexed():
        if is_haskell(image):
            yield image, facts_of(index), bias


def has_probe_runtime(program: Program) -> bool:
    return any(facts["has_probe_runtime"] for _, facts, _ in haskell_files(program))


def has_recorded_variables(place: Place) -> bool:
    """Return whether `fun-ghc` built a place's module."""
    file = place.part.groups[place.routine]
    return any(record[-1] == file for record in facts_of(place.part)["records"])


def probed_module(place: Place) -> ProbedModule | None:
    """Return a place's module, if that has probes."""
    modules, file = facts_of(place.part)["probed"], place.part.groups[place.routine]
    first = bisect_left(modules, file, key=itemgetter(0))
    own = list(takewhile(lambda module: module[0] == file, modules[first:]))
    # One source file may have been compiled into two packages.
    stubs_at = place.part.starts[place.routine]
    return next((module for module in own if module[3] == stubs_at), own[0] if own else None)


def is_probe_code(place: Place) -> bool:
    """Return whether a place is in a module that has probes, or in their runtime."""
    return probed_module(place) is not None or place.symbol.startswith(_PROBES_PREFIX)


def site_row(place: Place, address: int) -> int | None:
    """Return the row of `ProbeSites` whose stub holds an address."""
    columns, address = place.part.read(ProbeSites), address - place.bias
    row = bisect_right(columns.site_address, address) - 1
    return row if row >= 0 and address < columns.site_waiting[row] + WAYS_OF_WAITING else None


def waiting_note(is_thunk: bool, way: int) -> str:
    """Return what a backtrace says of a frame at a site, given how it waits there."""
    if way == AFTER_TAIL_CALLS:
        return "tail calls omitted"
    if is_thunk:
        return "thunk"
    return "tail call" if way == AFTER_TAIL_CALL else ""


def note_at(place: Place, address: int) -> str:
    """Return `waiting_note` for a frame's address; nothing if that is in no stub."""
    row = site_row(place, address)
    if row is None:
        return ""
    columns = place.part.read(ProbeSites)
    way = max(address - place.bias - columns.site_waiting[row], 0)
    return waiting_note(bool(columns.site_traits[row] & SiteTrait.THUNK), way)


def parent_of(place: Place) -> int:
    """Return the entry of the procedure that allocates a place's closure, or zero."""
    return place.relocated(place.part.read(Procedures).parent[place.routine])


def awaited_action(place: Place) -> int:
    """Return the address of the statement before the rest of a do block, or zero."""
    return place.relocated(place.part.read(Procedures).awaited_action[place.routine])


def is_continuation(place: Place) -> bool:
    return bool(place.part.read(Procedures).is_continuation[place.routine])


def is_unplaced_call(place: Place, return_address: int) -> bool:
    returns = place.part.read(UnplacedCalls).unplaced_return
    return find_row(returns, return_address - place.bias) is not None


def has_unplaced_calls(place: Place) -> bool:
    """Return whether a place's procedure makes calls whose line is unknown."""
    returns = place.part.read(UnplacedCalls).unplaced_return
    first, after = (bisect_left(returns, bound - place.bias) for bound in (place.entry, place.end))
    return first < after


def is_binding(place: Place) -> bool:
    return bool(place.part.read(Procedures).is_binding[place.routine])


def part_of(place: Place) -> Part:
    return Part(place.part.read(Procedures).part[place.routine])
