"""Finds the runtime's own frames by their shape, for a binary that has no symbols."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.binary.elf import Elf
from gdb_ext.haskell import table_shapes
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.x86_64.patterns import X86Code

_TABLE = 2 * WORD
# A frame of two pointers that loads both, pops itself, and jumps. The frame that retries a throwTo
# has the same code, and comes next.
_RETRIES_PUT = re.compile(
    rb"\x02\0{7}\x1e\0{7}\x4c\x8b\x75\x10\x48\x8b\x5d\x08\x48\x83\xc5\x18\xe9", re.DOTALL
)


def runtime_symbols(elf: Elf, after: int) -> Iterator[tuple[str, int]]:
    """Yield the name and address of each symbol that its shape identifies for certain."""
    code, start = elf.read(after, elf.sections[".text"].size), after
    yield from table_shapes.frame_symbols(code, start)
    retries = list(_RETRIES_PUT.finditer(code))
    if len(retries) == 2:
        yield "stg_block_putmvar_info", start + retries[0].start() + _TABLE
        yield "stg_putMVarzh", X86Code(elf).jump_target(start + retries[0].end() - 1)


def c_without_rows(
    elf: Elf, after: int, with_rows: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    return table_shapes.c_without_rows(elf, after, with_rows, WORD, _first_block_that_returns)


def _first_block_that_returns(code: bytes, at: int) -> int | None:
    """Return where the code starts that runs on, without a jump, into the first `ret`."""
    block = at
    while at < len(code):
        shape = x86.try_decode(code, at)
        if shape and shape.opcode in x86.RETURNS:
            return block
        at += shape.size if shape else 1
        if shape is None or shape.flow in (x86.JUMP, x86.INDIRECT_JUMP):
            block = at
    return None
