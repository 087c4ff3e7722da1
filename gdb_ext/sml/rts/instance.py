"""One MLton executable or library in a process. Each has a runtime and a heap of its own."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.index.columns import find_row
from gdb_ext.index.part import IndexPart
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.sml.index_schema import (
    CallsToC,
    NestColumns,
    Returns,
    StackTopRow,
    StackTopRows,
    Types,
    facts_of,
)
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap
from gdb_ext.sml.rts.layout import WORD, ObjectType, State


class FrameShape(NamedTuple):
    size: int
    # The site of each inlined function, and then that of the function itself.
    sites: tuple[Site, ...]
    resumes_at: int
    kind: int


class Instance:
    def __init__(self, index: IndexPart, bias: int) -> None:
        self.index = index
        self.bias = bias
        self.facts = facts_of(index)
        self.state = self.facts["state"] + bias
        self.is_native = self.facts["is_native"]
        self.nests = index.read(NestColumns)
        self.returns = index.read(Returns)
        self.calls = index.read(CallsToC)
        self._rows = index.read(StackTopRows)
        self._shapes: dict[int, FrameShape] = {}  # By return word, for those that have been met.
        # The C generator's return words are not addresses.
        self._word_bias = bias if self.is_native else 0

    def symbol(self, name: str) -> int:
        address, _ = self.index.facts["symbols"].get(name) or (0, 0)
        return address + self.bias

    def field(self, memory: Memory, field: State) -> int:
        return memory.word(self.state + field)

    def heap(self, memory: Memory) -> MltonHeap:
        return MltonHeap(memory, self.state, self._types)

    @cached_property
    def _types(self) -> list[ObjectType]:
        return [
            ObjectType(tag, is_mutable, data_size, pointer_count, self.index.string(fields))
            for tag, is_mutable, data_size, pointer_count, fields in zip(
                *self.index.read(Types), strict=True
            )
        ]

    def is_collecting(self, memory: Memory) -> bool:
        return bool(memory.unsigned(self.state + State.IS_COLLECTING, 1))

    def check_layout(self, memory: Memory) -> None:
        """Raise unless gcState points to the program's tables from the offsets in `layout`."""
        fields = {"frameInfos": State.FRAME_INFOS, "objectTypes": State.OBJECT_TYPES}
        addresses = {name: self.field(memory, field) for name, field in fields.items()}
        if not any(addresses.values()) and not self.field(memory, State.STACK_TOP):
            raise BadDataError("the SML runtime has not started")
        for name, address in addresses.items():
            if address != self.symbol(name):
                raise BadDataError(
                    f"gcState is damaged, or not that of MLton {layout.VERSION}: "
                    f"it does not point to {name}"
                )

    def is_marking(self, memory: Memory) -> bool:
        """Return whether MLton.size or MLton.share is at work."""
        if not memory.unsigned(self.state + State.ATOMIC_STATE, 4):
            return False
        word = memory.word(self.field(memory, State.STACK_TOP) - WORD)
        return word - self._word_bias in self.calls.marker_word

    def row_at(self, address: int) -> StackTopRow:
        number = bisect_right(self._rows.row_address, address - self.bias) - 1
        _, top, register, offset, word = (column[number] for column in self._rows)
        return StackTopRow(top, register, offset, word + self._word_bias)

    def follows_call(self, address: int) -> bool:
        """Return whether a call from SML to C returns to an address."""
        return find_row(self.calls.call_end, address - self.bias) is not None

    def nest_at(self, address: int) -> int:
        return self.nests.line_range_nest[self.index.line_range_at(address - self.bias)]

    def sites(self, site: Site) -> tuple[Site, ...]:
        """Return a site, and one for each function that its code was inlined into."""
        sites, callers = [site], self.index.line_range_callers
        while caller := callers[self.index.line_range_at(sites[-1].address - self.bias)]:
            sites.append(Site(caller + self.bias, FrameKind.RETURN))
        return tuple(sites)

    def shape(self, word: int) -> FrameShape:
        """Return what is known of a frame that ends with a return word."""
        if word not in self._shapes:
            row = find_row(self.returns.return_word, word - self._word_bias)
            if row is None or not self.returns.return_size[row]:
                raise BadDataError(f"a frame ends with {word:#x}, which is not a return point")
            _, size, kind, site, resumes_at = (column[row] for column in self.returns)
            sites = self.sites(Site(site + self.bias, FrameKind.RETURN))
            self._shapes[word] = FrameShape(
                size, sites, resumes_at and resumes_at + self.bias, kind
            )
        return self._shapes[word]
