"""Timing and reporting, shared by the benchmarks."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

from tests.support.debugging import LOAD, environment, gdb_program

RUNS = 5


def seconds(command: Sequence[object], expect: str = "", **variables: object) -> float:
    """The wall time of a command, which must print `expect`."""
    start = time.perf_counter()
    done = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=environment(**variables),
    )
    elapsed = time.perf_counter() - start
    if expect.encode() not in done.stdout + done.stderr:
        raise RuntimeError(f"{command} did not print {expect!r}:\n{done.stdout + done.stderr!r}")
    return elapsed


def gdb_command(target: Sequence[object], *commands: str, load: bool = True) -> list[object]:
    words: list[object] = [gdb_program(), "-nx", "-q", "-batch", *(["-iex", LOAD] if load else [])]
    return [*words, *(word for command in commands for word in ("-ex", command)), *target]


def medians(*measures: Callable[[], float], runs: int = RUNS) -> list[float]:
    """The median of each, taking turns so that a slow spell of the machine falls on all."""
    rounds = [[measure() for measure in measures] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def command_seconds(
    target: Sequence[object], setup: Sequence[str], command: str, load: bool = True, times: int = 1
) -> float:
    """The time that one gdb command takes on average, after `setup`."""
    timing = (
        "python import time; start = time.perf_counter(); "
        f"[gdb.execute({command!r}, to_string=True) for _ in range({times})]; "
        "print('\\nelapsed', time.perf_counter() - start)"
    )
    words = [str(word) for word in gdb_command(target, *setup, timing, load=load)]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, env=environment())
    _, found, rest = done.stdout.decode(errors="replace").rpartition("\nelapsed ")
    if not found:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
    return float(rest.split()[0]) / times


def _duration(value: float) -> str:
    if value >= 1:
        return f"{value:.2f} s"
    return f"{value * 1e3:.1f} ms" if value >= 1e-3 else f"{value * 1e6:.2f} us"


def report(work: str, ours: float, peer: float, at_most: float | None = None) -> None:
    ratio = ours / peer
    verdict = (
        "" if at_most is None else f"at most {at_most:g}: {'met' if ratio <= at_most else 'MISSED'}"
    )
    print(
        f"{work:<62} {_duration(ours):>10} {_duration(peer):>10} {ratio:7.3f}  {verdict}",
        flush=True,
    )
