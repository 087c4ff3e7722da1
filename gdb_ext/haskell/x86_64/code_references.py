"""Finds the addresses that a piece of code refers to, by the bytes of its instructions.

The patterns also match within other instructions, so callers check what each address leads to.
`Scanner` in haskell/backend.py says what the public functions return.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterator

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.description import RIP_OPERAND
from gdb_ext.haskell.backend import LiteralCall, WordReader

# The start of an instruction whose last four bytes are an address, or a displacement to one.
LEA = rb"[\x48\x4c]\x8d" + RIP_OPERAND
MOVE_OR_PUSH_CONSTANT = rb"[\xb8-\xbf]|\xc7\x45."
_STORE_CONSTANT_IN_HEAP = rb"\xc7\x44\x24.|\xc7\x04\x24"

# These patterns are for `operands`.
_REFERENCE = re.compile(
    rb"(?=\xe9(?P<jump>....)|%s(?P<relative>....)|(?:%s|%s)(?P<absolute>....))"
    % (LEA, MOVE_OR_PUSH_CONSTANT, _STORE_CONSTANT_IN_HEAP),
    re.DOTALL,
)
# A call, or a load of a function's address: directly, or from the global offset table.
_CALLEE = re.compile(
    rb"(?=(?:\xe8|%s)(?P<relative>....)|[\xb8-\xbf](?P<absolute>....)"
    rb"|[\x48\x4c]\x8b%s(?P<pointer>....))" % (LEA, RIP_OPERAND),
    re.DOTALL,
)
_JUMP_OR_LEA = re.compile(
    rb"(?=(?:\xe9|\x0f[\x80-\x8f]|[\x48\x4c]\x8d[\x05-\x3d])(?P<relative>....))", re.DOTALL
)
# A load, any other operand that is relative to rip, a call, or a jump of either length.
_ANY_RELATIVE = re.compile(
    rb"(?=(?:\x8b|\xff)%s(?P<pointer>....)|(?:\x8d%s|[\xe8\xe9]|\x0f[\x80-\x8f])(?P<relative>....)"
    rb"|[\xeb\x70-\x7f](?P<short>.))" % (RIP_OPERAND, RIP_OPERAND),
    re.DOTALL,
)
_LEA = re.compile(LEA + rb"(?P<relative>....)", re.DOTALL)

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
_MOVES_SP = b"\x48\x83\xc5"  # add $n, %rbp


def signed(raw: bytes) -> int:
    return int.from_bytes(raw, "little", signed=True)


def operands(
    pattern: re.Pattern[bytes], code: bytes, start: int
) -> Iterator[tuple[re.Match[bytes], int]]:
    """Yield each match in code at `start`, with the address that its last group stands for.

    A group named `absolute` holds the address. Any other holds a displacement from its own end.
    """
    for match in pattern.finditer(code):
        group = match.lastindex or 0
        base = 0 if match.lastgroup == "absolute" else start + match.end(group)
        yield match, base + int.from_bytes(match[group], "little", signed=True)


def addresses_in(code: bytes, start: int, word_at: WordReader) -> Iterator[tuple[int, bool]]:
    for match, address in operands(_REFERENCE, code, start):
        yield address, match.lastgroup == "jump"


def call_targets(code: bytes, start: int) -> Iterator[tuple[int, bool]]:
    for match, address in operands(_CALLEE, code, start):
        yield address, match.lastgroup == "pointer"


def mentions(code: bytes, start: int, within: range) -> Iterator[tuple[int, bool]]:
    for first in range(4):  # Any four bytes may be a constant.
        whole = code[first : len(code) - (len(code) - first) % 4]
        for constant in memoryview(whole).cast("I"):
            if constant in within:
                yield constant, False
    for match, address in operands(_ANY_RELATIVE, code, start):
        if address in within:
            yield address, match.lastgroup == "pointer"


def references_to(code: bytes, start: int, target: int) -> Iterator[int]:
    if target < 1 << 31:
        for match in re.finditer(re.escape(target.to_bytes(4, "little")), code):
            yield start + match.start()
    else:
        for match, address in operands(_LEA, code, start):
            if address == target:
                yield start + match.start()


def offsets_that_mention(
    code: bytes, start: int, targets: Collection[int], word_at: WordReader
) -> list[int]:
    constants = [re.escape(struct.pack("<I", target)) for target in targets if target < 1 << 32]
    offsets = [match.start() for match in re.finditer(b"|".join(constants) or b"(?!)", code)]
    for match, address in operands(_JUMP_OR_LEA, code, start):
        if address in targets:
            offsets.append(match.start())
    return offsets


def up_to_collector_entry(code: bytes) -> bytes:
    jump = _ENTERS_COLLECTOR.search(code)
    return code[: jump.end()] if jump else code


def may_move_sp(code: bytes) -> bool:
    return _MOVES_SP in code


def is_straight(code: bytes) -> bool:
    at, may_branch = 0, False
    while shape := x86.try_decode(code, at):
        if shape.flow == x86.BRANCH and not may_branch:
            return False
        if shape.flow not in (x86.NEXT, x86.BRANCH, x86.CALL):
            return True
        may_branch = _RUNTIME_TEST.match(code, at) is not None
        at += shape.size
    return False


def literal_call(code: bytes, start: int, word_at: WordReader) -> LiteralCall | None:
    match = _UNPACKS.search(code)
    if match is None or _ENTERS_R1 in code[: match.start()]:
        return None

    def relative(group: str) -> int:
        return start + match.end(group) + signed(match[group]) if match[group] else 0

    def operand(group: str) -> int:
        return signed(match[group]) if match[group] else relative(f"{group}_rip")

    return LiteralCall(operand("text"), relative("jump_rip"), operand("closure"))
