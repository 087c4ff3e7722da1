"""The quick run of the oracle: one program for each compiler and level."""

from collections import Counter
from itertools import product

import pytest

from tests.oracle import scores
from tests.oracle.judge import WRONG, agrees
from tests.oracle.running import forbidden_faults, run_name, run_oracle
from tests.support.building import GHC_SERIES

BUILDS = list(enumerate(product(["O0", "O1", "O2"], GHC_SERIES)))
BUILDS.append((19, ("O1", "9.6")))  # A statement without a note comes before an inlined call.


def checked_for_drops(*job):
    verdict = run_oracle(*job)
    assert scores.is_recorded(run_name(*job))
    assert scores.drops(run_name(*job), verdict.counts) == []
    return verdict


@pytest.mark.gdb
@pytest.mark.parametrize(("seed", "level", "series"), [(seed, *build) for seed, build in BUILDS])
def test_nothing_wrong_is_shown(seed, level, series):
    verdict = checked_for_drops(seed, series, level, "", "ghc")
    forbidden = WRONG
    if level == "O0":
        forbidden += ("missing caller", "missed call", "skipped statement")
        forbidden += ("inferred finish elsewhere",)
    assert [each for each in verdict.faults if each[0] in forbidden] == []


@pytest.mark.gdb
@pytest.mark.parametrize(("seed", "level", "series"), [(n, *build) for n, build in BUILDS[:6]])
def test_no_variable_is_wrong(seed, level, series):
    verdict = checked_for_drops(seed, series, level, "", "variables-at-lines")
    assert verdict.is_debug_build == (level == "O0")
    assert forbidden_faults(verdict) == []


@pytest.mark.gdb
@pytest.mark.parametrize(("seed", "series"), [(seed, series) for seed, (_, series) in BUILDS[:3]])
def test_a_debug_build_has_every_call_and_statement(seed, series):
    verdict = checked_for_drops(seed, series, "O0", "", "fun-ghc")
    assert verdict.is_debug_build
    assert forbidden_faults(verdict) == []


def test_a_drop_in_a_score_is_noticed():
    run = run_name(3, "9.0", "O1", "", "ghc")
    assert any(drop.startswith("callers fell") for drop in scores.drops(run, Counter()))
    halved = Counter({"waiting callers": 10_000, "missing caller": 9_990})
    assert any(drop.endswith(" to 10") for drop in scores.drops(run, halved))


def test_the_judge_can_tell_values_apart():
    assert agrees("A {x = <thunk Main.f>, y = 2}", "A {x = Just 1, y = 2}")
    assert not agrees("A {x = <thunk Main.f>, y = 1}", "A {x = Just 1, y = 2}")
    assert not agrees('A {x = "ann"}', 'A {x = Name "ann"}')
