"""Formats the message that a C function like printf has been called with, from its registers."""

from __future__ import annotations

import re

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.errors import BadDataError
from gdb_ext.model.memory import Memory
from gdb_ext.text import decode, printable

_CONVERSION = re.compile(r"%[-#\d.]*([ljz]*)([dusxp])")
_MAX_TEXT = 400


def formatted(arch: Architecture, memory: Memory, registers: Registers) -> str:
    """Return the message at the function's first instruction; empty if it cannot be read."""
    arguments = (registers[name] for name in arch.c_arguments if name in registers)

    def convert(conversion: re.Match[str]) -> str:
        length, letter = conversion.groups()
        word = next(arguments, None)
        if word is None:
            return "?"
        if letter == "s":
            return decode(memory.c_string(word, _MAX_TEXT))
        if not length and letter != "p":  # An int fills only half of its register.
            word &= 0xFFFFFFFF
        return f"{word:#x}" if letter in "xp" else str(word)

    try:
        pattern = decode(memory.c_string(next(arguments, 0), _MAX_TEXT))
        return printable(_CONVERSION.sub(convert, pattern).strip())
    except BadDataError:
        return ""
