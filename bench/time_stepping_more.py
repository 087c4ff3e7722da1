"""Stepping in debug builds, and over long computations."""

from bench.measuring import command_seconds, medians, report, seconds
from bench.time_start import MODULES, large_program
from bench.time_stepping import STEPS, next_in_c
from tests.support.building import haskell


def _debug_build(modules, size, in_c):
    program = large_program("9.6", modules, is_debug_build=True)
    for command, start in (("step", "tbreak M0.f49"), ("next", "tbreak M0.f0")):
        setup = (start, "run", *[command] * 3)  # The first ones load code, and gdb's own data.
        (ours,) = medians(
            lambda setup=setup, command=command: command_seconds(
                [program.binary], setup, command, times=STEPS
            ),
            runs=3,
        )
        report(f"{command}, in a debug build of {size} lines; peer: next in C", ours, in_c)


def run():
    (in_c,) = medians(next_in_c, runs=3)
    _debug_build(MODULES["9.0"], "10,000", in_c)
    _debug_build(10 * MODULES["9.0"], "100,000", in_c)
    for level in ("-O0", "-O1"):
        program = haskell("steps", flags=f"-g {level} -threaded")
        for arguments, setup, command in [
            ("depth 1000000", ("tbreak depth", "next"), "next"),
            ("depth 1000000", ("tbreak depth", "step 2"), "finish"),
            ("visit 1000000", (f"tbreak {program.at('visiting')}",), "next"),
        ]:
            start = (setup[0], f"run {arguments}", *setup[1:])
            ours, alone = medians(
                lambda start=start, command=command, program=program: command_seconds(
                    [program.binary], start, command
                ),
                lambda arguments=arguments, program=program: seconds(
                    [program.binary, *arguments.split()], "done"
                ),
                runs=3,
            )
            report(
                f"{command} over `{arguments}`, {level}; peer: 2 x its time + 1 s",
                ours,
                2 * alone + 1,
                at_most=1,
            )
