"""What decoding values has learned about a program's files. It outlasts any one stop."""

from __future__ import annotations

from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.readers.source_data_types import Declared, read_constructors
from gdb_ext.haskell.readers.source_text import is_literate, read_haskell
from gdb_ext.haskell.values.closure import ConstructorName
from gdb_ext.haskell.values.info_table_map import Provenance
from gdb_ext.model.image import Program


class ProgramCache:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.constructors: dict[int, ConstructorName] = {}  # By info table.
        self.nullary: dict[int, bool] = {}  # By static closure.
        self.dictionaries: dict[int, str] = {}  # By static closure.
        self.provenance: dict[int, Provenance] | None = None  # By info table.
        self._declarations: dict[str, dict[str, Declared]] = {}  # By module and constructor.

    def declared(self, name: ConstructorName) -> Declared | None:
        """Return a constructor's declaration, unless its source is newer than the binary."""
        if name.module not in self._declarations:
            self._declarations[name.module] = self._read_declarations(name.module)
        return self._declarations[name.module].get(name.name)

    def _read_declarations(self, module: str) -> dict[str, Declared]:
        for image, facts, _ in reversed(list(haskell_files(self.program))):
            if path := facts["sources"].get(module):
                lines = read_haskell(path) if image.is_newer_than(path) else None
                return read_constructors(lines, is_literate(path)) if lines else {}
        return {}
