"""Our commands do the same whatever gdb's own settings are."""

import pytest

from tests.support.building import with_variables
from tests.support.debugging import debug, frames
from tests.support.matrix import both_builds

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"


@both_builds
def test_advance_and_dprintf_without_printed_addresses(level):
    built = with_variables("long_action", flags=level)
    *_, output, where = debug(
        built,
        *("set print address off", "break work", f'dprintf {built.at("second")},"log %s\\n", k'),
        *(RUN, f"advance {built.at('eleventh')}", "bt 1"),
    )
    assert frames(where)[0].place == built.at("eleventh") and "log 0\n" in output


@both_builds
def test_counts_and_levels_in_another_radix(level):
    built = with_variables("long_action", flags=level)
    *_, stepped, selected = debug(
        built,
        *(f"break {built.at('first')}", RUN, "set radix 16", "next 0xa", "bt 1"),
        "frame function Main.main",
    )
    assert frames(stepped)[0].place == built.at("eleventh")
    assert frames(selected)[0].name == "Main.main"
