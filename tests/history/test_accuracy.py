"""History and traces against a traced copy of the program. `make history` is the long run."""

import re

import pytest

from tests.history.accuracy.running import judge_stops_and_trace, judge_whole_history
from tests.support.building import PLUGIN_CACHE, with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb
SEED, TASKS = 1, 21  # Each thread does every kind of task once, and some are deep.


def _assert_mostly_known(verdict, source):
    assert verdict.faults[:5] == []
    assert verdict.counts[f"{source}: events", "same"] > 1000
    for part in ("arguments", "results"):
        question = f"{source}: {part}"
        asked = sum(count for (other, _), count in verdict.counts.items() if other == question)
        assert verdict.counts[question, "same"] > asked / 2


@every_ghc
@pytest.mark.parametrize("way", ["", "-c", "-G1"], ids=["copying", "compacting", "one-generation"])
def test_a_long_record_has_all_that_each_thread_did(series, way, tmp_path):
    _assert_mostly_known(judge_whole_history(series, SEED, TASKS, way, tmp_path), "whole history")


def test_the_default_record_has_no_gap_and_a_trace_has_every_call(tmp_path):
    verdict = judge_stops_and_trace("9.6", SEED, TASKS, "", tmp_path)
    _assert_mostly_known(verdict, "trace")
    assert verdict.counts["default history: events", "same"]


def test_a_thunk_that_is_resumed_on_a_deeper_stack_is_within_its_new_callers():
    built = with_variables("resumed_thunk")
    commands = (
        "hs trace slow small descend",
        f"break {built.at('end')}",
        "run",
        "hs history -all 99",
    )
    *_, traced, history = debug(built, *commands)
    printed = re.findall(r"^(\d) gives (\d+)$", traced, re.M)
    assert len(printed) == 6
    result = re.compile(r"descend \(n=(\d), .*\) = (.*)")
    assert sorted(result.findall(history)) == printed
    assert result.findall(traced) == printed
    assert f"[1] {'  ' * 6}Main.small (n=1) = 2\n" in traced


def test_an_interrupted_call_is_logged_and_tested_when_it_is_resumed():
    built = with_variables("resumed_thunk")
    _, plain, _, _, tested = debug(
        built,
        "hs trace slow",
        "run",
        "delete",
        "hs trace slow if result > 8",
        "run",
        XDG_CACHE_HOME=PLUGIN_CACHE,
    )
    result = re.compile(r"slow \(n=(\d)\) = (.*)")
    interrupted = [(n, "<interrupted>") for n in "012"]
    assert result.findall(plain) == [*interrupted, ("0", "7"), ("1", "9"), ("2", "12")]
    assert result.findall(tested) == [("1", "9"), ("2", "12")]


def test_a_result_after_further_arguments_is_marked_and_a_raise_ends_the_history():
    built = with_variables("resumed_thunk")
    commands = "hs trace operator", "hs catch ArithException", "run", "hs history"
    *_, traced, history = debug(built, *commands)
    for shown in (traced, history):
        assert "Main.operator (arg1='-', ...) = -4\n" in shown
    assert history.splitlines()[-1].split()[:2] == ["now", built.at("raise")]
