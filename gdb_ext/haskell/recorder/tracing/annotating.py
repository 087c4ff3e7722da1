"""Adds a `.debug_fun` record to one module's assembly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.debug_fun import (
    Captures,
    LocationRow,
    Places,
    RecordedCall,
    RowKind,
    Summary,
    VariableLocation,
)
from gdb_ext.haskell.recorder.facts import UsedVariable, source_path
from gdb_ext.haskell.recorder.readers import assembly, cmm
from gdb_ext.haskell.recorder.readers.cmm import CmmOperand
from gdb_ext.haskell.recorder.record_text import record_section
from gdb_ext.haskell.recorder.tracing.closures import Closures, closure_key
from gdb_ext.haskell.recorder.tracing.cmm_facts import CmmFacts
from gdb_ext.haskell.recorder.tracing.desugared import Desugared, Skipping
from gdb_ext.haskell.recorder.tracing.flow import VariableFlow
from gdb_ext.haskell.recorder.tracing.locations import Locator, caller_at
from gdb_ext.haskell.recorder.tracing.naming import Names, Naming
from gdb_ext.haskell.rts.layout import TAG_MASK


class Dumps(NamedTuple):
    """The text of one module's dumps. Each field is named after GHC's `-ddump-` flag."""

    ds_preopt: str
    simpl: str
    prep: str
    cmm_from_stg: str


class _Procedure(NamedTuple):
    section: int
    blocks: dict[str, assembly.AssemblyBlock]
    facts: CmmFacts


def annotate(
    text: str, summary: Summary, variables: list[UsedVariable], dumps: Dumps
) -> tuple[str, list[str]]:
    """Return the assembly with labels and a section added, and why any binding was left out.

    The assembly's code is unchanged.
    """
    annotator = _Annotator(text, variables, dumps)
    records = [
        variable.record._replace(file=source_path(variable.record.file)) for variable in variables
    ]
    places = Places(records, annotator.rows, annotator.captures)
    record = debug_fun.encode(summary._replace(calls=annotator.calls), places)
    return annotator.labelled_text() + _section(*record), annotator.skipping.reasons


def describe(text: str, summary: Summary) -> str:
    """Return the assembly, with a record that has no variables."""
    return text + _section(*debug_fun.encode(summary, Places([], [], [])))


def _section(header: bytes, labels: list[int], packed: bytes) -> str:
    return record_section(header, (f".Lfun{label}" for label in labels), packed)


class _Annotator:
    """Finds a module's rows, captures and calls. Their addresses are the numbers of our labels."""

    def __init__(self, text: str, variables: list[UsedVariable], dumps: Dumps) -> None:
        self.skipping = Skipping()
        self.rows: list[LocationRow] = []
        self.captures: list[Captures] = []
        self.calls: list[RecordedCall] = []
        self._sections = text.split(assembly.SECTION_START)
        self._tables = assembly.jump_tables(text)
        self._labels: dict[int, dict[int, int]] = {}  # By section and line.
        self._label_count = 0
        sections = {assembly.entry_label(section): n for n, section in enumerate(self._sections)}
        desugared = Desugared(variables)
        desugared.read(dumps.ds_preopt, self.skipping)
        self._naming = Naming(desugared, cmm.locals_in(dumps.cmm_from_stg))
        self._naming.read(dumps.simpl, dumps.prep, self.skipping)
        self._closures = Closures(self._naming.prepared)
        self._procedures: dict[str, _Procedure] = {}
        for name, entry, cmm_text in cmm.procedure_texts(dumps.cmm_from_stg):
            key = closure_key(name)
            if entry in sections and self._is_wanted(key, cmm_text):
                with self.skipping(name):
                    blocks = assembly.parse(self._sections[sections[entry]].split("\n"))
                    facts = CmmFacts(cmm.parse(name, cmm_text), blocks, self._naming.fields)
                    self._procedures[key] = _Procedure(sections[entry], blocks, facts)
                    self._add_calls(self._procedures[key], cmm_text)
        self._add_captures()
        for key, procedure in self._procedures.items():
            self._add_rows(key, procedure)

    def _is_wanted(self, key: str, text: str) -> bool:
        """Generated code, such as that of derived instances, is not worth following."""
        if key in self._closures.continuations or self._closures.waiting_for(key):
            return True
        return "src<" in text or not self._naming.names.keys().isdisjoint(cmm.locals_in(text))

    def _label(self, section: int, line: int) -> int:
        labels = self._labels.setdefault(section, {})
        if line not in labels:
            labels[line], self._label_count = self._label_count, self._label_count + 1
        return labels[line]

    def _start_of(self, procedure: _Procedure, label: str) -> int | None:
        block = procedure.blocks.get(label)
        while block and not block.instructions:
            block = procedure.blocks.get(block.falls_into)
        return self._label(procedure.section, block.instructions[0].line) if block else None

    def labelled_text(self) -> str:
        """Return the assembly, with a label at each address that the record refers to."""
        for number, labels in self._labels.items():
            lines = self._sections[number].split("\n")
            for line, label in labels.items():
                lines[line] = f".Lfun{label}:\n{lines[line]}"
            self._sections[number] = "\n".join(lines)
        return assembly.SECTION_START.join(self._sections)

    def _add_calls(self, procedure: _Procedure, text: str) -> None:
        calls = {label: (file, line, column) for label, file, line, column in cmm.calls_in(text)}
        for label, (file, line, column) in calls.items():
            if (start := self._start_of(procedure, label)) is not None:
                self.calls.append(RecordedCall(start, source_path(file), line, column))

    def _add_captures(self) -> None:
        numbers = {key: number for number, key in enumerate(self._procedures)}
        for key, procedure in self._procedures.items():
            start = self._start_of(procedure, procedure.facts.entry)
            assert start is not None
            waiting = (
                numbers[closure]
                for closure in self._closures.waiting_for(key)
                if closure in numbers
            )
            self.captures.append(
                Captures(
                    start,
                    tuple(self._captured(procedure.facts)),
                    tuple(waiting),
                    key in self._closures.continuations,
                    (self._naming.defined[key],) if key in self._naming.defined else (),
                )
            )

    def _captured(self, facts: CmmFacts) -> Iterator[VariableLocation]:
        for local, offset in facts.captured.items():
            stored = facts.procedure.representations[local]
            for variable, is_inferred in self._naming.names.get(local, {}).items():
                yield VariableLocation(
                    variable, stored, is_inferred, "", offset + facts.procedure.tag
                )

    def _add_rows(self, key: str, procedure: _Procedure) -> None:
        section, blocks, facts = procedure
        locator, rows = Locator(facts, self._names_in(key, facts)), list[LocationRow]()
        moments = VariableFlow(facts, blocks, self._tables).moments()
        last = None
        for moment in sorted(moments, key=attrgetter("line")):
            contents = locator.locations(moment), caller_at(moment)
            if moment.is_waiting:
                rows.append(
                    LocationRow(self._label(section, moment.line), RowKind.RETURN, *contents)
                )
            elif contents != last:
                rows.append(
                    LocationRow(self._label(section, moment.line), RowKind.RUNNING, *contents)
                )
                last = contents
        self.rows += rows

    def _names_in(self, key: str, facts: CmmFacts) -> dict[str, Names]:
        """Return the names of a procedure's locals. Cmm gives a new object a local of its own."""
        names = self._naming.names
        by_local = {
            local: names[local] for local in facts.procedure.representations if local in names
        }
        constructed = self._closures.constructed.get(key, [])
        times = Counter(constructor for constructor, _ in constructed)
        only = {
            constructor: binder for constructor, binder in constructed if times[constructor] == 1
        }
        blocks = facts.procedure.blocks.values()
        times = Counter(value for block in blocks for value in block.stores.values())
        for block in blocks:
            for assignment in block.assignments:
                if assignment.source is not CmmOperand.HEAP:
                    continue
                start = assignment.number & ~TAG_MASK
                table = block.stores.get(start, "")
                if not table.endswith("_con_info"):
                    binder = closure_key(table.removesuffix("_info"))
                elif times[table] == 1:
                    binder = only.get(bare(table.removesuffix("_con_info")), "")
                else:
                    binder = ""
                if binder in names:
                    by_local[assignment.local] = names[binder]
                # A value that is stored in a closure has the name that the closure's code gives it.
                if made := self._procedures.get(binder):
                    for local, offset in made.facts.captured.items():
                        stored = block.stores.get(assignment.number + offset, "")
                        if local in names and stored in facts.definitions:
                            by_local.setdefault(stored, names[local])
        return by_local
