"""StgRun in rts/StgCRun.c, the function through which the scheduler enters Haskell code.

It is inline assembly within a C function. The C compiler's frame around it varies, and is all that
the unwind rows describe. So offsets here are from the start of the assembly, which is fixed.
`StgRun` in haskell/backend.py says what the public names mean.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.description import AARCH64
from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.names import labels
from gdb_ext.haskell.rts.layout import WORD

if TYPE_CHECKING:
    from gdb_ext.model.memory import Memory

# The assembly pushes eleven pairs, and then reserves this much C stack. The pairs are x29 and x30,
# x16 and x17, five from x19 to x28, and four from d8 to d15.
_RESERVED_C_STACK, _PAIRS, _PAIR = 0x4000, 11, 16
_TOP = _RESERVED_C_STACK + _PAIRS * _PAIR  # From `base` up to the C compiler's frame.
FRAME_SIZE = _TOP - WORD
_SAVED = {"x29": _TOP - _PAIR} | {
    f"x{19 + number}": _TOP - _PAIR * (3 + number // 2) + WORD * (number % 2)
    for number in range(10)
}
PROLOGUE = bytes.fromhex("fd7bbfa9 fd030091 f047bfa9 f353bfa9")
RETURN_OFFSET = 60
SYNTHETIC_PCS = {
    labels.PAUSED: 12,
    labels.LIKELY_PAUSED: 16,
    labels.WAITING: 20,
    labels.ROWLESS_C: 24,
    labels.ROWLESS_WITHIN_C: 28,
    labels.UNREADABLE_FRAMES: RETURN_OFFSET,
}
# The bytes of C stack that the assembly has taken before each of its instructions.
_PUSHED = [_PAIR * count for count in range(1, _PAIRS + 1)]
_STACK_USE = (0, _PAIR, *_PUSHED, _TOP, _TOP, _TOP, _PUSHED[-1], *reversed(_PUSHED))
_MAX_PROLOGUE, _HOOK_SIZE = 64, 160
_SIGNINGS = 0xD503233F, 0xD503237F  # paciasp and pacibsp, which the epilogue undoes.


def entry(memory: Memory, stg_run: int) -> int:
    start = stg_run - a64.SIZE * len(_c_prologue(memory, stg_run))
    return start - a64.SIZE * (memory.unsigned(start - a64.SIZE, a64.SIZE) in _SIGNINGS)


def frame_within(offset: int, sp: int) -> tuple[int, bool] | None:
    number = offset // a64.SIZE
    if not 0 < number < len(_STACK_USE):
        return None
    used = _STACK_USE[number]
    return sp + used - _TOP, used >= _TOP - _RESERVED_C_STACK - 4 * _PAIR


def caller_registers(
    memory: Memory, registers: Registers, base: int, saved: bool, stg_run: int
) -> Registers:
    caller = {name: registers[name] for name in AARCH64.preserved if name in registers}
    for name in _SAVED if saved else ["x29"]:  # Until all are saved, only x29 is changed.
        caller[name] = memory.word(base + _SAVED[name])
    prologue = _c_prologue(memory, stg_run)
    if any(a64.frame_record_offset(word) is not None for word in prologue):
        caller["x29"] = memory.word(caller["x29"])
    caller["sp"] = base + _TOP - sum(a64.stack_change(word) or 0 for word in prologue)
    caller["pc"] = memory.word(base + FRAME_SIZE) & AARCH64.return_address_mask
    return caller


def _c_prologue(memory: Memory, stg_run: int) -> list[int]:
    """Return the instructions from the first that takes C stack up to the assembly."""
    prologue, before = [], memory.read(stg_run - _MAX_PROLOGUE, _MAX_PROLOGUE)
    for word in reversed(list(a64.instructions(before))):
        prologue.append(word)
        if a64.stack_change(word):
            break
    return prologue


def follows_call_of(memory: Memory, address: int, stg_run: int) -> bool:
    target = AARCH64.call_before(address, memory.read(address - a64.SIZE, a64.SIZE))
    if not target:
        return False
    if 0 <= stg_run - target <= _MAX_PROLOGUE:
        return all(map(a64.is_sequential, a64.instructions(memory.read(target, stg_run - target))))
    # A debug build calls a hook, which ends by jumping there. It may have lost its name.
    for number, word in enumerate(a64.instructions(memory.read(target, _HOOK_SIZE))):
        distance = a64.jump_distance(word)
        if distance and 0 <= stg_run - (target + a64.SIZE * number + distance) <= _MAX_PROLOGUE:
            return True
    return False
