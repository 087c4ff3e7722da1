"""Tells the symbol file which source variables each range of code has, and where they are."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import islice, pairwise

from gdb_ext.binary import dwarf_expressions as dwarf
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import ProbedModule, facts_of
from gdb_ext.haskell.readers.debug_fun import POINTER, TypeDeclaration, VariableLocation
from gdb_ext.haskell.readers.recorded_modules import ModulePlaces, RecordedModules
from gdb_ext.haskell.rts.layout import THUNKS, WORD, layout_of
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.haskell.variables.contents import MAX_VARIABLES, REQUEST
from gdb_ext.haskell.variables.gdb_types import CLOSURE_TYPE, Described, GdbTypes
from gdb_ext.haskell.variables.probed import ProbedVariables
from gdb_ext.haskell.variables.scopes import Scopes
from gdb_ext.index.named_variables import DeclaredVariable, NamedVariables
from gdb_ext.index.part import IndexPart
from gdb_ext.index.reuse import Inquiry, Question
from gdb_ext.index.schema import IndexedVariable
from gdb_ext.index.symbol_schema import PartNamer
from gdb_ext.model.image import Image
from gdb_ext.model.variables import (
    FINGERPRINT_BITS,
    FINGERPRINT_FACTOR,
    FINGERPRINT_MASK,
    FINGERPRINT_SHIFT,
)

_Extent = tuple[int, int]


class Describer:
    """See `VariableNamer` in index/symbol_schema.py."""

    def __init__(self, image: Image) -> None:
        assert image.index is not None
        self.facts = facts_of(image.index)
        self.arch = image.arch
        self.layout = layout_of(self.facts)
        self.modules = RecordedModules(image)
        self.declarations = cache(self.modules.declarations)

    def answer(self, question: Question) -> list[str] | None:
        """A part depends on the types that other modules declare."""
        (module,) = question
        return self.facts["type_digests"].get(module)

    def of_part(self, part: IndexPart, inquiry: Inquiry) -> PartNamer:
        return _PartDescriber(self, part, inquiry).describe


class _PartDescriber:
    def __init__(self, whole: Describer, part: IndexPart, inquiry: Inquiry) -> None:
        self.part = part
        self.arch = whole.arch
        self.layout = whole.layout
        self.modules = whole.modules
        self.types = RecordedTypes([self])
        self.variable_lists = part.variable_lists()
        self.scopes_of = cache(lambda places: Scopes(places.variables))
        self._whole = whole
        self._inquiry = inquiry
        self._probed: dict[int, list[ProbedModule]] = {}
        for module in whole.facts["probed"]:
            self._probed.setdefault(module[0], []).append(module)

    def declarations(self, module: str) -> list[list[TypeDeclaration]]:
        return self._whole.declarations(module) if self._inquiry.ask(module) else []

    def describe(self, routines: range, unit: NamedVariables) -> None:
        """Add the variables of one unit's routines to `unit`."""
        group = self.part.groups[routines.start]
        if group in self._probed:
            self._describe_probed(routines, unit, group)
            return
        describer = _UnitDescriber(self, unit, routines)
        if places := self.modules.places(group):
            describer.add_recorded(places)
        else:
            describer.add_parameters()
        describer.add_unlisted()

    def _describe_probed(self, routines: range, unit: NamedVariables, group: int) -> None:
        """Only stubs have variables, and those of a module are one routine."""
        extent = range(self.part.starts[routines.start], self.part.ends[routines[-1]])
        sp = self.arch.dwarf_registers.index(backend_for(self.arch).registers.sp)
        for module in self._probed[group]:
            if module[3] in extent:
                types = GdbTypes(unit, self.types, self.layout)
                variables = ProbedVariables(self.modules.site_table(module), unit, types, sp)
                variables.add(self.part, module[3])


