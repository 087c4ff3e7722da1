"""What the index of an MLton binary holds, beyond the parts that every language has."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, TypedDict

from gdb_ext.index.columns import Column
from gdb_ext.index.part import IndexPart
from gdb_ext.index.reader import Index

LANGUAGE_NAME = "Standard ML"
# The name under which one breakpoint covers every raise, and the runtime's ways of giving up.
RAISE_TARGET = "sml_exception"


class MltonFacts(TypedDict):
    has_symbols: bool
    layout_mismatch: str  # How the runtime differs from rts/layout.py, if it does.
    # The rest, and all the columns, are filled in only if gcState was found.
    state: int  # The address of gcState, or zero.
    is_native: bool
    profile: str  # The argument of `-profile`.
    has_marks: bool  # Whether the code marks each function and branch that it enters.
    missed_marks: int  # The marks that no understood path reaches.
    has_branches: bool
    has_raise_marks: bool  # The optimiser may remove all that `-profile-raise true` made.
    has_history: bool  # Whether the program was built with `Exn.keepHistory`.
    has_threads: bool  # Whether it has others than those that serve signals and callbacks.
    has_cml: bool
    template_words: list[int]  # The return words of the thread of which each new one is a copy.
    idle_marks: list[int]  # Where CML's scheduler has found no thread that is ready.
    file_count: int
    unreadable: int  # The synthetic pc for frames that cannot be read.
    inlined: list[str]  # In a build without marks, the functions that a breakpoint would miss.
    without_source: list[str]  # The source files that were not found.


def no_facts() -> MltonFacts:
    return MltonFacts(
        has_symbols=False,
        layout_mismatch="",
        state=0,
        is_native=False,
        profile="no",
        has_marks=False,
        missed_marks=0,
        has_branches=False,
        has_raise_marks=False,
        has_history=False,
        has_threads=False,
        has_cml=False,
        template_words=[],
        idle_marks=[],
        file_count=0,
        unreadable=0,
        inlined=[],
        without_source=[],
    )


class Returns(NamedTuple):
    """The points that a frame can return to, sorted by the word that such a frame ends with."""

    return_word: Column
    return_size: Column
    return_kind: Column
    return_site: Column
    return_resumes_at: Column


class Top(IntEnum):
    """Where the running code's frame is. That differs from one instruction to the next."""

    UNKNOWN = 0
    IN_REGISTER = 1  # The running code's frame starts at the register plus the offset.
    SAVED = 2  # The frame starts at the top that gcState holds.
    SAVED_CALL = 3  # The frame is pushed for a call to C, and ends at the top in gcState.
    UNSAVED_CALL = 4  # The frame is pushed likewise, but ends at the register plus the offset.
    RAISING = 5  # The frame is being discarded.


class StackTopRow(NamedTuple):
    """How to find the SML stack top at one instruction, as an unwind row does for C."""

    top: int
    register: int = 0  # By its DWARF number.
    offset: int = 0
    word: int = 0  # In a call, what the pushed frame ends with.


class StackTopRows(NamedTuple):
    """How the stack top is found from each address on. See `StackTopRow`."""

    row_address: Column
    row_top: Column
    row_register: Column
    row_offset: Column
    row_word: Column


class Marks(NamedTuple):
    """The marks in the code, with the nests before and after each."""

    mark_address: Column
    mark_before: Column
    mark_after: Column


class NestColumns(NamedTuple):
    """The tree of nests, by their numbers. See `Nests` and `SourceFunction`."""

    nest_parent: Column
    nest_function: Column  # The nest at which its function was entered.
    nest_name: Column
    nest_is_users: Column
    nest_is_part: Column
    nest_starts_line: Column
    line_range_nest: Column  # By line range, and not by nest.


class Types(NamedTuple):
    """The object types, by their numbers. See `ObjectType`."""

    type_tag: Column
    type_is_mutable: Column
    type_data_size: Column
    type_pointer_count: Column
    type_fields: Column


class CallsToC(NamedTuple):
    """Three separate lists about calls to C."""

    call_end: Column  # The return address of each call, sorted.
    c_callee: Column  # The functions that the user's code calls.
    marker_word: Column  # The return words of calls to `layout.MARKERS`.


class Raises(NamedTuple):
    raise_site: Column  # Sorted: where each raise that leaves its function starts.


class JumpRaise(NamedTuple):
    """A raise that was compiled to a jump to a handler in its own function."""

    site: int
    handler: int  # Where its path joins that of a callee's exception.
    holder: int  # What has the exception there, in the back end's own terms.
    passes_on: int  # Whether it follows the tests of another handler, which has declined it.


class JumpRaises(NamedTuple):
    """Sorted by site. See `JumpRaise`."""

    jump_site: Column
    jump_handler: Column
    jump_holder: Column
    jump_passes_on: Column


def facts_of(index: Index | IndexPart) -> MltonFacts:
    facts: MltonFacts = index.facts["language"]
    return facts
