"""Gives back the `ignore` and `enable` counts that false hits of a breakpoint use up.

If a signal is pending when gdb steps past a breakpoint, gdb runs its handler first, and takes the
return from that for another hit. It does not stop there, but it does count it. A runtime whose
timer is a signal makes that common.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import Errors


class _Seen(NamedTuple):
    """The state of a breakpoint when gdb last reported a change to it."""

    hits: int
    ignoring: int
    registers: Registers  # At its last hit, if that was ignored.


class FalseHits:
    def __init__(self, errors: Errors, registers: Callable[[], Registers]) -> None:
        self._registers = registers
        self._seen: dict[int, _Seen] = {}
        gdb.events.breakpoint_modified.connect(errors.contained(self._modified))
        gdb.events.breakpoint_deleted.connect(lambda deleted: self._seen.pop(deleted.number, None))

    def _modified(self, breakpoint: gdb.Breakpoint) -> None:
        if not breakpoint.is_valid() or not breakpoint.visible:
            return
        hits, ignoring, earlier_registers = self._seen.get(breakpoint.number, _Seen(0, 0, {}))
        was_ignored = (breakpoint.hit_count, breakpoint.ignore_count) == (hits + 1, ignoring - 1)
        if was_ignored:
            registers = self._registers()
        elif breakpoint.hit_count == hits:
            registers = earlier_registers
        else:
            registers = {}
        self._seen[breakpoint.number] = _Seen(
            breakpoint.hit_count, breakpoint.ignore_count, registers
        )
        if (
            was_ignored
            and earlier_registers in (registers, {})
            and queries.may_be_back_from_signal_handler()
        ):
            breakpoint.ignore_count = ignoring
        would_stop = breakpoint.hit_count == hits + 1 and not was_ignored
        if would_stop and queries.may_be_back_from_signal_handler():
            if left := queries.enable_count(breakpoint):
                count = left + 1 if breakpoint.enabled else 1
                queries.run_quietly(f"enable count {count} {breakpoint.number}")
