"""The machine registers that hold GHC's virtual ones, from rts/include/stg/MachRegs.h."""

from gdb_ext.arch.x86_64.description import ENCODED_REGISTERS, X86_64
from gdb_ext.haskell.backend import StgRegisters

# By their numbers in instructions. The vector registers are numbered from `XMM`.
REGISTER_NAMES = (*ENCODED_REGISTERS, *X86_64.vector_registers)

STG = StgRegisters(
    sp="rbp",
    hp="r12",
    base="r13",
    r1="rbx",
    arguments=("r14", "rsi", "rdi", "r8", "r9"),
    reals=("xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6"),
)
