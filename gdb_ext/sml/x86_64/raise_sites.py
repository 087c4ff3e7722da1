"""The raises in the amd64 generator's code. Each moves the stack top to a handler, and jumps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice

from gdb_ext.arch import x86_64_decoder as x86
from gdb_ext.arch.x86_64 import X86_64
from gdb_ext.sml.rts.layout import State

STACK_TOP = X86_64.frame_pointer
MOVE_SIZE = 3  # Of the instruction that moves the stack top, before the jump.
_RAISE = re.compile(rb"[\x48\x4c]\x89[\xc5\xcd\xd5\xdd\xe5\xf5\xfd\xed]\xff\x65\xf8")
_LOADS_GLOBAL = re.compile(
    rb"(?=[\x48\x4c][\x8b\x03][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))", re.DOTALL
)
_LONGEST_RAISE = 64
_HANDLER_INSTRUCTIONS = 8


def raises_in(code: bytes, start: int) -> Iterator[int]:
    return (start + each.start() for each in _RAISE.finditer(code))


def passes_value(read: Callable[[int, int], bytes], site: int, state: int) -> bool:
    """Return whether a raise stores its exception. One that can raise only a constant does not."""
    start = site - _LONGEST_RAISE
    code = read(start, _LONGEST_RAISE)
    loads = [
        each.start()
        for each in _LOADS_GLOBAL.finditer(code)
        if start + each.end(1) + int.from_bytes(each[1], "little", signed=True)
        == state + State.STACK_BOTTOM
    ]
    is_stored = False
    for _, shape in _instructions(code, loads[0] if loads else len(code)):
        is_stored = is_stored and shape.flow == x86.NEXT  # Else that was the end of another raise.
        is_store = shape.opcode in (x86.STORE, x86.STORE_CONSTANT) and shape.direct < 0
        is_stored |= is_store and shape.base not in (x86.RIP, x86.RBP)
    return is_stored


def takes_value(code: bytes, frame_size: int) -> bool:
    """Return whether a handler starts by loading the exception, which lies just past its frame."""
    return any(
        shape.opcode == x86.LOAD
        and shape.base == x86.RBP
        and shape.displacement(code, at) == frame_size
        for at, shape in islice(_instructions(code, 0), _HANDLER_INSTRUCTIONS)
    )


def _instructions(code: bytes, at: int) -> Iterator[tuple[int, x86.Shape]]:
    while at < len(code) and (shape := x86.try_decode(code, at)):
        yield at, shape
        at += shape.size
