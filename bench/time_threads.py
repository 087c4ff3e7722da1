"""Listing many threads, against gdb's bare attach and detach."""

import json

from bench.measuring import gdb_command, medians, report, seconds
from tests.support.building import haskell
from tests.support.debugging import inspect, running


def run():
    program, times = haskell("hangs", flags="-g -O1 -threaded"), {}
    for count in (10_000, 100_000):
        with running(program, "idle", str(count), "+RTS", "-N2") as process:
            target = ["-p", process.pid]
            ours, bare = gdb_command(target, "hs threads"), gdb_command(target, load=False)
            seconds(ours)
            times[count], attach = medians(
                lambda ours=ours: seconds(ours, "Main.idle"),
                lambda bare=bare: seconds(bare, "detached"),
            )
            report(
                f"attach, hs threads, detach: {count:,} threads",
                times[count],
                attach,
                3 if count == 10_000 else None,
            )
            pause = json.loads(inspect("stacks", "--json", *target).stdout)["paused_seconds"]
            report(
                f"pause of fun-inspect stacks: {count:,} threads; peer: bare attach", pause, attach
            )
    report("hs threads, 100,000; peer: 10,000", times[100_000], times[10_000], at_most=12)
