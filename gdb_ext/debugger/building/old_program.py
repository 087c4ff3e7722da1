"""Keeps a program's file through a build that fails. gdb goes on reading it by its name."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator

from gdb_ext.errors import InspectError
from gdb_ext.index.source_files import file_status


def file_identity(path: str) -> tuple[int, ...]:
    status = file_status(path)
    return (status.st_size, status.st_mtime_ns) if status else ()


@contextlib.contextmanager
def put_back_on_failure(path: str) -> Iterator[None]:
    """Restore the file after an InspectError. A linker deletes it before it meets its own error."""
    if not os.path.exists(path):
        yield
        return
    with open(path, "rb") as old:
        status = os.fstat(old.fileno())
        try:
            yield
        except InspectError:
            if not os.path.exists(path):
                with open(path, "wb") as new:
                    shutil.copyfileobj(old, new)
                os.chmod(path, status.st_mode)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            raise
