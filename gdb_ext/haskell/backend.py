"""What depends on the processor in GHC's code and runtime.

A port is a folder that is named after `Architecture.folder`. Its backend.py defines `BACKEND`.
The fields of `Backend` give threads, values and the heap. A `Scanner` is optional: it adds
stepping by line, more of the user's frames, and the text and references in unevaluated code.
A `DwarfScanner` is only for a processor on which `ghc -g` emits debug data.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from gdb_ext.arch.architecture import Architecture, Registers
    from gdb_ext.binary.elf import Elf
    from gdb_ext.haskell.machine_code import Code
    from gdb_ext.haskell.rts.heap import Heap
    from gdb_ext.model.image import Program
    from gdb_ext.model.memory import Memory


WordReader = Callable[[int], int]


class StgRegisters(NamedTuple):
    """The machine registers that hold GHC's virtual ones, from rts/include/stg/MachRegs.h."""

    sp: str  # The Haskell stack pointer. The C stack pointer stays as StgRun left it.
    hp: str  # The last word that was allocated.
    base: str  # BaseReg: the capability's register table.
    r1: str  # The closure that is entered, or the result.
    arguments: tuple[str, ...]  # R2 and onwards.
    reals: tuple[str, ...]  # D1 and onwards.


class StgRun(Protocol):
    """The assembly function in rts/StgCRun.c through which the scheduler enters Haskell code.

    `base` is the C stack pointer that StgRun gives to that code.
    """

    PROLOGUE: bytes  # Marks the address that we call StgRun's, and that the offsets are from.
    FRAME_SIZE: int  # From `base` up to StgRun's own return address.
    RETURN_OFFSET: int  # Where in the function a thread goes to give control back.
    SYNTHETIC_PCS: dict[str, int]  # Offsets in the function, by the labels of names/labels.py.

    def entry(self, memory: Memory, stg_run: int) -> int:
        """Return the address by which the function is called."""

    def frame_within(self, offset: int, sp: int) -> tuple[int, bool] | None:
        """Return `base`, and whether the caller's registers are saved; None outside StgRun."""

    def caller_registers(
        self, memory: Memory, registers: Registers, base: int, saved: bool, stg_run: int
    ) -> Registers:
        """Return the registers of the scheduler, which called StgRun."""

    def follows_call_of(self, memory: Memory, address: int, stg_run: int) -> bool:
        """Return whether the instruction before an address calls StgRun."""


class LiteralCall(NamedTuple):
    """A thunk's tail call with one constant argument, as when it unpacks a string literal."""

    argument: int
    jumps_to: int
    closure: int  # The function's closure, if the call goes through that, as at -O0.


class Store(NamedTuple):
    """What an instruction did to a word. A value that its registers do not tell is zero."""

    old: int = 0
    new: int = 0
    has_failed: bool = False  # It was a compare-and-swap, and found another value.


class Scanner(Protocol):
    """Learns from machine code what GHC does not record. `start` is the address of `code`.

    A search for addresses may match within other instructions, so callers check each result.
    `word_at` reads the global offset table, from which the code may load an address.
    """

    def code_of(self, elf: Elf) -> Code:
        """Return a file's code, with the searches that the indexer makes."""

    def addresses_in(
        self, code: bytes, start: int, word_at: WordReader
    ) -> Iterator[tuple[int, bool]]:
        """Yield each address that the code refers to, and whether it jumps there."""

    def call_targets(self, code: bytes, start: int) -> Iterator[tuple[int, bool]]:
        """Yield each address that the code may call, and whether it only points to the callee."""

    def offsets_that_mention(
        self, code: bytes, start: int, targets: Collection[int], word_at: WordReader
    ) -> list[int]:
        """Return where the code jumps to, or takes the address of, any of the targets."""

    def up_to_collector_entry(self, code: bytes) -> bytes:
        """Cut code after its jump to the collector, where its procedure most likely ends."""

    def is_straight(self, code: bytes) -> bool:
        """Return whether a thunk runs to one tail call or return, with no choice of its own."""

    def literal_call(self, code: bytes, start: int, word_at: WordReader) -> LiteralCall | None:
        """Return the call that a thunk makes, unless it evaluates something first."""

    def may_move_sp(self, code: bytes) -> bool:
        """Return whether the code may push or pop the Haskell stack."""

    def registers_read(self, code: bytes) -> set[str]:
        """Return the registers whose values on entry the code is seen to use."""

    def bits_used(self, code: bytes, register: str) -> int:
        """Return the width at which the code first uses a register; zero if that is unknown."""

    def store_before(self, code: bytes, registers: Registers, address: int) -> Store | None:
        """Return what the code's last instruction did, if that stored a word at an address."""

    def end_of_packages(self, elf: Elf) -> int:
        """Return the address beyond which a stripped binary has the runtime's code, or zero."""

    def runtime_symbols(self, elf: Elf, after: int) -> Iterator[tuple[str, int]]:
        """Yield the name and address of each runtime symbol that is known by its shape."""

    def c_without_rows(
        self, elf: Elf, after: int, with_rows: Iterable[tuple[int, int]]
    ) -> Iterator[tuple[int, int]]:
        """Yield the ranges beyond the packages that are C or assembly, and have no unwind rows."""

    def haskell_caller(
        self,
        program: Program,
        heap: Heap,
        registers: Registers,
        returns_from_stg_run: Callable[[int], bool],
    ) -> Registers | None:
        """Return the registers of the Haskell code beneath C code that has no unwind rows."""


class DwarfScanner(Protocol):
    """Reads what only code with DWARF needs: its variables, and where a step can lead."""

    def mentions(self, code: bytes, start: int, within: range) -> Iterator[tuple[int, bool]]:
        """Yield every address `within` that the code names, and whether it may load from there.

        Many may be false, but none is missed.
        """

    def moved_registers(self, code: bytes) -> tuple[tuple[str, str | None], ...]:
        """Return each register that the code disturbs, and where its value is now, or None."""

    def argument_loads(self, slow_entry: bytes) -> tuple[tuple[int, str, bool], ...]:
        """Return each argument's stack slot and register, and whether it is a Float."""


class Backend(NamedTuple):
    registers: StgRegisters
    stg_run: StgRun
    code_alignment: int  # Of entry points and return addresses, which follow info tables.
    jump: Callable[[int, int], bytes]  # Encodes a jump from one address to another in its file.
    has_dwarf: bool  # Whether GHC's -g does anything.
    load_scanner: Callable[[], Scanner] | None = None
    load_dwarf_scanner: Callable[[], DwarfScanner] | None = None  # Only if GHC emits DWARF.

    @property
    def scanner(self) -> Scanner | None:
        """The processor's scanner, if it has one. The first use imports it."""
        return self.load_scanner() if self.load_scanner else None

    @property
    def dwarf_scanner(self) -> DwarfScanner | None:
        return self.load_dwarf_scanner() if self.load_dwarf_scanner else None


@cache
def backend_for(arch: Architecture) -> Backend:
    backend: Backend = import_module(f"gdb_ext.haskell.{arch.folder}.backend").BACKEND
    return backend


def code_of(elf: Elf) -> Code:
    """Return a file's code. Its searches find nothing if the processor has no scanner."""
    from gdb_ext.haskell.machine_code import Code

    scanner = backend_for(elf.architecture()).scanner
    return scanner.code_of(elf) if scanner else Code(elf)
