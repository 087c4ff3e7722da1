"""What `fun-debug` has gdb do before the first prompt."""

from __future__ import annotations

import shlex
from typing import Any

import gdb

from gdb_ext.debugger import bootstrap
from gdb_ext.debugger.building.builds import one_line
from gdb_ext.debugger.host.errors import explain, say
from gdb_ext.errors import InspectError


def start(
    build: tuple[list[str], str, dict[str, Any]],
    locations: list[str],
    commands: list[str],
    given_input: str,
    should_run: bool,
) -> None:
    """Take up a build, set breakpoints, and run the program unless one could not be set."""
    assert bootstrap.loader is not None
    try:
        bootstrap.loader.extension().builds.adopt(*build)
        if given_input:  # gdb hands its arguments to a shell.
            # Under gdb 13, the parameter `args` lacks those that came after --args.
            arguments = f"{shlex.join(build[2]['arguments'])} <{shlex.quote(given_input)}"
            gdb.execute(f"set args {one_line(arguments)}")
        missing = [location for location in locations if not _break_at(location)]
        for command in commands:
            gdb.execute(command)
        if missing:
            say("the program was not started; for code in a dependency, add --with PACKAGE")
        elif should_run:
            gdb.execute("run")
    except (InspectError, gdb.error) as error:
        say(explain(error))
    except KeyboardInterrupt:
        say("interrupted")


def _break_at(location: str) -> bool:
    try:
        gdb.decode_line(location)  # `break` would offer to wait for a shared library.
        gdb.execute(f"break {location}")
    except gdb.error as error:
        say(explain(error))
        return False
    return True
