"""Tells the probes' runtime what a step waits for. The layout is `Step` in runtime/steps.c."""

from __future__ import annotations

import itertools
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.marks import Mark
from gdb_ext.model.image import Program
from gdb_ext.model.stepping import Wait

_MAX_RULES = 128
_ALL_SITES = range(1 << 62)
_MAX_NUMBER = (1 << marks.HEIGHT_SHIFT - marks.STEP_SHIFT) - 1
_numbers = itertools.count(int.from_bytes(os.urandom(4), "little"))


class Rule(NamedTuple):
    sites: range
    call: int = 0  # Zero for any call.
    is_tail: bool = False  # Whether only a tail call of the awaited mark's code counts.


ANY_SITE = Rule(_ALL_SITES)


class ProbeFilter:
    """The runtime goes to `at_site` when a rule matches, and to `at_return` as a mark exits."""

    def __init__(self, program: Program) -> None:
        self.at_site = program.symbol("stg_fun_at_site")
        self.at_return = program.symbol("stg_fun_at_return")
        self._address = program.symbol("fun_step")
        self._number = 0

    def wait(self, thread: int, rules: Sequence[Rule], awaited: Mark | None = None) -> Wait:
        """Return a wait for some sites of a thread, or of any if that is zero, and for an exit."""
        # A mark keeps the number, and so one that an earlier step left behind never matches.
        self._number = next(_numbers) % _MAX_NUMBER + 1
        if len(rules) > _MAX_RULES:  # The step checks each site anyway.
            rules = [*rules[: _MAX_RULES - 1], ANY_SITE]
        words = [self._number, 0, 0, 0, thread, len(rules)]
        for sites, call, is_tail in rules:
            words += (call, sites.start, sites.stop, is_tail)
        writes = [(self._address, struct.pack(f"<{len(words)}Q", *words))]
        if awaited:
            state = awaited.state % (1 << marks.STEP_SHIFT) | self._number << marks.STEP_SHIFT
            writes.append((awaited.slot + marks.MARK_STATE, struct.pack("<I", state)))
        traps = frozenset([self.at_site, self.at_return] if awaited else [self.at_site])
        return Wait(traps, writes=tuple(writes), undo=self._cleared)

    def is_awaited(self, mark: Mark) -> bool:
        return mark.state >> marks.STEP_SHIFT & _MAX_NUMBER == self._number and not mark.original

    def wait_at_caller(self, caller: Mark, jump: int) -> Wait:
        """At `at_return`: have the thread pass through the end of a caller's stub."""
        shown = (self._address, struct.pack("<QQQ", 0, caller.slot, jump))
        return Wait(frozenset([jump]), writes=(shown,), undo=self._cleared)

    @property
    def _cleared(self) -> tuple[tuple[int, bytes], ...]:
        return ((self._address, bytes(2 * WORD)),)
