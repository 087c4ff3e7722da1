"""Reads and changes a `dprintf`, which gdb does not show to Python as a breakpoint."""

from __future__ import annotations

import re
from typing import NamedTuple

import gdb

from gdb_ext.debugger.host import queries

_ROW = r"(?m)^(\d+) +dprintf +\w+ +[yn] "
_LOCATION = re.compile(r"(?m)^\d+(?:\.\d+)? +(?:dprintf +\w+ +)?[yn]-? +(0x[0-9a-f]+) ")


class Dprintf(NamedTuple):
    number: int
    addresses: list[int]  # Empty while it is pending.
    condition: str
    command: str


def dprintf_numbers() -> list[int]:
    return [int(number) for number in re.findall(_ROW, queries.breakpoint_table())]


def read_dprintf(number: int) -> Dprintf | None:
    """Return a dprintf; None if the number is not one's, or its listing cannot be trusted."""
    table = queries.breakpoint_table(number)
    if not re.match(_ROW, table):
        return None
    addresses = [int(address, 16) for address in _LOCATION.findall(table)]
    if addresses and not _has_plain_names(addresses[0]):
        return None
    condition = re.search(r"(?m)^\tstop only if (.*?)(?: \(\w+ evals\))?$", table)
    commands = re.findall(r"(?m)^ {8}(\S.*)$", table)
    return Dprintf(number, addresses, condition[1] if condition else "", "\n".join(commands))


def _has_plain_names(address: int) -> bool:
    """Return whether a location fills one line, so that no name can pass for a command."""
    file, block = gdb.find_pc_line(address).symtab, gdb.block_for_pc(address)
    while block is not None and block.function is None:
        block = block.superblock
    function = block.function.name if block and block.function else ""
    return "\n" not in function + (file.fullname() if file else "")


def set_condition(number: int, condition: str) -> None:
    queries.run_quietly(f"condition -force {number} {condition}")


def set_command(number: int, command: str) -> None:
    queries.run_quietly(f"commands {number}\n{command}\nend")
