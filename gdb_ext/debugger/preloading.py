"""Imports what the first stop will need, on another core, while gdb starts the program.

Frames and values take as long to import as all that the first prompt needs. gdb spends that time
outside Python, reading libraries or waiting for the user.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

# In seconds. At the usual interval, each of gdb's calls into Python would wait 5 ms for its turn.
_SWITCH_INTERVAL = 0.0001


def preload(modules: Sequence[str]) -> None:
    """Import modules in a thread. None of them may use gdb."""
    missing = [module for module in modules if module not in sys.modules]
    if not missing or len(os.sched_getaffinity(0)) < 2:
        return
    thread = threading.Thread(target=_import, args=(missing,), name="fun-gdb")
    # gdb must get its signals on its main thread. A new thread inherits the mask.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        thread.start()
    except RuntimeError:  # There is no thread to spare, so each is imported when it is needed.
        return
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
    os.register_at_fork(before=thread.join)  # A child could otherwise wait for ever on an import.


def _import(modules: Sequence[str]) -> None:
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        for module in modules:
            import_module(module)
    finally:
        sys.setswitchinterval(interval)
