"""Unboxed numbers. Since GHC 9.2 a narrow one leaves stale bits in the rest of its register.

Nothing in the binary records the width, so each reading that may be the right one is shown.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.names.labels import RAW_TYPE
from gdb_ext.haskell.source.layout import Point
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.source.text import read_haskell
from gdb_ext.haskell.versions import Layout
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program
from gdb_ext.model.values import ATOMIC, Number

# Each narrow type, and the other names under which a program may use it.
_SPELLINGS = {
    "Int8": "CChar CSChar",
    "Int16": "CShort",
    "Int32": "CInt CPid Errno Fd Signal",
    "Word8": "CBool CUChar",
    "Word16": "CUShort PortNumber",
    "Word32": "CGid CMode CUInt CUid FileMode",
}
_NARROW = {name: kind for kind, names in _SPELLINGS.items() for name in (kind, *names.split())}
# No narrow number is unpacked from these, unless it is among their arguments.
_WIDE = frozenset(
    """Int Word Int64 Word64 Char Double Float Integer Bool Ordering String FilePath Maybe Either
    IO""".split()
)
_WORD = re.compile(r"\w+")
_MAX_NAMED_READINGS = 2
WHOLE_TYPE = f"{RAW_TYPE}_Int64"  # The type name of a number that is known to fill its word.


def signature_of(parsed: ParsedSource, head: Point) -> str:
    """Return the declared type of the top-level function at a point; empty for a local one."""
    binding = parsed.binding_at(head)
    if binding is None or binding.path != parsed.word_at(head):
        return ""
    return parsed.signature_at(head)


def type_name(signature: str) -> str:
    """Return the type name for the unboxed numbers of a function with a signature.

    The name lists the types that they may have. `RAW_TYPE` alone stands for any type, as when the
    signature is missing, or has a newtype or a variable.
    """
    words = set(_WORD.findall(signature))
    if not words or not words <= _WIDE | _NARROW.keys():
        return RAW_TYPE
    kinds = {_NARROW[word] for word in words if word in _NARROW}
    if words & {"Word", "Word64"}:
        kinds.add("Word64")
    return "_".join([RAW_TYPE, *sorted(kinds)]) if kinds else WHOLE_TYPE


def is_one_number(of: str) -> bool:
    """Return whether a type, or the result of an action of that type, is a plain integer."""
    *action, name = _WORD.findall(of) or [""]
    is_plain = name in _NARROW or name in ("Int", "Word", "Int64", "Word64", "Char")
    return is_plain and action in ([], ["IO"]) and "[" not in of


def narrow_types_in(program: Program) -> set[str]:
    """Return the narrow types that the program's sources name; all of them if one is missing."""
    words: set[str] = set()
    for image, facts, _ in haskell_files(program):
        assert image.index is not None
        is_own = any(
            max(part.origins, default=0) >= Origin.PROGRAM for part in image.index.own_parts()
        )
        if is_own and (facts["lacks_own_source"] or not facts["sources"]):
            return set(_SPELLINGS)
        for path in facts["sources"].values():
            words.update(_WORD.findall("\n".join(read_haskell(path) or _SPELLINGS)))
    if "ByteString" in words:
        words.add("Word8")
    return {_NARROW[word] for word in words if word in _NARROW}


def number(
    name: str, word: int, layout: Layout, types_in_use: Callable[[], Collection[str]]
) -> Number:
    """Return the number that a word holds, given a name from `type_name`."""
    whole = _reading("Int64", word)
    kinds = name.split("_")[1:]
    if not kinds and layout.has_small_fields and not 0 <= whole < 128:
        # A negative Int32 is told by its size, even if it came from a library.
        kinds = sorted({*types_in_use(), "Int32"} if word >> 31 == 1 else types_in_use())
    others: dict[int, str] = {}
    for kind in kinds:
        others.setdefault(_reading(kind, word), kind)
    others.pop(whole, None)
    text = f"{whole}#"
    if len(others) > _MAX_NAMED_READINGS:
        text += f" <or {', '.join(map(str, sorted(others, key=abs)))} as a narrower type>"
    elif others:
        readings = ", or ".join(f"{value} as {kind}" for value, kind in others.items())
        text += f" <or {readings}>"
    return Number(text, ATOMIC, (whole, *others))


def _reading(kind: str, word: int) -> int:
    """Return the low bytes of a word as a number of a type such as `Int32` or `Word8`."""
    size = int(kind.lstrip("IntWord")) // 8
    return int.from_bytes(word.to_bytes(8, "little")[:size], "little", signed=kind[0] == "I")
