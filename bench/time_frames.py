"""Deep stacks, against gdb's own backtrace in C."""

from bench.measuring import command_seconds, medians, report
from tests.support.building import BUILDS, build, haskell

C_DEPTH, NATIVE_DEPTH, FAST_DEPTH = 20_000, 20_000, 1_000_000
C_SOURCE = """\
int bottom(void) { return 0; }
int descend(int n) { return n ? descend(n - 1) + 1 : bottom(); }
int main(void)
{
    int total = 0;
    for (int i = 0; i < 1000; i++)
        total += i;
    return descend(%d) == total;
}
"""
RESOLVE = (
    "python from gdb_ext.debugger.bootstrap import loader; "
    "program = loader.extension().session.program; "
    "addresses = list(program.indexed()[0][1].stop_addresses)[:5000]"
)
RESOLVE_ALL = "python [(p.name, p.location) for p in map(program._find_place, addresses)]"


def c_program():
    sources = BUILDS / "sources" / "deep"
    sources.mkdir(parents=True, exist_ok=True)
    (sources / "deep.c").write_text(C_SOURCE % C_DEPTH)
    return build(sources, ["gcc", "-g", "deep.c", "-o", "main"])


def run():
    from bench.time_start import MODULES, large_program

    program, large = haskell("frames", flags="-g -O1"), large_program("9.0", MODULES["9.0"])

    def per_frame(mode, depth, command):
        setup = ("break bottom", f"run {mode} {depth}")
        return lambda: command_seconds([program.binary], setup, command) / depth

    in_c, fast, native, resolving = medians(
        lambda: (
            command_seconds([c_program().binary], ("break bottom", "run"), "bt", load=False)
            / C_DEPTH
        ),
        per_frame("deep", FAST_DEPTH, "hs bt"),
        per_frame("deep", NATIVE_DEPTH, "bt"),
        lambda: command_seconds([large.binary], (RESOLVE,), RESOLVE_ALL) / 5000,
        runs=3,
    )
    report("hs bt, a million frames, per frame; peer: bt in C", fast, in_c, at_most=0.05)
    report("bt, 20,000 frames, per frame; peer: bt in C", native, in_c)
    report("naming one frame and its line; peer: one frame of our bt", resolving, native, at_most=1)
