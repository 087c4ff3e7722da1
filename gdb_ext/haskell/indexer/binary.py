"""What all the parts of one binary share, and the answers to their questions about it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from gdb_ext.haskell.backend import backend_for, code_of
from gdb_ext.haskell.indexer.build_facts import describe_build, map_of, unoptimised_modules
from gdb_ext.haskell.indexer.code_symbols import CodeSymbols
from gdb_ext.haskell.indexer.other_code import OtherCode
from gdb_ext.haskell.indexer.records import Records
from gdb_ext.haskell.indexer.source_files import SourceFiles
from gdb_ext.haskell.indexer.unit_headers import haskell_units, read_headers
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.haskell.rts.info_table_map import Provenance, modules_by_file
from gdb_ext.haskell.rts.info_tables import extra_fields_end
from gdb_ext.haskell.rts.layout import (
    ARG_GENERAL,
    ARG_LARGE,
    CONSTRUCTORS,
    FUNCTIONS,
    WORD,
    layout_of,
)
from gdb_ext.index.builder import FactsBuilder
from gdb_ext.index.reuse import Question
from gdb_ext.model.image import Image


class Binary:
    def __init__(self, image: Image, out: FactsBuilder) -> None:
        self.image = image
        self.debug = image.debug
        self.code = code_of(image.elf)
        self.alignment = backend_for(image.arch).code_alignment
        self.facts, self.runtime = describe_build(image.elf, image.debug)
        # A large program has tens of megabytes in these, which are seldom needed again.
        image.elf.forget_data(*(section.name for section in image.elf.constant_sections()))
        self.mapped = map_of(image, self.facts)
        image.elf.forget_data(".data")
        self.layout = layout_of(self.facts)
        self.symbols = CodeSymbols(image.symbols)
        self.other_code = OtherCode(image, self.facts, self.runtime, out.warn)
        self.facts["has_info_table_map"] = not all(
            entry.is_runtimes for entry in self.mapped.values()
        )
        self.records = Records(image.debug, out.warn)
        units = haskell_units(image.debug, out.warn)
        self.headers = read_headers(image.debug, units, self.symbols, self.alignment)
        self.sources = SourceFiles(image, out.files, self.headers, self.records, self.mapped)
        self.answer = cache(self._answer)

    def _answer(self, question: Question) -> Any:
        kind, *arguments = question
        answers: dict[str, Callable[..., object]] = {
            "class": lambda name: name in self.classes,
            "dictionary": self._has_dictionary,
            "mapped module": lambda file: self._mapped_modules.get(file),
            "file": self.sources.describe_named,
            "source": self.sources.describe_candidate,
            "record": self.sources.record_digest,
            "callee module": self.sources.describe_module,
            "callees": lambda *named: self.sources.describe_callees(*named, classes=self.classes),
        }
        return answers[kind](*arguments)

    @cached_property
    def classes(self) -> frozenset[str]:
        return demangle.classes_in(self.symbols.strings)

    @cached_property
    def unoptimised(self) -> set[tuple[str, str]]:
        return unoptimised_modules(self.debug)

    @cached_property
    def _dictionaries(self) -> dict[str, list[str]]:
        return demangle.dictionaries_in(self.symbols.strings)

    def _has_dictionary(self, module_prefix: str, name: str) -> bool:
        return z_encode(name) in self._dictionaries.get(module_prefix, ())

    @cached_property
    def _mapped_modules(self) -> dict[str, str]:
        return modules_by_file(self.mapped)

    @cached_property
    def _mapped_tables(self) -> list[int]:
        return sorted(self.mapped)

    def table_start(self, entry: int) -> int:
        """Return where the info table before a procedure starts: see rts/storage/InfoTables.h."""
        end, kind = extra_fields_end(entry, self.layout.header), self.code.closure_type(entry)
        if kind in CONSTRUCTORS:
            return end - WORD
        if kind not in FUNCTIONS:
            return end
        is_general = self.code.number(end - WORD, 4) in (ARG_GENERAL, ARG_LARGE)
        return end - WORD * (3 if is_general else 1)

    def mapped_between(self, start: int, end: int) -> dict[int, Provenance]:
        """Return the entries of the info table map for a range of code, in order."""
        tables = self._mapped_tables
        inside = tables[bisect_left(tables, start) : bisect_left(tables, end)]
        return {table: self.mapped[table] for table in inside}
