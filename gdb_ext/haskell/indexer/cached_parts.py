"""Finds a part in the cache if it was built for an earlier binary, and otherwise builds it.

A part has a *note*, which is named after its plain inputs, with addresses relative to its start.
The note has the fingerprints of its debug data and code, and its questions about all the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from gdb_ext.haskell.indexer import fingerprints
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.code_symbols import Symbols
from gdb_ext.haskell.indexer.plan import PartPlan
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.summary import PartSummary
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.index import cache, reuse
from gdb_ext.index.fingerprint import Fingerprint


class Outcome(NamedTuple):
    name: str  # The part's, in the cache.
    summary: PartSummary
    unsaved: bytes = b""  # The part, if the cache would not take it.


class _Note(NamedTuple):
    name: str
    summary: PartSummary
    entries: list[Fingerprint]  # By unit.
    code: list[fingerprints.CodePrint]
    openings: tuple[list[tuple[int, int]], str]  # Some procedures, and their `_openings`.
    answers: reuse.Answers
    costly: reuse.CostlyAnswers


def up_to_date(binary: Binary, plan: PartPlan, may_reuse: bool = True) -> Outcome:
    symbols = binary.symbols.between(plan.start, plan.end)
    note_name = reuse.name_for("note", _inputs(binary, plan, symbols))
    if may_reuse and (known := reuse.recall(note_name)):
        note = _Note._make(known)
        if _matches(binary, plan, note) and cache.note_use(note.name):
            costly = reuse.checked(note.costly, binary.answer)
            if costly is not None:
                if costly != note.costly:
                    reuse.remember(note_name, note._replace(costly=costly)[:])
                return Outcome(note.name, note.summary)
    data, note = _build(binary, plan, symbols, note_name)
    if not cache.store(note.name, data):
        return Outcome(note.name, note.summary, data)
    reuse.remember(note_name, note[:])
    return Outcome(note.name, note.summary)


def _inputs(binary: Binary, plan: PartPlan, symbols: Symbols) -> tuple[Any, ...]:
    start, facts = plan.start, binary.facts
    runtime_after = binary.runtime.after or plan.section_end
    mapped = binary.mapped_between(start, plan.end)
    return (
        (
            binary.image.arch.name,
            facts["version"],
            facts["series"],
            facts["way"],
            facts["catch_words"],
        ),
        (len(plan.code), start % binary.alignment, plan.package, plan.following),
        min(max(runtime_after - start, -1), len(plan.code)),
        ([address - start for address in symbols.addresses], symbols.sizes, symbols.kinds),
        "\0".join(symbols.names),
        [(at - start, int(kind), end - start, name) for at, kind, end, name in plan.stretches],
        [(table - start, entry[:]) for table, entry in mapped.items()],
        [_unit_inputs(binary, plan, header) for header in plan.headers],
        [(record.digest, _relative(record.addresses, plan)) for record in plan.probed],
    )


def _unit_inputs(binary: Binary, plan: PartPlan, header: Header) -> tuple[Any, ...]:
    records: Iterable[ModuleRecord] = binary.records.of_file(header.file.name)
    placed = ((record.digest, _relative(record.addresses, plan)) for record in records)
    return (
        (header.file[:], header.package, header.module, header.is_library),
        (header.package, header.module) in binary.unoptimised,
        fingerprints.outline_of(binary, header.unit, plan.code),
        [(digest, offsets) for digest, offsets in placed if max(offsets, default=-1) >= 0],
    )


def _relative(addresses: Iterable[int], plan: PartPlan) -> list[int]:
    start, end = plan.start, plan.end
    return [address - start if start <= address <= end else -1 for address in addresses]


def _matches(binary: Binary, plan: PartPlan, note: _Note) -> bool:
    if not reuse.still_hold(note.answers, binary.answer):
        return False
    procedures, digest = note.openings
    return (
        all(fingerprints.code_matches(binary, plan.start, code) for code in note.code)
        and _openings(binary, plan, procedures) == digest
        and all(
            fingerprints.entries_match(binary, header.unit, entries)
            for header, entries in zip(plan.headers, note.entries, strict=True)
        )
    )


def _openings(binary: Binary, plan: PartPlan, procedures: list[tuple[int, int]]) -> str:
    """Return a digest of all that is read from the code of some symbols' procedures."""
    code, start, read = binary.code, plan.start, []
    for offset, size in procedures:
        entry = start + offset
        jump = code.jump_target(entry)
        stop = code.after_checks(entry, entry, entry + size)
        read.append((stop - entry, jump - start if jump in plan.code else -1))
    return reuse.digest(read)


def _build(binary: Binary, plan: PartPlan, symbols: Symbols, note_name: str) -> tuple[bytes, _Note]:
    from gdb_ext.haskell.indexer.part import PartIndexer

    inquiry = reuse.Inquiry(binary.answer)
    indexer = PartIndexer(binary, plan, symbols, inquiry)
    data, summary = indexer.build()
    entries = [
        fingerprints.of_entries(binary, header.unit, plan.code, references)
        for header, references in zip(plan.headers, indexer.unit_references, strict=True)
    ]
    code = [fingerprints.of_code(binary, *bounds, plan.start) for bounds in indexer.unit_code]
    # An installed library is known well enough by its symbols, and a unit has its fingerprint.
    procedures = [
        (entry - plan.start, size)
        for entry, size in indexer.symbols.changeable()
        if not any(first <= entry < end for first, end in indexer.unit_code)
    ]
    openings = procedures, _openings(binary, plan, procedures)
    # An index that is in use names its parts, so one with other contents must have another name.
    name = reuse.name_for("part", note_name, data)
    return data, _Note(name, summary, entries, code, openings, inquiry.answers, inquiry.costly)


def build_alone(binary: Binary, plan: PartPlan) -> bytes:
    """Return a part that is meant for this binary only, and so needs no note."""
    from gdb_ext.haskell.indexer.part import PartIndexer

    symbols = binary.symbols.between(plan.start, plan.end)
    return PartIndexer(binary, plan, symbols, reuse.Inquiry(binary.answer)).build()[0]
