"""Programs get the user's environment, ignored signals and signal mask, and nothing of Python's."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support.building import (
    BUILDS,
    PLUGIN_CACHE,
    commands,
    haskell,
    toolchain,
    without_notice,
)
from tests.support.debugging import LOAD, gdb_program

_BASE = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": str(BUILDS / "cache")}
# Each user has some variables, ignored signals and blocked signals.
USERS = {
    "plain": ({"LANG": "C"}, [], []),
    "particular": (
        {"LC_CTYPE": "C.UTF-8", "odd.name": "a\nb=\udcff", "LARGE": "x" * 120_000, "PWD": "/no"},
        [signal.SIGPIPE, signal.SIGHUP],
        [signal.SIGUSR1],
    ),
    "limited": ({"LC_CTYPE": "C"}, [signal.SIGXFSZ, signal.SIGINT], [signal.SIGTERM]),
}
REPORT = [shutil.which("grep"), "-ahzE", "=|SigIgn", "/proc/self/environ", "/proc/self/status"]
every_user = pytest.mark.parametrize("user", USERS)


def run_as(user, command, folder=None, **more):
    variables, ignored, blocked = USERS[user]

    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    environment = {**_BASE, **variables, **more}
    return subprocess.run(
        command, cwd=folder, env=environment, preexec_fn=prepare, capture_output=True
    )


def state_in(report):
    """The variables, and the two sets of signals, in the output of REPORT."""
    variables, _, status = report.partition(b"Name:\t")
    masks = [line for line in status.splitlines() if line.startswith((b"SigIgn", b"SigBlk"))]
    assert len(masks) == 2, report[-2000:]
    return variables.split(b"\0"), masks


@every_user
def test_under_the_profiler(user):
    profiled = run_as(user, [commands() / "fun-inspect", "profile", "-q", "--", *REPORT])
    assert state_in(profiled.stdout) == state_in(run_as(user, REPORT).stdout)


@pytest.mark.gdb
@every_user
def test_under_fun_gdb_and_with_the_extension_in_gdb(user):
    """A Haskell program is loaded first, so that all of the extension is."""
    arguments = ["-nx", "-batch", haskell("shop").binary, "-ex", "break main", "-ex", "delete"]
    arguments += ["-ex", f"file {REPORT[0]}", "-ex", "set startup-with-shell off"]
    arguments += ["-ex", f"run {' '.join(REPORT[1:])}"]
    gdb = gdb_program()
    plain, loaded, launched = (
        state_in(run_as(user, [*command, *arguments], GDB=gdb).stdout.partition(b"PATH=")[2])
        for command in ([gdb], [gdb, "-iex", LOAD], [commands() / "fun-gdb"])
    )
    assert loaded == plain
    assert launched == plain


@every_user
def test_ghc_and_what_it_runs(user, tmp_path):
    """The preprocessor, a splice and the assembler each report."""
    ghc = str(toolchain("ghc-9.6"))
    report = f"{REPORT[0]} -ahzE '=|SigIgn' {' '.join(REPORT[3:])}"
    for name, work in (("preprocess", 'cp "$2" "$3"'), ("assemble", 'exec gcc "$@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{report} >{name}.report\n{work}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "A.hs").write_text(
        "{-# LANGUAGE TemplateHaskell #-}\nmodule A where\n"
        "import Language.Haskell.TH\nimport qualified Data.ByteString as B\n"
        'runIO (mapM B.readFile ["/proc/self/environ", "/proc/self/status"]\n'
        '  >>= B.writeFile "splice.report" . B.concat >> pure [])\n'
    )
    arguments = [
        "-fforce-recomp",
        "-c",
        "A.hs",
        "-F",
        "-pgmF",
        "./preprocess",
        "-pgma",
        "./assemble",
    ]
    states = []
    for compiler in (ghc, commands() / "fun-ghc"):
        done = run_as(user, [compiler, *arguments], tmp_path, GHC=ghc, XDG_CACHE_HOME=PLUGIN_CACHE)
        assert (done.returncode, without_notice(done.stderr.decode())) == (0, "")
        reports = [state_in(path.read_bytes()) for path in sorted(tmp_path.glob("*.report"))]
        states.append([(sorted(variables), masks) for variables, masks in reports])
        for path in tmp_path.glob("*.report"):
            path.unlink()
    assert len(states[0]) == 3
    assert states[1] == states[0]
