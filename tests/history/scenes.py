"""Runs the scenes of tests/programs/past."""

import re

from tests.support.building import PLUGIN_CACHE, with_variables, without_notice
from tests.support.debugging import debug


def program(series="9.6", way=""):
    return with_variables("past", series, f"-O0 {way}")


def outputs(built, *commands):
    """What each command printed. `@mark` stands for a line."""
    commands = [re.sub(r"@(\w+)", lambda mark: built.at(mark[1]), one) for one in commands]
    # A switch of threads would give the call that it interrupts a second line in a trace.
    shown = debug(built, *commands, XDG_CACHE_HOME=PLUGIN_CACHE, GHCRTS="-V0")
    return list(map(without_notice, shown))


def rows(history):
    """The text of each row of `hs history`, with its indentation."""
    lines = history.splitlines()[1:]
    width = max(len(place) for line in lines for place in re.findall(r"^.{7}(\S*)", line))
    return [re.sub(r" *-- @\w+$", "", line[7 + width + 2 :]) for line in lines]


def logged(output):
    """The lines of a trace and those of the program, without threads' numbers or gdb's own."""
    lines = (re.sub(r"^\[\d+\] ", "", line) for line in output.splitlines())
    return [line for line in lines if line and not line.startswith("[Inferior")]
