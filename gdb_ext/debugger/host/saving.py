"""Takes displays and breakpoints out of gdb's listings, and makes them again."""

from __future__ import annotations

import re
from typing import NamedTuple

import gdb

from gdb_ext.debugger.host.queries import breakpoint_table, output_of

_OUT_OF_SCOPE = " (cannot be evaluated in the current context)"


class Display(NamedTuple):
    is_enabled: bool
    form: str  # Such as `/x`; it may be empty.
    expression: str


def displays() -> list[Display]:
    """Return the displays, the oldest first."""
    rows = re.findall(r"(?m)^(\d+): +([yn]) +(/\w+ )?(.*)$", output_of("info display"))
    return [
        Display(enabled == "y", form.strip(), text.removesuffix(_OUT_OF_SCOPE))
        for _, enabled, form, text in sorted(rows, key=lambda row: int(row[0]))
    ]


def add_display(display: Display) -> None:
    command = f"display{display.form} {display.expression}"
    if display.is_enabled:
        gdb.execute(command, from_tty=True)  # Only then does gdb show it at once.
    else:
        gdb.execute(f"disable display {output_of(command).partition(':')[0]}")


def names_are_in_scope(expression: str) -> bool:
    try:
        output_of(f"whatis {expression}")
    except gdb.error as error:
        return not str(error).startswith("No symbol")
    return True


class SavedBreakpoint(NamedTuple):
    number: int
    location: str
    is_temporary: bool
    is_enabled: bool
    condition: str | None
    ignore_count: int
    commands: str | None
    printed: str  # The format and the arguments, if it is a dprintf.


def saved_breakpoint(breakpoint: gdb.Breakpoint) -> SavedBreakpoint:
    printed = ""
    if re.match(r"\d+ +dprintf", breakpoint_table(breakpoint.number)):
        printed = "".join(re.findall(r'"(?:.*)', breakpoint.commands or "")[:1])
    return SavedBreakpoint(
        breakpoint.number,
        breakpoint.location or "",
        breakpoint.temporary,
        breakpoint.enabled,
        breakpoint.condition,
        breakpoint.ignore_count,
        None if printed else breakpoint.commands,
        printed,
    )


def restore_breakpoint(saved: SavedBreakpoint) -> int:
    """Make a breakpoint like one that was saved, and return its number."""
    if saved.printed:
        output_of(f"dprintf {saved.location},{saved.printed}")
    else:
        output_of(f"{'tbreak' if saved.is_temporary else 'break'} {saved.location}")
    made = max(gdb.breakpoints(), key=lambda breakpoint: breakpoint.number)
    if saved.condition:  # As in gdb, one that no longer parses disables its locations.
        output_of(f"condition -force {made.number} {saved.condition}")
    if saved.commands:
        made.commands = saved.commands
    if saved.ignore_count:
        made.ignore_count = saved.ignore_count
    made.enabled = saved.is_enabled
    return made.number
