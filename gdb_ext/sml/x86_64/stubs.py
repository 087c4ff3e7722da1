"""The two assembly stubs through which native code enters and leaves SML.

MLton's amd64 generator writes them into every program, with no unwind rows. Here, `base` is the C
stack pointer while SML code runs, and the offsets are read from the stubs' instructions.
"""

from __future__ import annotations

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.errors import BadDataError
from gdb_ext.model.frames import Batch, FrameKind, Segment, Site
from gdb_ext.model.image import Place
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import JUMP_TO_SML, WORD

C_FRAME_SIZE = 0x48
_OUTER_C_STACK = 0x10  # Where that frame keeps the `c_stackP` of the SML code further out.
_SAVED_REGISTERS = {"r15": 0x18, "r14": 0x20, "r13": 0x28, "r12": 0x30, "rbx": 0x38, "rbp": 0x40}
_JUMP_HAS_SAVED = 34  # Bytes of MLton_jumpToSML after which the registers are all saved.
# Bytes of Thread_returnToC after which it has restored rsp, and after which it has popped.
_RETURN_HAS_FRAME, _RETURN_HAS_POPPED = 7, 53
_MAX_CALLBACK_DEPTH = 10_000


def c_stack_base(instance: Instance, memory: Memory, above: int = 0) -> int:
    """Return the innermost `base` at or above an address. Native code uses rsp for other things."""
    try:
        base = memory.word(instance.symbol("c_stackP"))
        for _ in range(_MAX_CALLBACK_DEPTH):
            if base >= above:
                return base
            base = memory.word(base + _OUTER_C_STACK)
    except BadDataError:
        pass
    return above


def caller_of_sml(
    memory: Memory, registers: Registers, base: int, has_saved: bool = True
) -> Registers | None:
    """Return the registers of the C function that called MLton_jumpToSML."""
    caller = {name: registers[name] for name in X86_64.preserved if name in registers}
    try:
        if has_saved:
            for name, offset in _SAVED_REGISTERS.items():
                caller[name] = memory.word(base + offset)
        caller["rip"] = memory.word(base + C_FRAME_SIZE)
    except BadDataError:
        return None
    caller["rsp"] = base + C_FRAME_SIZE + WORD
    return caller


def stub_segment(instance: Instance, memory: Memory, registers: Registers, place: Place) -> Segment:
    """Return the one frame of a stub that is running."""
    pc, base = registers["rip"], registers["rsp"]
    offset = pc - place.entry
    if place.symbol == JUMP_TO_SML:
        has_frame, has_saved = offset > 0, offset >= _JUMP_HAS_SAVED
    else:
        has_frame = has_saved = offset < _RETURN_HAS_POPPED
        if offset < _RETURN_HAS_FRAME:
            base = c_stack_base(instance, memory)
    if not has_frame:
        base -= C_FRAME_SIZE
    caller = caller_of_sml(memory, registers, base, has_saved)
    return Segment(base, [Batch([Site(pc, FrameKind.RUNNING)], [0], 0)], caller)
