"""Much data that lives long, so that the collector copies it again and again."""

from __future__ import annotations

from gdb_ext.haskell.profiling.collector import small_nursery
from gdb_ext.haskell.profiling.collector.evidence import BRIEF, HOW_TO_PASS, LARGE_HEAP, Evidence
from gdb_ext.model.heap_report import amount
from gdb_ext.model.profile import Diagnosis

_WORTH_A_FLAG = 0.15  # The share of all time that major collections take.


def diagnose(seen: Evidence) -> Diagnosis | None:
    seconds = seen.due.seconds
    if seen.lifetime and not small_nursery.diagnose(seen):  # Minor collections copy it too.
        seconds += seen.minor_seconds
    if seen.live < LARGE_HEAP or seen.seconds < BRIEF or not seen.is_much(seconds):
        return None
    share, flags = seen.due.seconds / seen.seconds, seen.flags
    text = (
        f"{seen.opening}, because of a large live heap, with {seen.live_text}. It copied "
        f"{amount(seen.copied)} for {amount(seen.allocated)} allocated"
    )
    cure = "hold less; `fun-inspect heap` says what fills the heap"
    if share >= _WORTH_A_FLAG:
        text += f", and major collections took {share:.0%} of the time"
        factor = max(2 * flags.growth_factor, 4)
        cure += f". `+RTS -F{factor:g}` makes major collections rarer, and takes more memory"
        if flags.is_compacting:
            cure += ". Without -c they are faster, and take more memory too"
        cure += f". `+RTS -xn` shortens their pauses, but saves no processor time. {HOW_TO_PASS}"
    return Diagnosis(f"{text}.", cure)
