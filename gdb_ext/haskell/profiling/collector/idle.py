"""A program that is woken now and then, and collects its whole heap each time that it rests."""

from __future__ import annotations

from gdb_ext.haskell.profiling.collector.evidence import HOW_TO_PASS, Evidence
from gdb_ext.model.profile import Diagnosis
from gdb_ext.text import listed

_LEAST_LOAD = 0.02  # Of one processor. Less than this does no harm, whatever its share.


def diagnose(seen: Evidence) -> Diagnosis | None:
    count, seconds = seen.idle
    if count < 2 or not seen.is_much(seconds) or seconds < _LEAST_LOAD * seen.elapsed:
        return None
    text = (
        f"{seen.opening}, because of idle collections. Each time that the program has been idle "
        f"for {seen.flags.idle_delay:g} s, the runtime goes through {seen.live_text}: "
        f"at least {count:,} times in {seen.elapsed:.1f} s."
    )
    if seen.wakers:
        text += f" It is woken by {listed(seen.wakers)}."
    interval = max(60, round(10 * seen.flags.idle_interval))
    cure = (
        f"`+RTS -Iw{interval}` allows one in {interval} s. `+RTS -I0` allows none, but delays "
        f"finalizers and the detection of deadlocks. {HOW_TO_PASS}"
    )
    return Diagnosis(text, cure, is_inferred=not seen.knows_idle)
