"""Keeps a finding only if its threads are still where they were at a later look."""

from __future__ import annotations

from collections.abc import Iterable

from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Cause, ThreadList


def unless_woken(finding: Cause, waiters: Iterable[Thread]) -> Cause:
    """Return the finding, with a recheck that withdraws it if any of some threads has run."""
    marks = {thread.id: thread.progress_mark for thread in waiters}

    def recheck(later: ThreadList) -> Cause | None:
        assert isinstance(later, Threads)
        now = {thread.id: thread.progress_mark for thread in later.all if thread.id in marks}
        return finding if now == marks else None

    return finding._replace(recheck=recheck)
