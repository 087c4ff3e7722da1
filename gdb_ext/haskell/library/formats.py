"""Times, UUIDs, Scientific and JSON, as their `Show` instances write them."""

from __future__ import annotations

import datetime
import re
import uuid
from itertools import islice

from gdb_ext.haskell.library.base import integer_of
from gdb_ext.haskell.library.containers import key_of
from gdb_ext.haskell.library.registry import printer, typed_printer
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import Closure, ShapeError
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    Application,
    Atom,
    Items,
    Known,
    Limits,
    Node,
    Number,
)

_MODIFIED_JULIAN_EPOCH = datetime.date(1858, 11, 17).toordinal()
_DAYS_IN_400_YEARS = 146_097
_PICO = 10**12
# The decimal places of each synonym for a `Fixed`.
_PLACES = {"Uni": 0, "Deci": 1, "Centi": 2, "Milli": 3, "Micro": 6, "Nano": 9, "Pico": 12}
_RESOLUTIONS = {f"Data.Fixed.{name}": places for name, places in _PLACES.items()}


def _date(day: int) -> str:
    # Python's dates end with the year 9999, but the calendar repeats.
    cycles, within = divmod(day + _MODIFIED_JULIAN_EPOCH - 1, _DAYS_IN_400_YEARS)
    date = datetime.date.fromordinal(within + 1)
    year = date.year + 400 * cycles
    sign = "-" if year < 0 else ""
    return f"{sign}{literals.integer(abs(year)).text:0>4}-{date:%m-%d}"


def _seconds(picoseconds: int) -> str:
    whole, fraction = divmod(abs(picoseconds), _PICO)
    digits = f"{literals.integer(whole).text}.{fraction:012}".rstrip("0").rstrip(".")
    return f"-{digits}" if picoseconds < 0 else digits


@typed_printer("Data.Time.Calendar.Days.Day")
def _day(value: Closure, of: Type, limits: Limits) -> Node:
    return Atom(_date(integer_of(value)))


@typed_printer(
    "Data.Time.Clock.Internal.DiffTime.DiffTime",
    "Data.Time.Clock.Internal.NominalDiffTime.NominalDiffTime",
)
def _difference(value: Closure, of: Type, limits: Limits) -> Node:
    return Atom(_seconds(integer_of(value)) + "s")


@typed_printer("Data.Fixed.Fixed", *_RESOLUTIONS)
def _fixed(value: Closure, of: Type, limits: Limits) -> Node:
    resolution = re.fullmatch(r"Data\.Fixed\.E(\d+)", of[-1][0]) if of[1:] else None
    places = int(resolution[1]) if resolution else _RESOLUTIONS.get(of[0])
    if places is None:
        return Application("MkFixed", [value])
    scaled = integer_of(value)
    whole, fraction = divmod(abs(scaled), 10**places)
    digits = literals.integer(whole).text
    if places > 0:
        digits += f".{fraction:0{places}}"
    if scaled < 0:
        return Number(f"-{digits}", literals.NEGATIVE, (-float(digits),))
    return Number(digits, ATOMIC, (float(digits),))


@printer("Data.Time.Clock.Internal.UTCTime", "UTCTime")
def _time(value: Closure, limits: Limits) -> Node:
    day, time = map(integer_of, value.exact_fields(2))
    if time < 0:
        raise ShapeError(value)
    minutes = min(time // (60 * _PICO), 24 * 60 - 1)  # A leap second is the 60th.
    rest = time - minutes * 60 * _PICO
    seconds = _seconds(rest)
    if rest < 10 * _PICO:
        seconds = "0" + seconds
    return Atom(f"{_date(day)} {minutes // 60:02}:{minutes % 60:02}:{seconds} UTC")


@printer("Data.UUID.Types.Internal", "UUID")
def _uuid(value: Closure, limits: Limits) -> Node:
    high, low = (word % (1 << 64) for word in value.raw_words(2))
    return Atom(str(uuid.UUID(int=high << 64 | low)))


@printer("Data.Scientific", "Scientific")
def _scientific(value: Closure, limits: Limits) -> Node:
    (boxed,) = value.exact_fields(1)
    (exponent,) = value.raw_words(1)
    coefficient = integer_of(boxed)
    digits = literals.integer(abs(coefficient)).text
    text = literals.decimal(digits.rstrip("0"), len(digits) + exponent) if coefficient else "0.0"
    return Atom("-" + text, literals.NEGATIVE) if coefficient < 0 else Atom(text, ATOMIC)


@printer("Data.Aeson.Types.Internal", "Object")
def _json_object(value: Closure, limits: Limits) -> Node | None:
    """Sort an object's keys, as aeson's `show` does even if they are kept in a hash map."""
    (members,) = value.exact_fields(1)
    node = members.decode(limits)
    if not members.constructor.startswith("Data.HashMap") or not isinstance(node, Items):
        return None
    first = list(islice(node.items(), limits.elements + 1))
    first.sort(key=lambda pair: str(key_of(pair, limits).decode(limits)))
    return Application("Object", [Known(Items("fromList [", "]", lambda: first, ",", APPLICATION))])
