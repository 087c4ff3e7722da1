"""Lets gdb's Python import our pure-Python dependencies, and nothing else, from the install."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

from gdb_ext.child_process import package_folders

_PACKAGES = ("pygments",)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _PACKAGES:
            return None
        return PathFinder.find_spec(name, package_folders())


def make_importable() -> None:
    sys.meta_path.append(_Finder())
