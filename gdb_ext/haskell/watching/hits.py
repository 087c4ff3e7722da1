"""One trigger of a hardware watchpoint: what was stored, and whether the program stored it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.backend import Store
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

_LONGEST_INSTRUCTION = 15
# A primitive's C code is at most this deep: stmCommitTransaction, and in the debugging runtime
# also unlock_tvar. The collector is always deeper, even under `performGC`.
_MAX_C_FRAMES = 2


class Hit:
    """The thread that wrote is stopped. Others may run on, until they too write a watched word."""

    def __init__(
        self,
        unwinder: HaskellUnwinder,
        word: int,
        memory: Memory,
        registers: Callable[[], Registers],
    ) -> None:
        self.unwinder = unwinder
        self.word = word
        self.memory = memory
        self.heap = unwinder.heap(memory)
        self._read_registers = registers

    @cached_property
    def _registers(self) -> Registers:
        return self._read_registers()

    @property
    def _pc(self) -> int:
        return self._registers[self.unwinder.arch.pc]

    @property
    def os_thread(self) -> int:
        return self._registers.get(self.unwinder.arch.thread_pointer, 0)

    @property
    def is_in_haskell(self) -> bool:
        """Whether Haskell code wrote, or one of the runtime's primitives in Cmm."""
        return self.unwinder.program.place(self._pc) is not None

    def is_in(self, function: str) -> bool:
        return self._pc in self.unwinder.program.symbol_extent(function)

    def has_symbol(self, function: str) -> bool:
        return bool(self.unwinder.program.symbol(function))

    @property
    def may_race(self) -> bool:
        """Whether Haskell code may run on several cores. A stripped binary does not say."""
        count = self.unwinder.program.symbol("n_capabilities")
        return self.memory.unsigned(count, 4) > 1 if count else self.unwinder.threaded

    @cached_property
    def thread(self) -> int:
        """The Haskell thread that wrote, itself or through a primitive in C; otherwise zero."""
        unwinder = self.unwinder
        levels = Tracer(unwinder.program, (), self.memory).levels(self._registers, True)
        for level in islice(levels, _MAX_C_FRAMES + 1):
            if unwinder.program.place(level.site.pc):
                base = unwinder.c_stack_base(self.memory, level.registers[unwinder.arch.sp])
                return base and unwinder.thread_at(self.memory, level.registers, base)[0]
        return 0

    @cached_property
    def store(self) -> Store:
        """What the instruction did. Memory may already hold another thread's later write."""
        store = None
        if scanner := self.unwinder.backend.scanner:
            code = self.memory.read(self._pc - _LONGEST_INSTRUCTION, _LONGEST_INSTRUCTION)
            store = scanner.store_before(code, self._registers, self.word)
        store = store or Store()
        return store._replace(new=store.new or self.memory.word(self.word))
