"""Demangles C++ symbols with the system's own C++ library, if there is one."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from gdb_ext.text import decode, encode

_MAX_SYMBOL = 4096  # The library recurses on the C stack.


@cache
def demangle(symbol: str) -> str:
    """Return the demangled name, or the symbol itself if it is not C++ or is malformed."""
    if not symbol.startswith("_Z") or len(symbol) > _MAX_SYMBOL:
        return symbol
    return _demangler()(symbol) or symbol


@cache
def _demangler() -> Callable[[str], str]:
    import ctypes

    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return lambda symbol: ""
    function.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def call(symbol: str) -> str:
        result = ctypes.c_void_p(function(encode(symbol), None, None, None))
        text = decode(ctypes.string_at(result)) if result else ""
        free(result)
        return text

    return call
