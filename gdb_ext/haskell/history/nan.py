"""Describes an expression that has just given a NaN."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.history.sites import SiteCatalogue, call_at, is_pointer
from gdb_ext.haskell.rts import events, marks
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.past import NewNan
from gdb_ext.model.values import Limits, Number, Value, parts_of

_MAX_PARTS, _MAX_OPERANDS = 5000, 4
_FORMATS = {"GHC.Types.D#": "d", "GHC.Types.F#": "f"}


def new_nan(
    inspector: Inspector, catalogue: SiteCatalogue, stopped: StoppedThread
) -> NewNan | None:
    if stopped.pc != inspector.program.symbol("stg_fun_at_nan"):
        return None
    mark = marks.mark_at(inspector.heap, stopped.sp)
    site = catalogue.at(mark.site)
    variables = inspector.cache.probes.variables_of_mark(inspector.heap, mark.slot)
    given = (name for name, pointer, _ in variables if _has_nan(inspector.closure(pointer)))
    return NewNan(
        call_at(inspector, site, mark.node),
        site.map.jump_of(site.number),
        next(given, ""),
        list(_operands(inspector, catalogue, stopped, mark))[::-1],
    )


def _has_nan(value: Value) -> bool:
    """Search a value as it is printed, so that unboxed fields and vectors count."""
    limits, pending = Limits(elements=_MAX_PARTS), [value]
    for part in pending:
        try:
            node = part.decode(limits)
            if isinstance(node, Number) and not node.readings:
                return True
            for inner in parts_of(node):
                if len(pending) == _MAX_PARTS:
                    break
                pending.append(inner)
        except BadDataError:
            continue
    return False


def _operands(
    inspector: Inspector, catalogue: SiteCatalogue, stopped: StoppedThread, mark: marks.Mark
) -> Iterator[tuple[int, Closure]]:
    """Yield the numbers that were last returned to a mark's expression, the latest first."""
    recorded, _ = events.thread_events(inspector.program, stopped.memory, stopped.thread_id)
    height, count = mark.state >> marks.HEIGHT_SHIFT, 0
    for event in reversed(recorded[:-1]):
        if count == _MAX_OPERANDS or (event.height <= height and event.kind != events.Kind.RESUME):
            return
        is_direct = event.kind == events.Kind.EXIT and event.height == height + 1
        if is_direct and is_pointer(inspector, event.site_word):
            value, site = inspector.closure(event.second), catalogue.at(event.site_word)
            if value.constructor in _FORMATS and site.site.is_thunk:
                if not math.isnan(value.first_raw(_FORMATS[value.constructor])):
                    count += 1
                    yield site.map.jump_of(site.number), value
