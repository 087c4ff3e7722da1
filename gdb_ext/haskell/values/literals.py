"""Numbers, characters and strings, spelled as `show` spells them."""

from __future__ import annotations

import math
from collections.abc import Iterable

from gdb_ext.model.values import ATOMIC, Atom, Character, Number

NEGATIVE = 6  # The precedence of a leading minus sign.
_CONTROL_NAMES = """NUL SOH STX ETX EOT ENQ ACK a b t n v f r SO SI DLE DC1 DC2 DC3 DC4 NAK SYN ETB
    CAN EM SUB ESC FS GS RS US""".split()
_DIGITS_AT_ONCE = 4000  # Python's `str` refuses an integer with many more digits.
# A precision is the number of bits in the mantissa, and the exponent of the smallest number.
DOUBLE, FLOAT = (53, -1074), (24, -149)


def integer(value: int) -> Number:
    if value < 0:
        return Number("-" + _decimal(-value), NEGATIVE, (value,))
    return Number(_decimal(value), ATOMIC, (value,))


def _decimal(value: int) -> str:
    digits = int(value.bit_length() * 0.302)
    if digits < _DIGITS_AT_ONCE:
        return str(value)
    high, low = divmod(value, 10 ** (digits // 2))
    return _decimal(high) + _decimal(low).zfill(digits // 2)


def real(value: float, precision: tuple[int, int]) -> Number:
    if math.isnan(value):
        return Number("NaN", ATOMIC, ())
    is_negative = math.copysign(1, value) < 0
    text = "Infinity" if math.isinf(value) else _magnitude(abs(value), precision)
    if is_negative:
        text = "-" + text
    # A Float stands for its shortest digits: 0.1 is to equal the 0.1 that a user types.
    reading = value if precision == DOUBLE else float(text)
    return Number(text, NEGATIVE if is_negative else ATOMIC, (reading,))


def _magnitude(value: float, precision: tuple[int, int]) -> str:
    if not value:
        return "0.0"
    return decimal(*_shortest_digits(value, *precision))


def decimal(digits: str, exponent: int) -> str:
    """Write the number 0.DIGITS times ten to a power."""
    if not 0 <= exponent <= 7:
        return f"{digits[0]}.{digits[1:] or 0}e{exponent - 1}"
    return f"{digits[:exponent].ljust(exponent, '0') or 0}.{digits[exponent:] or 0}"


def _shortest_digits(value: float, bits: int, smallest: int) -> tuple[str, int]:
    """Return the fewest digits d, and e, such that 0.d times ten to the e identifies `value`.

    That number must be strictly nearer to `value` than to its neighbours. Python's repr allows a
    tie, so it writes 1e23 where GHC does not.
    """
    from fractions import Fraction  # This import is slow, and most backtraces show no real.

    fraction, power = math.frexp(value)
    above = Fraction(2) ** (max(power - bits, smallest) - 1)
    below = above / 2 if fraction == 0.5 and power - bits > smallest else above
    rest = Fraction(value)
    exponent = math.floor(math.log10(value)) - 1
    while rest + above > Fraction(10) ** exponent:
        exponent += 1
    unit, digits = Fraction(10) ** exponent, ""
    while True:
        unit /= 10
        digit, rest = divmod(rest, unit)
        may_round_down, may_round_up = rest < below, rest + above > unit
        if may_round_down or may_round_up:
            rounds_up = may_round_up and (not may_round_down or rest * 2 >= unit)
            return digits + str(digit + rounds_up), exponent
        digits += str(digit)


def _escape(code: int, ascii_only: bool = False) -> str:
    if code < len(_CONTROL_NAMES):
        return "\\" + _CONTROL_NAMES[code]
    if code == ord("\\"):
        return "\\\\"
    if code == 0x7F:
        return "\\DEL"
    is_readable = code < 0x7F or (not ascii_only and code <= 0x10FFFF and chr(code).isprintable())
    return chr(code) if is_readable else f"\\{code}"


def character(code: int) -> Character:
    return Character("'\\''" if code == ord("'") else f"'{_escape(code)}'", code)


def string(codes: Iterable[int], is_cut: bool = False, ascii_only: bool = False) -> Atom:
    """Return a quoted string of these code points, with `...` after it if it is cut short."""
    parts = [""]
    for code in codes:
        text = '\\"' if code == ord('"') else _escape(code, ascii_only)
        last = parts[-1]
        # `\&` keeps an escape from running on into the next character.
        would_merge = (last[1:].isdigit() and text in "0123456789") or (last, text) == ("\\SO", "H")
        parts.append("\\&" + text if would_merge else text)
    return Atom('"' + "".join(parts) + '"' + ("..." if is_cut else ""))
