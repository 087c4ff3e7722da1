"""Under `set hs force on`, conditions go through `$hs_forced`. gdb reads numbers by itself."""

from __future__ import annotations

import math
import re
from itertools import count

import gdb

from gdb_ext.debugger.expressions.syntax import with_c_not_equal
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.inferior import is_code_breakpoint
from gdb_ext.debugger.host.words import is_unevaluated_number
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.source_variables import read_variable, replace_numbers
from gdb_ext.errors import InspectError
from gdb_ext.languages import language_named
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Atom, Character, Limits, Number, Opaque, Value, parts_of
from gdb_ext.render.value import show

_WRAPPED = re.compile(r'\$hs_forced\("((?:[^"\\]|\\.)*)"\)')
_LIMITS = Limits(elements=40, depth=3)


class ForcedConditions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._ours: set[int] = set()
        update = session.errors.contained(self._update)
        gdb.events.breakpoint_created.connect(update)
        gdb.events.breakpoint_modified.connect(update)
        settings.listeners.append(lambda: any(update(each) for each in gdb.breakpoints()))

    def _update(self, breakpoint: gdb.Breakpoint) -> None:
        if not breakpoint.is_valid() or not (condition := breakpoint.condition):
            return
        if not settings.is_on("force"):
            if breakpoint.number in self._ours and (wrapped := _WRAPPED.fullmatch(condition)):
                self._ours.discard(breakpoint.number)
                breakpoint.condition = re.sub(r"\\(.)", r"\1", wrapped[1])
        elif "$hs" not in condition and self._is_in_source(breakpoint):
            self._ours.add(breakpoint.number)
            escaped = re.sub(r'(["\\])', r"\\\1", condition)
            breakpoint.condition = f'$hs_forced("{escaped}")'

    def _is_in_source(self, breakpoint: gdb.Breakpoint) -> bool:
        locations = breakpoint.locations if is_code_breakpoint(breakpoint) else []
        places = (self._session.program.place(each.address) for each in locations)
        return any(place and place.has_debug_data for place in places)


def evaluate_forced(session: Session, expression: str) -> gdb.Value:
    memory, counter = session.forcing.fresh(), count()

    def evaluated(name: str, value: gdb.Value) -> str:
        """A literal would be read in the user's radix, so the number goes in a variable."""
        reading = read_variable(session, value, memory)
        found = reading.value if reading else _top_level(session, name, memory)
        number = _as_c_number(found)
        if number is None:
            raise InspectError(f"{name} is {show(found, _LIMITS)}")
        variable = f"_forced{next(counter)}"
        gdb.set_convenience_variable(variable, number)
        return f"${variable}"

    def is_unknown_to_gdb(value: gdb.Value) -> bool:
        return session.is_break_name(value.type) or is_unevaluated_number(value)

    expression = replace_numbers(with_c_not_equal(expression), evaluated, is_unknown_to_gdb)
    return gdb.parse_and_eval(expression)


def _top_level(session: Session, name: str, memory: Memory) -> Value:
    for language, runtime in session.runtimes.items():
        if runtime.names and (address := runtime.names.top_level(name)):
            if value := runtime.value(memory, language_named(language).value_type, address):
                return value
    raise InspectError(f'No top-level value "{name}": it may be inlined, or not exported.')


def _as_c_number(value: Value) -> float | None:
    node = value.decode(_LIMITS)
    if isinstance(node, Number):
        number = node.readings[0] if node.readings else math.nan
        return number if -(1 << 63) <= number < 1 << 64 else float(number)
    if isinstance(node, Character):
        return node.code
    if isinstance(node, Atom):
        return {"True": 1, "False": 0}.get(node.text)
    inner = [] if isinstance(node, Opaque) else list(parts_of(node))  # Those of a newtype.
    return _as_c_number(inner[0]) if len(inner) == 1 else None
