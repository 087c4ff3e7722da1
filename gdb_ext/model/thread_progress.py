"""Whether each thread has run between two looks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from enum import Enum

from gdb_ext.model.threads import ThreadInfo, ThreadState, TracedThread

Marks = dict[int, tuple[Hashable | None, ThreadState]]  # One look, by the threads' ids.


class Progress(Enum):
    """The values are released, in the JSON of `fun-inspect stacks`."""

    RAN = "ran"
    STILL = "still"
    SPINNING = "not allocating"
    ENDED = "ended"
    NEW = "new"
    UNKNOWN = "unknown"


def marks_of(threads: Iterable[ThreadInfo]) -> Marks:
    return {
        thread.id: (
            thread.progress_mark if isinstance(thread, TracedThread) else None,
            thread.state,
        )
        for thread in threads
    }


def progress_between(earlier: Marks, later: Marks) -> dict[int, Progress]:
    """Return what has become of each thread that either look saw."""
    progress = dict.fromkeys(earlier, Progress.ENDED)
    for thread, (mark, state) in later.items():
        if thread not in earlier:
            progress[thread] = Progress.NEW
        elif mark is None:
            progress[thread] = Progress.UNKNOWN
        elif mark != earlier[thread][0]:
            progress[thread] = Progress.RAN
        elif state is ThreadState.RUNNING:
            progress[thread] = Progress.SPINNING
        else:
            progress[thread] = Progress.STILL
    return progress
