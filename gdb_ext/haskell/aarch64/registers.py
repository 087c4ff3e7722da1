"""The machine registers that hold GHC's virtual ones, from rts/include/stg/MachRegs.h."""

from gdb_ext.haskell.backend import StgRegisters

STG = StgRegisters(
    sp="x20",
    hp="x21",
    base="x19",
    r1="x22",
    arguments=("x23", "x24", "x25", "x26", "x27"),
    reals=("v12", "v13", "v14", "v15"),
)
