"""What the index of a Haskell binary holds, beyond the parts that every language has."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, TypedDict

from gdb_ext.haskell.versions import NEWEST_SERIES
from gdb_ext.index.columns import Column, find_row
from gdb_ext.index.reader import Index
from gdb_ext.model.image import Image, Place, Program

LANGUAGE_NAME = "Haskell"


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
    )


class Part(IntEnum):
    """What a procedure is to the result of its binding."""

    OTHER = 0
    STATEMENT = 1  # A statement of the do block that gives the result, but not the last.
    WHOLE = 2  # The binding itself, or the rest of that do block. Its result is the binding's.


class Procedures(NamedTuple):
    """Columns with a row for each routine. They are zero for a routine without debug data."""

    info_start: Column  # Where the routine's entry starts and ends in .debug_info.
    info_end: Column
    abbreviations_at: Column  # Where the table for that entry is in .debug_abbrev.
    parent: Column  # The procedure that allocates the routine's closure.
    awaited_action: Column  # For the rest of a do block: the statement before.
    # Whether the code that makes its closure also starts the action that the closure waits for.
    is_continuation: Column
    is_binding: Column  # Whether this is a named function or value, and not just an expression.
    part: Column  # A `Part`.


class Unwinding(NamedTuple):
    rows_at: Column  # By routine: where its unwind rows are in .debug_frame, or zero.
    # Sorted: each top-level closure whose only use is to follow a statement, and that statement.
    continuation_closure: Column
    continuation_action: Column


class UnplacedCalls(NamedTuple):
    """Sorted: the calls that go by their function's head, because their own line is unknown."""

    unplaced_return: Column


class MappedSpans(NamedTuple):
    """Sorted: each line range that an info table map gave, and the position just after its span."""

    mapped_line_range: Column
    mapped_end: Column


def facts_of(index: Index) -> GhcFacts:
    facts: GhcFacts = index.facts["language"]
    return facts


def is_haskell(image: Image) -> bool:
    return image.language is not None and image.language.name == LANGUAGE_NAME


def haskell_files(program: Program) -> Iterator[tuple[Image, GhcFacts, int]]:
    """Yield each file that GHC made, its facts, and its bias."""
    for image, index, bias in program.indexed():
        if is_haskell(image):
            yield image, facts_of(index), bias


def has_recorded_variables(place: Place) -> bool:
    """Return whether `fun-ghc` built a place's module."""
    file = place.index.groups[place.routine]
    return any(record[-1] == file for record in facts_of(place.index)["records"])


def parent_of(place: Place) -> int:
    """Return the entry of the procedure that allocates a place's closure, or zero."""
    return place.relocated(place.index.read(Procedures).parent[place.routine])


def awaited_action(place: Place) -> int:
    """Return the address of the statement before the rest of a do block, or zero."""
    return place.relocated(place.index.read(Procedures).awaited_action[place.routine])


def is_continuation(place: Place) -> bool:
    return bool(place.index.read(Procedures).is_continuation[place.routine])


def is_unplaced_call(place: Place, return_address: int) -> bool:
    returns = place.index.read(UnplacedCalls).unplaced_return
    return find_row(returns, return_address - place.bias) is not None


def has_unplaced_calls(place: Place) -> bool:
    """Return whether a place's procedure makes calls whose line is unknown."""
    returns = place.index.read(UnplacedCalls).unplaced_return
    first, after = (bisect_left(returns, bound - place.bias) for bound in (place.entry, place.end))
    return first < after


def is_binding(place: Place) -> bool:
    return bool(place.index.read(Procedures).is_binding[place.routine])


def part_of(place: Place) -> Part:
    return Part(place.index.read(Procedures).part[place.routine])
