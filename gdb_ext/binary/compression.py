"""Expands compressed sections."""

from __future__ import annotations

import zlib

from gdb_ext.errors import BadDataError

_ZLIB, ZSTD = 1, 2
_MAX_EXPANSION = 1100  # The most that deflate can achieve, and far more than debug data allows.


def expand(name: str, method: int, packed: bytes, size: int) -> bytes:
    """Return the contents of the section `name`. `size` is what its header claims for them."""
    if method not in (_ZLIB, ZSTD):
        raise BadDataError(f"{name} is compressed by an unknown method; use -gz=zlib")
    size = min(size, len(packed) * _MAX_EXPANSION) or 1
    expanded = _unzstd(packed, size) if method == ZSTD else _inflate(packed, size)
    if expanded is None:
        raise BadDataError(f"the compressed section {name} is damaged")
    return expanded


def _inflate(packed: bytes, size: int) -> bytes | None:
    try:
        return zlib.decompressobj().decompress(packed, size)
    except (zlib.error, MemoryError):
        return None


def _unzstd(packed: bytes, size: int) -> bytes | None:
    """Expand zstd data with the system's libzstd.

    Python has no zstd before 3.14, but gdb and binutils bring the library.
    """
    import ctypes
    import mmap

    try:
        library = ctypes.CDLL("libzstd.so.1")
    except OSError:
        raise BadDataError("zstd sections need libzstd; install that, or use -gz=zlib") from None
    decompress, measure = library.ZSTD_decompress, library.ZSTD_findFrameCompressedSize
    measure.argtypes = ctypes.c_void_p, ctypes.c_size_t
    decompress.argtypes = measure.argtypes * 2
    decompress.restype = measure.restype = ctypes.c_size_t
    try:
        output = mmap.mmap(-1, size)  # If the size is false, most of this is never touched.
    except OSError:
        return None
    start = ctypes.addressof(ctypes.c_char.from_buffer(output))
    # Other data may follow a single frame.
    lengths = (len(packed), min(measure(packed, len(packed)), len(packed)))
    is_whole = any(decompress(start, size, packed, length) == size for length in lengths)
    return output[:] if is_whole else None