class _UnitDescriber:
    def __init__(self, whole: _PartDescriber, unit: NamedVariables, routines: range) -> None:
        self._describer = whole
        self._part = part = whole.part
        self._arch = whole.arch
        self._stg = backend_for(whole.arch).registers
        self._unit = unit
        self._routines = routines
        self._types = GdbTypes(unit, whole.types, whole.layout)
        self._unlisted: dict[str, list[tuple[_Extent, IndexedVariable]]] = defaultdict(list)
        self._declarations: dict[
            tuple[int, VariableLocation | None], tuple[DeclaredVariable, bytes]
        ] = {}
        self._extent = part.starts[routines.start], part.ends[routines[-1]]
        # The variables that are named by position, at each address. No scope is over two bytes.
        self._positional = {
            address: whole.variable_lists[part.scope_variables[scope]]
            for scope in _between(part.scope_starts, *self._extent)
            for address in range(part.scope_starts[scope], part.scope_ends[scope])
        }

    def _name_at(self, address: int) -> str:
        return self._part.line_range_name(self._part.line_range_at(address))

    def _by_position(self, variable: IndexedVariable) -> DeclaredVariable:
        return DeclaredVariable(variable.name, self._unit.word_types[variable.type_name])

    def add_parameters(self) -> None:
        """Add the parameters that the source alone has named, at each function's entry."""
        for address, variables in self._positional.items():
            if not any(variable.source_name for variable in variables):
                continue
            extent, locations = (address, address + 1), {}
            for variable in variables:
                if variable.source_name:
                    described = self._types.boxed((variable.source_type,), False)
                    location = self._types.location(variable.word() + self._unit.stamp, described)
                    locations[DeclaredVariable(variable.source_name, described.type)] = location
                    self._unlisted[variable.name].append((extent, variable))
                else:
                    locations[self._by_position(variable)] = self._unit.location_of(variable)
            self._unit.add(extent, self._name_at(address), [tuple(locations)], locations)

    def add_recorded(self, places: ModulePlaces) -> None:
        """Add what `fun-ghc` recorded, cut wherever a scope or a location changes."""
        part, scopes = self._part, self._describer.scopes_of(places)
        line_ranges = _between(part.line_range_addresses, *self._extent)
        # A function that other code was inlined into has a frame there, but no registers.
        callers = (part.line_range_callers[line_range] for line_range in line_ranges)
        synthetic_pcs = {caller - 1 for caller in callers if caller}
        rows = _between(places.row_addresses, *self._extent)
        single_bytes = (*synthetic_pcs, *self._positional, *self._unit.break_stops)
        cuts = {
            *part.line_range_addresses[line_ranges.start : line_ranges.stop],
            *places.row_addresses[rows.start : rows.stop],
            *(address + size for address in single_bytes for size in (0, 1)),
            *part.entries[self._routines.start : self._routines.stop],
            self._extent[1],
        }

        @cache
        def variables_at(position: int, recorded: tuple[VariableLocation, ...]) -> _Variables:
            location, held = part.location(position), {entry.variable: entry for entry in recorded}
            return self._declare(places, scopes.at(location, held) if location else [[]], held)

        for extent in pairwise(sorted(cuts)):
            start, routine = extent[0], part.routine_at(extent[0])
            if routine is None or part.entries[routine] not in places.captures:
                continue
            row = None if start in synthetic_pcs else places.row_at(start, part.entries[routine])
            position = part.line_range_positions[part.line_range_at(start)]
            nested, locations, registers = variables_at(position, row.locations if row else ())
            unnamed = {}
            for variable in self._positional.get(start, ()):
                if variable.is_argument and (variable.register, variable.offset) not in registers:
                    unnamed[self._by_position(variable)] = self._unit.location_of(variable)
                else:
                    self._unlisted[variable.name].append((extent, variable))
            if unnamed:
                # The arguments stay the same throughout a function, for `display`, unless they are
                # parts of patterns that have yet to be matched.
                if any(argument in locations for argument in nested[0]):
                    nested = [*nested, tuple(unnamed)]
                else:
                    nested = [tuple(unnamed), *filter(None, nested)]
                locations = locations | unnamed
            if any(nested) or start in self._positional:
                self._unit.add(extent, self._name_at(start), nested, locations)

    def _declare(
        self, places: ModulePlaces, scopes: list[list[int]], held: dict[int, VariableLocation]
    ) -> _Variables:
        known, declared, locations = self._declarations, [], {}
        for scope in scopes:
            for number in scope:
                key = number, held.get(number)
                if key not in known:
                    known[key] = self._declaration(places, *key)
                variable, location = known[key]
                declared.append(variable)
                if location:
                    locations[variable] = location
        listed = {number for scope in scopes for number in scope}
        registers = {
            (register, recorded.offset)
            for number, recorded in held.items()
            if number in listed and not recorded.loads
            if (register := self._arch.dwarf_number(recorded.register)) is not None
        }
        remaining = iter(declared)
        return [tuple(islice(remaining, len(scope))) for scope in scopes], locations, registers

    def _declaration(
        self, places: ModulePlaces, number: int, recorded: VariableLocation | None
    ) -> tuple[DeclaredVariable, bytes]:
        """Return a variable, and its location if this frame holds it."""
        name, of, *_ = places.variables[number]
        register = self._arch.dwarf_number(recorded.register) if recorded else None
        if recorded is None or register is None:
            return self._boxed(name, self._types.boxed(of, False), number), b""
        if recorded.representation != POINTER:
            described = self._types.unboxed(of, recorded.representation, recorded.is_inferred)
            (step,) = described.steps
            location = self._word(recorded, register, then=step, otherwise=dwarf.piece(WORD))
            return DeclaredVariable(name, described.type), location
        described = self._types.boxed(of, recorded.is_inferred)
        declared = self._boxed(name, described, number)
        word = self._word(recorded, register, then=b"", otherwise=self._request(number))
        return declared, self._types.location(word + self._unit.stamp, described)

    def _boxed(self, name: str, described: Described, number: int) -> DeclaredVariable:
        """Declare a variable whose word, where a frame lacks it, is a request to look further."""
        word = self._request(number) + self._unit.stamp
        return DeclaredVariable(name, described.type, self._types.location(word, described))

    def _word(
        self, recorded: VariableLocation, register: int, then: bytes, otherwise: bytes
    ) -> bytes:
        """Return the DWARF that reads a variable's word and runs `then`.

        `otherwise` runs instead if the word was in a thunk that has since been overwritten.
        """
        start = dwarf.register_plus(register, recorded.offset or 0)
        if recorded.offset is not None and recorded.register != self._stg.hp:
            start += dwarf.DEREF
        loads = b"".join(dwarf.plus(offset) + dwarf.DEREF for offset in recorded.loads)
        if not recorded.is_in_thunk:
            return start + loads + then
        is_thunk = dwarf.DUP + CLOSURE_TYPE + dwarf.is_within(THUNKS)
        return start + is_thunk + dwarf.choice(loads + then, dwarf.DROP + otherwise)

    def _request(self, number: int) -> bytes:
        mark = REQUEST | min(number, MAX_VARIABLES - 1) << FINGERPRINT_BITS
        return self._fingerprint + dwarf.constant(mark) + dwarf.OR

    @cached_property
    def _fingerprint(self) -> bytes:
        """The DWARF that works out `model.variables.fingerprint`."""
        code, low_bits = dwarf.constant(0), dwarf.constant(FINGERPRINT_MASK) + dwarf.AND
        for register in (self._stg.sp, self._arch.pc, self._stg.hp):
            code += dwarf.register_plus(self._arch.dwarf_number(register) or 0) + dwarf.PLUS
            code += low_bits + dwarf.constant(FINGERPRINT_FACTOR) + dwarf.TIMES
            code += dwarf.constant(FINGERPRINT_SHIFT) + dwarf.SHIFT_RIGHT
        return self._unit.procedure(code + low_bits)

    def add_unlisted(self) -> None:
        """Keep names such as `arg1` working, as one variable each for the whole unit."""
        for name, uses in self._unlisted.items():
            kinds = tuple(sorted({variable.type_name for _, variable in uses}))
            for extent, variable in uses:
                declared, location = self._by_position(variable), self._unit.location_of(variable)
                if len(kinds) > 1:
                    declared = DeclaredVariable(name, self._types.positional(kinds))
                    kind = dwarf.constant(kinds.index(variable.type_name)) + dwarf.STACK_VALUE
                    location += dwarf.piece(WORD) + kind + dwarf.piece(WORD)
                self._unit.add_unlisted(declared, extent, location)


# The scopes, the locations, and the registers and slots that hold a variable themselves.
_Variables = tuple[
    list[tuple[DeclaredVariable, ...]], dict[DeclaredVariable, bytes], set[tuple[int, int | None]]
]


def _between(addresses: Sequence[int], start: int, end: int) -> range:
    return range(bisect_left(addresses, start), bisect_left(addresses, end))
