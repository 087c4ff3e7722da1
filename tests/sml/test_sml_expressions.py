"""gdb's own expressions over the values of a real MLton program."""

import re

import pytest

from tests.support.debugging import debug
from tests.support.sml import run, sml

pytestmark = pytest.mark.gdb

NUMBERS = "[~1, 0, 1, 2]"


def test_a_slot_is_logged_not_watched_and_not_kept_past_its_frame():
    built = sml("values")
    start = ["tbreak total", *run(built)]
    name = re.search(rf"(\w+) = {re.escape(NUMBERS)}", debug(built, *start, "info locals")[-1])[1]
    *_, printed, formatted, watched, _, _, kept = debug(
        built,
        *(*start, f"print {name}", f'sml printf "%s!\\n", {name}', f"watch {name}"),
        *("break exit", "continue", "print $1"),
    )
    assert (printed, formatted) == (f"$1 = {NUMBERS}", f"{NUMBERS}!")
    assert "cannot be watched" in watched and kept.startswith("$2 = <gone: ")
    logged = debug(built, f'dprintf total,"log %s\\n", {name}', *run(built))[-1]
    assert re.findall(r"log (.*)", logged)[0] == NUMBERS
