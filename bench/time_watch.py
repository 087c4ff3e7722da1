"""A run under `hs watch` in which nothing that is watched is written, against the plain run."""

from functools import partial

from bench.measuring import command_seconds, medians, report
from tests.support.building import haskell

ROUNDS = 1500
# The flags of the build, and the options of the runtime.
RUNS = {
    "the default collector": ("-O2", ""),
    "-threaded -N2": ("-O2 -threaded", "-N2"),
    "a 64 kB nursery": ("-O2", "-A64k"),
    "the compacting collector": ("-O2", "-c"),
    "the nonmoving collector": ("-O2", "-xn"),
}


def run():
    for name, (flags, options) in RUNS.items():
        binary = haskell("watched", "9.6", flags).binary
        start = ["break ready", f"run busy {ROUNDS} +RTS {options}"]
        watched, plain = medians(
            *(
                partial(command_seconds, [binary], setup, "continue")
                for setup in ([*start, "hs watch Main.counter"], start)
            ),
            runs=3,
        )
        report(f"watched run, {name}; peer: unwatched", watched, plain, at_most=1.2)
