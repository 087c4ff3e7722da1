"""Finds the runtime's own code by its shape, for a binary that has no symbols."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.binary.elf import Elf
from gdb_ext.haskell import table_shapes
from gdb_ext.haskell.aarch64.code_references import (
    R1,
    R2,
    SP,
    Use,
    is_tail_call,
    references,
    sp_change,
)
from gdb_ext.haskell.rts.layout import WORD

_TWO_POINTER_FRAME = re.compile(rb"\x02\0{7}\x1e\0{7}")
_RETRY_SIZE = 5 * a64.SIZE


def runtime_symbols(elf: Elf, after: int) -> Iterator[tuple[str, int]]:
    """Yield the name and address of each symbol that its shape identifies for certain."""
    code = elf.read(after, elf.sections[".text"].size)
    yield from table_shapes.frame_symbols(code, after)
    retries = []
    for table in _TWO_POINTER_FRAME.finditer(code):
        entry = after + table.end()
        if target := _retried(code[table.end() : table.end() + _RETRY_SIZE], entry):
            retries.append((entry, target))
    # The frame that retries a throwTo has the same code as putMVar's, and comes next.
    if len(retries) == 2:
        yield from zip(("stg_block_putmvar_info", "stg_putMVarzh"), retries[0], strict=True)


def _retried(code: bytes, entry: int) -> int:
    """Return where a frame jumps if it only loads its two words and pops itself; else zero."""
    words = list(a64.instructions(code))
    jump = next(references(code, entry), None)
    if jump is None or jump.use is not Use.JUMP or jump.at == entry:
        return 0
    *loads, pop = words[: (jump.at - entry) // a64.SIZE]
    is_pair = list(map(a64.loaded_pair, loads)) == [(R1, R2, SP, WORD)]  # As LLVM has it.
    is_apart = set(map(a64.loaded_word, loads)) == {(R1, SP, WORD), (R2, SP, 2 * WORD)}
    return jump.address if (is_pair or is_apart) and sp_change(pop) == 3 * WORD else 0


def c_without_rows(
    elf: Elf, after: int, with_rows: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    return table_shapes.c_without_rows(elf, after, with_rows, a64.SIZE, _first_block_that_returns)


def _first_block_that_returns(code: bytes, at: int) -> int | None:
    """Return where the code starts that runs on, without a jump, into the first `ret`."""
    block, previous = at, 0
    for number, word in enumerate(a64.instructions(code[at:])):
        if a64.is_return(word) and not is_tail_call(previous, word):
            return block
        if a64.is_jump(word):
            block = at + a64.SIZE * (number + 1)
        previous = word
    return None
