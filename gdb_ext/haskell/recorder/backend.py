"""What depends on the processor in following locals through assembly code.

A port subclasses `Machine` in `<Architecture.folder>/backend.py`, and names it `BACKEND`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module

from gdb_ext.arch.architecture import Architecture
from gdb_ext.arch.processors import NATIVE
from gdb_ext.haskell import backend as ghc_backend
from gdb_ext.haskell.recorder.readers.assembly import AssemblyInstruction

# `fun-ghc` follows no locals for a cross-compiler, so the processor is always the native one.
SP = ghc_backend.backend_for(NATIVE).registers.sp
HP = ghc_backend.backend_for(NATIVE).registers.hp

# A register with no offset; a word at an offset from Sp or the C stack; or Hp plus an offset.
Cell = tuple[str, int | None]
Held = frozenset[str]  # Locals, constants such as `#3`, and return addresses such as `@c1x`.
State = dict[Cell, Held]
NOTHING: Held = frozenset()


def shifted(state: State, register: str, by: int) -> State:
    """Return the state after a number is added to a register that cells are counted from."""
    return {
        (base, offset - by if base == register and offset is not None else offset): held
        for (base, offset), held in state.items()
    }


class Machine(ABC):
    """Runs instructions on the names of locals instead of on numbers."""

    def __init__(
        self,
        state: State,
        result_of: Callable[[Iterable[tuple[object, ...]]], Held],
        bits_of: Callable[[str], int],
    ) -> None:
        """`result_of` gives the locals that are the result of any of some loads or operations."""
        self.state = state
        self.allocating: dict[int, Held] = {}  # By offset from Hp: the objects yet to be filled in.
        self._result_of = result_of
        self._bits_of = bits_of

    @abstractmethod
    def prepare(self, instruction: AssemblyInstruction) -> None:
        """Forget what a C function may overwrite. Its caller's frame is looked up at the call."""

    @abstractmethod
    def run(self, instruction: AssemblyInstruction) -> None:
        """Change the state as an instruction does. The instruction is not a jump."""

    @abstractmethod
    def register_of(self, virtual: str) -> str:
        """Return the machine register of one of Cmm's, such as `R2`; empty if it has none."""

    @abstractmethod
    def heap_offset_written(self, instruction: AssemblyInstruction) -> int | None:
        """Return the offset from Hp that an instruction stores to; None if it is no such store."""

    @abstractmethod
    def suspends_thread(self, instruction: AssemblyInstruction) -> bool:
        """Return whether an instruction starts a safe foreign call, in which objects may move."""

    @abstractmethod
    def is_jump(self, instruction: AssemblyInstruction) -> bool:
        """Return whether an instruction is a jump, with or without a condition."""

    @abstractmethod
    def always_jumps(self, instruction: AssemblyInstruction) -> bool: ...

    @abstractmethod
    def local_target(self, jump: AssemblyInstruction) -> str:
        """Return the label that a jump names; empty if it is indirect or has an info table."""


@cache
def backend_for(arch: Architecture) -> type[Machine]:
    module = import_module(f"gdb_ext.haskell.recorder.{arch.folder}.backend")
    machine: type[Machine] = module.BACKEND
    return machine
