"""Asks the debuginfod servers that the user has configured, through the system's client library."""

from __future__ import annotations

import os
from typing import Literal


def is_configured() -> bool:
    return bool(os.environ.get("DEBUGINFOD_URLS", "").strip())


def find(kind: Literal["debuginfo", "executable"], build_id: str) -> str:
    """Return the path of a file in the client's cache; empty if it is not to be had."""
    if not build_id or not is_configured():
        return ""
    import ctypes

    try:
        library = ctypes.CDLL("libdebuginfod.so.1")
    except OSError:
        return ""
    library.debuginfod_begin.restype = ctypes.c_void_p
    client, path = ctypes.c_void_p(library.debuginfod_begin()), ctypes.c_char_p()
    if not client:
        return ""
    query = getattr(library, f"debuginfod_find_{kind}")
    # A length of zero says that the build id is in hexadecimal.
    descriptor = query(client, build_id.encode(), 0, ctypes.byref(path))
    library.debuginfod_end(client)
    if descriptor < 0:
        return ""
    os.close(descriptor)
    return os.fsdecode(path.value or b"")
