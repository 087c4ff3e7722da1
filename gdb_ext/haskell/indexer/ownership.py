"""Tells the user's own packages from libraries, when both have debug data."""

from __future__ import annotations

import os
import re

# What comes with the compiler.
_BUNDLED = frozenset(
    """array base binary bytestring Cabal Cabal-syntax containers deepseq directory exceptions
    file-io filepath ghc ghc-bignum ghc-boot ghc-boot-th ghc-compact ghc-experimental ghc-heap
    ghc-internal ghc-prim ghci haskeline hpc integer-gmp mtl os-string parsec pretty process rts
    semaphore-compat stm template-haskell terminfo text time transformers unix xhtml""".split()
)
_UNIT = re.compile(r"(.*?)(?:(-\d+(?:\.\d+)*)(?:-(.*))?)?", re.DOTALL)
_STORE_HASH = re.compile("[0-9a-f]{64}")


def is_library(unit: str, directory: str = "") -> bool:
    """Return whether a unit, such as `text-2.0.2`, that was built in a directory is a library.

    Cabal marks the project's own packages as built in place. Other tools do not, but they build
    what they download in a folder named after its package and version.
    """
    parts = _UNIT.fullmatch(unit)
    assert parts is not None
    name, version, rest = (each or "" for each in parts.groups())
    if rest.startswith("inplace"):
        return False
    is_unpacked = bool(version) and os.path.basename(directory) == name + version
    return name in _BUNDLED or is_unpacked or bool(_STORE_HASH.fullmatch(rest))
