"""What the linker needs of a processor."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Architecture


class Relocation(NamedTuple):
    field: struct.Struct
    is_relative: bool
    is_indirect: bool = False  # Whether it refers to a word that holds the symbol's address.
    is_call: bool = False
    reach: int = 0  # If that is less than `REACH`.
    # For a field that is only some bits of an instruction. Given the instruction, its target and
    # its own address, returns the new instruction; None if the target does not fit.
    encode: Callable[[int, int, int], int | None] | None = None


class Relocations(Protocol):
    """What `<Architecture.folder>/relocations.py` defines."""

    REACH: int  # How far apart code and what it refers to may be.
    RELOCATIONS: Mapping[int, Relocation]
    REFUSED_CALL: bytes  # A system call that the sandbox takes for I/O.

    def far_jump(self, target: int) -> bytes: ...

    def resolving_jump(self, resolver: int) -> bytes: ...


def relocations_for(arch: Architecture) -> Relocations:
    module: Relocations = import_module(f"{__package__}.{arch.folder}.relocations")
    return module
