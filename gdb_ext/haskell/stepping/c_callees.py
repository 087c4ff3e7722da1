"""The C functions that Haskell code with debug data calls, where `step` can enter C."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gdb_ext.errors import MemoryFaultError
from gdb_ext.haskell.backend import Scanner, backend_for
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

_RUNTIME_CALLS = ("newCAF", "suspendThread", "resumeThread", "dirty_MUT_VAR")


def c_callees(program: Program, memory: Memory) -> frozenset[int]:
    """Return the likely callees. The debugger checks that each is the start of a function."""
    scanner = backend_for(program.arch).scanner
    if scanner is None:
        return frozenset()
    targets = set(_call_targets(scanner, program, memory))
    return frozenset(address for address in targets if is_c_code(program, address))


def is_c_code(program: Program, address: int) -> bool:
    """Return whether an address is in C code, other than what GHC calls of its own accord."""
    mapping = program.mapping_at(address)
    if not mapping or program.place(address) or not mapping.image.is_code(address - mapping.bias):
        return False
    return address not in map(program.symbol, _RUNTIME_CALLS)


def _call_targets(scanner: Scanner, program: Program, memory: Memory) -> Iterator[int]:
    files = program.indexed()
    parts = (
        (image, part, bias) for image, index, bias in files for part in index.parts_with_lines()
    )
    for image, part, bias in parts:
        firsts = part.unit_starts
        for first, after in zip(firsts, [*firsts[1:], len(part.starts)], strict=False):
            if part.groups[first] < 0:
                continue
            start = part.starts[first]
            code = image.elf.read(start, part.ends[after - 1] - start)
            for address, is_pointer in scanner.call_targets(code, start + bias):
                if is_pointer:
                    with contextlib.suppress(MemoryFaultError):
                        yield memory.word(address)
                else:
                    yield address
