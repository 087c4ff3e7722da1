"""DWARF's variable-length integers."""

from gdb_ext.binary.reading import TruncatedError
from gdb_ext.errors import BadDataError

_MAX_SHIFT = 70


def unsigned(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at `position`, and the position after it."""
    value = shift = 0
    while shift <= _MAX_SHIFT:
        if position >= len(data):
            raise TruncatedError
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise BadDataError("a number in the debug data is too long")


def signed(data: bytes, position: int) -> tuple[int, int]:
    """Return the signed number at `position`, and the position after it."""
    value, end = unsigned(data, position)
    if data[end - 1] & 0x40:
        value -= 1 << 7 * (end - position)
    return value, end


def encode_unsigned(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def encode_signed(value: int) -> bytes:
    out = bytearray()
    while not -0x40 <= value < 0x40:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value & 0x7F)
    return bytes(out)
