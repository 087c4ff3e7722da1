"""Builds the index of a binary that GHC made."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.binary import dwarf
from gdb_ext.binary.cfi import CallFrames, debug_frame_offsets
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.errors import DECODING_ERRORS, BadDataError
from gdb_ext.binary.index import IndexBuilder, Origin, Routine, SourceFile
from gdb_ext.binary.lines import FILE_SHIFT, Position, read_line_table
from gdb_ext.binary.sources import read_source
from gdb_ext.binary.text import printable
from gdb_ext.haskell import names
from gdb_ext.haskell.build import describe_build
from gdb_ext.haskell.code import Code
from gdb_ext.haskell.flow import Block, Member, Unit
from gdb_ext.haskell.labels import UNREADABLE_FRAMES
from gdb_ext.haskell.naming import Namer, outline_fits
from gdb_ext.haskell.outline import Outline
from gdb_ext.haskell.procedures import LANGUAGE_HASKELL, Procedure, Shapes, shapes_at
from gdb_ext.haskell.stgrun import STG_RETURN
from gdb_ext.haskell.stops import StopFinder
from gdb_ext.haskell.symbols import Extent, SymbolReader


class _Header(NamedTuple):
    unit: dwarf.Unit
    shapes: Shapes
    procedures: list[Procedure]
    file: SourceFile
    package: str
    module: str


class _Links(NamedTuple):
    """What the stack walker needs of a procedure, beyond its routine."""

    entry_at: int = 0  # Its offset and end in .debug_info.
    entry_end: int = 0
    abbreviations_at: int = 0
    parent: int = 0  # The entry of the procedure that allocates it.
    action: int = 0  # That of the statement which it continues, if it is the rest of a do block.


def build_index(elf: Elf, debug: Elf, progress: Callable[[float], None]) -> bytes:
    return _Indexer(elf, debug).build(progress)


class _Indexer:
    def __init__(self, elf: Elf, debug: Elf) -> None:
        self._elf = elf
        self._debug = debug
        self._code = Code(elf)
        self._out = IndexBuilder()
        self._symbols = SymbolReader(elf, debug if debug.has(".symtab") else elf, self._code)
        self._extents: list[Extent] = []
        self._links: dict[int, _Links] = {}
        self._modules: dict[int, str] = {}
        self._files_by_name: dict[str, list[SourceFile]] = defaultdict(list)
        self._outlines: dict[int, Outline] = {}
        self._targets: dict[str, list[int]] = defaultdict(list)
        self._aliases: dict[str, set[str]] = defaultdict(set)

    def build(self, progress: Callable[[float], None]) -> bytes:
        out = self._out
        out.facts.update(describe_build(self._elf, self._debug), units=0, notes=False, blocks=False)
        headers = list(self._headers())
        for header in headers:
            self._modules[out.file_number(header.file)] = header.module
            self._files_by_name[header.file.name].append(header.file)
        # A module's code may be inlined in another, which then needs its outline.
        units = []
        for number, header in enumerate(headers):
            progress(number / len(headers) / 2)
            try:
                units.append((header, self._read_unit(header)))
            except DECODING_ERRORS:
                out.warn(f"the debug data of {printable(header.file.name)} is damaged")
        for number, (header, unit) in enumerate(units):
            progress(0.5 + number / len(units) / 2)
            self._add_unit(header, unit)
        routines = self._symbols.complete(self._extents, self._foreign_code())
        self._symbols.merge_splits(routines)
        self._add_targets(routines)
        self._add_links(routines)
        return out.finish(routines)

    def _headers(self) -> Iterator[_Header]:
        try:
            data = self._debug.data(".debug_info")
        except BadDataError as error:
            self._out.warn(str(error))
            return
        for unit in dwarf.read_units(self._debug, self._out.warn):
            if unit.number(dwarf.AT_LANGUAGE) != LANGUAGE_HASKELL:
                continue
            name = os.path.normpath(unit.text(dwarf.AT_NAME))
            file = SourceFile(name, os.path.normpath(unit.text(dwarf.AT_COMP_DIR)))
            try:
                shapes = shapes_at(self._debug, unit.abbreviations_at)
                procedures = shapes.procedures(data, unit)
            except DECODING_ERRORS:
                self._out.warn(f"the debug data of {printable(name)} is damaged")
                continue
            symbols = (names.parse_symbol(procedure.symbol) for procedure in reversed(procedures))
            own = next((s for s in symbols if s and not s.module.startswith(":")), None)
            package, module = own[:2] if own else ("", os.path.basename(name).partition(".")[0])
            yield _Header(unit, shapes, procedures, file, package, module)

    def _read_unit(self, header: _Header) -> Unit:
        numbers: dict[str, int] = {}

        def file_number(name: str) -> int:
            if name not in numbers:
                numbers[name] = self._out.file_number(self._locate(name, header.file))
            return numbers[name]

        table = read_line_table(self._debug, header.unit.number(dwarf.AT_STMT_LIST) or 0)
        data = self._debug.data(".debug_info")
        unit = Unit(data, header.shapes, header.procedures, table, file_number, self._code)
        facts = self._out.facts
        facts["units"] += 1
        facts["notes"] = facts["notes"] or bool(
            header.shapes.note_lines(data, header.unit.children_at, header.unit.end)
        )
        facts["blocks"] = facts["blocks"] or any(
            p.end_at > p.children_at + 2 for p in header.procedures
        )
        self._read_outline(header.file, unit)
        return unit

    def _locate(self, name: str, host: SourceFile) -> SourceFile:
        """Code inlined from another package is named relative to that package's directory."""
        file = SourceFile(os.path.normpath(name), host.directory)
        known = self._files_by_name.get(file.name, ())
        return known[0] if known and file not in known else file

    def _read_outline(self, file: SourceFile, unit: Unit) -> None:
        number = self._out.file_number(file)
        beside = os.path.join(os.path.dirname(self._elf.path), file.name)
        for path in dict.fromkeys((file.path, os.path.abspath(beside))):
            if lines := read_source(path):
                outline = Outline(lines, literate=path.endswith(".lhs"))
                is_newer = os.stat(path).st_mtime_ns > self._elf.stat.st_mtime_ns
                if outline_fits(outline, unit, number, is_newer):
                    self._outlines[number] = outline
                    return
            self._out.depend_on_change_of(path)
        self._out.facts.setdefault("without_source", []).append(printable(file.path))

    def _add_unit(self, header: _Header, unit: Unit) -> None:
        namer = Namer(header.module, self._modules, self._outlines, self._symbols.classes)
        namer.name_blocks(unit)
        finder = StopFinder(unit, namer.heads)
        self._out.stops += finder.stops
        for name, addresses in finder.targets.items():
            self._targets[name] += addresses
            self._aliases[name] |= namer.aliases.get(name, set())
        group = self._out.file_number(header.file)
        allocations: dict[Member, list[tuple[int, Block]]] = defaultdict(list)
        for host, address, thunk in finder.allocations:
            allocations[host.owner].append((address, thunk))
        siblings: dict[int, Member] = {}
        for member in reversed(unit.members):
            procedure, entry = member.procedure, member.blocks[0]
            routine = Routine(
                member.entry - 1, member.entry, member.end, Origin.SOURCE, procedure.symbol, group
            )
            # A wrapper has no position of its own, and stands for the head of its function.
            shown = entry.position or (member.is_function and namer.heads.get(entry.name)) or 0
            routine.spots = [(routine.start, entry.name, shown, 0)]
            if len(member.blocks) > 1 or member in allocations:
                self._add_spots(routine, member, namer, allocations.get(member, []))
            self._extents.append(
                Extent(routine.start, routine.end, routine, header.package, header.module)
            )
            self._links[member.entry] = _Links(
                procedure.offset,
                procedure.end_at,
                header.unit.abbreviations_at,
                entry.parent.owner.entry if entry.parent else 0,
                _action(entry, siblings.get(procedure.parent_at), namer.heads),
            )
            siblings[procedure.parent_at] = member

    def _add_spots(
        self, routine: Routine, member: Member, namer: Namer, allocations: list[tuple[int, Block]]
    ) -> None:
        entry, *blocks = member.blocks
        spots = []
        for block in blocks:
            caller = namer.caller_of(block) if block.name != entry.name else None
            spots.append((block.low, block.name, block.position, caller.high if caller else 0))
        spots += [(address, thunk.name, thunk.position, 0) for address, thunk in allocations]
        spots.sort()
        spots.insert(0, routine.spots[0])
        # A caller is looked up just before its return address: give that byte to the call.
        calls = []
        for block in blocks:
            if block.low % 8 == 0 and (
                push := self._code.store_of(block.low, member.entry, member.end)
            ):
                call = max(spot for spot in spots if spot[0] <= push)
                calls.append((block.low - 1, *call[1:]))
        for spot in sorted(spots[1:] + calls):
            if spot[1:] != routine.spots[-1][1:]:
                routine.spots.append(spot)

    def _foreign_code(self) -> list[tuple[int, int]]:
        try:
            return list(CallFrames(self._elf).ranges())
        except DECODING_ERRORS:
            self._out.warn(".eh_frame is damaged")
            return []

    def _add_targets(self, routines: list[Routine]) -> None:
        targets = self._targets
        named = {*targets, *(alias for each in self._aliases.values() for alias in each)}
        for routine, name in self._symbols.targets(routines):
            if name not in named:
                address = self._code.after_checks(routine.entry, routine.entry, routine.end)
                targets[name].append(address)
                if routine.origin >= Origin.PROGRAM and (
                    symbol := names.parse_symbol(routine.symbol)
                ):
                    binding = name.removeprefix(names.qualified(symbol.module, ""))
                    self._aliases[name].add(names.bare_name(binding))
        # A short name must not take over a C function's, nor a top-level binding's.
        taken = self._symbols.other_names | targets.keys() | {"main"}
        for name, addresses in targets.items():
            if not name.startswith(("<", ":")):
                for alias in (name, *(self._aliases.get(name, set()) - taken)):
                    self._out.targets += [(address, alias) for address in addresses]

    def _add_links(self, routines: list[Routine]) -> None:
        stg_run = self._out.facts["stg_run"]
        if stg_run:
            # The stand-in for frames that cannot be read takes the last byte before StgReturn.
            start = stg_run + STG_RETURN - 1
            stand_in = Routine(start, start, start + 1, Origin.RUNTIME)
            stand_in.spots.append((start, UNREADABLE_FRAMES, 0, 0))
            routines.append(stand_in)
            routines.sort(key=lambda routine: routine.start)
        nothing = _Links()
        links = [self._links.get(routine.entry, nothing) for routine in routines]
        for field, name in enumerate(_Links._fields):
            self._out.add_numbers(name, [link[field] for link in links])
        try:
            rows = debug_frame_offsets(self._debug)
        except BadDataError:
            rows = {}
        self._out.add_numbers(
            "unwind_rows_at", [rows.get(r.start, rows.get(r.entry, 0)) for r in routines]
        )


def _action(entry: Block, sibling: Member | None, heads: dict[str, Position]) -> int:
    """In `action >>= rest`, GHC writes the closure for `action` straight after that for `rest`."""
    if sibling is None or entry.parent is None:
        return 0
    action = sibling.blocks[0]
    is_let = action.name != entry.name and action.name.startswith(entry.parent.name + ".")
    is_inherited = action.position == entry.parent.position and action.position != entry.position
    same_file = action.position >> FILE_SHIFT == entry.position >> FILE_SHIFT
    is_later = same_file and entry.parent.position != entry.position < action.position
    if is_let or is_inherited or is_later or action.position in (0, heads.get(action.name)):
        return 0
    return sibling.entry
