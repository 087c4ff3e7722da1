"""Finds the Haskell units, the module and package of each, and which of them are libraries."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.indexer.code_symbols import CodeSymbols
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.dwarf_procedures import (
    LANGUAGE_HASKELL,
    entries_named_by_block,
    exported_symbols,
)
from gdb_ext.haskell.readers.ghc_paths import repaired_path
from gdb_ext.index.schema import Origin, SourceFile

# What comes with the compiler.
_BUNDLED = frozenset(
    """array base binary bytestring Cabal Cabal-syntax containers deepseq directory exceptions
    file-io filepath ghc ghc-bignum ghc-boot ghc-boot-th ghc-compact ghc-experimental ghc-heap
    ghc-internal ghc-prim ghci haskeline hpc integer-gmp mtl os-string parsec pretty process rts
    semaphore-compat stm template-haskell terminfo text time transformers unix xhtml""".split()
)
_UNIT = re.compile(r"(.*?)(?:(-\d+(?:\.\d+)*)(?:-(.*))?)?", re.DOTALL)
_MAIN_UNIT = "main"
_STORE_HASH = re.compile("[0-9a-f]{64}")


class Header(NamedTuple):
    unit: dwarf.CompilationUnit
    file: SourceFile
    package: str
    module: str
    is_library: bool

    @property
    def origin(self) -> Origin:
        return Origin.LIBRARY if self.is_library else Origin.SOURCE


def haskell_units(debug: Elf, warn: Callable[[str], None]) -> list[dwarf.CompilationUnit]:
    try:
        units = list(dwarf.read_units(debug, warn))
    except BadDataError as error:
        warn(str(error))
        return []
    return [unit for unit in units if unit.number(dwarf.AT_LANGUAGE) == LANGUAGE_HASKELL]


def read_headers(
    debug: Elf, units: list[dwarf.CompilationUnit], symbols: CodeSymbols, code_alignment: int
) -> list[Header]:
    """Return a header for each unit. No unit that was built beside the program is a library."""
    headers = [_header(debug, unit, symbols, code_alignment) for unit in units]
    program_folders = {header.file.directory for header in headers if not header.package}
    return [
        header._replace(is_library=False) if header.file.directory in program_folders else header
        for header in headers
    ]


def _header(
    debug: Elf, unit: dwarf.CompilationUnit, symbols: CodeSymbols, code_alignment: int
) -> Header:
    directory = os.path.normpath(repaired_path(unit.text(dwarf.AT_COMP_DIR)))
    name = os.path.normpath(repaired_path(unit.text(dwarf.AT_NAME), directory))
    file = SourceFile(name, directory)
    data = debug.data(".debug_info")
    by_address = map(symbols.procedure_at, entries_named_by_block(data, unit, code_alignment))
    for mangled in chain(exported_symbols(data, unit), by_address):
        symbol = demangle.parse_symbol(mangled)
        if symbol and not symbol.module.startswith(":"):
            is_foreign = bool(symbol.package) and is_library(demangle.unit_of(mangled), directory)
            return Header(unit, file, symbol.package, symbol.module, is_foreign)
    return Header(unit, file, "", os.path.basename(name).partition(".")[0], False)


def package_of_unit(unit: str) -> str:
    """Return the package of a debug build's module; empty for the program's own."""
    return "" if unit == _MAIN_UNIT else demangle.package_name(unit)


def is_probed_library(unit: str, directory: str) -> bool:
    return bool(package_of_unit(unit)) and is_library(unit, directory)


def is_library(unit: str, directory: str = "") -> bool:
    """Return whether a unit, such as `text-2.0.2`, that was built in a directory is a library.

    Cabal marks the project's own packages as built in place. Other tools do not, but they build
    what they download in a folder named after its package and version.
    """
    parts = _UNIT.fullmatch(unit)
    assert parts is not None
    name, version, rest = parts.groups(default="")
    if rest.startswith("inplace"):
        return False
    is_unpacked = bool(version) and os.path.basename(directory) == name + version
    return name in _BUNDLED or is_unpacked or bool(_STORE_HASH.fullmatch(rest))
