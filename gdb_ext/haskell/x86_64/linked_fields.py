"""Finds the operands in GHC's x86-64 code that a linker has filled in.

The patterns also match within other instructions. That does no harm: see index/fingerprint.py.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from gdb_ext.arch.x86_64.description import RIP_OPERAND

_FIELD = struct.Struct("<i")
# Each pattern takes only its first byte, so that a false match hides no true one.
_NEAR = rb"(...[\0-\x3f\xc0-\xff])"  # Within a gibibyte.
_JUMPS = (
    re.compile(rb"\xe9(?=%s)" % _NEAR, re.DOTALL),
    re.compile(rb"\x0f(?=[\x80-\x8f]%s)" % _NEAR, re.DOTALL),
)
_RELATIVE = (
    # A call, but not the same byte as an offset from Sp.
    re.compile(rb"\xe8(?<![\x45\x4d\x55\x5d\x65\x75\x7d\xc5].)(?=%s)" % _NEAR, re.DOTALL),
    re.compile(
        rb"%s(?<=[\x01-\x3b\x51-\x63\x80-\x8d\xaf-\xc7\xf6-\xff].)(?=%s)" % (RIP_OPERAND, _NEAR),
        re.DOTALL,
    ),
)
# A ModRM byte with any index and displacement, for the instructions that take a constant next.
_OPERAND = (
    rb"(?:[\x45\x7d].|[\x44\x7c]..|[\x04\x3c].|[\0-\x07\x38-\x3f\xc0-\xff]|[\x40-\x47\x78-\x7f]."
    rb"|[\x84\xbc].....|[\x80-\x87\xb8-\xbf]....)"
)
_WITHOUT_BASE = rb"[%s][%s]" % (
    re.escape(bytes(range(4, 64, 8))),
    re.escape(bytes(range(5, 256, 8))),
)
_ADDRESS = rb"(..[\x20-\xff]\0|...[\x01-\x3f])"  # Programs are linked at 2 MiB or above.
_ABSOLUTE = (
    re.compile(rb"\xc7(?=%s%s)" % (_OPERAND, _ADDRESS), re.DOTALL),
    re.compile(rb"\x81(?=%s%s)" % (_OPERAND, _ADDRESS), re.DOTALL),
    # A constant for a register, or a sum or comparison with %rax.
    re.compile(rb"[\xb8-\xbf\x05\x3d](?<![^\x48][\x05\x3d])(?=%s)" % _ADDRESS, re.DOTALL),
    # A label as the displacement from a register, or from an index that has no base.
    re.compile(
        rb"[\x10\x63\x83\x88-\x8d\xb6\xb7\xbe\xbf\xff](?=(?:%s|[\x84\x8c\x94\x9c].|[\x80-\xbf])%s)"
        % (_WITHOUT_BASE, _ADDRESS),
        re.DOTALL,
    ),
)


def jumps(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Yield the offset of each long jump's operand, and its target."""
    for pattern in _JUMPS:
        yield from _relative(pattern, code, start)


def relative_operands(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Yield the offset of each other displacement from the pc, and its target."""
    for pattern in _RELATIVE:
        yield from _relative(pattern, code, start)


def absolute_operands(code: bytes) -> Iterator[tuple[int, int]]:
    """Yield the offset of each operand that may be an address, and that address."""
    unpack = _FIELD.unpack
    for pattern in _ABSOLUTE:
        yield from [(match.start(1), unpack(match[1])[0]) for match in pattern.finditer(code)]


def _relative(pattern: re.Pattern[bytes], code: bytes, start: int) -> list[tuple[int, int]]:
    unpack, after = _FIELD.unpack, start + _FIELD.size
    return [
        (at := match.start(1), after + at + unpack(match[1])[0]) for match in pattern.finditer(code)
    ]
