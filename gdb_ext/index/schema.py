"""What the index of every language holds. Addresses are link-time addresses.

- A *part* is all that is known about one stretch of code, such as a module. It is built, cached and
  read on its own, and numbers its routines, line ranges, stops and scopes from zero.
- A *routine* is one piece of compiled code.
- A *line range* is a run of addresses in a routine that share a source name and position.
- A *stop* is an address at which a source line begins to run.
- A *target* is an address at which `break NAME` stops.
- A *scope* is a range of addresses, with the variables that can be shown there.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict

from gdb_ext.text import printable

# What a stop is for. A line has many places to step to, but a breakpoint must fire just once.
FOR_STEP, FOR_BREAK, FOR_LIBRARY_STEP = 1, 2, 4
# The types of variable that gdb prints by itself. Every other type is one word.
C_REAL_SIZES = {"double": 8, "float": 4}
# A pointer into a language's heap takes the low bits of a word, and its stamp the rest.
POINTER_BITS = 48
# Less code than this, in bytes, is dealt with sooner than a process is forked.
WORTH_SHARING = 1 << 20


class Origin(IntEnum):
    """Whose code a routine is."""

    FOREIGN = -1  # C code, which is indexed only to give gdb another name for it.
    RUNTIME = 0
    LIBRARY = 1  # With or without debug data.
    PROGRAM = 2  # The user's own code, without debug data.
    SOURCE = 3  # The user's own code, with debug data.


class SourceFile(NamedTuple):
    name: str
    directory: str

    @property
    def path(self) -> str:
        return os.path.join(self.directory, self.name)


class Location(NamedTuple):
    file: SourceFile
    line: int
    column: int
    end_line: int = 0  # The end is exclusive, and zero where it is not known.
    end_column: int = 0

    def __str__(self) -> str:
        return f"{printable(self.file.name)}:{self.line}"


class IndexedVariable(NamedTuple):
    """A word that gdb's own commands can show. Its type's name chooses the pretty-printer."""

    name: str
    type_name: str
    register: int  # By its DWARF number.
    offset: int | None = None  # If given, the word is in memory, this far from the register.
    is_argument: bool = False
    source_name: str = ""  # gdb lists this in place of `name`, unless it is empty.
    source_type: str = ""

    def location(self) -> bytes:
        """Return the variable's location, as a DWARF expression."""
        from gdb_ext.binary import dwarf_expressions

        if self.offset is None:
            return dwarf_expressions.in_register(self.register)
        return dwarf_expressions.register_plus(self.register, self.offset)

    def word(self) -> bytes:
        """Return a DWARF expression that reads the variable's word."""
        from gdb_ext.binary import dwarf_expressions

        start = dwarf_expressions.register_plus(self.register, self.offset or 0)
        return start if self.offset is None else start + dwarf_expressions.DEREF


class PartEntry(NamedTuple):
    """What an index says of one part. Unlike the part itself, this holds for one binary only."""

    start: int
    end: int
    name: str  # In the cache. Empty if only the language's indexer can find the part.
    has_lines: bool
    may_be_own: bool  # False if it is sure to have none of the program's own code.
    stop_count: int = 0  # Zero if it has not been counted.
    has_c: bool = True  # If not, all its code is the language's.
    # The names that other parts have taken from its targets, and further targets in its code.
    dropped_targets: Sequence[str] = ()
    added_targets: Sequence[tuple[int, str]] = ()
    language: Any = None  # Typed by the language's own index_schema.py.


class PartFacts(TypedDict):
    """What a part stores as JSON, beside its columns. It is as of the binary that it came from."""

    start: int
    address_columns: list[str]
    files: list[tuple[int, tuple[str, str]]]  # The number and fields of each file that it names.
    type_names: list[str]


class IndexFacts(TypedDict):
    """What holds for a whole binary. This is stored as JSON."""

    parts: list[PartEntry]  # In order of address.
    is_whole: bool  # If not, each part is built when first needed, and keeps all its targets.
    has_source: bool  # Whether some routine's origin is `Origin.SOURCE`.
    warnings: list[str]
    files: list[tuple[str, str]]  # The fields of each `SourceFile`, by its number in positions.
    missing_files: list[tuple[str, str]]  # The sources that were not found, or had changed.
    doubtful_sources: dict[str, int]  # By path, a `source_stamp`.
    used_sources: list[str]
    symbols: dict[str, tuple[int, int] | None]  # Addresses and sizes that start-up needs.
    recognised: list[str]  # Those of them that are C functions whose symbols were stripped.
    type_names: list[str]  # The types of all the variables.
    language: Any  # Typed by the language's own index_schema.py.


def marker_name(start: int) -> str:
    """Return the function to ask gdb for, to make it read the unit that starts at an address."""
    return f"<unit {start:016x}>"


def is_marker(function: str) -> bool:
    return function.startswith("<unit ")
