"""The runtime's data layout, as far as it is the same in every series. ../versions.py has the rest.

Offsets are in bytes. Those of a closure's fields count from the end of its header.
"""

from __future__ import annotations

from enum import IntEnum

from gdb_ext.haskell.index_schema import GhcFacts
from gdb_ext.haskell.versions import Layout, Series, series_numbered

WORD = 8
TAG_MASK = 7  # The low bits of a pointer, which say what it points to. From rts/Constants.h.
_PROFILING_HEADER = 3 * WORD  # The size of StgHeader in a profiling build.

# From rts/storage/ClosureTypes.h.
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
    SMALL_MUT_ARR_PTRS_FROZEN_CLEAN COMPACT_NFDATA CONTINUATION ANN_FRAME""",
    start=0,
)

CONSTRUCTORS = range(ClosureType.CONSTR, ClosureType.CONSTR_NOCAF + 1)
FUNCTIONS = range(ClosureType.FUN, ClosureType.FUN_STATIC + 1)
THUNKS = range(ClosureType.THUNK, ClosureType.THUNK_STATIC + 1)
FRAMES = frozenset(
    [
        *range(ClosureType.RET_BCO, ClosureType.STOP_FRAME + 1),
        *range(ClosureType.ATOMICALLY_FRAME, ClosureType.CATCH_STM_FRAME + 1),
        ClosureType.ANN_FRAME,  # From 9.14 on.
    ]
)

# From DerivedConstants.h, and the same in every supported version. The structures are StgRegTable,
# Capability, StgTSO, StgMVar, StgBlockingQueue, StgStack and StgBCO.
REGISTER_HEAP_LIMIT, REGISTER_COST_STACK, REGISTER_CURRENT_TSO = 856, 864, 872
REGISTER_NURSERY, REGISTER_ALLOCATION_BLOCK, REGISTER_OUTCOME = 888, 896, 912
CAPABILITY_REGISTERS = 24
CAPABILITY_NUMBER = 944
TSO_LINK, TSO_GLOBAL_LINK, TSO_STACK, TSO_WHAT_NEXT, TSO_FLAGS = 0, 8, 16, 24, 28
# StgTSO in rts/storage/TSO.h ends with alloc_limit, tot_stack_size and prof.
ALLOCATION_BEFORE_COST_STACK = 16
MVAR_VALUE = 16
BLOCKING_QUEUE_OWNER = 16
STACK_SIZE, STACK_SP, STACK_WORDS = 0, 8, 16
BYTECODE_BITMAP = 32

# From rts/storage/Closures.h.
CATCH_STM_HANDLER = 8  # StgCatchSTMFrame.
FUNCTION_FRAME_WORDS = 3  # StgRetFun starts with a return address, a size and a function.
# MessageBlackHole and MessageThrowTo have a link, the sender, and then the black hole or the target
# thread.
MESSAGE_SUBJECT = 16
STATIC_LINK, STATIC_SAVED_INFO = 8, 16  # StgIndStatic, which a top-level thunk turns into.
WEAK_KEY, WEAK_VALUE, WEAK_FINALIZER, WEAK_LINK = 8, 16, 24, 32  # StgWeak.
TRANSACTION_CHUNK = 8  # StgTRecHeader.
CHUNK_PREVIOUS, CHUNK_USED, CHUNK_ENTRIES = 0, 8, 16  # StgTRecChunk.
TRANSACTION_CHUNK_ENTRIES = 16
TRANSACTION_ENTRY_WORDS = 3  # TRecEntry. The threaded runtime adds a fourth.

# The block descriptors at the start of each megablock, from rts/storage/Block.h.
MEGABLOCK, BLOCK, DESCRIPTOR = 1 << 20, 4096, 64
FIRST_BLOCK = 4  # The descriptors take up the blocks before this one.
BLOCK_FREE, BLOCK_GENERATION, BLOCK_FLAGS, BLOCK_COUNT = 8, 32, 46, 48
BLOCK_EVACUATED, BLOCK_PINNED, BLOCK_NONMOVING = 1, 4, 1024

# CostCentreStack and CostCentre in rts/prof/CCS.h. The texts are a label, a module and a span.
COST_STACK_CENTRE, COST_STACK_PARENT, COST_CENTRE_TEXTS = 8, 16, 8

# The structure `generation` in rts/storage/GC.h.
GENERATION_THREADS, GENERATION_TO, GENERATION_COLLECTIONS = 104, 120, 128
GENERATION_LARGE_OBJECTS = 32
GENERATION_BLOCKS, GENERATION_NEW_LARGE_WORDS, GENERATION_MAX_BLOCKS = 8, 56, 96
# The threaded runtime has a lock in its middle, so the later fields are counted back from its end.
GENERATION_OLD_THREADS_FROM_END, GENERATION_OLD_BLOCKS_FROM_END = 16, 80
GENERATION_MARK_FROM_END = {False: 92, True: 88}  # By whether it is threaded. `compact` follows.

# NonmovingSegment in rts/sm/NonMoving.h, and next_free_snap in Block.h's NonmovingSegmentInfo.
SEGMENT, SEGMENT_HEADER, SEGMENT_MARKS, SEGMENT_SNAPSHOT = 1 << 15, 24, 18, 2

# From rts/storage/InfoTables.h and rts/storage/FunTypes.h.
INFO_TYPE, INFO_TAG = -8, -4  # From the code that follows the table. The tag is a constructor's.
SMALL_BITMAP_SHIFT = 6
ARG_GENERAL, ARG_LARGE, ARG_BYTECODE = 0, 1, 2

# A thread's flags, what_next and why_blocked, from rts/Constants.h.
FLAG_MASKED, FLAG_INTERRUPTIBLE = 4, 8  # TSO_BLOCKEX and TSO_INTERRUPTIBLE.
THREAD_RUN, THREAD_KILLED, THREAD_COMPLETE = 1, 3, 4
# Why a thread returns to the scheduler.
HEAP_OVERFLOW, STACK_OVERFLOW, YIELDING, BLOCKED, FINISHED = range(1, 6)
NOT_BLOCKED, ON_MVAR, ON_BLACK_HOLE, ON_READ, ON_WRITE, ON_DELAY, ON_STM = range(7)
ON_C_CALL, ON_INTERRUPTIBLE_C_CALL, ON_THROW_TO, MIGRATING, ON_MVAR_READ = range(10, 15)
ON_IO_COMPLETION = 15

# The functions in which the runtime gives up: for an internal error, and for an unasked exit.
FATAL_FUNCTIONS = ("barf", "stg_exit")
ORDERLY_EXITS = ("shutdownHaskellAndExit", "shutdownHaskellAndSignal", "hs_init_ghc")
COLLECTOR = "GarbageCollect"
COLLECTORS = (COLLECTOR, "gcWorkerThread", "nonmovingMark", "nonmovingMark_")
FINALIZER_RUNNERS = ("runCFinalizers", "runAllCFinalizers", "runSomeFinalizers")
# In 9.12, rts/IOManager.c has awaitCompletedTimeoutsOrIO in place of awaitEvent.
IDLE_FUNCTIONS = (
    *("yieldCapability", "itimer_thread_func", "awaitEvent"),
    *("awaitCompletedTimeoutsOrIO", "awaitCompletedTimeoutsOrIOSelect"),
)

# The functions in rts/RtsAPI.c and rts/Schedule.c from which the scheduler is entered.
WORKER_ENTRY = "scheduleWorker"
SCHEDULER_CALLERS = ("scheduleWaitThread", WORKER_ENTRY)
SCHEDULER_ENTRIES = (
    *SCHEDULER_CALLERS,
    *("rts_inCall", "rts_eval", "rts_eval_", "rts_evalIO"),
    *("rts_evalLazyIO", "rts_evalLazyIO_", "rts_evalStableIO", "rts_evalStableIOMain"),
)

# From rts/Capability.h, which GHC does not install.
CAPABILITY_RUNNING_TASK, CAPABILITY_IN_HASKELL = 952, 960
CAPABILITY_RUN_QUEUE = 976  # The queue's head, and then its tail.

# InCall in rts/Task.h, which GHC does not install. No test checks these, so readers check the data.
IN_CALL_SUSPENDED_TSO, IN_CALL_SUSPENDED_CAPABILITY, IN_CALL_RESULT = 8, 16, 32
TASK_RUNS_FINALIZERS = 26  # In a Task, counted from `incall`.
IN_CALL_TSO, IN_CALL_TASK, IN_CALL_PREVIOUS, IN_CALL_NEXT = 0, 40, 48, 64


def series_of(facts: GhcFacts) -> Series:
    return series_numbered(*facts["series"])


def has_way(facts: GhcFacts, way: str) -> bool:
    """Return whether the runtime's variant includes a way, such as `thr`, `p` or `debug`."""
    return way in facts["way"].split("_")


def layout_of(facts: GhcFacts) -> Layout:
    """Return the layout of a binary's series, corrected for its way and for its catch frame."""
    layout = series_of(facts).layout
    if has_way(facts, "p"):
        layout = layout._replace(header=_PROFILING_HEADER)
    if facts["catch_words"]:  # The handler is the frame's last word.
        layout = layout._replace(catch_handler=WORD * (facts["catch_words"] - 1))
    return layout
