"""Our commands do the same whatever gdb's own settings are."""

import pytest

from tests.support.building import with_variables
from tests.support.debugging import debug, frames

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"


def test_advance_and_dprintf_without_printed_addresses():
    built = with_variables("long_action")
    *_, output, where = debug(
        built,
        *("set print address off", "break work", f'dprintf {built.at("second")},"log %s\\n", k'),
        *(RUN, f"advance {built.at('eleventh')}", "bt 1"),
    )
    assert frames(where)[0].place == built.at("eleventh") and "log 0\n" in output


def test_counts_and_levels_in_another_radix():
    built = with_variables("long_action")
    *_, stepped, selected = debug(
        built,
        *(f"break {built.at('first')}", RUN, "set radix 16", "next 0xa", "bt 1"),
        "frame function Main.main",
    )
    assert frames(stepped)[0].place == built.at("eleventh")
    assert frames(selected)[0].name == "Main.main"
