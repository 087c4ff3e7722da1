"""Standard ML, as the debugger and the command line see it."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.index.reader import Location
from gdb_ext.model.image import Image, Place, Program
from gdb_ext.model.language import Finding
from gdb_ext.sml import doctor
from gdb_ext.sml.rts import layout
from gdb_ext.sml.unwinder import SmlRuntime


class StandardMl:
    """What only a cold start or one command needs is imported when it is used."""

    name = "Standard ML"
    dwarf_language = 0x1B  # DWARF has no code for it. This is OCaml's, which gdb treats plainly.
    lexer = "sml"
    value_type = layout.VALUE_TYPE

    def build_index(self, image: Image, progress: Callable[[float], None]) -> bytes:
        from gdb_ext.sml.indexing.indexer import build_index

        return build_index(image.elf, image.debug, progress)

    def runtime(self, program: Program) -> SmlRuntime:
        return SmlRuntime(program)

    def findings(self, image: Image) -> list[Finding]:
        assert image.index is not None
        return list(doctor.findings(image.index.facts))

    def span(self, place: Place) -> Location | None:
        return place.location


LANGUAGE = StandardMl()
