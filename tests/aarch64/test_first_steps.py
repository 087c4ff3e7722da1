"""The part of the AArch64 tests that `make test` runs: one debug build, and one plain one."""

import re
import struct

import pytest

from tests.support import arm
from tests.support.building import haskell, with_variables
from tests.support.debugging import debug, fast_frames, frames, inspect, names, session
from tests.support.sml import sml
from tests.support.stepping import marks

pytestmark = [pytest.mark.gdb, pytest.mark.once]

ADDRESS = re.compile(r"0x[0-9a-f]+( in )?|OS thread \d+|Thread \d+ (\"\w+\" )?hit ")


def test_a_debug_build_shows_what_it_does_on_x86_64():
    def outputs():
        built = with_variables("probed_steps")
        commands = [
            *("tbreak fib", f"tbreak {built.at('bump-3')}", "hs catch", "run steps", "next"),
            *("step", "info args", "hs back", "hs forward", "finish", "continue", "info locals"),
            *("bt 3", "up", "continue", "hs bt 3", "next"),
        ]
        return [ADDRESS.sub("", output) for output in debug(built, *commands)]

    with arm.emulating():
        shown = outputs()
    assert marks("\n".join(shown[3:6])) == ["fib", "fib-small", "fib-large"]
    assert "Value returned is $1 = 46368" in shown[9]
    assert "raises ArithException: Overflow" in shown[14]
    assert shown[3:] == outputs()[3:]


@pytest.mark.parametrize("call", ["unsafe", "safe"])
def test_a_backtrace_goes_from_c_through_haskell_to_main(call, emulated):
    built = haskell("ffi", flags="-O1 -threaded -finfo-table-map")
    _, native, fast, threads, caller = debug(
        built, f"run {call}", "bt", "hs bt", "hs threads", "up"
    )
    assert frames(native)[0] == ("frame_checksum", built.at("crash"))
    assert names(frames(native))[-2:] == ["hs_main", "main"]
    assert names(frames(native)) == names(fast_frames(fast))
    assert re.search(r"^#1 .* at Main\.hs:\d+", caller, re.M)
    assert re.search(r"\[main\]: .*foreign call", threads)


def test_next_in_c_passes_over_a_callback(emulated):
    built = haskell("ffi", flags="-O1 -threaded -finfo-table-map")
    *_, stepped = debug(built, f"tbreak {built.at('visit')}", "run callback", "next")
    assert "SIGSEGV" in stepped  # That comes in the second round of the line's loop.


def test_a_core_without_the_programs_pages_has_its_constructors(emulated, tmp_path):
    built = with_variables("probed_steps")
    stop = f"break {built.at('wild')}", "run variables", "bt full 1"
    with_cores = "python import resource; resource.setrlimit(resource.RLIMIT_CORE, (1 << 28,) * 2)"
    *_, live, _, _ = debug(built, with_cores, f"cd {tmp_path}", *stop, "delete", "signal SIGABRT")
    (core,) = tmp_path.glob("qemu_*.core")
    assert "Item {" in live
    assert debug([built.binary, core], "bt full 1") == [live]


def test_what_must_run_the_programs_code_says_that_it_cannot(emulated):
    built = with_variables("probed_steps")
    stop = f"break {built.at('total')}", "run variables"
    *_, forced, evaluated = debug(built, *stop, "hs force tax", "hs eval tax + 1")
    for output in (forced, evaluated):
        assert (
            output.count("evaluating runs AArch64 code, which this x86-64 machine cannot") == 1
        ), output


def test_mlton_is_refused_in_one_line(tmp_path):
    contents = bytearray(sml("queens").binary.read_bytes())
    struct.pack_into("<H", contents, 18, 183)  # No MLton for AArch64 is at hand.
    (copy := tmp_path / "main").write_bytes(contents)
    message = "MLton programs for AArch64 are not supported"
    assert inspect("doctor", copy).stderr == f"fun-inspect: {message}\n"
    said = session(copy, "echo", gdb="gdb-multiarch").start.splitlines()
    assert [line for line in said if "fun-gdb" in line] == [f"fun-gdb: {message}"]
