"""One MLton executable or library in a process. Each has a runtime and a heap of its own."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.index.reader import Index
from gdb_ext.model.frames import Kind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import Heap
from gdb_ext.sml.rts.layout import WORD, ObjectType, State
from gdb_ext.sml.rts.stack_top import Row


class FrameShape(NamedTuple):
    size: int
    sites: tuple[Site, ...]  # Its function's, after those of the functions inlined there.
    resumes_at: int
    kind: int


class Unit:
    def __init__(self, index: Index, bias: int) -> None:
        self.index = index
        self.bias = bias
        self.state: int = index.facts["state"] + bias
        self.is_native: bool = index.facts["is_native"]
        self._shapes: dict[int, FrameShape] = {}  # By return word, for those that have been met.
        self._word_bias = bias if self.is_native else 0
        self._row_addresses = index.column("row_address")
        self._row_columns = [index.column(f"row_{name}") for name in Row._fields]
        self._call_ends = index.column("call_end")

    def symbol(self, name: str) -> int:
        address: int = self.index.facts["symbols"].get(name, (0, 0))[0]
        return address + self.bias

    def field(self, memory: Memory, field: State) -> int:
        return memory.word(self.state + field)

    def heap(self, memory: Memory) -> Heap:
        return Heap(memory, self.state, self._types)

    @cached_property
    def _types(self) -> list[ObjectType]:
        *columns, fields = (self.index.column(f"type_{name}") for name in ObjectType._fields)
        return list(
            map(ObjectType._make, zip(*columns, map(self.index.string, fields), strict=True))
        )

    def is_collecting(self, memory: Memory) -> bool:
        return bool(memory.unsigned(self.state + State.IS_COLLECTING, 1))

    def check_layout(self, memory: Memory) -> None:
        """gcState must point to the program's tables from where `layout` says that it does."""
        fields = {"frameInfos": State.FRAME_INFOS, "objectTypes": State.OBJECT_TYPES}
        found = {name: self.field(memory, field) for name, field in fields.items()}
        if not any(found.values()) and not self.field(memory, State.STACK_TOP):
            raise BadDataError("the SML runtime has not started")
        for name, address in found.items():
            if address != self.symbol(name):
                raise BadDataError(
                    f"gcState is damaged, or not that of MLton {layout.VERSION}: "
                    f"it does not point to {name}"
                )

    def check_heap(self, memory: Memory) -> None:
        """While objects are marked or moved, a pointer's place can hold a header or its parent."""
        self.check_layout(memory)
        if self.is_collecting(memory):
            raise BadDataError("the collector is moving objects")
        if memory.unsigned(self.state + State.ATOMIC_STATE, 4):
            word = memory.word(self.field(memory, State.STACK_TOP) - WORD)
            if word - self._word_bias in self.index.column("marker_word"):
                raise BadDataError("MLton.size or MLton.share is marking objects")

    def row_at(self, address: int) -> Row:
        number = bisect_right(self._row_addresses, address - self.bias) - 1
        top, register, offset, word = (column[number] for column in self._row_columns)
        return Row(top, register, offset, word + self._word_bias)

    def follows_call(self, address: int) -> bool:
        return _find(self._call_ends, address - self.bias) is not None

    def nest_at(self, address: int) -> int:
        return self.index.column("spot_nest")[self.index.spot_at(address - self.bias)]

    def sites(self, site: Site) -> tuple[Site, ...]:
        """A site, and one for each function that its code was inlined into."""
        sites, callers = [site], self.index.spot_callers
        while caller := callers[self.index.spot_at(sites[-1].address - self.bias)]:
            sites.append(Site(caller + self.bias, Kind.RETURN))
        return tuple(sites)

    def shape(self, word: int) -> FrameShape:
        if word not in self._shapes:
            column = self.index.column
            number = _find(column("return_word"), word - self._word_bias)
            if number is None or not column("return_size")[number]:
                raise BadDataError(f"a frame ends with {word:#x}, which is not a return point")
            size, site, resumes_at, kind = (
                column(f"return_{part}")[number] for part in ("size", "site", "resumes_at", "kind")
            )
            sites = self.sites(Site(site + self.bias, Kind.RETURN))
            self._shapes[word] = FrameShape(
                size, sites, resumes_at and resumes_at + self.bias, kind
            )
        return self._shapes[word]


def _find(column: Sequence[int], value: int) -> int | None:
    number = bisect_left(column, value)
    return number if number < len(column) and column[number] == value else None
