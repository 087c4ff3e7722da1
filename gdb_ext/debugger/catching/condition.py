"""A catchpoint is a plain breakpoint with a condition, so that `save breakpoints` keeps it."""

from __future__ import annotations

import re

import gdb

_CONDITION = re.compile(r'\$(\w+)_catch\("([^"]*)"\)')


def condition_for(prefix: str, argument: str) -> str:
    return f'${prefix}_catch("{argument}")'


def caught_by(breakpoint: gdb.Breakpoint) -> tuple[str, str] | None:
    """Return the prefix and the argument of the command that made a catchpoint; None for others."""
    match = _CONDITION.match(breakpoint.condition or "") if breakpoint.is_valid() else None
    return (match[1], match[2]) if match else None
