"""The parts of an index that every language shares. Addresses are link-time addresses.

- A *routine* is one piece of compiled code.
- A *line range* is a run of addresses in a routine that share a source name and position.
- A *stop* is an address at which a source line begins to run.
- A *target* is an address at which `break NAME` stops.
- A *scope* is a range of addresses, with the variables that can be shown there.
"""

from __future__ import annotations

import os
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict

from gdb_ext.text import printable

# What a stop is for. A line has many places to step to, but a breakpoint must fire just once.
FOR_STEP, FOR_BREAK, FOR_LIBRARY_STEP = 1, 2, 4
# The types of variable that gdb prints by itself. Every other type is one word.
C_REAL_SIZES = {"double": 8, "float": 4}
# A pointer into a language's heap takes the low bits of a word, and its stamp the rest.
POINTER_BITS = 48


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


class IndexFacts(TypedDict):
    """What an index stores as JSON, beside its columns."""

    warnings: list[str]
    files: list[tuple[str, str]]  # The fields of each `SourceFile`, by its number in positions.
    missing_files: list[tuple[str, str]]  # The sources that were not found, or had changed.
    unusable_sources: dict[str, int]  # The `source_stamp` of each path that was tried in vain.
    symbols: dict[str, tuple[int, int] | None]  # Addresses and sizes that start-up needs.
    type_names: list[str]  # The types of all the variables.
    language: Any  # Typed by the language's own index_schema.py.


def marker_name(first_routine: int) -> str:
    """Return the function to ask gdb for, to make it read the symbol file's unit at a routine."""
    return f"<unit {first_routine}>"


def is_marker(function: str) -> bool:
    return function.startswith("<unit ")
