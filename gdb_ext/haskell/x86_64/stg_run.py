"""StgRun, the hand-written function through which the scheduler enters Haskell code."""

# StgRun reserves this much C stack, then saves six registers below its return address.
RESERVED_C_STACK = 0x4000
STG_RUN_FRAME = RESERVED_C_STACK + 0x30
STG_RUN_PROLOGUE = bytes.fromhex("4883ec30 4889e0 4881ec00400000")
STG_RETURN = 45  # Where in StgRun a thread goes to give control back.
# How much C stack StgRun has taken, by the offset at which that stops being so.
_STG_RUN_STACK_USE = ((4, 0), (14, 0x30), (55, STG_RUN_FRAME), (88, 0x30), (89, 0))
# The functions from which the scheduler is entered.
SCHEDULER = (
    *("scheduleWaitThread", "scheduleWorker", "rts_inCall", "rts_eval", "rts_eval_", "rts_evalIO"),
    *("rts_evalLazyIO", "rts_evalLazyIO_", "rts_evalStableIO", "rts_evalStableIOMain"),
)


def stg_run_stack_use(offset: int) -> int | None:
    """The bytes between rsp and the return address at an offset in StgRun; None outside it."""
    return next((used for end, used in _STG_RUN_STACK_USE if 0 <= offset < end), None)
