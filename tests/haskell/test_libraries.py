"""What services hold, with Debian's packages, compared with the program's own `show`."""

import re

import pytest

from tests.support.building import haskell, libraries, run, with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


def fields(record):
    return dict(re.findall(r"(?:\{|, )(\w+) = (.*?)(?=, \w+ = |\}$)", record))


@every_ghc
def test_with_their_types(series):
    built = with_variables("libraries", series, f"-O0 {libraries(series)}")
    *_, held, shared = debug(
        built, f"break {built.at('look')}", "run >/dev/null", "print held", "hs force shared"
    )
    expected = fields(run([built.binary]).splitlines()[0])
    assert len(expected) == 22
    assert fields(held) == expected
    assert fields(re.sub(r"thread \d+", "thread N", shared)) == {
        "channel": "<Chan [2,3]>",
        "queue": "<TQueue [2,3,4,5]>",
        "bounded": "<TBQueue of 5 [2,3,4,5]>",
        "full": '<TMVar "">',
        "vacant": "<TMVar, empty>",
        "done": "<Async of thread N: (Right 7)>",
        "busy": "<Async of thread N, unfinished>",
    }


def test_without_types_a_guess_is_marked():
    built = haskell("libraries", "9.6", f"-g -O0 {libraries('9.6')}")
    names = ("boxed", "documents", "numbers", "moments", "key", "reals", "storable")
    outputs = debug(
        built, "break look", "run >/dev/null", *(f"hs force held.{name}" for name in names)
    )
    *exact, reals, storable = outputs[2:]
    expected = fields(run([built.binary]).splitlines()[0])
    assert exact == [expected[name] for name in names[:-2]]
    assert reals == expected["reals"] + " <if its elements are Double>"
    assert storable.startswith("<storable vector of 2 elements")
