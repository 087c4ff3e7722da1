"""Runs one of gdb's commands for what it prints."""

from __future__ import annotations

import codecs

import gdb

from gdb_ext.text import decode


def output_of(command: str) -> str:
    try:
        text = gdb.execute(command, to_string=True)
    except UnicodeDecodeError as error:  # A path can be any bytes.
        return decode(error.object)
    records = text.split("\n")[:-1]
    if records and all(each.startswith(('~"', '&"')) and each.endswith('"') for each in records):
        # Under MI, gdb 18 gives the records that it would have sent.
        escaped = "".join(each[2:-1] for each in records)
        return decode(codecs.decode(escaped, "unicode_escape").encode("latin-1"))
    return text
