"""The tutorial and the README show what the commands really print."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.building import ROOT, toolchain
from tests.support.debugging import debug, environment

pytestmark = pytest.mark.gdb

SECTIONS = dict(
    re.findall(r"^## (.*)\n((?s:.*?))(?=^## |\Z)", (ROOT / "docs/tutorial.md").read_text(), re.M)
)


def exchanges(section):
    """The prompt, the command and the output of each command in a section."""
    text = "".join(re.findall(r"^```console\n(.*?)^```", section, re.M | re.S))
    return re.findall(r"^(\$|\(gdb\)) (.*)\n((?:(?!\$ |\(gdb\) ).*\n)*)", text, re.M)


def assert_reads_as(output, shown):
    """Addresses and shares vary, and `...` stands for any lines."""

    def steady(text):
        return re.sub(r" *\d+\.\d%", "%", re.sub(r"0x[0-9a-f]+", "0x", text))

    lines = steady(shown).splitlines()
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line + "\n") for line in lines)
    assert re.fullmatch(pattern, steady(output.rstrip("\n") + "\n" * bool(output))), output


@pytest.fixture
def shell(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join(map(str, (toolchain("ghc-9.6").parent, Path(sys.executable).parent)))

    def run(command, folder):
        variables = environment(PATH=f"{path}:{os.environ['PATH']}", PYTHONPATH=ROOT)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", command], cwd=folder, env=variables, **streams)
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize("title", SECTIONS)
def test_the_tutorial(title, shell, tmp_path):
    (_, build, _), (_, start, shown), *in_gdb = exchanges(SECTIONS[title])
    assert shell(build, tmp_path) == ""
    folder = tmp_path / build.split()[1]
    if in_gdb:
        outputs = debug(folder / start.split()[-1], *(command for _, command, _ in in_gdb))
        for output, (_, _, expected) in zip(outputs, in_gdb, strict=True):
            assert_reads_as(output, expected)
    else:
        assert_reads_as(shell(start, folder), shown)


def test_the_readme_shows_the_demo(shell):
    (shown,) = re.findall(r"With fun-gdb:\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    before, _, after = shell("examples/demo.sh", ROOT).partition("With fun-gdb:\n")
    assert "checksum" in before
    assert "checkout" not in before
    assert_reads_as(after, shown + "...\n")
