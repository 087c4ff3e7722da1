"""What the rest of sml/ needs to know about MLton's code for one processor.

A port adds a folder like x86_64/, whose backend.py has a `BACKEND`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gdb_ext.errors import InspectError

if TYPE_CHECKING:
    from gdb_ext.arch.architecture import Architecture, Registers
    from gdb_ext.model.frames import Segment
    from gdb_ext.model.image import Place
    from gdb_ext.model.memory import Memory
    from gdb_ext.sml.code_survey import CodeScanner
    from gdb_ext.sml.index_schema import JumpRaise
    from gdb_ext.sml.readers.runtime_tables import RuntimeTables
    from gdb_ext.sml.rts.instance import Instance

Read = Callable[[int, int], bytes]  # Returns the bytes at an address, given their number.


class HandlerJump(NamedTuple):
    """The state in which a raise jumps to its handler."""

    registers: Registers
    stored: dict[int, int]  # The words that the raise has written, by address.
    exception: int | None  # None if only one constant can be raised here, so that none is stored.


class MltonBackend(Protocol):
    """All but `scanner` concern the native generator alone."""

    stack_top: str  # The register that holds the top of the SML stack.
    frontier: str  # The register that holds the end of what has been allocated.

    def scanner(self, tables: RuntimeTables) -> CodeScanner:
        """Return a reader of the program's machine code, for the indexer."""

    def c_stack_base(self, instance: Instance, memory: Memory, above: int = 0) -> int:
        """Return the innermost C stack pointer of running SML code, at or above an address."""

    def caller_of_sml(self, memory: Memory, registers: Registers, base: int) -> Registers | None:
        """Return the registers of the C function that entered SML, or None if unreadable."""

    def stub_segment(
        self, instance: Instance, memory: Memory, registers: Registers, place: Place
    ) -> Segment:
        """Return the one frame of a thread that is in one of `layout.STUBS`."""

    def handler_jump(
        self, read_code: Read, read_data: Read, registers: Registers, jump: JumpRaise | None
    ) -> HandlerJump:
        """Work out what the raise at the pc is about to do, without running it."""

    def loads_exception(self, read_code: Read, handler: int, frame_size: int) -> bool:
        """Return whether the handler at an address starts by loading its exception."""


@cache
def backend_for(arch: Architecture) -> MltonBackend:
    """Return a processor's back end, or raise InspectError if it has none."""
    package = f"gdb_ext.sml.{arch.folder}"
    try:
        backend: MltonBackend = import_module(f"{package}.backend").BACKEND
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise InspectError(f"MLton programs for {arch.name} are not supported") from None
    return backend
