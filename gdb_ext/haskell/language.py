"""Haskell, as the debugger and the command line see it."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.binary.index import Location
from gdb_ext.haskell import versions
from gdb_ext.haskell.labels import VALUE_TYPE
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.model.image import Image, Place, Program
from gdb_ext.model.language import Finding


class Haskell:
    """What only a cold start or one command needs is imported when it is used."""

    name = "Haskell"
    dwarf_language = 0x18
    value_type = VALUE_TYPE
    lexer = "haskell"

    def build_index(self, image: Image, progress: Callable[[float], None]) -> bytes:
        from gdb_ext.haskell.indexer import build_index

        return build_index(image, progress)

    def runtime(self, program: Program) -> HaskellRuntime:
        return HaskellRuntime(program)

    def findings(self, image: Image) -> list[Finding]:
        return list(versions.findings(image))

    def span(self, place: Place) -> Location | None:
        from gdb_ext.haskell.spans import span_of

        return span_of(place, place.location)


LANGUAGE = Haskell()
