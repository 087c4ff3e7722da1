"""Reads where each step stopped."""

import re

from tests.support.debugging import debug

_SOURCE_LINE = re.compile(r"^\d+\t.*@([\w-]+)\s*$|^(\d+)\t", re.M)


def marks(output):
    """The mark, or else the number, of each source line that was shown."""
    return [mark or number for mark, number in _SOURCE_LINE.findall(output)]


def walk(program, arguments, start, commands, **options):
    """The lines shown by stopping at `start`, then by each of the `;`-separated commands."""
    where = start if start[0].isupper() else program.at(start)
    outputs = debug(program, f"tbreak {where}", f"run {arguments}", *commands.split(";"), **options)
    return " ".join(marks("\n".join(outputs[1:])))
