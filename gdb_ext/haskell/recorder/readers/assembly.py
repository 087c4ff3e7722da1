"""Reads the assembly that GHC writes for x86-64, as far as the blocks of each procedure."""

from __future__ import annotations

import re
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.info_tables import Bitmap, small_bitmap
from gdb_ext.haskell.rts.layout import ClosureType

SECTION_START = "\n.section "
_LABEL = re.compile(r"\.L(?:blk_)?([A-Za-z][0-9A-Za-z]+)(?=:$)", re.MULTILINE)
_TARGET = re.compile(r"\.L(?:blk_)?([A-Za-z][0-9A-Za-z]+)")
_OPERANDS = re.compile(r"(?:[^,(]|\([^)]*\))+")
_TABLE = re.compile(
    r"(?m)^\.L(n\w+):\n((?:\t\.(?:quad|long|int)\s+(?:0|\.L(?:blk_)?[A-Za-z]\w+.*)\n)+)"
)
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")


class AssemblyInstruction(NamedTuple):
    line: int  # The line's number within its section.
    operation: str
    operands: list[str]  # The source comes first.


class AssemblyBlock:
    def __init__(self, is_entered: bool = False) -> None:
        self.instructions: list[AssemblyInstruction] = []
        self.falls_into = ""
        self.is_entered = is_entered  # Whether a call or a return enters the block.
        self.frame: Bitmap | None = None  # The bitmap of a return point with a small frame.


def unescaped(string: str) -> bytes:
    return _ESCAPE.sub(_escaped_byte, string.encode("latin-1"))


def _escaped_byte(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1]


def entry_label(section: str) -> str:
    """Return the label of a section's first block; empty if it has no code."""
    match = _LABEL.search(section) if section.startswith((".text", "\t.text")) else None
    return match[1] if match else ""


def label_in(operand: str) -> str:
    """Return the block label that an operand refers to; empty if there is none."""
    match = _TARGET.search(operand)
    return match[1] if match else ""


def jump_tables(assembly: str) -> dict[str, list[str]]:
    """Return the blocks that each jump table leads to."""
    return {
        table: [label for label in _TARGET.findall(rows) if label != table]
        for table, rows in _TABLE.findall(assembly)
    }


def parse(lines: list[str]) -> dict[str, AssemblyBlock]:
    """Return the blocks of one procedure, by label. The entry comes first."""
    blocks: dict[str, AssemblyBlock] = {}
    current: AssemblyBlock | None = None
    last, numbers = current, list[str]()
    for number, line in enumerate(lines):
        if line.startswith("\t."):
            if line.startswith(("\t.quad", "\t.long")):
                numbers.append(line[6:].strip())
        elif line.startswith("\t"):
            if current is None:
                raise BadDataError(f"its assembly has `{line.strip()}` outside any block")
            operation, _, operands = line[1:].partition(" ")
            current.instructions.append(
                AssemblyInstruction(number, operation, _OPERANDS.findall(operands))
            )
        elif label := _LABEL.match(line):
            # Within a block, a label that starts with n marks a place for the debug data.
            if current is None or label[1][0] != "n":
                current = blocks[label[1]] = AssemblyBlock(is_entered=bool(numbers))
                if numbers[-2:-1] == [f"{ClosureType.RET_SMALL:d}"] and numbers[-3].isdigit():
                    current.frame = small_bitmap(int(numbers[-3]))
                if last is not None and not numbers:
                    last.falls_into = label[1]
                last, numbers = current, []
        elif "_end:" in line and _TARGET.match(line):
            current = None
    return blocks
