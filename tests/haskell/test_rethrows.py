"""A rethrow is recognised though a collection, or another exception, came after the first raise."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug
from tests.support.matrix import both_levels, every_ghc, flags

pytestmark = pytest.mark.gdb

KNOWN, INFERRED = "It was first raised here", "It is inferred to be a rethrow"
SCENARIOS = {
    "finally": INFERRED,
    "typed": INFERRED,
    "try": INFERRED,
    "nested": KNOWN,
    "both": INFERRED,
}


@every_ghc
@both_levels
def test_an_escaping_exception_stops_once_with_its_first_stack(series, level):
    runs = [command for name in SCENARIOS for command in (f"run {name}", "continue")]
    _, *outputs = debug(haskell("rethrows", series, flags(level)), "hs catch -escaping", *runs)
    for name, stop, end in zip(SCENARIOS, outputs[::2], outputs[1::2], strict=True):
        assert re.search(r"raises .*IOException", stop), name
        assert "Main.load" in stop.partition(SCENARIOS[name])[2], name
        assert "absent: " in end and "exited with code 01" in end, name


@every_ghc
def test_an_equal_exception_after_a_collection_is_a_new_one(series):
    _, stop = debug(haskell("rethrows", series, flags("-O0")), "hs catch -uncaught", "run again")
    assert "raises IOException" in stop and INFERRED not in stop


def test_a_plain_catchpoint_passes_over_a_rethrow_only_if_that_is_known():
    commands = ["hs catch", "run finally", *["continue"] * 4]
    output = "\n".join(debug(haskell("rethrows", "9.6", flags("-O0")), *commands))
    assert output.count("raises IOException") == 2 and output.count(INFERRED) == 1
