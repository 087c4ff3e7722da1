"""StgRun in rts/StgCRun.c, the assembly function through which the scheduler enters Haskell code.

StgRun's unwind rows are wrong while it builds and removes its frame, so that is described here.
`StgRun` in haskell/backend.py says what the public names mean.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.haskell.names import labels
from gdb_ext.haskell.rts.layout import WORD

if TYPE_CHECKING:
    from gdb_ext.model.memory import Memory

# StgRun reserves this much C stack, then saves six registers below its return address.
_RESERVED_C_STACK = 0x4000
FRAME_SIZE = _RESERVED_C_STACK + 0x30
PROLOGUE = bytes.fromhex("4883ec30 4889e0 4881ec00400000")
RETURN_OFFSET = 45
# Instructions of StgRun that follow one of several bytes, and so can be synthetic pcs.
SYNTHETIC_PCS = {
    labels.PAUSED: 4,
    labels.LIKELY_PAUSED: 7,
    labels.WAITING: 14,
    labels.ROWLESS_C: 17,
    labels.ROWLESS_WITHIN_C: 21,
    labels.UNREADABLE_FRAMES: RETURN_OFFSET,
}
_CALL, _JUMP, _HOOK_SIZE = b"\xe8", 0xE9, 72
_HAS_SAVED = RETURN_OFFSET - 8  # From here on, the caller's registers are in the frame.
# Each row is an offset in StgRun, and the bytes of C stack that it has taken before that offset.
_STACK_USE = ((4, 0), (14, 0x30), (55, FRAME_SIZE), (88, 0x30), (89, 0))
_ENDBR_SIZE = 4  # This instruction may come before the prologue.


def entry(memory: Memory, stg_run: int) -> int:
    return stg_run


def frame_within(offset: int, sp: int) -> tuple[int, bool] | None:
    used = next((used for end, used in _STACK_USE if 0 <= offset < end), None)
    if used is None:
        return None
    return sp + used - FRAME_SIZE, offset >= _HAS_SAVED and used > 0


def caller_registers(
    memory: Memory, registers: Registers, base: int, saved: bool, stg_run: int
) -> Registers:
    caller = {name: registers[name] for name in X86_64.preserved if name in registers}
    if saved:
        values = memory.words(base + _RESERVED_C_STACK, len(X86_64.callee_saved))
        caller.update(zip(X86_64.callee_saved, values, strict=True))
    caller.update(rip=memory.word(base + FRAME_SIZE), rsp=base + FRAME_SIZE + WORD)
    return caller


def follows_call_of(memory: Memory, address: int, stg_run: int) -> bool:
    target = address + memory.signed(address - 4, 4)
    if 0 <= stg_run - target <= _ENDBR_SIZE:
        return True
    # A debug build calls a hook, which ends by jumping there. It may have lost its name.
    code = memory.read(target, _HOOK_SIZE) if memory.read(address - 5, 1) == _CALL else b""
    ends = (target + start + 5 for start in range(len(code) - 4) if code[start] == _JUMP)
    return any(0 <= stg_run - end - memory.signed(end - 4, 4) <= _ENDBR_SIZE for end in ends)
