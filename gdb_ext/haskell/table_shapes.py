"""Finds the runtime in a binary that has no symbols, by the info tables among its code.

These searches are the same on every processor, and are there for the scanners to use.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.rts.layout import WORD, ClosureType

_WINDOW = 1 << 18
_TABLE = 2 * WORD
# The layout and type of a constructor. The offset of its name comes a word or three before.
_CONSTRUCTOR = re.compile(rb"\0\0\0.\0\0\0[\x01-\x07]\0\0\0..\0\0", re.DOTALL)
_PACKAGED_NAME = re.compile(rb"[\w.-]+:[A-Z]")
# The end of a small bitmap, and a frame type. What follows is code, and not another type.
_FRAME = re.compile(rb"\0{6}([\x22\x37-\x39])\0{7}(?!.\0\0\0)", re.DOTALL)
# In the order in which the runtime's sources define them.
_FRAME_SYMBOLS = {
    ClosureType.CATCH_FRAME: ["stg_catch_frame_info"],
    ClosureType.ATOMICALLY_FRAME: [
        "stg_atomically_frame_info",
        "stg_atomically_waiting_frame_info",
    ],
    ClosureType.CATCH_RETRY_FRAME: ["stg_catch_retry_frame_info"],
    ClosureType.CATCH_STM_FRAME: ["stg_catch_stm_frame_info"],
}
_ANY_FRAME = re.compile(rb"\0{4}[\x1d-\x24\x37-\x39]\0{7}")
_MAX_CMM_WITHOUT_FRAMES = 1 << 14


def end_of_packages(elf: Elf) -> int:
    """Return the last constructor of any package, or zero. The runtime is linked after them all."""
    text = elf.sections[".text"]
    for end in range(min(text.size, elf.stat.st_size), 0, -_WINDOW):
        offset = max(end - _WINDOW - 5 * WORD, 0)
        code, start = elf.part(".text", offset, end - offset), text.address + offset
        matches = _CONSTRUCTOR.finditer(code, 5 * WORD - _TABLE - 3)
        entries = [match.end() for match in matches if not (start + match.end()) % WORD]
        for entry in reversed(entries):
            for at in (entry - 3 * WORD, entry - 5 * WORD):  # The second is for profiling.
                name_at = int.from_bytes(code[at : at + 4], "little", signed=True)
                if name_at and _PACKAGED_NAME.match(elf.read(start + entry + name_at, 200)):
                    return start + entry
    return 0


def frame_symbols(code: bytes, start: int) -> Iterator[tuple[str, int]]:
    """Yield the name and address of each of the runtime's frames that its type identifies."""
    by_type: dict[int, list[int]] = {}
    for match in _FRAME.finditer(code):
        if not (start + match.end()) % WORD:
            by_type.setdefault(match[1][0], []).append(start + match.end())
    for kind, names in _FRAME_SYMBOLS.items():
        if len(by_type.get(kind, ())) == len(names):
            yield from zip(names, by_type[kind], strict=True)


def c_without_rows(
    elf: Elf,
    after: int,
    with_rows: Iterable[tuple[int, int]],
    alignment: int,
    first_block_that_returns: Callable[[bytes, int], int | None],
) -> Iterator[tuple[int, int]]:
    """Yield the ranges beyond the packages that are C or assembly, and have no unwind rows.

    All of musl is like that, and so is the runtime's Cmm. But only Cmm has the info tables of
    frames, and it has no `ret`. `first_block_that_returns` finds one from an offset on.
    """
    text, code = elf.sections[".text"], Code(elf)
    bounds = sorted([*with_rows, (text.address + text.size,) * 2])
    is_beyond_runtime = True
    for (end, _), (_, start) in pairwise(reversed(bounds)):
        if not after < start < end <= text.address + text.size:
            continue
        gap = code.bytes_between(start, end)
        ends = (table.end() for table in _ANY_FRAME.finditer(gap))
        last_frame = max((at for at in ends if not (start + at) % alignment), default=0)
        if last_frame:
            is_beyond_runtime = False
            may_end_in_c = len(gap) - last_frame > _MAX_CMM_WITHOUT_FRAMES
            if may_end_in_c and (block := first_block_that_returns(gap, last_frame)):
                yield start + block, end
        elif is_beyond_runtime or first_block_that_returns(gap, 0) is not None:
            yield start, end
