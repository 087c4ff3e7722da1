"""MLton's runtime structures on 64-bit Linux, from the headers in its `include/gc`.

A test compares these with the compiler's own headers. A binary is compared with them when it is
indexed, and a process before its stack is first read.
"""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import NamedTuple

VERSION = "20241230"
WORD = 8
ALIGNMENT = 4  # Of objects, frames and slots with `-align 4`; by default it is a word.
STATE_SIZE = 1648


class State(IntEnum):
    """Offsets in `struct GC_state`, in gc/gc_state.h."""

    FRONTIER = 0
    STACK_TOP = 0x10
    EXCEPTION_STACK = 0x20
    ALIGNMENT = 0x28
    IS_COLLECTING = 0x30
    ATOMIC_STATE = 0x44
    CALLBACK_THREAD = 0x48
    CALLBACK_ARGUMENTS = 0x50
    COPYING_COLLECTIONS = 0x128
    MINOR_COLLECTIONS = 0x140
    CURRENT_THREAD = 0x388
    FRAME_INFOS = 0x390
    GLOBALS = 0x3D0
    GLOBAL_COUNT = 0x3D8
    NURSERY = 0x3E0
    OLD_GENERATION_SIZE = 0x3E8
    HEAP_SIZE = 0x3F0
    HEAP_START = 0x3F8
    MAX_FRAME_SIZE = 0x43C
    OBJECT_TYPES = 0x450
    PROFILE_KIND = 0x46C
    SAVED_THREAD = 0x480
    SIGNAL_THREAD = 0x4C0
    SIGNALS_HANDLED = 0x4D0
    CURRENT_SOURCES = 0x5D0
    STACK_BOTTOM = 0x608
    STATIC_HEAPS = 0x620  # Past the first, a template that is copied to the heap at the start.


STATIC_HEAP_COUNT = 3  # Each is a start and a size.
PROFILE_KINDS = {0: "alloc", 1: "count", 3: "time"}


class MltonFrameKind(IntEnum):
    """`GC_frameKind` in gc/frame.h."""

    CONTINUATION = 0
    C_RETURN = 1
    FUNCTION = 2
    HANDLER = 3


class Tag(IntEnum):
    """`GC_objectTypeTag` in gc/object.h."""

    NORMAL = 0
    SEQUENCE = 1
    STACK = 2
    WEAK = 3


class ObjectType(NamedTuple):
    """For a sequence, the sizes are those of one element. Pointers follow the other bytes."""

    tag: int
    is_mutable: int
    data_size: int
    pointer_count: int
    fields: str = ""  # Formats and offsets of unboxed fields, as "i0 d8"; empty if unknown.


POINTER = struct.Struct("<Q")
FRAME_INFO = struct.Struct("<I4xQH2xI")  # gc/frame.h: kind, pointer offsets, size, sequence.
SOURCE = struct.Struct("<II")  # gc/sources.h: name, successors.
OBJECT_TYPE = struct.Struct("<IBxHH2x")  # gc/object.h.

# The object types that every program has, from gc/object.h.
STACK_TYPE, THREAD_TYPE = 0, 1
REAL32_VECTOR, REAL64_VECTOR = 3, 4
WORD8_VECTOR, WORD32_VECTOR, WORD16_VECTOR, WORD64_VECTOR = range(5, 9)
THREAD = ObjectType(Tag.NORMAL, 1, 16, 1)
THREAD_STACK = 16  # gc/thread.h.
STACK_RESERVED, STACK_USED, STACK_FRAMES = 16, 24, 32  # gc/stack.h.
SEQUENCE_LENGTH = -16  # gc/sequence.h.
TYPE_MASK = 0xFFFFE  # Of a header, whose lowest bit is set.
MARK = 0x80000000  # The collector's mark bit in a header.

# These reverse the pointers that they follow, as the collector does, but do not set IS_COLLECTING.
MARKERS = ("GC_size", "GC_sizeAll", "GC_share")

# The runtime's functions that take a message like printf's, and end the process.
FATAL_FUNCTIONS = ("die", "diee")
TEARDOWN = "GC_done"  # This function unmaps the heap, and with it the stack, just before `exit`.
# The top-level handler gives this function a string that starts with these words.
PRINT, UNHANDLED = "Stdio_print", b"unhandled exception: "
HISTORY = b"with history:\n"  # The handler prints this next, in a build with exception history.
# With exception history, each first raise calls these two in this order (mlton/call-stack.sml).
COUNT_HISTORY, RECORD_HISTORY = "GC_numStackFrames", "GC_callStack"
# mlton/thread.sml makes a template for new threads, and threads for signals and for callbacks.
MAKE_TEMPLATE = "GC_copyCurrentThread"
THREAD_FUNCTIONS = (MAKE_TEMPLATE, "GC_setSignalHandlerThread", "GC_setCallFromCHandlerThread")
CML_MESSAGE = b"CML not initialized"  # cml/core-cml/scheduler.sml.
CML_IDLE = "RunCML.pauseHook"  # The scheduler calls this when no thread is ready.
SET_TIMER = "MLton_Itimer_set"  # RunCML.doit calls this first as it ends.
HALT = "MLton_halt"
# The native generator enters and leaves SML through these, which have no unwind rows.
JUMP_TO_SML = "MLton_jumpToSML"
STUBS = (JUMP_TO_SML, "Thread_returnToC")

# The name of the type that gdb is given for a stack slot.
VALUE_TYPE = "sml_value"


def header_of(type_number: int) -> int:
    return type_number << 1 | 1
