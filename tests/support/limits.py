"""Turns a hang or runaway allocation into a failure. The caps are far above any honest need."""

import contextlib
import resource
import signal
from pathlib import Path

_PROCESSOR_SECONDS = 20
_MORE_BYTES = 1 << 30


class Runaway(BaseException):
    """Not an Exception, so that the code under test cannot swallow it."""


def _give_up(*_):
    raise Runaway


@contextlib.contextmanager
def capped():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGPROF, _give_up)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + _MORE_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, _PROCESSOR_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)
