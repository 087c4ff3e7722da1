"""Every address at which `step` may end, worked out once for each program."""

from __future__ import annotations

import contextlib
from functools import cached_property, partial

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.host.objfiles import source_path_of
from gdb_ext.debugger.stepping.probes import ProbeFile
from gdb_ext.index.source_files import read_lines
from gdb_ext.model.image import Program


class LineStarts:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._probes: ProbeFile | None = None
        self._in_c: dict[frozenset[int], frozenset[int]] = {}

    def is_for(self, program: Program) -> bool:
        ours = self.program
        return (ours.mappings, ours.step_purposes) == (program.mappings, program.step_purposes)

    @cached_property
    def all(self) -> frozenset[int]:
        """The line starts in all indexed code."""
        return frozenset(
            address + bias
            for _, index, bias in self.program.indexed()
            for part in index.parts_with_lines()
            for address, purpose in zip(part.stop_addresses, part.stop_purposes, strict=True)
            if purpose & self.program.step_purposes
        )

    def probe_locations(self) -> list[str]:
        """Return a few locations for `break` that cover `all`, as made-up SystemTap probes."""
        if self._probes is None or not self._probes.is_loaded():
            self._probes = ProbeFile(self.all, self.program.arch.elf_machine)
        return self._probes.locations

    def in_c(self, functions: frozenset[int]) -> frozenset[int]:
        """Return where `break` would stop in each of these C functions whose source is here."""
        if functions not in self._in_c:
            starts: set[int] = set()
            for address in functions:
                with contextlib.suppress(gdb.error):  # gdb knows no function of that name.
                    starts.update(map(self._after_prologue, _entries_with_source(address)))
            self._in_c[functions] = frozenset(starts)
        return self._in_c[functions]

    def _after_prologue(self, entry: int) -> int:
        """Return the start of a function's second row of lines, if the first builds its frame."""
        line = gdb.find_pc_line(entry)
        builds_frame = self.program.arch.builds_frame(partial(read_memory().read, entry))
        return line.last + 1 if builds_frame and line.last else entry


def _entries_with_source(address: int) -> list[int]:
    name = queries.linkage_stub_target(address)
    if not name:
        block = gdb.block_for_pc(address)
        name = block.function.name if block and block.start == address and block.function else ""
    lines = gdb.decode_line(name)[1] if name.isidentifier() else None
    return [
        line.pc
        for line in lines or ()
        if line.symtab and line.pc and read_lines(source_path_of(line.symtab))
    ]
