"""Stops for an IOException, against the message that the program itself goes on to print."""

import re

import pytest

from tests.support.building import haskell, libraries
from tests.support.debugging import debug
from tests.support.matrix import every_ghc, flags

pytestmark = [pytest.mark.gdb, pytest.mark.once]

LINES = b"0123456789\n" * 2000  # Several buffers full.
FILES = {
    "plain": b"one two\n",
    "unended": b"abc",
    "empty": b"",
    "utf": LINES + "café au lait\n".encode(),
    "latin": LINES + "café au lait\n".encode("latin-1"),
}


def handles(series):
    return haskell("handles", series, flags("-O0" if series == "9.0" else "-O1"))


@pytest.fixture
def folder(tmp_path):
    for name, contents in FILES.items():
        (tmp_path / name).write_bytes(contents)
    return tmp_path


def messages(output):
    return re.findall(r"raises IOException: (.*?)(?:, errno .*)?$", output, re.MULTILINE)


@pytest.mark.parametrize("series", ["9.0", "9.6"])
def test_one_stop_has_the_programs_own_message(series, folder):
    modes = ["missing", "directory", "process", "closed"]
    runs = [command for mode in modes for command in (f"run {mode}", "continue")]
    _, _, *outputs = debug(handles(series), f"cd {folder}", "hs catch", *runs)
    for stop, end in zip(outputs[::2], outputs[1::2], strict=True):
        (message,) = messages(stop)
        assert f"main: {message}\n" in end and "exited with code 01" in end
    assert "errno 2 (ENOENT)" in outputs[0]


@every_ghc
def test_only_what_a_library_handles_by_itself_is_passed_over(series, folder):
    _, _, quiet, *outputs = debug(
        handles(series),
        *(f"cd {folder}", "hs catch", "run quiet", "run handled > printed", *["continue"] * 8),
        *("delete", "hs catch -all", "run quiet"),
    )
    assert "exited normally" in quiet
    printed = (folder / "printed").read_text().splitlines()
    assert len(printed) == 8 and messages("\n".join(outputs[:-1])) == printed
    assert messages(outputs[-1]) == ["end of file"]


@every_ghc
def test_text_that_cannot_be_decoded_or_encoded(series, folder):
    *_, in_c, unknown, written, _, seeking = debug(
        handles(series),
        *(f"cd {folder}", "hs catch -uncaught", "set environment LC_ALL C", "run decode utf"),
        *("run decode latin", "run encode", "set environment LC_ALL C.UTF-8", "run latin"),
    )
    offset = "" if series == "8.10" else f" at offset {len(LINES) + 3:,}"
    assert f"the byte 0xc3{offset} of utf cannot be decoded as ASCII" in in_c
    assert "The locale is C, from LC_ALL" in in_c and "read lazily" in in_c
    assert "LC_ALL=C.UTF-8" in in_c and "LC_ALL=C.UTF-8" not in unknown
    assert "cannot be written in ASCII" in written
    assert f"the byte 0xe9{offset} of latin cannot be decoded as UTF-8" in seeking
    assert "lazily" not in seeking and "latin1" in seeking


@pytest.mark.parametrize("series", ["9.0", "9.10"])
def test_too_many_open_files(series, folder):
    built = handles(series)
    *_, lazy, logs = debug(
        built,
        *(f"cd {folder}", "set exec-wrapper prlimit --nofile=64", "hs catch"),
        *("run lazy 99", "run logs 99"),
    )
    assert "plain: openFile: resource exhausted (Too many open files), errno 24 (EMFILE)" in lazy
    assert re.search(r"Known: [56]\d files are open.* lazy read .* the limit is 64", lazy)
    assert f"Main.main at {built.at('lazy')}" in lazy and "readFile'" in lazy
    assert f"the top-level value Main.logs at {built.at('logs')}" in logs and "lazy" not in logs


def test_the_errors_of_sockets():
    built = haskell("sockets", "9.0", flags("-O1 -threaded", libraries("9.0")))
    *_, stop, end, _, full = debug(
        built,
        *("hs catch", "run refused 1", "continue"),
        *("set exec-wrapper prlimit --nofile=64", "run threads 99"),
    )
    assert f"main: {messages(stop)[0]}\n" in end and "errno 111 (ECONNREFUSED)" in stop
    assert "sockets are open" in full and "bound the number of connections" in full


def test_a_catchpoint_that_is_made_before_a_shared_runtime_is_loaded(folder):
    built = haskell("handles", "9.0", flags("-O1 -dynamic"))
    *_, quiet, stop = debug(built, f"cd {folder}", "hs catch", "run quiet", "run process")
    assert "exited normally" in quiet
    assert "callProcess" in messages(stop)[0]


def test_the_nearest_frame_is_the_first_with_a_line(folder):
    built = haskell("chapters", "9.6", flags("-O1"))
    *_, stop, backtrace = debug(
        built,
        *(f"cd {folder}", "set environment LC_ALL C", "hs catch", "run plain utf", "hs bt"),
    )
    assert f"`readFile` in Main.loadChapter at {built.at('reads')}" in stop
    own = re.findall(r"(?m)^(#\d+) +(Main\..*)", backtrace)
    first = next(frame for frame in own if "line unknown" not in frame[1])
    assert f"nearest frame of the program's: {' '.join(first)}" in stop
    assert f"nearer, but without a certain line: {' '.join(own[0])}" in stop


@every_ghc
def test_the_byte_that_the_text_package_cannot_decode(series, folder):
    *_, stop, end = debug(handles(series), f"cd {folder}", "hs catch", "run text", "continue")
    assert "at the byte 0xe9" in stop and "decodeUtf8With" in stop
    assert "Cannot decode byte '\\xe9'" in end
