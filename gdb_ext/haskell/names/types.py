"""Names, fills in and prints types. A type is a name and its arguments, as in `.debug_fun`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gdb_ext.haskell.names.demangle import familiar_module

LIST, FUNCTION, CONSTRAINED = "[]", "->", "=>"
# The types that we write without their module. recorder/plugin/FunGdb/Types.hs has the same list.
BUILT_IN = frozenset(
    """Addr# Array# Bool ByteArray# String Char# Char Double# Double Float# Float FUN Int# Int Int8#
    Int8 Int16# Int16 Int32# Int32 Int64# Int64 Integer Natural [] Maybe Weak# MutableArray#
    MutableByteArray# Ordering MVar# Ratio Rational RealWorld StablePtr State# MutVar# IO Word#
    Word Word8# Word8 Word16# Word16 Word32# Word32 Word64# Word64 ThreadId# Ptr FunPtr TVar#
    Either Void NonEmpty""".split()
)
_WHOLE, _OPERAND, _ARGUMENT = range(3)  # Where a type stands, which decides on its parentheses.


def type_name(module: str, name: str) -> str:
    """Return a type's name as `.debug_fun` has it: qualified, unless it is built in."""
    module = familiar_module(module)
    is_built_in = name in BUILT_IN and module.startswith(("GHC.", "Data.Either"))
    return name if is_built_in else f"{module}.{name}"


def bare(name: str) -> str:
    """Return a name without its module."""
    while name[:1].isupper() and (rest := name.partition(".")[2]):
        name = rest
    return name


def is_tuple(name: str) -> bool:
    return name.startswith("(")


def substituted(of: tuple[Any, ...], meanings: Mapping[str, tuple[Any, ...]]) -> tuple[Any, ...]:
    """Return a type with its variables replaced."""
    arguments = (substituted(argument, meanings) for argument in of[1:])
    return (*meanings.get(of[0], of[:1]), *arguments)


def type_text(of: tuple[Any, ...], context: int = _WHOLE) -> str:
    """Write a type as the source would."""
    name, *arguments = of
    if name == LIST and len(arguments) == 1:
        return f"[{type_text(arguments[0])}]"
    if is_tuple(name) and len(arguments) == name.count(",") + 1:
        inner = ", ".join(map(type_text, arguments))
        return f"(# {inner} #)" if "#" in name else f"({inner})"
    if not arguments:
        return bare(name)
    if len(arguments) == 2 and not (bare(name)[0].isalpha() or name[0] in "(_"):  # An operator.
        right = type_text(arguments[1], _WHOLE if name in (FUNCTION, CONSTRAINED) else _OPERAND)
        text = f"{type_text(arguments[0], _OPERAND)} {bare(name)} {right}"
        return text if context == _WHOLE else f"({text})"
    text = " ".join([bare(name), *(type_text(argument, _ARGUMENT) for argument in arguments)])
    return f"({text})" if context == _ARGUMENT else text
