"""The quick run of the oracle: one program for each compiler and level."""

from itertools import product

import pytest

from tests.oracle.judge import WRONG, agrees
from tests.oracle.running import judge, judge_variables
from tests.oracle.variables import WRONG_VARIABLE
from tests.support.building import GHC_SERIES

BUILDS = list(enumerate(product(["-O0", "-O1", "-O2"], GHC_SERIES)))


@pytest.mark.gdb
@pytest.mark.parametrize(("seed", "level", "series"), [(seed, *build) for seed, build in BUILDS])
def test_nothing_wrong_is_shown(seed, level, series):
    verdict = judge(seed, series, f"{'-g3' if seed % 2 else '-g'} {level}")
    forbidden = WRONG
    if level == "-O0":
        forbidden += ("missing caller", "missed call", "skipped statement", "late finish")
    assert [each for each in verdict.faults if each[0] in forbidden] == []
    # Showing nothing would be a way to show nothing wrong.
    assert verdict.counts["stops"] > 50
    assert verdict.counts["frames"] > verdict.counts["waiting callers"] / 2


@pytest.mark.gdb
@pytest.mark.parametrize(("seed", "level", "series"), [(n, *build) for n, build in BUILDS[:6]])
def test_no_variable_is_wrong(seed, level, series):
    verdict = judge_variables(seed, series, level, every_place=False)
    assert [each for each in verdict.faults if each[0] == WRONG_VARIABLE] == []
    assert verdict.counts["values"] > 50
    if level == "-O0":
        assert verdict.counts["used on the line, lost"] < 0.1 * verdict.counts["used on the line"]


def test_the_judge_can_tell_values_apart():
    assert agrees("A {x = <thunk Main.f>, y = 2}", "A {x = Just 1, y = 2}")
    assert not agrees("A {x = <thunk Main.f>, y = 1}", "A {x = Just 1, y = 2}")
    assert not agrees('A {x = "ann"}', 'A {x = Name "ann"}')
