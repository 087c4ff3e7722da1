"""Builds the index of a binary that GHC made, by joining its parts."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.haskell.index_schema import UnitPlace
from gdb_ext.haskell.indexer import cached_parts, targets
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.cached_parts import Outcome
from gdb_ext.haskell.indexer.other_code import Kind
from gdb_ext.haskell.indexer.plan import PartPlan, plan_parts
from gdb_ext.haskell.indexer.records import ModuleRecord, without_lines
from gdb_ext.haskell.indexer.summary import ModuleSummary
from gdb_ext.haskell.indexer.unit_headers import Header, is_probed_library
from gdb_ext.haskell.rts.marks import MARK_SYMBOL
from gdb_ext.index import cache
from gdb_ext.index.builder import FactsBuilder
from gdb_ext.index.schema import WORTH_SHARING, IndexFacts, PartEntry
from gdb_ext.model.image import Image
from gdb_ext.parallel import map_forked
from gdb_ext.text import printable


class HaskellIndexer:
    """See `Indexer` in index/builder.py."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._out = FactsBuilder()
        self._binary = Binary(image, self._out)
        self._facts = self._binary.facts
        self._plans = plan_parts(self._binary)
        self._unsaved: dict[str, bytes] = {}
        self._out.symbols = self._binary.other_code.noted
        stretches = self._binary.other_code.stretches
        self._out.recognised = [
            stretch.name for stretch in stretches if stretch.kind is Kind.RECOGNISED_C
        ]

    def whole(self, progress: Callable[[float], None]) -> IndexFacts:
        plans, binary = self._plans, self._binary
        # The large modules go first, so that the processes finish together.
        jobs = sorted(range(len(plans)), key=lambda number: -len(plans[number].code))
        size = sum(len(plan.code) for plan in plans)
        done = map_forked(
            lambda job: cached_parts.up_to_date(binary, plans[jobs[job]])[:],
            len(jobs),
            progress,
            is_worth_sharing=size > WORTH_SHARING,
        )
        outcomes = [Outcome._make(fields) for _, fields in sorted(zip(jobs, done, strict=True))]
        self._unsaved = {name: data for name, _, data in outcomes if data}
        self._add_modules(outcomes)
        claims = [targets.Claims._make(outcome.summary["claims"]) for outcome in outcomes]
        verdict = targets.settle(claims, binary.symbols.all_names())
        never_run, entries = binary.other_code.never_run, []
        for plan, (name, summary, _), dropped in zip(plans, outcomes, verdict.dropped, strict=True):
            self._out.type_names.update(summary["type_names"])
            self._out.has_source |= summary["has_source"]
            # A function with no start is given one that never runs, so that `break` can say why.
            added = [(never_run, lost) for lost in verdict.lost] if never_run in plan.code else []
            entry = _entry(plan, name, summary["has_lines"], summary["has_own_code"])
            entry = entry._replace(stop_count=summary["stop_count"])
            entries.append(entry._replace(dropped_targets=dropped, added_targets=added))
        return self._out.finish((entry for entry in entries if entry.end), self._facts)

    def outline(self, for_addresses: bool) -> IndexFacts | None:
        binary = self._binary
        if not for_addresses and (binary.headers or binary.records.all):
            return None
        entries = []
        for number, plan in enumerate(self._plans):
            if plan.code:
                # What is made of a module depends on its source too, which its note will check.
                name = "" if plan.has_modules else f"{self._image.cache_key}-{number}.part"
                has_lines = plan.has_modules or bool(binary.mapped_between(plan.start, plan.end))
                is_own = has_lines or binary.symbols.may_have_own_code(plan.start, plan.end)
                entries.append(_entry(plan, name, has_lines, is_own))
        return self._out.finish(entries, self._facts, is_whole=False)

    def part(self, number: int, name: str) -> bytes:
        binary, plan = self._binary, self._plans[number]
        if name in self._unsaved:
            return self._unsaved[name]
        if not plan.has_modules:
            data = cached_parts.build_alone(binary, plan)
            cache.store(name, data)
            return data
        outcome = cached_parts.up_to_date(binary, plan)
        if not (stored := outcome.unsaved or cache.load(outcome.name)):
            outcome = cached_parts.up_to_date(binary, plan, may_reuse=False)
            stored = outcome.unsaved or cache.load(outcome.name)
        for header, unit in zip(plan.headers, outcome.summary["units"], strict=True):
            self._warn_if_damaged(header, unit)
        return bytes(stored) if stored else cached_parts.build_alone(binary, plan)

    def _add_modules(self, outcomes: list[Outcome]) -> None:
        """Add the facts about each module, in the order of the debug data."""
        binary = self._binary
        units: dict[int, ModuleSummary | str] = {}
        probed: dict[ModuleRecord, ModuleSummary | str] = {}
        for plan, (_, summary, _) in zip(self._plans, outcomes, strict=True):
            offsets = (header.unit.offset for header in plan.headers)
            units.update(zip(offsets, summary["units"], strict=True))
            probed.update(zip(plan.probed, summary["probed"], strict=True))
        files: dict[str, int] = {}  # By the digest of a record.
        for header in binary.headers:
            unit = units[header.unit.offset]
            self._warn_if_damaged(header, unit)
            if not isinstance(unit, str):
                files[unit["record"]] = self._out.files[header.file]
                self._add_unit(header, unit)
        for record in binary.records.probed:
            if isinstance(module := probed[record], str):
                self._out.warn(without_lines(record, module))
            else:
                files[record.digest] = self._out.files[record.files[0]]
                self._add_probed(record, module)
        facts = self._facts
        facts["probed"].sort()
        facts["has_probe_runtime"] = bool(facts["probed"] and self._image.symbol(MARK_SYMBOL))
        for record in binary.records.all:
            module, file = record.label.module, files.get(record.digest, -1)
            facts["records"].append((module, record.offset, len(record.data), file))
            facts["type_digests"].setdefault(module, []).append(record.label.types)

    def _warn_if_damaged(self, header: Header, unit: ModuleSummary | str) -> None:
        if isinstance(unit, str):
            self._out.warn(f"the debug data of {printable(header.file.name)} is damaged: {unit}")

    def _add_module(self, name: str, module: ModuleSummary) -> None:
        self._facts["units"] += 1
        self._facts["has_notes"] |= module["has_notes"]
        self._facts["has_blocks"] |= module["has_blocks"]
        for path in module["doubtful"]:
            self._out.depend_on_change_of(path)
        if module["source"]:
            self._facts["sources"][name] = module["source"]
            self._out.used_sources.append(module["source"])

    def _add_unit(self, header: Header, unit: ModuleSummary) -> None:
        self._add_module(header.module, unit)
        if unit["lacks_source"] and not header.is_library:
            self._out.missing_files.append(header.file)
            self._facts["lacks_own_source"] |= not header.package

    def _add_probed(self, record: ModuleRecord, module: ModuleSummary) -> None:
        label, file = record.label, record.files[0]
        self._add_module(label.module, module)
        if module["lacks_source"] and not is_probed_library(label.unit, label.directory):
            self._out.missing_files.append(file)
            self._facts["lacks_own_source"] = True
        start = record.addresses[0] if module["stubs_size"] else 0
        stubs = start, start + module["stubs_size"]
        self._facts["probed"].append(
            (self._out.files[file], record.offset, len(record.data), *stubs)
        )


def _entry(plan: PartPlan, name: str, has_lines: bool, may_be_own: bool) -> PartEntry:
    units = [UnitPlace(header.unit.offset, header.unit.abbreviations_at) for header in plan.headers]
    has_c = bool(plan.stretches) or None in (plan.package, plan.following)
    return PartEntry(plan.start, plan.end, name, has_lines, may_be_own, 0, has_c, language=units)
