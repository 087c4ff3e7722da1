"""The command reference says what `help` says."""

import re

import pytest

from gdb_ext.cli.main import COMMANDS
from tests.support.building import ROOT
from tests.support.debugging import debug, inspect

pytestmark = pytest.mark.gdb

REFERENCE = (ROOT / "docs/commands.md").read_text()


def listed(prefix):
    (listing,) = debug([], f"help {prefix}")
    return re.findall(rf"^({prefix} [\w-]+) -- ", listing, re.M)


def test_gdb_commands():
    commands = [*listed("hs"), *listed("sml"), *listed("set hs")]
    commands += ["function hs", "function hs_is", "function hs_forced", "function hs_catch"]
    commands += ["function hs_eval", "function hs_if", "function hs_thread_id"]
    commands += [
        "function hs_watch",
        "function hs_watch_if",
        "function hs_trace",
        "function hs_nan",
    ]
    commands += ["function hs_dprintf", "function sml_dprintf", "function sml_catch"]
    assert len(commands) > 15
    documented = dict(re.findall(r"^### `(.+)`\n\n```text\n(.*?(?:\n.*?)*?)\n```", REFERENCE, re.M))
    assert documented == dict(
        zip(commands, debug([], *(f"help {name}" for name in commands)), strict=True)
    )


def test_shell_commands():
    assert dict(re.findall(r"^\| `fun-inspect (\w+)` \| (.*) \|$", REFERENCE, re.M)) == COMMANDS
    for name in COMMANDS:
        assert inspect("help", name).stdout.startswith(f"usage: fun-inspect {name}")


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
