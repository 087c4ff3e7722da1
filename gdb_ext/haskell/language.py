"""Haskell, as the debugger and the command line see it."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.haskell import doctor
from gdb_ext.haskell.frames.unwinder import HaskellRuntime
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.index.reader import Location
from gdb_ext.model.image import Image, Place, Program
from gdb_ext.model.language import Finding


class Haskell:
    """What only a cold start or one command needs is imported when it is used."""

    name = "Haskell"
    dwarf_language = 0x18
    value_type = VALUE_TYPE
    lexer = "haskell"

    def build_index(self, image: Image, progress: Callable[[float], None]) -> bytes:
        from gdb_ext.haskell.indexing.indexer import build_index

        return build_index(image, progress)

    def runtime(self, program: Program) -> HaskellRuntime:
        return HaskellRuntime(program)

    def findings(self, image: Image) -> list[Finding]:
        return list(doctor.findings(image))

    def span(self, place: Place) -> Location | None:
        from gdb_ext.haskell.readers.source_spans import span_of

        return span_of(place, place.location)


LANGUAGE = Haskell()
