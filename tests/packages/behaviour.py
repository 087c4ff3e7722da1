"""Checks that a package does the same with probes as without, and measures what they cost."""

import difflib
import shutil
import statistics

from tests.packages.building import (
    FailureError,
    build,
    compile_in,
    plain_ghc,
    probing_ghc,
    relink,
    run_suite,
)

# The program, and the flags of each slow run under the debug runtime.
CHECKED_RUNS = [
    ("main", "-DS"),
    ("main", "-DS -c"),
    ("main", "-xn"),  # With this collector, plain builds fail the checks of `-DS` too.
    ("main", "-DS -G1"),
    ("threaded", "-DS -N2"),
]
REPEATS = 3


def _require_same(what, plain, probed):
    if plain != probed:
        changes = difflib.unified_diff(plain.splitlines(), probed.splitlines(), lineterm="", n=1)
        raise FailureError("\n".join([f"{what} differs", *list(changes)[2:16]]))


def _require_same_result(what, plain, probed):
    if plain.status:
        raise FailureError(f"{what}: the suite fails without probes\n{plain.output[-1000:]}")
    if probed.status:
        raise FailureError(f"{what}: status {probed.status}\n{probed.output[-300:]}")
    _require_same(what, plain.output, probed.output)


def check(package):
    """Yield each way in which the build with probes differs from a plain one."""
    plain = build(package, plain_ghc(package.series))
    linted = build(package, probing_ghc(package.series), "-dcore-lint -debug")
    relink(linted, "threaded", "-threaded")
    expected = {is_slow: run_suite(package, plain, is_slow) for is_slow in (False, True)}
    try:
        _require_same("what the compiler prints", plain.messages, linted.messages)
    except FailureError as failure:
        yield f"{linted.folder}: {failure}"
    for program, flags in [("main", ""), *CHECKED_RUNS]:
        is_slow = bool(flags)
        if is_slow:
            flags += f" -A{package.nursery}"
        try:
            outcome = run_suite(package, linted, is_slow, flags, program)
            _require_same_result(f"{program} +RTS {flags}", expected[is_slow], outcome)
        except FailureError as failure:
            yield f"{linted.folder}: {failure}"


def _compile_afresh(built):
    shutil.rmtree(built.folder / "objects")
    return compile_in(built.folder, built.command).seconds


def costs(package):
    """The CPU seconds of each task, without probes and with them."""
    plain = build(package, plain_ghc(package.series))
    dwarf = build(package, plain_ghc(package.series), "-g")
    probed = build(package, probing_ghc(package.series))
    # They are timed in a row, so that each has the same load on the machine.
    seconds = [_compile_afresh(built) for built in (plain, dwarf, probed)]
    runs, rebuilds = [], []
    for _ in range(REPEATS):
        outcomes = [run_suite(package, built) for built in (plain, probed)]
        _require_same_result("the full run", *outcomes)
        runs.append([outcome.seconds for outcome in outcomes])
        rebuilds.append(
            [compile_in(built.folder, built.command).seconds for built in (dwarf, probed)]
        )
    return {
        "compile, against ghc": (seconds[0], seconds[2]),
        "compile, against ghc -g": (seconds[1], seconds[2]),
        "rebuild with no change": tuple(map(statistics.median, zip(*rebuilds, strict=True))),
        "run": tuple(map(statistics.median, zip(*runs, strict=True))),
    }
