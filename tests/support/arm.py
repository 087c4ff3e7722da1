"""Runs tests on AArch64 programs, under qemu-user and gdb-multiarch.

Within `emulating()`, `haskell`, `with_variables`, `debug` and `session` do that by themselves.
"""

import contextlib

import pytest

from tests.support.building import ROOT, arm_toolchain_of

SERIES = ("9.6", "9.10")
every_arm_ghc = pytest.mark.parametrize("series", SERIES)


@contextlib.contextmanager
def emulating():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTED_PROCESSOR", "aarch64")
        yield


def gdb_arguments(target):
    folder = arm_toolchain_of(target[0] if isinstance(target, list) else target)
    commands = [
        f"set sysroot {folder}/root",
        f"python EMULATOR = {str(folder / 'run')!r}",
        f"source {ROOT}/tests/drivers/emulated_run.py",
    ]
    return [word for command in commands for word in ("-iex", command)]
