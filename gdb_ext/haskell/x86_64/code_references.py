"""Finds the addresses that a piece of code refers to, by the bytes of its instructions.

The patterns also match within other instructions, so callers check what each address leads to.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.description import RIP_OPERAND

# jmp; lea from rip; or a constant that is moved to a register, pushed, or stored in the heap.
_REFERENCE = re.compile(
    rb"(?=\xe9(....)|[\x48\x4c]\x8d%s(....)|(?:[\xb8-\xbf]|\xc7\x45.|\xc7\x44\x24.|\xc7\x04\x24)(....))"
    % RIP_OPERAND,
    re.DOTALL,
)
_JUMP, _ABSOLUTE = 1, 3
# Any jump, or a lea from rip. Each ends in its displacement.
_RELATIVE = re.compile(rb"(?=(\xe9|\x0f[\x80-\x8f]|[\x48\x4c]\x8d[\x05-\x3d])(....))", re.DOTALL)
# jmp *-16(%r13) or *-8(%r13), by which a procedure enters the collector.
_ENTERS_COLLECTOR = re.compile(rb"\x41\xff\x65[\xf0\xf8]")
# Load a string's address into R2, perhaps a closure into R1, finish the update frame, and jump.
_UNPACKS = re.compile(
    rb"(?:\x41\xbe(?P<text>....)"
    rb"|(?:\x4c\x8d\x35|\x48\x8d\x05(?=....\x49\x89\xc6))(?P<text_rip>....)(?:\x49\x89\xc6)?)"
    rb"(?:\xbb(?P<closure>....)|\x48\x8d\x1d(?P<closure_rip>....))?"
    rb"\x48\x83\xc5[\xf0\xe0]\xe9(?P<jump_rip>....)",
    re.DOTALL,
)
# A comparison with SpLim or HpLim, or the test of newCAF's result.
_RUNTIME_TEST = re.compile(
    rb"\x4c\x39[\xf8-\xfd]|\x4d\x3b\xa5\x58\x03\0\0|(?<=\x48\x83\xc4\x08)\x48\x85\xc0"
)
_ENTERS_R1 = b"\xff\x23"  # jmp *(%rbx)


class LiteralCall(NamedTuple):
    """A thunk's tail call with one constant argument, as when it unpacks a string literal."""

    argument: int
    jumps_to: int
    closure: int  # Of the function, if that is called through its closure, as at -O0.


def addresses_in(code: bytes, start: int) -> Iterator[tuple[int, bool]]:
    """Yield each address that code at `start` refers to, and whether it jumps there."""
    for match in _REFERENCE.finditer(code):
        kind = match.lastindex or 0
        base = 0 if kind == _ABSOLUTE else start + match.end(kind)
        yield base + signed(match[kind]), kind == _JUMP


def references_to(code: bytes, start: int, target: int) -> Iterator[int]:
    """Yield the addresses in code at which another one is an operand."""
    if target < 1 << 31:
        for match in re.finditer(re.escape(target.to_bytes(4, "little")), code):
            yield start + match.start()
    else:
        for match in re.finditer(rb"[\x48\x4c]\x8d%s(....)" % RIP_OPERAND, code, re.DOTALL):
            if start + match.end() + signed(match[1]) == target:
                yield start + match.start()


def up_to_collector_entry(code: bytes) -> bytes:
    """Cut code after its jump to the collector, which is most likely where its procedure ends."""
    jump = _ENTERS_COLLECTOR.search(code)
    return code[: jump.end()] if jump else code


def is_straight(code: bytes) -> bool:
    """Return whether a thunk runs to one tail call or return, with no choice of its own."""
    at, may_branch = 0, False
    while shape := x86.try_decode(code, at):
        if shape.flow == x86.BRANCH and not may_branch:
            return False
        if shape.flow not in (x86.NEXT, x86.BRANCH, x86.CALL):
            return True
        may_branch = _RUNTIME_TEST.match(code, at) is not None
        at += shape.size
    return False


def offsets_that_mention(code: bytes, start: int, targets: Collection[int]) -> list[int]:
    """Return where code at `start` jumps to, or takes the address of, any of the targets."""
    constants = [re.escape(struct.pack("<I", each)) for each in targets if each < 1 << 32]
    offsets = [found.start() for found in re.finditer(b"|".join(constants) or b"(?!)", code)]
    for found in _RELATIVE.finditer(code):
        if start + found.end(2) + signed(found[2]) in targets:
            offsets.append(found.start())
    return offsets


def literal_call(code: bytes, start: int) -> LiteralCall | None:
    """Return the call that a thunk at `start` makes, unless it evaluates something first."""
    found = _UNPACKS.search(code)
    if found is None or _ENTERS_R1 in code[: found.start()]:
        return None

    def relative(group: str) -> int:
        return start + found.end(group) + signed(found[group]) if found[group] else 0

    def operand(group: str) -> int:
        return signed(found[group]) if found[group] else relative(f"{group}_rip")

    return LiteralCall(operand("text"), relative("jump_rip"), operand("closure"))


def jump(start: int, target: int) -> bytes:
    """Return an instruction that jumps from one address to another, in the same file."""
    return b"\xe9" + (target - start - 5).to_bytes(4, "little", signed=True)


def signed(raw: bytes) -> int:
    return int.from_bytes(raw, "little", signed=True)
