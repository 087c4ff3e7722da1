"""The supported languages. Only one that a file turns out to be written in is imported."""

from __future__ import annotations

from importlib import import_module

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.detect import is_haskell
from gdb_ext.sml.detect import is_mlton

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gdb_ext.model.language import Language

_DETECTORS = {"haskell": is_haskell, "sml": is_mlton}


def language_of(elf: Elf) -> Language | None:
    for package, detects in _DETECTORS.items():
        if detects(elf):
            language: Language = import_module(f"gdb_ext.{package}.language").LANGUAGE
            return language
    return None
