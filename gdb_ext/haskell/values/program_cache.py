"""What decoding values has learned about a program's files. It outlasts any one stop."""

from __future__ import annotations

from functools import cache, cached_property, partial

from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import has_probe_runtime, haskell_files
from gdb_ext.haskell.readers.recorded_modules import RecordedModules
from gdb_ext.haskell.rts.info_table_map import Provenance, read_map
from gdb_ext.haskell.rts.layout import series_of
from gdb_ext.haskell.rts.marks import LOST_VALUES, WRAPPER_SYMBOLS
from gdb_ext.haskell.values.closure import ConstructorName
from gdb_ext.haskell.values.declarations import SourceDeclarations
from gdb_ext.haskell.values.liveness import Survivors
from gdb_ext.haskell.values.probes import Probes
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.haskell.values.unboxed import narrow_types_in
from gdb_ext.model.image import Program


class ProgramCache:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.constructors: dict[int, ConstructorName] = {}  # By info table.
        self.nullary: dict[int, bool] = {}  # By static closure.
        self.dictionaries: dict[int, str] = {}  # By static closure.
        self.linked_names: list[dict[int, str]] = []  # The symbols that a sandbox has besides.
        self.survivors: Survivors = {}
        # By the number of major collections: the evaluated top-level thunks, with their code.
        self.evaluated_thunks: dict[int, dict[int, int]] = {}
        self.recorded = {image: RecordedModules(image) for image, _, _ in haskell_files(program)}
        self.types = RecordedTypes(list(self.recorded.values()))
        self.declarations = SourceDeclarations(program, self.types)
        self.narrow_types = cache(partial(narrow_types_in, program))

    @cached_property
    def probes(self) -> Probes:
        return Probes(self.program, self.recorded)

    @cached_property
    def lost_values(self) -> dict[int, str]:
        """What a debug build holds in place of a variable's value, and the reason to give."""
        return {
            address: text for name, text in LOST_VALUES.items() if (address := self._probe(name))
        }

    @cached_property
    def wrapper_tables(self) -> frozenset[int]:
        """The info tables of the closures that a debug build puts around actions."""
        return frozenset(filter(None, map(self._probe, WRAPPER_SYMBOLS)))

    def _probe(self, symbol: str) -> int:
        return self.program.symbol(symbol) if has_probe_runtime(self.program) else 0

    @cached_property
    def provenance(self) -> dict[int, Provenance]:
        """The entries of every info table map, by the address of their table."""
        alignment = backend_for(self.program.arch).code_alignment
        return {
            table + bias: entry
            for image, facts, bias in haskell_files(self.program)
            if facts["has_info_table_map"]
            for table, entry in read_map(image.elf, series_of(facts), alignment).items()
        }
