"""Tells false hits of a breakpoint, in a runtime whose timer is a signal.

If a signal is waiting when gdb steps past a breakpoint, gdb runs its handler first, and takes the
return from that for another hit. It does not stop there, but it asks a breakpoint's Python code,
and uses up an `ignore` count.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import contained

_WITNESSES = ("rip", "rsp", "rbp", "rbx", "r12", "r14")
# By breakpoint: its hit count, its ignore count, and the registers, when it last changed.
_last: dict[int, tuple[int, int, dict[str, int]]] = {}


def watch() -> None:
    gdb.events.breakpoint_modified.connect(_modified)
    gdb.events.breakpoint_deleted.connect(lambda breakpoint: _last.pop(breakpoint.number, None))


@contained
def _modified(breakpoint: gdb.Breakpoint) -> None:
    if not breakpoint.is_valid() or not breakpoint.visible:
        return
    hits, ignoring, before = _last.get(breakpoint.number, (0, 0, {}))
    was_ignored = (breakpoint.hit_count, breakpoint.ignore_count) == (hits + 1, ignoring - 1)
    if was_ignored:
        now = session.registers(gdb.newest_frame().read_register, _WITNESSES)
    else:
        now = before if breakpoint.hit_count == hits else {}
    _last[breakpoint.number] = breakpoint.hit_count, breakpoint.ignore_count, now
    if was_ignored and before in (now, {}) and is_back_from_handler():
        breakpoint.ignore_count = ignoring


def is_back_from_handler() -> bool:
    """Whether the hit that gdb is considering may be such a return. It is slow to ask."""
    return "high-priority step resume" in queries.output_of("maintenance info breakpoints")
