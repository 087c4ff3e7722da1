"""Start-up at ten times the size, against stock gdb on that program."""

from bench.time_start import MODULES, large_program, report_starts, start_times


def run():
    times = start_times(large_program("9.6", MODULES["9.6"] * 10), "9.6", runs=3)
    report_starts("start: ten times the size", times, cold_at_most=8)
