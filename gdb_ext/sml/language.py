"""Standard ML, as the debugger and the command line see it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Architecture
from gdb_ext.index.schema import Location
from gdb_ext.index.source_files import read_source
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Image, Place, Program
from gdb_ext.model.language import Finding, Report
from gdb_ext.sml import doctor
from gdb_ext.sml.index_schema import LANGUAGE_NAME, RAISE_TARGET, facts_of
from gdb_ext.sml.rts import layout
from gdb_ext.sml.runtime import SmlRuntime

if TYPE_CHECKING:
    from gdb_ext.index.builder import Indexer
    from gdb_ext.model.profile import Profiling


class StandardMl:
    """Imports each part when it is first used, so that gdb starts quickly."""

    name = LANGUAGE_NAME
    dwarf_language = 0x1B  # DWARF has no code for SML. This is OCaml's, which gdb treats plainly.
    raise_location = RAISE_TARGET
    nan_location = failure_location = None
    teardown_location = layout.TEARDOWN
    variable_namer = stamping = None  # MLton records no source variables.
    lexer = "sml"
    evaluator = None
    value_type = layout.VALUE_TYPE
    pointer_types: frozenset[str] = frozenset()  # A word may be a number that needs all its bits.

    def preload(self, arch: Architecture) -> None:
        """Those modules are few, and come with this one."""

    def indexer(self, image: Image) -> Indexer:
        from gdb_ext.sml.indexer.whole_file import SmlIndexer

        return SmlIndexer(image.elf, image.debug)

    def runtime(self, program: Program, report: Report) -> SmlRuntime:
        return SmlRuntime(program)

    def profiling(self, depth: int) -> Profiling:
        from gdb_ext.sml.profiling import SmlProfiling

        return SmlProfiling(depth)

    def findings(self, image: Image) -> list[Finding]:
        assert image.index is not None
        return list(doctor.findings(facts_of(image.index)))

    def is_plain_library(self, image: Image) -> bool:
        return False

    def span(self, place: Place) -> Location | None:
        return place.location

    def doubt(self, place: Place, site: Site) -> str:
        return ""

    def note(self, place: Place, site: Site) -> str:
        return ""

    def source_lines(self, path: str) -> list[str] | None:
        return read_source(path)


LANGUAGE = StandardMl()
