"""While the setting `force` is on, wraps conditions in `$PREFIX_forced`, which evaluates thunks.

gdb reads a number without asking our printer, so a plain condition could not force one.
"""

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

_LIMITS = Limits(elements=40, depth=3)


class ForcedConditions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._prefix = settings.prefix_of("force")
        self._wrapper = re.compile(rf'\${self._prefix}_forced\("((?:[^"\\]|\\.)*)"\)')
        self._ours: set[int] = set()  # The breakpoints whose conditions we have wrapped.
        update = session.errors.contained(self._update)
        gdb.events.breakpoint_created.connect(update)
        gdb.events.breakpoint_modified.connect(update)
        settings.listeners.append(self._update_all)

    def _update_all(self) -> None:
        for breakpoint in gdb.breakpoints():
            self._session.errors.contained(self._update)(breakpoint)

    def _update(self, breakpoint: gdb.Breakpoint) -> None:
        if not breakpoint.is_valid() or not (condition := breakpoint.condition):
            return
        if not settings.is_on("force"):
            if breakpoint.number in self._ours and (wrapped := self._wrapper.fullmatch(condition)):
                self._ours.discard(breakpoint.number)
                breakpoint.condition = re.sub(r"\\(.)", r"\1", wrapped[1])
        elif f"${self._prefix}" not in condition and self._is_in_source(breakpoint):
            self._ours.add(breakpoint.number)
            escaped = re.sub(r'(["\\])', r"\\\1", condition)
            breakpoint.condition = f'${self._prefix}_forced("{escaped}")'

    def _is_in_source(self, breakpoint: gdb.Breakpoint) -> bool:
        locations = breakpoint.locations if is_code_breakpoint(breakpoint) else []
        places = (self._session.program.place(location.address) for location in locations)
        return any(place and place.has_debug_data for place in places)


def evaluate_forced(session: Session, expression: str) -> gdb.Value:
    """Return the value of a gdb expression, with the thunks among its numbers evaluated."""
    memory, counter = session.forcing.fresh(), count()

    def evaluated(name: str, value: gdb.Value) -> str:
        """Return a variable that holds the number. A literal would be read in the user's radix."""
        reading = read_variable(session, value, memory)
        forced = reading.value if reading else _top_level(session, name, memory)
        number = _as_c_number(forced)
        if number is None:
            raise InspectError(f"{name} is {show(forced, _LIMITS)}")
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
