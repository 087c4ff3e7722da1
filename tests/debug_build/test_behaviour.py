"""Probes do not change what a program does. The truth is a plain build of the same program."""

import ast
import subprocess

import pytest

from tests.support.building import haskell, run, runnable, with_variables
from tests.support.matrix import every_ghc

LOOPS = """scope library tail forever mapM when foldr binding mask halves action partial pattern
    function alias""".split()
ROUNDS = "400000"  # One word kept from each round would be 3.2 MB.


def both(name, series, flags):
    return with_variables(name, series, f"{flags} -dcore-lint"), haskell(name, series, flags)


def peak_bytes(built, *arguments):
    """What the program printed, and the most that was alive at a major collection."""
    command = [built.binary, *arguments, "+RTS", "-t", "--machine-readable"]
    done = subprocess.run(runnable(command), capture_output=True, text=True, check=True)
    figures = dict(ast.literal_eval(done.stderr[done.stderr.index(" [(") :].strip()))
    return done.stdout, int(figures["max_live_bytes"])


@every_ghc
def test_awkward_forms(series):
    probed, plain = both("probed_forms", series, "-O0")
    assert run([probed.binary]) == run([plain.binary])


@every_ghc
def test_stacks_under_each_collector_with_sanity_checks(series):
    probed, plain = both("probed_stress", series, "-O0 -threaded -debug")
    expected = run([plain.binary])
    for options in ("", "-N2 -qg0", "-N2 -kc8k -kb200", "-c", "-M60m", "-G1", "-G3"):
        assert run([probed.binary, "+RTS", "-DS", "-A96k", *options.split()]) == expected, options


@every_ghc
def test_loops_stay_in_constant_space(series):
    probed, plain = both("probed_space", series, "-O0")
    for loop in LOOPS:
        output, peak = peak_bytes(probed, loop, ROUNDS)
        assert output == run([plain.binary, loop, ROUNDS])
        assert peak < 1_000_000, loop


@pytest.mark.parametrize("options", ["-c", "-xn", "-G1", "-G3"])
def test_variables_hold_nothing_under_other_collectors(options):
    probed, plain = both("probed_space", "9.6", "-O0")
    for loop in ("scope", "library"):
        command = [loop, "2000000", "+RTS", options, "-M40m", "-RTS"]  # The list takes 80 MB.
        assert run([probed.binary, *command]) == run([plain.binary, *command])


def test_a_small_limit_on_the_stack_still_suffices():
    probed, plain = both("probed_space", "9.6", "-O0")
    for loop in ("tail", "foldr", "mask"):
        command = [loop, "100000", "+RTS", "-K1k"]
        assert run([probed.binary, *command]) == run([plain.binary, *command])


def test_a_blocked_thread_stays_small():
    _, peak = peak_bytes(both("probed_space", "9.6", "-O0")[0], "threads", "5000")
    assert peak / 5000 < 4096


@every_ghc
def test_deadlocks_are_detected_and_weak_pointers_die(series):
    probed, plain = both("probed_space", series, "-O0")
    for options in ([], ["+RTS", "-c"]):
        outputs = {run([built.binary, "collector", "1000", *options]) for built in (probed, plain)}
        assert outputs == {'Just "deadlock"\nNothing\nNothing\n'}
