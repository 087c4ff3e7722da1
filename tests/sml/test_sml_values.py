"""The values of a real MLton program, in real gdb."""

import re

import pytest

from tests.support.debugging import debug
from tests.support.sml import EXACT, run, slots, sml

pytestmark = pytest.mark.gdb

IN_BOTH = [
    r'"one\t\"quoted\""',
    '["0", "1"]',
    "#[0, 1, 4]",
    r'[|"one\t\"quoted\"", "one\t\"quoted\""|]',
    '[ref "7", ref "8"]',
    f"~{7**41} (* or a vector of 3 words *)",
]


def paused(kind, *commands):
    built = sml("values", kind)
    return debug(built, "break pause_here", *run(built), *commands)[3:]


@pytest.mark.parametrize("kind", EXACT)
def test_bt_full_shows_the_live_values_of_each_frame(kind):
    values = slots(paused(kind, "bt full")[0])
    assert [each for each in IN_BOTH if each not in values] == []


def test_native_code_tells_the_widths_of_unboxed_fields():
    values = slots(paused("time", "bt full")[0])
    assert "[~1, 0, 1, 2]" in values
    assert "[(0.5, 0), (1.5, 1)]" in values


def test_sml_print_takes_a_slot_or_an_address():
    name = re.search(r'(slot\d+) = \["0", "1"\]', paused("time", "up 3", "info locals")[1])[1]
    commands = [f"sml print {name}", f"sml print (long) {name}", "sml print 4096"]
    by_name, by_address, wild = paused("time", "up 3", *commands)[1:]
    assert by_name.endswith('["0", "1"]') and by_address.endswith('["0", "1"]')
    assert "0x1000 is not in the SML heap" in wild


def test_pointer_arguments_are_shown_at_a_breakpoint():
    built = sml("values")
    output = debug(built, "break total", *run(built), "info locals")[-1]
    assert "[~1, 0, 1, 2]" in slots(output)


def test_nothing_is_shown_while_the_collector_moves_objects():
    built = sml("queens")
    commands = ["break churn", *run(built, "churn"), "delete", "break setGCStateCurrentHeap"]
    output = debug(built, *commands, "continue", "bt full -9")[-1]
    assert set(slots(output)) == {"<unreadable: the collector is moving objects>"}
