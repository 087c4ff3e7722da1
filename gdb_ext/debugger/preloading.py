"""Imports what a program needs, and starts to index it, while gdb reads that program's symbols.

gdb sources its init files before it opens the program on its command line, and then spends longer
outside Python than the imports take. This only saves time: nothing depends on it.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from importlib import import_module

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger.host.version import ORDERS_BLOCKS_BY_START
from gdb_ext.errors import InspectError
from gdb_ext.garbage import without_collections
from gdb_ext.languages import language_of

# In seconds. At the usual interval, each of gdb's calls into Python would wait 5 ms for its turn.
_SWITCH_INTERVAL = 0.0002


def preload_for_command_line() -> None:
    try:
        with open("/proc/self/cmdline", "rb") as file:
            words = map(os.fsdecode, file.read().split(b"\0")[1:])
    except OSError:
        return
    programs = [word for word in words if os.path.isfile(word) and os.access(word, os.X_OK)]
    if not programs or len(os.sched_getaffinity(0)) < 2:
        return
    thread = threading.Thread(target=_preload, args=(programs[0],), name="fun-gdb")
    # gdb must get its signals on its main thread. A new thread inherits the mask.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        thread.start()
    except RuntimeError:  # There is no thread to spare.
        return
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
    os.register_at_fork(before=thread.join)  # A child could otherwise wait for ever on an import.


def _preload(path: str) -> None:
    """Nothing here may call gdb, which is safe because no module does so as it is imported."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        with without_collections():
            if language := language_of(elf := Elf(os.path.realpath(path))):
                arch = elf.architecture()
                _start_indexing(elf)
                import_module("gdb_ext.debugger.extension")
                language.preload(arch)
                gc.freeze()  # Or the next collection would go through all those modules.
    except InspectError:  # It is a script, or gdb will hear of the fault when it loads the file.
        return
    finally:
        sys.setswitchinterval(interval)


def _start_indexing(elf: Elf) -> None:
    from gdb_ext import index_loader
    from gdb_ext.model.image import Image

    image = Image(elf)
    image.orders_by_start = ORDERS_BLOCKS_BY_START
    index_loader.start_early(image)
