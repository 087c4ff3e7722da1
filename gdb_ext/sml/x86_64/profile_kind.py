"""Finds the `-profile` flag that a program was built with, from the code that sets up gcState."""

from __future__ import annotations

import re
import struct

from gdb_ext.sml.readers.runtime_tables import RuntimeTables
from gdb_ext.sml.rts.layout import PROFILE_KINDS, State

_STORE_CONSTANT = re.compile(rb"(?=\xc7\x05(....)(....))", re.DOTALL)  # movl $n, offset(%rip)
_STORE_SIZE = 10


def profile_kind(tables: RuntimeTables) -> str:
    """Return the flag's argument. A build with exception history counts as `call`."""
    if not tables.sources:
        return "no"
    start, size = tables.extent("MLton_main")
    if not size:  # A library is set up by a function that is named after it.
        start, size = tables.code_start, len(tables.code)
    for store in _STORE_CONSTANT.finditer(tables.elf.read(start, size)):
        offset, value = struct.unpack("<iI", store[1] + store[2])
        if start + store.start() + _STORE_SIZE + offset == tables.state + State.PROFILE_KIND:
            return PROFILE_KINDS.get(value, "call")
    return "call"
