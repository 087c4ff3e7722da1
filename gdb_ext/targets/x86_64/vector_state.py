"""struct user_fpregs_struct in sys/user.h, in which ptrace and cores keep the vector registers."""

from __future__ import annotations

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64

VECTOR_STATE_SIZE = 512
_FIRST, _SIZE = 160, 16
_PLACES = {
    name: slice(_FIRST + _SIZE * number, _FIRST + _SIZE * (number + 1))
    for number, name in enumerate(X86_64.vector_registers)
}


def vectors_in(state: bytes) -> Registers:
    return {name: int.from_bytes(state[place], "little") for name, place in _PLACES.items()}


def with_vectors(state: bytes, registers: Registers) -> bytes:
    """Return the state with those vector registers that are given."""
    changed = bytearray(state)
    for name in _PLACES.keys() & registers.keys():
        changed[_PLACES[name]] = registers[name].to_bytes(_SIZE, "little")
    return bytes(changed)
