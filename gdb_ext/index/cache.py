"""The on-disk cache of what was derived from binaries. Losing it costs only time.

An entry is one file that ends in its own checksum, and is renamed into place when complete.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
import zlib
from collections.abc import Iterable
from functools import cache

from gdb_ext.binary.elf import Elf

MAX_BYTES = 1 << 30
MAX_ENTRIES = 20_000
_EVICTIONS_PER_FILL = 16
_CHECKSUM_SIZE = 4
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_UNSTAMPED = ("__pycache__", "debugger", "recorder")  # No entry depends on these folders.


def directory() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    return os.path.join(base, "fun-gdb")


def make_directory() -> None:
    """Make the directory, and keep it private, as entries hold the names in programs."""
    os.makedirs(directory(), mode=0o700, exist_ok=True)
    _keep_private()


def _keep_private() -> None:
    with contextlib.suppress(OSError):  # The directory may be another user's, or read-only.
        mode = stat.S_IMODE(os.stat(directory()).st_mode)
        if mode & _OTHERS:
            os.chmod(directory(), mode & ~_OTHERS)


def key(files: Iterable[Elf]) -> str:
    """Return a name that changes whenever one of the files, or the code that reads them, does.

    A build id is not enough: strip and objcopy keep it. The change time cannot be set back.
    """
    parts = [f"{code_stamp():x}"]
    for elf in files:
        status = elf.stat
        identity = f"{status.st_dev}:{status.st_mtime_ns}:{elf.build_id()}".encode()
        parts.append(f"{status.st_ino:x}.{status.st_size:x}.{status.st_ctime_ns:x}")
        parts.append(f"{zlib.crc32(identity):x}")
    return "-".join(parts)


@cache
def code_stamp() -> int:
    """Return a number that changes whenever the code that makes or reads entries does."""
    stamp = 0
    for folder, subfolders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        subfolders[:] = [name for name in subfolders if name not in _UNSTAMPED]
        for name in names:
            status = os.stat(os.path.join(folder, name))
            stamp ^= zlib.crc32(f"{name}:{status.st_size}:{status.st_mtime_ns}".encode())
    return stamp


def path_of(name: str) -> str:
    return os.path.join(directory(), name)


def is_writable() -> bool:
    """Return whether the directory can be written to, or else made."""
    existing = directory()
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    return os.path.isdir(existing) and os.access(existing, os.W_OK)


def load(name: str) -> memoryview | None:
    """Return the entry's contents, unless it is absent or damaged."""
    entry = load_with_checksum(name)
    return entry[0] if entry else None


def load_with_checksum(name: str) -> tuple[memoryview, bytes] | None:
    """Return the entry's contents and checksum, unless it is absent or damaged."""
    try:
        descriptor = os.open(path_of(name), os.O_RDONLY | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            data = memoryview(file.read(min(status.st_size, MAX_BYTES)) or b"")
    except OSError:
        return None
    contents, stored = data[:-_CHECKSUM_SIZE], bytes(data[-_CHECKSUM_SIZE:])
    if stored != checksum(name, contents):
        return None
    _keep_private()
    note_use(name)
    return contents, stored


def note_use(name: str) -> bool:
    """Put off an entry's eviction. Returns whether the entry is there."""
    path = path_of(name)
    try:
        modified = os.stat(path).st_mtime_ns
    except OSError:
        return False
    with contextlib.suppress(OSError):
        # Eviction goes by access time. gdb objects if a symbol file's mtime changes.
        os.utime(path, ns=(time.time_ns(), modified))
    return True


def store(name: str, contents: bytes) -> bool:
    """Write an entry, and return whether that worked."""
    if len(contents) > MAX_BYTES // 2:
        return False
    partial = path_of(f"{name}.{os.getpid()}.partial")
    sum_of_contents = checksum(name, contents)
    try:
        make_directory()
        if _is_time_to_evict(len(contents), sum_of_contents):
            _evict(room=len(contents) + _CHECKSUM_SIZE)
        with open(partial, "wb") as file:
            file.write(contents)
            file.write(sum_of_contents)
        os.replace(partial, path_of(name))
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        return False
    return True


def checksum(name: str, contents: bytes | memoryview) -> bytes:
    return zlib.crc32(contents, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_SIZE, "little")


def _is_time_to_evict(size: int, sum_of_contents: bytes) -> bool:
    """Draw a lot, by an entry's checksum. Listing the entries costs more than storing one."""
    share = max(size / MAX_BYTES, 1 / MAX_ENTRIES)
    draw = int.from_bytes(sum_of_contents, "little") / (1 << 8 * _CHECKSUM_SIZE)
    return draw < share * _EVICTIONS_PER_FILL


def _evict(room: int) -> None:
    """Delete the least recently used entries, until one more of `room` bytes fits."""
    entries = []
    for entry in os.scandir(directory()):
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            status = entry.stat(follow_symlinks=False)
            entries.append((status.st_atime_ns, status.st_size, entry.path))
    total = room
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), start=2):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            with contextlib.suppress(OSError):
                os.unlink(path)
