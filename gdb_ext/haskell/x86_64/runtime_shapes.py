"""Finds the runtime's own frames by their shape, for a binary that has no symbols."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.x86_64.patterns import X86Code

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
# A frame of two pointers that loads both, pops itself, and jumps. The frame that retries a throwTo
# has the same code, and comes next.
_RETRIES_PUT = re.compile(
    rb"\x02\0{7}\x1e\0{7}\x4c\x8b\x75\x10\x48\x8b\x5d\x08\x48\x83\xc5\x18\xe9", re.DOTALL
)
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


def runtime_symbols(elf: Elf, after: int) -> Iterator[tuple[str, int]]:
    """Yield the name and address of each symbol that its shape identifies for certain."""
    code, start = elf.read(after, elf.sections[".text"].size), after
    by_type: dict[int, list[int]] = {}
    for match in _FRAME.finditer(code):
        if not (start + match.end()) % WORD:
            by_type.setdefault(match[1][0], []).append(start + match.end())
    for kind, names in _FRAME_SYMBOLS.items():
        if len(by_type.get(kind, ())) == len(names):
            yield from zip(names, by_type[kind], strict=True)
    retries = list(_RETRIES_PUT.finditer(code))
    if len(retries) == 2:
        yield "stg_block_putmvar_info", start + retries[0].start() + _TABLE
        yield "stg_putMVarzh", X86Code(elf).jump_target(start + retries[0].end() - 1)


def c_without_rows(
    elf: Elf, after: int, with_rows: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yield the ranges beyond the packages that are C or assembly, and have no unwind rows.

    All of musl is like that, and so is the runtime's Cmm. But only Cmm has the info tables of
    frames, and it has no `ret`.
    """
    text, code = elf.sections[".text"], X86Code(elf)
    bounds = sorted([*with_rows, (text.address + text.size,) * 2])
    is_beyond_runtime = True
    for (end, _), (_, start) in pairwise(reversed(bounds)):
        if not after < start < end <= text.address + text.size:
            continue
        gap = code.bytes_between(start, end)
        ends = (table.end() for table in _ANY_FRAME.finditer(gap))
        last_frame = max((at for at in ends if not (start + at) % WORD), default=0)
        if last_frame:
            is_beyond_runtime = False
            may_end_in_c = len(gap) - last_frame > _MAX_CMM_WITHOUT_FRAMES
            if may_end_in_c and (block := _first_block_that_returns(gap, last_frame)):
                yield start + block, end
        elif is_beyond_runtime or _first_block_that_returns(gap, 0) is not None:
            yield start, end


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
