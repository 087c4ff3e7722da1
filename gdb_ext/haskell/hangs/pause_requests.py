"""Threads that the runtime has asked to pause, which it does by setting their heap limit to zero.

A thread notices that only when it allocates, and never within an unsafe call.
"""

from __future__ import annotations

from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.threads.phrases import cause, name_of, problem, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import STALL_SECONDS, Cause, Stall


def unanswered_request(threads: Threads, thread: Thread) -> Cause | None:
    """Return the open question whether a running thread will pause; None if it was not asked."""
    if thread.running is None:
        return None
    memory, table = threads.heap.memory, thread.running.registers[threads.unwinder.stg.base]
    if memory.word(table + layout.REGISTER_HEAP_LIMIT):
        return None
    name, where, effect = name_of(thread), where_is(threads, thread), _effect(threads, thread)
    if thread.is_in_unsafe_call:
        doing = f"{name} is in an unsafe foreign call{where}; it has been asked to pause"
        known = f"{doing}, and has not"
        inferred = f"while {name} stays there, {effect}"
        cure = "import that function as `safe`"
    else:
        doing = f"{name} is running{where}; it has been asked to pause"
        known = f"{doing}, and runs on for over {STALL_SECONDS} s"
        inferred = f"{name} is in a loop that does not allocate: {effect}"
        cure = "build it with -fno-omit-yields"
    findings = (
        problem(known, [thread]),
        problem(f"{inferred}; to allow a pause, {cure}", [thread], is_inferred=True),
    )
    # A safe call gives up the capability too, without passing through the scheduler.
    fields = (
        (table + layout.REGISTER_HEAP_LIMIT, WORD),
        (table + layout.REGISTER_CURRENT_TSO, WORD),
        (table - layout.CAPABILITY_REGISTERS + layout.CAPABILITY_IN_HASKELL, 1),
    )
    unchanging = tuple((address, memory.read(address, size)) for address, size in fields)
    way_out = threads.unwinder.stg_return
    question = cause(f"{doing}, and whether it is about to could not be found out", [thread])
    return question._replace(stall=Stall(thread.running.os_thread, unchanging, way_out, findings))


def _effect(threads: Threads, obstacle: Thread) -> str:
    sync = threads.program.symbol("pending_sync")
    if sync and threads.heap.memory.word(sync):
        return "the collector is waiting for it, and every other thread for the collector"
    return (
        f"no other thread can run on capability {obstacle.capability}, "
        "and the next collection will stop them all"
    )
