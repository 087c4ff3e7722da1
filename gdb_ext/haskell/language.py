"""Haskell, as the debugger and the command line see it."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Architecture
from gdb_ext.haskell import doctor
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import LANGUAGE_NAME, is_unplaced_call, note_at
from gdb_ext.haskell.names.labels import FAILURE_TARGET, POINTER_TYPES, RAISE_TARGET, VALUE_TYPE
from gdb_ext.index.schema import Location, Origin
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Image, Place, Program

if TYPE_CHECKING:
    from gdb_ext.haskell.runtime import HaskellRuntime
    from gdb_ext.index.builder import Indexer
    from gdb_ext.index.named_variables import Stamping
    from gdb_ext.index.symbol_schema import VariableNamer
    from gdb_ext.model.evaluation import Evaluator
    from gdb_ext.model.language import Finding, Report
    from gdb_ext.model.profile import Profiling

# `$sf` is a specialised copy of `f`, which may be a library's, and `poly_f` was a local function.
_GENERATED = re.compile(r"_(?:zdw)?(?:zds|polyzu)|zuzds")
_NEEDED_AT_STOPS = """runtime breakpoint_caveats variables.stamps library.registry values.inspector
    threads.thread""".split()


class Haskell:
    """Imports each part when it is first used, so that gdb starts quickly."""

    name = LANGUAGE_NAME
    dwarf_language = 0x18
    value_type = VALUE_TYPE
    pointer_types = POINTER_TYPES
    lexer = "haskell"
    raise_location = RAISE_TARGET
    failure_location = FAILURE_TARGET
    nan_location = "stg_fun_at_nan"
    teardown_location = None

    def preload(self, arch: Architecture) -> None:
        for name in _NEEDED_AT_STOPS:
            import_module(f"gdb_ext.haskell.{name}")
        if load_scanner := backend_for(arch).load_scanner:
            load_scanner()

    def indexer(self, image: Image) -> Indexer:
        from gdb_ext.haskell.indexer.whole_file import HaskellIndexer

        return HaskellIndexer(image)

    def runtime(self, program: Program, report: Report) -> HaskellRuntime:
        from gdb_ext.haskell.runtime import HaskellRuntime

        return HaskellRuntime(program, report)

    def evaluator(self, say: Callable[[str], None]) -> Evaluator:
        from gdb_ext.haskell.evaluation.evaluator import HaskellEvaluator

        return HaskellEvaluator(say)

    def profiling(self, depth: int) -> Profiling:
        from gdb_ext.haskell.profiling.sampling import HaskellProfiling

        return HaskellProfiling(depth)

    def findings(self, image: Image) -> list[Finding]:
        return list(doctor.findings(image))

    def is_plain_library(self, image: Image) -> bool:
        return doctor.is_plain_library(image)

    def span(self, place: Place) -> Location | None:
        from gdb_ext.haskell.readers.dwarf_spans import span_of

        return span_of(place, place.location)

    def note(self, place: Place, site: Site) -> str:
        return note_at(place, site.address)

    def doubt(self, place: Place, site: Site) -> str:
        if place.origin == Origin.PROGRAM and place.symbol:
            is_generated = _GENERATED.search(place.symbol) or place.name[-1:].isdigit()
            return "name may be generated" if is_generated else ""
        is_unplaced = site.kind is FrameKind.RETURN and is_unplaced_call(place, site.pc)
        return "line unknown" if is_unplaced else ""

    def variable_namer(self, image: Image) -> VariableNamer:
        from gdb_ext.haskell.variables.describing import Describer

        return Describer(image)

    def stamping(self, image: Image) -> Stamping:
        from gdb_ext.haskell.variables.stamps import stamping_code
        from gdb_ext.index.named_variables import Stamping

        return Stamping(self.pointer_types, stamping_code(image))

    def source_lines(self, path: str) -> list[str] | None:
        from gdb_ext.haskell.source.text import read_haskell

        return read_haskell(path)


LANGUAGE = Haskell()
