"""Stepping, against gdb's own `next` in C and against the undebugged program."""

from bench.measuring import command_seconds, medians, report, seconds
from bench.time_frames import c_program
from bench.time_start import MODULES, large_program
from tests.support.building import haskell

STEPS = 40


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
    large = large_program("9.0", MODULES["9.0"])  # More than 10,000 lines.
    in_c, step, next_line = medians(
        lambda: command_seconds(
            [c_program().binary], ("break main", "run"), "next", load=False, times=STEPS
        ),
        lambda: command_seconds([large.binary], ("tbreak M3.f49", "run"), "step", times=STEPS),
        lambda: command_seconds([large.binary], ("tbreak M3.f0", "run"), "next", times=STEPS),
        runs=3,
    )
    report("step, in 10,000 lines; peer: next in C", step, in_c)
    report("next, in 10,000 lines; peer: next in C", next_line, in_c)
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
