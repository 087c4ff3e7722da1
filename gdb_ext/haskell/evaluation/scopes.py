"""Finds the module and the variables that an expression sees in a frame."""

from __future__ import annotations

import copy
import re
import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import FILE_SHIFT
from gdb_ext.errors import InspectError
from gdb_ext.haskell.index_schema import facts_of, haskell_files, is_haskell, probed_module
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Summary, Type
from gdb_ext.haskell.readers.module_scope import ModuleScope, read_scope
from gdb_ext.haskell.readers.site_table import NONE, Role, Slot
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import WORD, has_way
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.haskell.stepping.returned_value import type_of_run
from gdb_ext.haskell.stepping.site_maps import SiteMap
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.typed import untyped
from gdb_ext.haskell.variables.contents import read_key
from gdb_ext.haskell.variables.gdb_types import NUMBER_FORMATS
from gdb_ext.index.schema import Origin
from gdb_ext.model.evaluation import FrameAccess
from gdb_ext.model.image import Image, Place
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Atom, Character, Limits, Number, Opaque
from gdb_ext.model.variables import Reading

_OPTIMISED_OUT = "optimized out"
_RESULT = (-1, 0)  # In place of a slot.
_VARIABLE_NUMBER = re.compile(r"'(\d+)")


class Variable(NamedTuple):
    name: str  # Empty for a dictionary.
    exact_type: str  # In the form of plugin/FunGdb/Scope.hs; empty if it is not known.
    type: Type
    slot: Slot | None = None  # Only in a debug build.


class Held(NamedTuple):
    """A variable's value: a pointer, a number that needs a box, or the reason that it has none."""

    pointer: int = 0
    number: tuple[str, bytes] | None = None  # The name of a type such as Int, and its bits.
    lost: str = ""
    doubt: str = ""


