"""The C functions that Haskell code with debug data calls."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from gdb_ext.arch.x86_64.description import RIP_OPERAND
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

# A call, or a load of a function's address. This matches within other instructions too, so the
# debugger checks that each result is the start of a function.
_REFERENCE = re.compile(
    rb"(?=(?:\xe8|[\x48\x4c]\x8d%s)(....)|[\xb8-\xbf](....)|[\x48\x4c]\x8b%s(....))"
    % (RIP_OPERAND, RIP_OPERAND),
    re.DOTALL,
)
_RELATIVE, _ABSOLUTE = 1, 2
_RUNTIME_CALLS = ("newCAF", "suspendThread", "resumeThread", "dirty_MUT_VAR")


def c_callees(program: Program, memory: Memory) -> frozenset[int]:
    found = set()
    for address in set(_references(program, memory)):
        mapping = program.mapping_at(address)
        if mapping and mapping.image.is_code(address - mapping.bias) and not program.place(address):
            found.add(address)
    return frozenset(found - {program.symbol(name) for name in _RUNTIME_CALLS})


def _references(program: Program, memory: Memory) -> Iterator[int]:
    for image, index, bias in program.indexed():
        firsts = index.unit_starts
        for first, after in zip(firsts, [*firsts[1:], len(index.starts)], strict=False):
            if index.groups[first] < 0:
                continue
            start = index.starts[first]
            for match in _REFERENCE.finditer(image.elf.read(start, index.ends[after - 1] - start)):
                kind = match.lastindex or 0
                number = int.from_bytes(match[kind], "little", signed=True)
                relative = start + bias + match.end(kind) + number
                if kind in (_RELATIVE, _ABSOLUTE):
                    yield relative if kind == _RELATIVE else number
                else:
                    with contextlib.suppress(MemoryFaultError):
                        yield memory.word(relative)
