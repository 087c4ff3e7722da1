"""What is known of a binary's code from neither its debug data nor its symbols' names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from gdb_ext.binary.dwarf_frames import CallFrames
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import GhcFacts
from gdb_ext.haskell.indexer.build_facts import StrippedRuntime
from gdb_ext.haskell.names.labels import BOTTOM_OF_STACK, FAILURE_TARGET, RAISE_TARGET
from gdb_ext.haskell.rts.layout import COLLECTOR, FATAL_FUNCTIONS, SCHEDULER_ENTRIES
from gdb_ext.model.image import Image

# The start-up functions of the C library have neither a size nor unwind rows.
UNSIZED_FUNCTION = 64
_RAISING = ("stg_raisezh", "raiseAsync", *FATAL_FUNCTIONS)
_ALWAYS_NEEDED = (*SCHEDULER_ENTRIES, "main", "_start", *_RAISING, "stg_BLACKHOLE_info", "g0")


class Kind(IntEnum):
    """At one address, the earlier kinds win."""

    FOLDED_OWN = auto()  # Procedures that a linker has folded together.
    FOLDED_LIBRARY = auto()
    RECOGNISED_C = auto()  # A function of the runtime that has lost its symbol.
    C_WITH_ROWS = auto()
    OTHER_C = auto()
    RECOGNISED_CMM = auto()
    # Synthetic pcs: single bytes of the runtime's C code that we rename.
    RUNTIME_PC = auto()
    FOREIGN_PC = auto()
    TARGET = auto()


class Stretch(NamedTuple):
    start: int
    kind: Kind
    end: int
    name: str = ""


class OtherCode:
    def __init__(
        self, image: Image, facts: GhcFacts, runtime: StrippedRuntime, warn: Callable[[str], None]
    ) -> None:
        # The addresses and sizes of the symbols that every backtrace needs.
        self.noted = {name: image.symbols.symbol(name) for name in _ALWAYS_NEEDED}
        self._image = image
        self._facts = facts
        self._runtime = runtime
        self._backend = backend_for(image.arch)
        self._with_rows: list[tuple[int, int]] = []
        try:
            self._with_rows = list(CallFrames(image.elf).ranges())
        except BadDataError:
            warn("the unwind rows are damaged")
        self.stretches = [*self._c_code(), *self._recognised(), *self._synthetic_pcs()]

    def _c_code(self) -> Iterator[Stretch]:
        elf, after, scanner = self._image.elf, self._runtime.after, self._backend.scanner
        for start, end in self._with_rows:
            yield Stretch(start, Kind.C_WITH_ROWS, end)
        if after and scanner:
            for start, end in scanner.c_without_rows(elf, after, self._with_rows):
                yield Stretch(start, Kind.OTHER_C, end)
        # musl's _start has no unwind rows. gdb would end a backtrace in a routine that began there.
        if after and not self.noted["_start"] and elf.entry not in dict(self._with_rows):
            yield Stretch(elf.entry, Kind.OTHER_C, elf.entry + UNSIZED_FUNCTION)

    def _recognised(self) -> Iterator[Stretch]:
        for name, address in self._runtime.symbols.items():
            yield Stretch(address, Kind.RECOGNISED_CMM, address + 1, name)
        scanner, symbols = self._backend.scanner, self._image.symbols
        if not scanner or not self._facts["stg_run"] or symbols.symbol(COLLECTOR):
            return
        from gdb_ext.haskell.indexer.runtime_functions import runtime_functions

        functions = runtime_functions(self._image.elf, scanner, self._facts, self._with_rows)
        for name, (address, size) in sorted(functions.items()):
            if not symbols.symbol(name):
                self.noted[name] = address, size
                yield Stretch(address, Kind.RECOGNISED_C, address + size, name)
                yield Stretch(address, Kind.TARGET, address, name)

    def _synthetic_pcs(self) -> Iterator[Stretch]:
        names_at = {}
        if stg_run := self._facts["stg_run"]:
            offsets = self._backend.stg_run.SYNTHETIC_PCS
            names_at = {stg_run + at - 1: (name, Kind.RUNTIME_PC) for name, at in offsets.items()}
        if self.never_run:
            names_at[self.never_run] = BOTTOM_OF_STACK, Kind.FOREIGN_PC
        for name in _RAISING:
            if symbol := self.noted[name]:
                address, _ = symbol
                yield Stretch(address, Kind.TARGET, address, RAISE_TARGET)
                if name == "stg_raisezh":
                    yield Stretch(address, Kind.TARGET, address, FAILURE_TARGET)
                else:
                    names_at[address] = name, Kind.FOREIGN_PC
        for start, (name, kind) in names_at.items():
            yield Stretch(start, kind, start + 1, name)

    @property
    def never_run(self) -> int:
        """The last byte of _start, or zero. gdb ends a backtrace only in such a function."""
        address, size = self.noted["_start"] or (0, 0)
        return address + size - 1 if size else 0
