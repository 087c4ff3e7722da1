"""A program that asks for major collections itself."""

from __future__ import annotations

from gdb_ext.haskell.profiling.collector.evidence import Evidence
from gdb_ext.model.profile import Diagnosis


def diagnose(seen: Evidence) -> Diagnosis | None:
    count, seconds = seen.requested
    if count < 3 or not seen.is_much(seconds):
        return None
    text = (
        f"{seen.opening}, because major collections are asked for before they are due. "
        f"At least {count:,} in {seen.elapsed:.1f} s each went through {seen.live_text}."
    )
    cure = "call performGC or performMajorGC less often, or turn heap profiling off"
    return Diagnosis(text, cure, is_inferred=True)
