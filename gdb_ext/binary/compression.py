"""Expands compressed sections."""

from __future__ import annotations

import zlib

from gdb_ext.binary.errors import BadDataError

_ZLIB, _ZSTD = 1, 2
_MAX_EXPANSION = 1100  # The most that deflate can achieve, and far more than debug data allows.


def expand(name: str, method: int, packed: bytes, size: int) -> bytes:
    if method not in (_ZLIB, _ZSTD):
        raise BadDataError(f"{name} is compressed by an unknown method; use -gz=zlib")
    size = min(size, len(packed) * _MAX_EXPANSION) or 1
    try:
        if method == _ZSTD:
            return _unzstd(packed, size)
        return zlib.decompressobj().decompress(packed, size)
    except (zlib.error, ValueError, MemoryError):
        raise BadDataError(f"the compressed section {name} is damaged") from None
    except OSError:
        raise BadDataError(f"{name} needs libzstd; install that, or use -gz=zlib") from None


def _unzstd(packed: bytes, size: int) -> bytes:
    """Python has no zstd before 3.14, but gdb and binutils bring the library."""
    import ctypes

    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.argtypes = (ctypes.c_char_p, ctypes.c_size_t) * 2
    decompress.restype = ctypes.c_size_t
    output = ctypes.create_string_buffer(size)
    if decompress(output, size, packed, len(packed)) != size:
        raise ValueError
    return output.raw
