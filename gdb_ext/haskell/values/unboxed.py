"""Unboxed arguments. Since GHC 9.2 a narrow one leaves stale bits in the rest of its register.

Nothing in the binary records the width, so each reading that may be the right one is shown.
"""

from __future__ import annotations

import re

from gdb_ext.haskell.names.labels import RAW_TYPE
from gdb_ext.haskell.rts.layout import FIRST_WITH_SMALL_FIELDS, Layout
from gdb_ext.model.values import ATOMIC, Number

_SPELLINGS = {
    "Int8": "CChar CSChar",
    "Int16": "CShort",
    "Int32": "CInt CPid Errno Fd Signal",
    "Word8": "CBool CUChar",
    "Word16": "CUShort PortNumber",
    "Word32": "CGid CMode CUInt CUid FileMode",
}
_NARROW = {name: kind for kind, names in _SPELLINGS.items() for name in (kind, *names.split())}


def type_name(signature: str) -> str:
    """Return the type name for a function's unboxed arguments.

    It lists the narrow types that the signature declares.
    """
    kinds = {_NARROW[word] for word in re.findall(r"\w+", signature) if word in _NARROW}
    return "_".join([RAW_TYPE, *sorted(kinds)])


def number(name: str, word: int, layout: Layout) -> Number:
    """Return the number that a word holds, given a name from `type_name`."""
    whole, kinds = _reading("Int64", word), name.split("_")[1:]
    # A newtype can hide a narrow type. A negative Int32 is the usual case, and is told by its size.
    if not kinds and layout.version >= FIRST_WITH_SMALL_FIELDS and word >> 31 == 1:
        kinds = ["Int32"]
    others = {kind: value for kind in kinds if (value := _reading(kind, word)) != whole}
    choices = ", or ".join(f"{value} as {kind}" for kind, value in others.items())
    text = f"{whole}# <or {choices}>" if others else f"{whole}#"
    return Number(text, ATOMIC, whole, *others.values())


def _reading(kind: str, word: int) -> int:
    size = int(kind.lstrip("IntWord")) // 8
    return int.from_bytes(word.to_bytes(8, "little")[:size], "little", signed=kind[0] == "I")
