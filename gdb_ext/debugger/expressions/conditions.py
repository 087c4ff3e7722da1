"""Corrects the conditions of breakpoints in a language's code, where C would misread them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import gdb

from gdb_ext.debugger.expressions import syntax
from gdb_ext.debugger.expressions.library_names import library_with
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import is_code_breakpoint
from gdb_ext.debugger.session import Session


class Conditions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._checked: dict[int, tuple[str, list[int]]] = {}
        update = session.errors.contained(self._update)
        gdb.events.breakpoint_created.connect(update)
        gdb.events.breakpoint_modified.connect(update)

    def _update(self, breakpoint: gdb.Breakpoint) -> None:
        if not breakpoint.is_valid() or not breakpoint.visible or not breakpoint.condition:
            return
        locations = breakpoint.locations if is_code_breakpoint(breakpoint) else []
        condition, addresses = breakpoint.condition, [place.address for place in locations]
        if self._checked.get(breakpoint.number) == (condition, addresses):
            return  # gdb reports each hit as a change.
        self._checked[breakpoint.number] = condition, addresses
        corrected = correct(self._session, breakpoint.number, condition, addresses)
        if corrected != condition:
            del self._checked[breakpoint.number]
            with contextlib.suppress(gdb.error):  # It is valid nowhere yet: `-force-condition`.
                breakpoint.condition = corrected or None


def correct(session: Session, number: int, condition: str, addresses: Iterable[int]) -> str:
    """Return a condition as it was meant. If it cannot work, say why, and return none."""
    ours = [address for address in addresses if session.program.place(address)]
    if not ours:
        return condition
    condition = syntax.with_c_not_equal(condition)
    blocks = [gdb.block_for_pc(address) for address in ours]
    if reason := _library_name(session, condition, blocks) or _address(session, condition, blocks):
        say(f"breakpoint {number} has no condition now: {reason}")
        return ""
    return condition


def _library_name(session: Session, condition: str, blocks: list[gdb.Block | None]) -> str:
    for name in syntax.variables_in(condition):
        libraries = [library_with(session, name, block) for block in blocks]
        if all(libraries):
            return f"no variable `{name}` is known there, and gdb took that of {libraries[0]}"
    return ""


def _address(session: Session, condition: str, blocks: list[gdb.Block | None]) -> str:
    for name in syntax.compared_with_small_numbers(condition):
        symbols = [gdb.lookup_symbol(name, block)[0] for block in blocks if block]
        types = {symbol.type.name for symbol in symbols if symbol and symbol.type}
        if types and types <= session.pointer_types:
            return f"`{name}` is the address of a value; compare it by $hs_is({name}, NUMBER)"
    return ""
