"""Files, pipes or sockets that pile up, or are about to run out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.handles.survey import Survey
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause

RANK = 45
_STEPS = 15_000  # The process is paused meanwhile.
_MAX_STACKS = 2000


def find(threads: Threads) -> Iterator[Cause]:
    def stacks() -> dict[int, Stack]:
        by_id = {}
        for thread in threads.all[:_MAX_STACKS]:
            with contextlib.suppress(BadDataError):
                by_id[thread.id] = thread.stack
        return by_id

    addresses, table = list(threads.by_address), threads.around.descriptors
    survey = Survey(threads.unwinder, threads.inspector, addresses, stacks, table, _STEPS)
    if addresses and (leak := survey.leak()):
        yield leak
