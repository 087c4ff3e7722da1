"""The machine registers that hold GHC's virtual ones, from rts/include/stg/MachRegs.h."""

SP = "rbp"  # The Haskell stack pointer. The C one stays as StgRun left it.
PC = "rip"
HP = "r12"  # The last word that was allocated.
BASE_REG = "r13"  # The register table of the capability.
R1, R2, R3 = "rbx", "r14", "rsi"  # The closure or result, and the first two arguments.
ARGUMENTS = (R2, R3, "rdi", "r8", "r9")
