"""Runs tests on AArch64 programs, under qemu-user and gdb-multiarch.

Within `emulating()`, `haskell`, `with_variables`, `debug` and `session` do that by themselves.
"""

import contextlib
import re
from pathlib import Path

import pytest

from tests.support.building import ROOT, toolchain

SERIES = ("9.6", "9.10")
every_arm_ghc = pytest.mark.parametrize("series", SERIES)


@contextlib.contextmanager
def emulating():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTED_PROCESSOR", "aarch64")
        yield


def toolchain_of(binary):
    """The folder of the compiler that built a program. It has `run`, `gcc` and `root`."""
    is_newer = Path(binary).is_file() and b"GHC 9.10" in Path(binary).read_bytes()
    return toolchain(f"arm64-ghc-{SERIES[is_newer]}").parent


def gdb_arguments(target):
    folder = toolchain_of(target[0] if isinstance(target, list) else target)
    commands = [
        f"set sysroot {folder}/root",
        f"python EMULATOR = {str(folder / 'run')!r}",
        f"source {ROOT}/tests/drivers/emulated_run.py",
    ]
    return [word for command in commands for word in ("-iex", command)]


def emulated(command):
    """qemu's stub cannot start a program, so a driver's command takes the place of `run`."""
    return re.sub(r"^(?:run|r)\b", "emulated-run", command)
