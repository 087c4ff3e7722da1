"""Finds the headers and libraries that come with each GHC."""

import functools
from pathlib import Path

from tests.support.building import run, toolchain


@functools.cache
def _library_folder(series):
    return Path(run([toolchain(f"ghc-{series}"), "--print-libdir"]).strip())


@functools.cache
def installed(series, pattern):
    found = sorted(_library_folder(series).rglob(pattern))
    assert found, f"GHC {series} has no {pattern}"
    return found
