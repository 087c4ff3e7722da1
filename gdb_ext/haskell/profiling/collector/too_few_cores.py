"""Threads that collect together, and wait for each other because not all of them can run."""

from __future__ import annotations

from gdb_ext.haskell.profiling.collector.evidence import DOMINANT, HOW_TO_PASS, Evidence
from gdb_ext.model.profile import Diagnosis

# A collector that does not wait copies a byte, and gets through a collection, in less than this.
_SECONDS_A_BYTE, _SECONDS_A_COLLECTION = 5e-9, 20e-6
_SECONDS_A_HANDOVER = 50e-6  # The most kernel time that a collection is taken to cost a thread.


def diagnose(seen: Evidence) -> Diagnosis | None:
    if seen.threads < 2 or seen.processors is None or not seen.collections:
        return None
    allowed, quota, running, waiting = seen.processors
    cores = max(min(allowed, int(quota or allowed)), 1)
    if quota and quota < min(allowed, seen.threads):
        reason = f"the process's cgroup has a quota of {quota:g} CPUs"
    elif allowed < seen.threads:
        reason = f"the process may run on only {allowed} {'core' if allowed == 1 else 'cores'}"
    elif waiting > running / 2:
        cores, reason = 0, "other processes keep the cores busy"
    else:
        return None
    in_kernel = min(seen.kernel_seconds, seen.collections * seen.threads * _SECONDS_A_HANDOVER)
    spent = seen.collector_seconds + in_kernel
    needed = seen.copied * _SECONDS_A_BYTE + seen.collections * _SECONDS_A_COLLECTION
    if spent < DOMINANT * seen.seconds or spent < 2 * needed:
        return None
    text = seen.opening
    if in_kernel > seen.seconds / 10:
        text += f", and its waits in the kernel up to {in_kernel / seen.seconds:.0%} more"
    text += (
        f", because of parallel collection on too few cores. {seen.threads} capabilities wait for "
        f"each other at each collection, and {reason}."
    )
    cure = "`+RTS -qg` collects with one thread"
    if 1 < cores < allowed:  # The runtime heeds the number of cores by itself, but not a quota.
        cure += f", and `-qn{cores}` with {cores}"
    if cores:
        cure += f"; or run with `-N{cores}`"
    return Diagnosis(text, f"{cure}. {HOW_TO_PASS}", is_inferred=True)
