"""Fills the cache for a large file from a process of its own.

The Python library within gdb is a third slower than the interpreter that comes with it, and gdb
would keep the memory that indexing takes. If this fails, the caller does the work itself.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable

from gdb_ext.binary.elf import Elf
from gdb_ext.index import cache
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image

_WORTH_A_PROCESS = 2 << 20  # Bytes.
_MAIN = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from gdb_ext.indexing import main; main(*sys.argv[2:])"
)


def fill_cache(image: Image, progress: Callable[[float], None]) -> None:
    python = os.path.join(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))
    if image.debug.stat.st_size < _WORTH_A_PROCESS or not cache.is_writable():
        return
    parent = os.path.dirname(os.path.dirname(__file__))
    flags = "-IS" + "B" * sys.dont_write_bytecode
    search = json.dumps(image.search)
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as percentages:
        try:
            child = os.posix_spawn(
                python,
                [python, flags, "-c", _MAIN, parent, image.elf.path, image.debug.path, search],
                os.environ,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, writing, 1),
                    *((os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_RDWR, 0) for each in (0, 2)),
                ],
                setpgroup=0,
            )
        except OSError:
            return
        finally:
            os.close(writing)
        try:
            while done := percentages.read(100):
                progress(done[-1] / 100)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(child, signal.SIGKILL)  # It has ended, unless the user interrupted.
                os.waitpid(child, 0)


def main(path: str, debug_path: str, search: str) -> None:
    def report(fraction: float) -> None:
        os.write(1, bytes([int(100 * fraction)]))

    image = Image(Elf(path), debug_path=debug_path)
    image.search = SourceSearch(*json.loads(search))
    if language := language_of(image.elf):
        image.load_index(language, report)
        cache.store(image.symbol_file_name, image.symbol_file())
    os.close(1)  # The caller need not wait for this process's memory to be freed.
