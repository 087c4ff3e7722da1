"""`hs force` on a record of thunks, against `hs print` of the same."""

from bench.measuring import command_seconds, report
from tests.support.building import haskell


def run():
    target, setup = [haskell("forcing").binary], ["break peek", "run values"]
    forced, plain = (
        command_seconds(target, setup, f"hs {verb} arg1", times=20) for verb in ("force", "print")
    )
    report("hs force, a record of three thunks, against hs print", forced, plain)
