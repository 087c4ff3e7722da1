"""The marks and nodes of a debug build, as recorder/runtime/layout.h lays them out.

A *mark* is a stack frame that says at which site some code is. It points to a *node*, a heap object
with the values of the innermost variables, the node around it, and the number of its call.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD

MARK_SYMBOL = "stg_fun_mark_info"
TRACE_TRAP = "stg_fun_at_trace"
# The closures that set a mark again when an action runs. The action is their first field.
WRAPPER_SYMBOLS = ("stg_fun_applied_info", "stg_fun_running_info")
# What a node holds in place of a value that it has lost, and what the user is told.
LOST_VALUES = {
    "stg_fun_collected_closure": "collected",
    "stg_fun_untracked_closure": "not tracked by this collector",
}

# The symbols of the runtime that a debug build wraps, from recorder/runtime/wrapped.txt.
HOOK_PREFIX = "__wrap_"
HOOKED = """collectFreshWeakPtrs traverseWeakPtrList compact threadPaused initScheduler markCAFs
    StgRun resumeThread awakenBlockedExceptionQueue fdReady raiseExceptionHelper
    findRetryFrameHelper findAtomicallyFrameHelper maybePerformBlockedException
    throwToSingleThreaded captureContinuationAndAbort stg_AP_STACK_info""".split()

MARK_WORDS = 4
MARK_SITE, MARK_STATE, MARK_NODE = 8, 16, 24
NODE_OUTER, NODE_VALUES = 8, 16
SITE_DEPTH = -4  # From a site's address: two bytes that count the nodes around its own.
MAX_DEPTH = 0xFFFF
SITE_RESULTS = -2  # A byte of these flags.
TRACED, URGENT, GIVES_POINTER, RUNS_TO_POINTER, RUNS_TO_UNKNOWN = 1, 2, 4, 8, 16

STAGE_MASK = 3
BUILT, APPLIED, RUNNING = range(3)
BENEATH, HAS_GAP, IS_COPY, HAS_DROPPED = 15, 16, 64, 128
IS_TRACED, IS_URGENT, HAS_EXITED = 256, 512, 1024
STEP_SHIFT, HEIGHT_SHIFT = 12, 32


class Mark(NamedTuple):
    slot: int
    site_word: int
    state: int
    node: int

    @property
    def site(self) -> int:
        return self.site_word & ~STAGE_MASK

    @property
    def stage(self) -> int:
        return self.site_word & STAGE_MASK

    @property
    def original(self) -> int:
        """For the copy that shows a caller at the end of a step, the slot of that caller's mark."""
        return self.state >> STEP_SHIFT if self.state & IS_COPY else 0


def mark_at(heap: Heap, slot: int) -> Mark:
    return Mark(slot, *heap.memory.words(slot + WORD, MARK_WORDS - 1))


def call_number(heap: Heap, node: int) -> int:
    """Return the number that the nodes of one call share."""
    address, table = heap.closure(node)
    return heap.slot(address, table.pointers + table.raw_words - 1)