class FrameScope:
    """What is in scope at one address."""

    def __init__(
        self, runtime: HaskellRuntime, place: Place, module: ModuleScope, summary: Summary
    ) -> None:
        self.runtime = runtime
        self.place = place
        self.module = module
        self.is_optimised = not summary.has_probes
        self.variables: dict[str, Variable] = {}
        self.givens: list[Variable] = []

    def add_probed(self, sites: SiteMap, address: int) -> None:
        table, slots, module = sites.table, sites.slots, self.module
        number = sites.number_at(address)
        site, stop = table.sites[number], (address - sites.start - table.sites[number].offset)
        place = site.place
        if 0 <= stop < table.stop_size * len(site.stops):
            place = slots.shown_place(site, site.stops[stop // table.stop_size][0])
        stored = slots.at(site.node)
        for variable in self._numbers(sites, place):
            name, of, _ = table.variables[variable]
            exact = module.types[variable] if variable < len(module.types) else ""
            self.variables.setdefault(name, Variable(name, exact, of, stored.get(variable)))
        chain = set(slots.chain(site.node))
        # Of two implicit parameters of one name, the inner counts.
        constraints = {
            constraint: (slots.depths[node], position)
            for node, position, constraint in module.givens
            if node in chain and constraint
        }
        self.givens = [Variable("", text, (), slot) for text, slot in constraints.items()]

    def _numbers(self, sites: SiteMap, place: int) -> Iterator[int]:
        """Yield the variables at a place, innermost first."""
        table = sites.table
        binding = table.places[table.places[place].binding]
        positional = [number for number, *_ in binding.parameters]
        if table.places[place].role == Role.ENTRY:
            named = map(sites.slots.best_name, binding.parameters)
            yield from (number for number in named if number not in positional)
        scope = table.places[place].scope
        while scope != NONE:
            yield from table.scopes[scope].declared
            scope = table.scopes[scope].outer
        # The source may have an `arg1` of its own, which hides ours.
        for number in positional:
            if ("value", table.variables[number].name) not in self.module.names:
                yield number

    def with_result(self, function: int) -> FrameScope:
        """Return the scope with `result`, for the function that starts at an address."""
        sites, types = self.runtime.site_maps.map_at(function), self.runtime.cache.types
        assert sites is not None
        table = sites.table
        binding = table.places[table.sites[sites.number_at(function)].place].binding
        of = types.expanded(table.places[binding].result or UNKNOWN_TYPE)
        if binding not in self.module.results:
            raise InspectError(
                "`result` needs a function whose type says what it returns in a box."
            )
        of = type_of_run(of) or of
        scope = copy.copy(self)
        result = Variable("result", self.module.results[binding], of, _RESULT)
        scope.variables = {**self.variables, result.name: result}
        return scope

    def add_traced(self, keys: dict[str, str]) -> None:
        exact: dict[tuple[str, Type], str] = {}
        traced = zip(self.module.traced, self.module.types, strict=False)
        for number, (variable, text) in enumerate(traced):
            known = exact.setdefault(variable, text)
            if _VARIABLE_NUMBER.sub("", known) != _VARIABLE_NUMBER.sub("", text):
                exact[variable] = ""  # Two variables look alike, and either type could be wrong.
            elif known != text:  # Then this one's type variables must match no others.
                exact[variable] = _VARIABLE_NUMBER.sub(rf"'{number}000\1", text)
        for name, key in keys.items():
            of = read_key(key).type
            self.variables[name] = Variable(name, exact.get((name, of), ""), of)

    def read(self, variable: Variable, frame: FrameAccess, memory: Memory) -> Held:
        if self.is_optimised:
            return self._traced(variable, frame.read(variable.name, memory))
        if variable.slot is None:
            return Held(lost=_OPTIMISED_OUT)
        if variable.slot == _RESULT and (returned := frame.returned()):
            return Held(returned.pointer, lost="" if returned.pointer else "yet to be run")
        depth, position = variable.slot
        mark = frame.register(self.runtime.unwinder.stg.sp)
        if mark is None:
            raise InspectError("The frame's place on the stack is not known.")
        node = memory.word(mark + marks.MARK_NODE)
        site = memory.word(mark + marks.MARK_SITE) & ~marks.STAGE_MASK
        for _ in range(memory.unsigned(site + marks.SITE_DEPTH, 2) - depth):
            node = memory.word(node + marks.NODE_OUTER)
        pointer = memory.word(node + marks.NODE_VALUES + WORD * position)
        lost = self.runtime.cache.lost_values.get(pointer)
        return Held(lost=lost) if lost else Held(pointer)

    def _traced(self, variable: Variable, reading: Reading | None) -> Held:
        if reading is None:
            return Held(lost=_OPTIMISED_OUT)
        value = untyped(reading.value)
        if isinstance(value, Closure):
            return Held(value.pointer, doubt=reading.doubt)
        node = value.decode(Limits())
        kind = self.runtime.cache.types.innermost(variable.type)[0]
        # The wrapper opens a box only for these. For any other, it would be taken for the number.
        if variable.type[0] in ("Int#", "Word#", "Double#", "Float#", "Char#"):
            kind = kind.removesuffix("#")
        number: float | None = None
        if isinstance(node, Number):
            number = node.readings[0] if node.readings else float("nan")
        elif isinstance(node, Character):
            number = node.code
        elif isinstance(node, Atom) and kind == "Bool":
            return Held(number=(node.text, b""), doubt=reading.doubt)
        if number is None or kind not in NUMBER_FORMATS:
            return Held(lost=node.text if isinstance(node, Opaque) else _OPTIMISED_OUT)
        return Held(number=(kind, _bits(kind, number)), doubt=reading.doubt)


def _bits(kind: str, number: float) -> bytes:
    if kind in ("Double", "Float"):
        return struct.pack(f"<{NUMBER_FORMATS[kind]}", number).ljust(WORD, b"\0")
    return (int(number) % (1 << 64)).to_bytes(WORD, "little")


class Scopes:
    """The scopes of one program, each found when it is first asked for."""

    def __init__(self, runtime: HaskellRuntime) -> None:
        self.runtime = runtime
        self._frames: dict[tuple[int, int], FrameScope] = {}  # By an address, and a function.
        self._module = cache(self._read_module)

    def _read_module(
        self, image: Image, offset: int, size: int
    ) -> tuple[ModuleScope | None, Summary]:
        summary = self.runtime.cache.recorded[image].summary(offset, size)
        return read_scope(summary), summary

    @cached_property
    def summaries(self) -> list[Summary]:
        """Those of all the modules that `fun-ghc` compiled."""
        return [
            records.summary(offset, size)
            for image, records in self.runtime.cache.recorded.items()
            if image.index
            for _, offset, size, _ in facts_of(image.index)["records"]
        ]

    @cached_property
    def files(self) -> tuple[str, ...]:
        """The cache keys of the files that have those modules. A rebuild of any changes them."""
        images = self.runtime.cache.recorded
        return tuple(image.cache_key for image in images if image.index)

    def record_at(self, address: int) -> tuple[int, int] | None:
        """Return the offset and size of the record whose scope holds at an address."""
        place = self.runtime.program.place(address)
        if place is None or not is_haskell(place.image) or not place.location:
            return None
        if module := probed_module(place):
            return module[1:3] if self.runtime.site_maps.map_at(address) else None
        # Inlined code has the scope of its own source.
        own = place.part.line_range_positions[place.line_range] >> FILE_SHIFT
        records = {
            file: (offset, size) for _, offset, size, file in facts_of(place.part)["records"]
        }
        return records.get(own)

    def at(self, frame: FrameAccess) -> FrameScope:
        returned = frame.returned()
        key = frame.address, returned.function if returned else 0
        if key not in self._frames:
            scope = self._find(frame)
            self._frames[key] = scope.with_result(returned.function) if returned else scope
        return self._frames[key]

    def _find(self, frame: FrameAccess) -> FrameScope:
        place, record = self.runtime.program.place(frame.address), self.record_at(frame.address)
        if any(has_way(facts, "p") for _, facts, _ in haskell_files(self.runtime.program)):
            raise InspectError("Expressions need a build by `fun-ghc` without `-prof`.")
        if place is None or record is None:
            is_own = place is not None and place.origin >= Origin.PROGRAM
            if is_own or not self.summaries:
                raise InspectError("Expressions need a module that `fun-ghc` has compiled.")
            raise InspectError("No frame here is in a module that `fun-ghc` has compiled.")
        module, summary = self._module(place.image, *record)
        if module is None:
            raise InspectError(f"For expressions, compile {summary.module} again with `fun-ghc`.")
        scope = FrameScope(self.runtime, place, module, summary)
        if sites := self.runtime.site_maps.map_at(frame.address):
            scope.add_probed(sites, frame.address)
        elif scope.is_optimised:
            scope.add_traced(frame.keys())
        return scope
