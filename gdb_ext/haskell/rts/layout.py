"""The runtime's data layout. A test checks it against each compiler's own headers."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

WORD = 8
TAG_MASK = 7
FIRST_WITH_SMALL_FIELDS = (9, 2)  # Before that, an Int8 took up a whole word.

ClosureType = IntEnum(
    "ClosureType",
    """INVALID_OBJECT CONSTR CONSTR_1_0 CONSTR_0_1 CONSTR_2_0 CONSTR_1_1 CONSTR_0_2 CONSTR_NOCAF
    FUN FUN_1_0 FUN_0_1 FUN_2_0 FUN_1_1 FUN_0_2 FUN_STATIC THUNK THUNK_1_0 THUNK_0_1 THUNK_2_0
    THUNK_1_1 THUNK_0_2 THUNK_STATIC THUNK_SELECTOR BCO AP PAP AP_STACK IND IND_STATIC RET_BCO
    RET_SMALL RET_BIG RET_FUN UPDATE_FRAME CATCH_FRAME UNDERFLOW_FRAME STOP_FRAME BLOCKING_QUEUE
    BLACKHOLE MVAR_CLEAN MVAR_DIRTY TVAR ARR_WORDS MUT_ARR_PTRS_CLEAN MUT_ARR_PTRS_DIRTY
    MUT_ARR_PTRS_FROZEN_DIRTY MUT_ARR_PTRS_FROZEN_CLEAN MUT_VAR_CLEAN MUT_VAR_DIRTY WEAK PRIM
    MUT_PRIM TSO STACK TREC_CHUNK ATOMICALLY_FRAME CATCH_RETRY_FRAME CATCH_STM_FRAME WHITEHOLE
    SMALL_MUT_ARR_PTRS_CLEAN SMALL_MUT_ARR_PTRS_DIRTY SMALL_MUT_ARR_PTRS_FROZEN_DIRTY
    SMALL_MUT_ARR_PTRS_FROZEN_CLEAN COMPACT_NFDATA CONTINUATION""",
    start=0,
)

CONSTRUCTORS = range(ClosureType.CONSTR, ClosureType.CONSTR_NOCAF + 1)
FUNCTIONS = range(ClosureType.FUN, ClosureType.FUN_STATIC + 1)
THUNKS = range(ClosureType.THUNK, ClosureType.THUNK_STATIC + 1)
FRAMES = frozenset(
    [
        *range(ClosureType.RET_BCO, ClosureType.STOP_FRAME + 1),
        *range(ClosureType.ATOMICALLY_FRAME, ClosureType.CATCH_STM_FRAME + 1),
    ]
)

# From DerivedConstants.h, and the same in every supported version. A closure's fields are
# counted from the end of its header.
REGISTER_HEAP_LIMIT, REGISTER_CURRENT_TSO = 856, 872
CAPABILITY_REGISTERS = 24
CAPABILITY_NUMBER = 944
TSO_LINK, TSO_GLOBAL_LINK, TSO_STACK, TSO_WHAT_NEXT = 0, 8, 16, 24
MVAR_HEAD, MVAR_VALUE = 0, 16
BLOCKING_QUEUE_OWNER = 16
STACK_SIZE, STACK_SP, STACK_WORDS = 0, 8, 16

# From the structure in rts/storage/GC.h.
GENERATION_THREADS, GENERATION_TO, GENERATION_COLLECTIONS = 104, 120, 128
TRANSACTION_CHUNK_ENTRIES = 16

# From rts/Capability.h, which is not installed.
CAPABILITY_IN_HASKELL = 960

# From rts/Task.h, which is not installed; what is read with these is checked as it is read.
IN_CALL_SUSPENDED_TSO, IN_CALL_SUSPENDED_CAPABILITY, IN_CALL_RESULT = 8, 16, 32
IN_CALL_TASK, IN_CALL_PREVIOUS, IN_CALL_NEXT = 40, 48, 64


class Layout(NamedTuple):
    version: tuple[int, int]
    why_blocked: int
    block_info: int
    thread_id: int
    thread_id_bits: int
    bound: int
    capability: int
    transaction: int
    label: int | None
    catch_handler: int
    header: int = WORD


_PROFILING_HEADER = 3 * WORD
_LAYOUTS = (
    Layout((8, 10), 26, 32, 40, 32, 56, 64, 72, None, 8),
    Layout((9, 0), 26, 32, 40, 64, 56, 64, 72, None, 8),
    Layout((9, 6), 26, 32, 40, 64, 56, 64, 72, 80, 0),
    Layout((9, 10), 32, 40, 48, 64, 64, 72, 80, 88, 0),
)


def nearest_layout(version: tuple[int, int], profiling: bool) -> Layout:
    """The layout of this version, or else of the last known one before it."""
    earlier = [layout for layout in _LAYOUTS if layout.version <= version]
    layout = earlier[-1] if earlier else _LAYOUTS[0]
    return layout._replace(header=_PROFILING_HEADER) if profiling else layout
