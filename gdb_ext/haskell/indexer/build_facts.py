"""How a binary was built: by which GHC, with which runtime and packages."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from typing import NamedTuple

from gdb_ext.binary.elf import Elf, notes
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import GhcFacts, no_facts
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.rts.info_table_map import Provenance, read_map
from gdb_ext.haskell.rts.info_tables import small_bitmap
from gdb_ext.haskell.rts.layout import WORD, ClosureType, has_way, series_of
from gdb_ext.haskell.versions import NEWEST_SERIES, guess_series
from gdb_ext.model.image import Image
from gdb_ext.text import decode, printable

_VERSION = rb"(\d{1,2}\.\d{1,2}\.\d{1,8}(?:\.\d+)?)"
_RELEASE = re.compile(rb"([89](?<![\d.].)\.\d?[02468]\.\d)\0")
_CATCH = "stg_catch_frame_info"
_WAY = re.compile(rb"\0(rts(?:_(?:v|thr|debug|p|l|dyn))+)\0")
_MODULE_NAME_SYMBOL = re.compile(rb"_zdtrModule(\d*)_(?:closure|bytes)\0")
_RUNTIME_VERSION_FORMAT = b"    (GHC version %s for %s)"
_LINKED_PACKAGE = re.compile(r'"-lHS([^"]+?-\d[\d.]*)(?:[-_][^"]*)?"')

# Info tables that every runtime has, with the closure types that the unwinder assumes.
_EXPECTED_TYPES = {
    "stg_TSO_info": ClosureType.TSO,
    "stg_STACK_info": ClosureType.STACK,
    "stg_upd_frame_info": ClosureType.UPDATE_FRAME,
    "stg_catch_frame_info": ClosureType.CATCH_FRAME,
    "stg_stop_thread_info": ClosureType.STOP_FRAME,
    "stg_ap_p_info": ClosureType.RET_SMALL,
    "stg_gc_fun_info": ClosureType.RET_FUN,
    "stg_atomically_frame_info": ClosureType.ATOMICALLY_FRAME,
}


class StrippedRuntime(NamedTuple):
    """What the machine code tells of a runtime that has no symbols."""

    after: int  # Haskell code that starts beyond this is the runtime's; zero if that is not known.
    symbols: dict[str, int]


def describe_build(elf: Elf, symbols: Elf) -> tuple[GhcFacts, StrippedRuntime]:
    backend = backend_for(elf.architecture())
    stg_run = elf.find_last(".text", backend.stg_run.PROLOGUE)
    has_runtime = bool(stg_run)
    strings = elf.constants() if has_runtime else b""
    facts = no_facts()
    facts["version"] = _version(elf, symbols, strings)
    facts["way"] = way[1].decode() if (way := _WAY.search(strings)) else ""
    facts["stg_run"] = stg_run
    facts["layout_mismatch"] = _layout_mismatch(elf, symbols)
    facts["packages"] = _packages(symbols)
    facts["has_symbols"] = symbols.has(".symtab")
    facts["by_llvm"] = b"_info$def\0" in symbols.symbol_tables()[1]
    runtime = StrippedRuntime(0, {})
    catch, _ = symbols.symbol(_CATCH) or elf.symbol(_CATCH) or (0, 0)
    scanner = backend.scanner
    if has_runtime and not catch and scanner and (after := scanner.end_of_packages(elf)):
        runtime = StrippedRuntime(after, dict(scanner.runtime_symbols(elf, after)))
        catch = runtime.symbols.get(_CATCH, 0)
    if catch and (bitmap := elf.read(catch - 2 * WORD, 1)):
        words = small_bitmap(bitmap[0]).size - 2 * has_way(facts, "p")
        facts["catch_words"] = words if words in (1, 2) else 0
    facts["series"] = list(_series(facts, strings))
    return facts, runtime


def _series(facts: GhcFacts, strings: bytes) -> tuple[int, ...]:
    if facts["version"]:
        return tuple(map(int, facts["version"].split(".")[:2]))
    if not strings:
        return NEWEST_SERIES
    return guess_series(strings, facts["catch_words"]).number


def map_of(image: Image, facts: GhcFacts) -> dict[int, Provenance]:
    """Return a file's info table map. The search is skipped if symbols show there is none."""
    if facts["has_symbols"]:
        names = image.debug.symbol_tables()[1]
        may_have = b"_ipe_buf\0" in names or b"_ipe\0" in names
    else:
        may_have = bool(facts["stg_run"]) or b"\0registerInfoProvList\0" in image.elf.data(
            ".dynstr"
        )
    if not may_have:
        return {}
    return read_map(image.elf, series_of(facts), backend_for(image.arch).code_alignment)


def unoptimised_modules(symbols: Elf) -> set[tuple[str, str]]:
    """Return the package and name of each module that is known to be built at -O0.

    Every module exports `$trModule`. With optimisation, it also exports the parts of that.
    """
    names = symbols.symbol_tables()[1]
    parts: dict[bytes, set[bytes]] = defaultdict(set)
    for match in _MODULE_NAME_SYMBOL.finditer(names):
        owner = names[names.rfind(b"\0", 0, match.start()) + 1 : match.start()]
        parts[owner].add(match[1])
    plain = (owner for owner, numbers in parts.items() if numbers == {b""})
    parsed = (demangle.parse_symbol(f"{decode(owner)}_x_closure") for owner in plain)
    return {(symbol.package, symbol.module) for symbol in parsed if symbol}


def _version(elf: Elf, symbols: Elf, strings: bytes) -> str:
    match = re.search(rb"GHC " + _VERSION, elf.data(".comment") + symbols.data(".comment"))
    match = match or re.search(
        rb"-ghc" + _VERSION + rb"\.so", os.fsencode(elf.path) + elf.data(".dynstr")
    )
    if not match and strings:
        at = strings.find(_RUNTIME_VERSION_FORMAT)
        match = re.search(rb"\0" + _VERSION + rb"\0", strings[max(at - 200, 0) : at + 200])
        # The linker may have merged the version with an equal string, such as System.Info's.
        if not match and len(set(_RELEASE.findall(strings))) == 1:
            match = _RELEASE.search(strings)
    return match[1].decode() if match else ""


def _packages(elf: Elf) -> list[str]:
    try:
        descriptions = b"".join(note for _, _, note in notes(elf.data(".debug-ghc-link-info")))
    # The section is compressed as the debug data is, and that failure is reported elsewhere.
    except BadDataError:
        return []
    return sorted({printable(name) for name in _LINKED_PACKAGE.findall(decode(descriptions))})


def _layout_mismatch(elf: Elf, symbols: Elf) -> str:
    for name, expected in _EXPECTED_TYPES.items():
        if (symbol := symbols.symbol(name)) and (table := elf.read(symbol[0] - 8, 4)):
            actual = int.from_bytes(table, "little")
            if actual != expected:
                return f"{name} has closure type {actual}, not {expected:d}"
    return ""
