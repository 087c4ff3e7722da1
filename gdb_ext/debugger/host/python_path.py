"""Lets gdb's Python import our pure-Python dependencies, and nothing else, from the install."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import gdb_ext

_PACKAGES = ("pygments",)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _PACKAGES:
            return None
        beside = os.path.dirname(gdb_ext.__path__[0])
        return PathFinder.find_spec(name, [beside, *gdb_ext.site_packages])


def make_importable() -> None:
    sys.meta_path.append(_Finder())
