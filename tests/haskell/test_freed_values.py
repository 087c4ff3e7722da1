"""A top-level value that the collector has freed is never read, and one that it has kept is."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug
from tests.support.matrix import both_levels, every_ghc, flags

pytestmark = pytest.mark.gdb

FREED = "<top-level value that the collector may have freed>"
EXPECTED = {
    "hs print Main.squares": FREED,
    'print $hs("Main.squares")': FREED,
    "hs print Main.settings.sizes": FREED,
    "hs print Main.dropped": FREED,
    "hs print Main.cubes": "[1,8,27,64,125]",
    "hs print Main.counter": "<IORef 41>",
    "hs force Main.squares": "[1,4,9,16,25]",
    "hs force Main.unused": "[2,5,10,17,26]",
    "hs force Main.settings": 'Settings {title = "shop", sizes = [1,4,9,16,25]}',
    "hs force Main.counter": "<IORef 41>",
    "hs force Main.dropped": "<thunk that needs state that the collector may have freed>",
}


def check(program, arguments, stops):
    commands = [*EXPECTED, "continue"] * stops
    outputs = debug(program, "break Main.pause", f"run {arguments}", *commands)[2:]
    for command, output in zip(commands, outputs, strict=True):
        if command in EXPECTED:
            shown = re.sub(r"^\$\d+ = ", "", output)
            assert (command, shown) == (command, EXPECTED[command])


@every_ghc
@both_levels
def test_after_an_odd_and_an_even_number_of_collections(series, level):
    check(haskell("freed_values", series, flags(level)), "", stops=2)


@pytest.mark.parametrize("options", ["-G1", "-c", "-N2"])
def test_other_collectors(options):
    check(haskell("freed_values", "9.6", flags("-threaded")), f"+RTS {options}", stops=2)


def test_the_non_moving_collector():
    """Without -threaded, each of its collections ends before the program goes on."""
    check(haskell("freed_values", "9.0", flags("-O0")), "+RTS -xn", stops=2)


def test_shared_libraries():
    check(haskell("freed_values", "9.0", flags("-dynamic")), "", stops=2)
