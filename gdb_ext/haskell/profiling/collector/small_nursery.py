"""A nursery that fills before the program's short-lived data has had time to die."""

from __future__ import annotations

from gdb_ext.haskell.profiling.collector.evidence import (
    BRIEF,
    HOW_TO_PASS,
    LARGE_HEAP,
    Evidence,
    size_flag,
)
from gdb_ext.model.heap_report import amount
from gdb_ext.model.profile import Diagnosis

_LEAST_ADVISED, _MOST_ADVISED = 32 << 20, 256 << 20
_SMALLEST_DEFAULT = 1 << 20  # 9.2 raised it to 4 MiB.
_FEWEST_COLLECTIONS = 20


def better_size(seen: Evidence) -> int:
    """Return a nursery in which most of the survivors would die; zero if none is of a fair size."""
    enough = 4 * seen.lifetime
    if (
        seen.live < LARGE_HEAP
    ):  # No collection copies more than is live, so this halves the copying.
        enough = min(enough, 2 * seen.live * seen.allocated / max(seen.copied, 1))
    if seen.flags.nursery < _SMALLEST_DEFAULT:  # Such a nursery promotes much that would soon die.
        enough = 0
    wanted = int(max(_LEAST_ADVISED, 8 * seen.flags.nursery, enough))
    size = 1 << (wanted - 1).bit_length()
    return size if size <= _MOST_ADVISED and not seen.flags.has_suggested_size else 0


def diagnose(seen: Evidence) -> Diagnosis | None:
    size = better_size(seen)
    # What is promoted too early sets off major collections too.
    seconds = seen.minor_seconds + (seen.due.seconds if seen.lifetime else 0)
    if not size or not seen.is_much(seconds) or seen.collections < _FEWEST_COLLECTIONS:
        return None
    if seen.seconds < BRIEF:
        return None
    nursery = seen.flags.nursery
    if 4 * seen.allocated < seen.collections * nursery:  # Something else sets them off.
        return None
    text = (
        f"{seen.opening}, because the nursery of {amount(nursery)} (-A{size_flag(nursery)}) is too "
        f"small. There are {seen.collections / seen.elapsed:,.0f} collections a second"
    )
    if 100 * seen.copied > seen.allocated:
        text += f", which copy {amount(seen.copied)} for {amount(seen.allocated)} allocated"
    cure = f"`+RTS -A{size_flag(size)}`, which takes that much for each capability. {HOW_TO_PASS}"
    return Diagnosis(f"{text}.", cure, is_inferred=True)
