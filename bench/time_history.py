"""Steps backwards against steps forwards, and traces against gdb's `dprintf`."""

import re
import tempfile
from functools import partial
from pathlib import Path

from bench.measuring import command_seconds, medians, report
from bench.time_start import MODULES, large_program
from tests.support.building import with_variables

STEPS = 40
CALLS, DPRINTF_CALLS = 50_000, 2_000


def _steps_back():
    target = [large_program("9.6", MODULES["9.0"], is_debug_build=True).binary]
    stop = ("tbreak M9.f0", "run")  # The record is full by then.
    first, again, later, step = medians(
        partial(command_seconds, target, stop, "hs back"),
        partial(command_seconds, target, (*stop, "hs back", "step", "step"), "hs back"),
        partial(command_seconds, target, (*stop, "hs back"), "hs back", times=STEPS),
        partial(command_seconds, target, (*stop, "step 3"), "step", times=STEPS),
    )
    report("hs back, the first of a session; peer: step", first, step)
    report("hs back, the first from a later stop; peer: step", again, step)
    report("hs back, each further one; peer: step", later, step)
    report("the same; peer: 10 ms", later, 0.010, at_most=1)


def _logged_call(target, setup, command, kind, calls, log):
    """The time for each call. The log must have a value for each."""
    log.unlink(missing_ok=True)
    elapsed = command_seconds(target, ("tbreak Main.main", f"run {kind} {calls}", setup), command)
    if len(re.findall(r" = .*[\w}]$", log.read_text(), re.M)) != calls:
        raise RuntimeError(f"{setup} did not log {calls} calls")
    return elapsed / calls


def _traces(target, log):
    for kind, function, argument in (("numbers", "add", "n"), ("records", "cost", "item")):
        trace = f"hs trace -file {log} Main.{function}", "continue"
        dprintf = (
            f'dprintf Main.{function},"{argument} = %lx\\n",{argument}',
            f"pipe continue | cat > {log}",
        )
        ours, peer = medians(
            partial(_logged_call, target, *trace, kind, CALLS, log),
            partial(_logged_call, target, *dprintf, kind, DPRINTF_CALLS, log),
            runs=3,
        )
        report(f"a traced call with {kind}; peer: dprintf", ours, peer)
        report("the same; peer: 20,000 calls a second", ours, 1 / 20_000, at_most=1)


def _untraced_code(target, log):
    start = ("tbreak Main.main", "run fib 35")
    traced, plain = medians(
        partial(command_seconds, target, (*start, f"hs trace -file {log} Main.add"), "continue"),
        partial(command_seconds, target, start, "continue"),
        runs=7,
    )
    report("fib 35 while another function is traced; peer: no trace", traced, plain)


def run():
    _steps_back()
    target = [with_variables("traced_calls").binary]
    with tempfile.TemporaryDirectory() as folder:
        _traces(target, Path(folder) / "log")
        _untraced_code(target, Path(folder) / "log")
