"""Runs the transcripts of the docs.

A transcript starts with `$ cd FOLDER && BUILD`, where the folder is one of the repository's.
`$ fun-gdb -q PROGRAM`, or `fun-debug` as the build, takes the `(gdb)` commands that follow it.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.building import PLUGIN_CACHE, ROOT, toolchain, without_notice
from tests.support.debugging import debug, environment
from tests.support.projects import Workplace

# What differs from one run, or one machine, to the next.
_VARYING = {
    r"0x[0-9a-f]+|\b[0-9a-f]{16}\b": "ADDRESS",
    r" *\d+\.\d%": "SHARE",
    r"[\d,]+ samples in \d+\.\d s": "SAMPLES",
    r"OS thread \d+": "OS thread",
    r" +[\d,]+ bytes": " SIZE",
}


def exchanges(transcript):
    """The prompt, the command and the output of each command."""
    return re.findall(r"^(\$|\(gdb\)) (.*)\n((?:(?!\$ |\(gdb\) ).*\n)*)", transcript, re.M)


def shell(command, folder):
    tools = [Path(sys.executable).parent, toolchain("ghc-9.6").parent]
    if "mlton" in command:
        tools.append(toolchain("mlton").parent)
    variables = environment(PATH=os.pathsep.join([*map(str, tools), os.environ["PATH"]]))
    variables["PYTHONPATH"] = str(ROOT)
    if "fun-ghc" in command:
        variables["XDG_CACHE_HOME"] = str(PLUGIN_CACHE)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-c", command], cwd=folder, env=variables, **streams)
    assert done.returncode == 0, done.stdout
    return without_notice(done.stdout)


def replay(transcript, scratch):
    """What each command of a transcript prints, when it is run in a copy of its folder."""
    (_, build, _), *rest = exchanges(transcript)
    name = re.match(r"cd (\S+) && ", build)[1]
    folder = shutil.copytree(ROOT / name, scratch / name)
    if "hs trace" in transcript:  # The timer's switch of threads would split a call's line in two.
        build += " -with-rtsopts=-V0"
    if "hs catch -failure" in transcript:  # A user has hspec installed.
        build += f" -package-db={toolchain('testing-9.6')}"
    if "fun-debug" in build:
        words = shlex.split(build.partition("fun-debug")[2])
        return Workplace(scratch, "9.6").debug(folder, words, *(command for _, command, _ in rest))
    outputs = [shell(build, scratch)]
    for number, (_, command, _) in enumerate(rest, start=1):
        if command.startswith("fun-gdb "):
            in_gdb = [command for _, command, _ in rest[number:]]
            target, start = folder / command.split()[-1], f"set cwd {folder}"
            cache = (
                {"XDG_CACHE_HOME": PLUGIN_CACHE} if re.search("hs (eval|trace)", transcript) else {}
            )
            return outputs + list(map(without_notice, debug(target, start, *in_gdb, **cache)))
        outputs.append(shell(command, folder))
    return outputs


def assert_reads_as(output, shown):
    """Compare an output with the docs' text, in which `...` stands for any lines."""

    def steady(text):
        for pattern, name in _VARYING.items():
            text = re.sub(pattern, name, text)
        return text

    lines = steady(shown).splitlines()
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line + "\n") for line in lines)
    actual = output.rstrip("\n") + "\n" if output else ""
    assert re.fullmatch(pattern, steady(actual)), output
