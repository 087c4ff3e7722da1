"""The heap analysis, against one major collection of the same heap."""

import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.measuring import medians, report, seconds
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.heap.access import access_of
from gdb_ext.heap.engines import CompiledEngine
from gdb_ext.targets import heap_copy
from gdb_ext.targets.heap_survey import survey
from gdb_ext.targets.live import LiveProcess
from tests.support.building import haskell, toolchain
from tests.support.debugging import inspect_command, running

COLLECT = (
    "GHC.Clock.getMonotonicTime >>= \\start -> System.Mem.performMajorGC >> "
    "GHC.Clock.getMonotonicTime >>= print . subtract start"
)
LOAD = "import GHC\n:browse! GHC GHC.Plugins GHC.Tc.Utils.Monad\n:browse! GHC.Hs\n:browse! GHC\n"


def _kilobytes(field):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def _collect(process, request):
    print(request, file=process.stdin, flush=True)
    for line in process.stdout:
        if line[:1].isdigit():
            return float(line)
    raise RuntimeError("the program has ended")


def _analyse(engine, live, access):
    """The pause, the seconds to the census and to the end, the objects, and the bytes of each."""
    Path("/proc/self/clear_refs").write_text("5")  # That resets the peak.
    before, start, copies = _kilobytes("VmRSS"), time.perf_counter(), []

    def take(is_thorough):
        taken = heap_copy.from_process(engine, live, access, is_thorough)
        copies.append(_kilobytes("VmRSS") - before)
        return taken

    found = survey(engine, access, take, lambda _: None)
    found.report(True, "")
    census = time.perf_counter() - start
    objects = found.report(False, "").objects
    whole, beyond = time.perf_counter() - start, _kilobytes("VmHWM") - before - copies[0]
    engine.release(found.copy.snapshot.space.words, *found.analysis.heap.nodes)
    return found.copy.footprint.paused_seconds, census, whole, objects, 1024 * beyond / objects


def _measure(engine, name, command, request, setup=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            process.stdin.write(setup)
            collect = partial(_collect, process, request)
            collect()
            live = LiveProcess(process.pid, lambda _: None)
            access = access_of(LANGUAGE.runtime(live.program(), print))
            _analyse(engine, live, access)
            rounds = [(collect(), *_analyse(engine, live, access)) for _ in range(3)]
        finally:
            process.kill()
    peer, pause, census, whole, objects, each = map(statistics.median, zip(*rounds, strict=True))
    name = f"{name}, {objects / 1e6:.1f} million objects"
    report(f"{name}: pause", pause, peer, 1)
    report(f"{name}: census", census, peer, 4)
    report(f"{name}: whole analysis", whole, peer, 8)
    print(f"{name}: {each:.0f} bytes an object, at most 48: {'met' if each <= 48 else 'MISSED'}")


def first_run():
    """The whole command on a small heap, when the analysis has yet to be compiled."""
    built = haskell("distinct_stacks", flags="-g -O1")
    with running(built, "3", "calm") as process, tempfile.TemporaryDirectory() as cache:
        command = inspect_command("heap", "-p", process.pid)
        again = partial(seconds, command, " is live", XDG_CACHE_HOME=cache)

        def first():
            for entry in Path(cache).glob("fun-gdb/routine-*"):
                entry.unlink()
            return again()

        again()  # That indexes the program.
        report("the first heap; peer: a later one", *medians(first, again, runs=3))


def run():
    first_run()
    engine = CompiledEngine()
    ghci = [toolchain("ghc-9.0"), "--interactive", "-v0", "-package", "ghc", "-ignore-dot-ghci"]
    _measure(engine, "GHCi", ghci, COLLECT, LOAD)
    for count in (10_000_000, 50_000_000):
        _measure(engine, "made up", [haskell("big_heap", flags="-g -O1").binary, str(count)], "")
