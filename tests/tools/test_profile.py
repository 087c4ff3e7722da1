"""fun-inspect profile, on programs whose time is known to go to one place or another.

These tests must pass on a busy machine. So they gather a number of samples and not of seconds,
leave out the kernel's time, which depends on the load, and allow for chance by that number.
"""

import json
import math
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from gdb_ext.errors import InspectError
from gdb_ext.targets import cpu_clock
from gdb_ext.targets.live import LiveProcess
from tests.support.building import ROOT, Built, haskell, run
from tests.support.debugging import (
    assert_no_traceback,
    environment,
    eventually,
    inspect,
    inspect_command,
    running,
)
from tests.support.sml import sml
from tests.support.terminal import Terminal

SVG = "{http://www.w3.org/2000/svg}"
_ROW = re.compile(r"^ *([\d.]+)% +([\d.]+)%  (.+)$", re.M)
_SHARE = re.compile(r"^ *([\d.]+)%  ([^\s\d].*)$", re.M)

needs_clocks = pytest.mark.skipif(
    bool(cpu_clock.refusal()), reason="this machine refuses perf_event_open"
)


def split():
    return haskell("profile_split", flags="-g -O1")


def mixed():
    return haskell("profile_mixed", flags="-g -O1 -threaded")


def own(summary):
    return Counter({name: float(share) for share, _, name in _ROW.findall(summary)})


def total(summary):
    return Counter({name: float(share) for _, share, name in _ROW.findall(summary)})


def shares(summary):
    return Counter({name: float(share) for share, name in _SHARE.findall(summary)})


def outside_kernel(summary):
    """The summary, with its shares made those of the time outside the kernel."""
    rest = 1 - shares(summary)["kernel"] / 100
    return re.sub(r"([\d.]+)%", lambda share: f"{float(share[1]) / rest:.1f}%", summary)


def samples_in(text):
    """The last count of samples in a summary, or in the progress before it."""
    counts = re.findall(r"([\d,]+) samples in", text)
    return int(counts[-1].replace(",", "")) if counts else 0


def deviation(summary, share, part=1):
    """The standard deviation of a share of some part of the samples, if those were independent."""
    count = part * samples_in(summary)
    assert count >= 30, summary
    return math.sqrt(share * (100 - share) / count)


def about(share, summary, part=1):
    return pytest.approx(share, abs=1 + 5 * deviation(summary, share, part))


def start_profiler(terminal, *arguments, **options):
    return subprocess.Popen(
        inspect_command("profile", *arguments),
        stdout=subprocess.PIPE,
        stderr=terminal.descriptor,
        text=True,
        env=environment(PYTHONPATH=ROOT),
        **options,
    )


def await_samples(terminal, count=150):
    terminal.wait_until(lambda shown: samples_in(shown) >= count)


def sampled(process, *options):
    """The summary of at least 150 samples of a process, however long those take."""
    with (
        Terminal() as terminal,
        start_profiler(terminal, "-r", 400, "-d", 100, *options, "-p", process.pid) as profiler,
    ):
        await_samples(terminal)
        profiler.send_signal(signal.SIGINT)
        summary, messages = profiler.stdout.read(), terminal.everything()
    assert_no_traceback(messages)
    assert profiler.returncode == 0, messages
    return summary


def attached(*work, options=(), built=None):
    """The summary of that work outside the kernel. The work must carry on afterwards."""
    with running(built or mixed(), *work) as process:
        summary = sampled(process, *options)
        assert LiveProcess(process.pid, print).state(process.pid) not in ("T", "t", "Z")
    return outside_kernel(summary)


@pytest.fixture(scope="module")
def seventy_thirty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    files = [
        word for name in ("svg", "folded", "speedscope") for word in (f"--{name}", folder / name)
    ]
    return folder, inspect("profile", "-r", 400, *files, "--", split().binary, 2000, 3)


def test_a_known_split_is_found_by_function_and_by_line(seventy_thirty):
    summary, built = outside_kernel(seventy_thirty[1].stderr), split()
    assert total(summary)["Main.heavy"] == about(70, summary)
    assert total(summary)["Main.light"] == about(30, summary)
    assert total(summary)[f"{built.at('heavy')}  Main.heavy"] == about(70, summary)
    assert own(summary)["Main.spin"] > 90
    assert own(summary)[f"{built.at('spin')}  Main.spin"] > 80
    assert shares(summary)["Haskell"] > 90
    assert "dictionaries" not in summary


def test_output_and_exit_status_pass_through(seventy_thirty):
    done = seventy_thirty[1]
    assert (done.stdout, done.returncode) == ("started\n", 3)
    assert "finished\n" in done.stderr
    assert "Ctrl-C" not in done.stderr  # Progress is for a terminal.


def test_the_three_formats_agree(seventy_thirty):
    folder = seventy_thirty[0]
    lines = (line.rpartition(" ") for line in (folder / "folded").read_text().splitlines())
    counts = {stack: int(count) for stack, _, count in lines}
    assert max(counts, key=counts.get).endswith(";Main.<+>;Main.heavy;Main.spin")
    document = json.loads((folder / "speedscope").read_text())
    names, (sampled,) = (
        [each["name"] for each in document["shared"]["frames"]],
        document["profiles"],
    )
    from_json = Counter()
    for stack, seconds in zip(sampled["samples"], sampled["weights"], strict=True):
        from_json[";".join(names[number] for number in stack)] += round(seconds * 400)
    assert from_json == counts
    boxes = ElementTree.parse(folder / "svg").iter(SVG + "g")
    drawn = sum(int(box.get("data-count")) for box in boxes if box.get("data-name") == "Main.<+>")
    assert drawn == sum(count for stack, count in counts.items() if "Main.<+>" in stack)


def test_sml_has_the_same_split_and_its_own_collector():
    binary = sml("profile").binary
    command = "profile", "-r", 400, "--", "env", "-C", binary.parent, binary
    summary = outside_kernel(inspect(*command, 3000).stderr)
    assert shares(summary)["Standard ML"] > 90
    assert total(summary)["heavy"] == about(70, summary)
    assert total(summary)["light"] == about(30, summary)
    summary = outside_kernel(inspect(*command, "collect", 500).stderr)
    assert shares(summary)["garbage collector"] > 30


def test_foreign_time_is_apart_and_a_return_address_belongs_to_its_call():
    summary, built = attached("foreign"), mixed()
    assert shares(summary)["foreign code"] > 90
    assert own(summary)["churn [foreign]"] > 90
    assert total(summary)[f"{built.at('calls_churn')}  crunch"] > 90
    assert total(summary)[f"{built.at('crunch')}  Main.inC"] > 90


def test_the_collector_is_charged_to_no_function():
    summary = attached("collect")
    assert shares(summary)["garbage collector"] > 50
    assert total(summary)["<garbage collector>"] == shares(summary)["garbage collector"]
    assert total(summary)["Main.collect"] < 50


def test_without_symbols_the_collector_is_recognised_or_has_no_share(tmp_path):
    binary = tmp_path / "main"
    run(["strip", mixed().binary, "-o", binary])
    assert shares(attached("collect", built=Built(tmp_path)))["garbage collector"] > 50
    # The collector is known by this message, which another runtime may word differently.
    binary.write_bytes(binary.read_bytes().replace(b"resurrectThreads: ", b"resurrectthreads: "))
    summary = attached("collect", built=Built(tmp_path))
    assert not {"garbage collector", "foreign code"} & shares(summary).keys()
    assert "The runtime has no symbols" in summary


def test_a_stack_is_followed_out_of_the_vdso():
    assert total(attached("clock"))["Main.main"] > 90


def test_every_running_thread_is_sampled():
    totals = total(attached("threads", "+RTS", "-N2", "-qg", options=["--top", 100]))
    assert min(totals["Main.left"], totals["Main.right"]) > 0  # The kernel decides their shares.


def test_a_very_deep_stack_is_cut_and_says_so():
    summary = attached("deep", "1000000", options=["--top", 100])
    assert "hs_main" not in summary
    assert total(summary)["<unreadable Haskell frames>"] < 10
    assert total(summary)["Main.descend"] >= total(summary)["<deeper frames>"] > 50
    assert "--depth raises the limit" in summary


def test_depth_raises_the_limit_across_chunks():
    summary = attached("deep", "10000", options=["--depth", 20000, "--top", 50])
    assert total(summary)["GHC.IO.Handle.Text.hPutStr2"] >= total(summary)["Main.descend"] > 50
    assert "<deeper frames>" not in summary


def test_a_sleeping_process_has_no_samples():
    with running(mixed(), "idle", "+RTS", "-V0") as process:
        live = LiveProcess(process.pid, print)
        eventually(lambda: set(map(live.state, live.threads())), {"S"}.__eq__)
        assert "No thread was running" in inspect("profile", "-d", 0.3, "-p", process.pid).stdout


def test_a_binary_that_was_replaced_is_still_read(tmp_path):
    shutil.copy(mixed().binary, tmp_path / "main")
    with running(Built(tmp_path), "foreign") as process:
        os.unlink(tmp_path / "main")
        shutil.copy(split().binary, tmp_path / "main")
        assert total(outside_kernel(sampled(process)))["Main.inC"] > 80


@pytest.mark.parametrize("whole_group", [False, True])
def test_an_interrupt_keeps_the_samples_and_reaches_the_program(whole_group):
    command = "-r", 400, "--", split().binary, 60000, 0
    with (
        Terminal() as terminal,
        start_profiler(terminal, *command, start_new_session=True) as profiler,
    ):
        await_samples(terminal, 50)
        (os.killpg if whole_group else os.kill)(profiler.pid, signal.SIGINT)
        assert own(outside_kernel(terminal.everything()))["Main.spin"] > 50
    assert profiler.returncode == 128 + signal.SIGINT


def test_a_process_that_ends_early_keeps_its_samples():
    with (
        running(mixed(), "foreign") as process,
        Terminal() as terminal,
        start_profiler(terminal, "-r", 400, "-d", 100, "-p", process.pid) as profiler,
    ):
        await_samples(terminal, 50)
        process.kill()
        messages, summary = terminal.everything(), profiler.stdout.read()
    assert f"process {process.pid} has ended" in messages
    assert (profiler.returncode, total(outside_kernel(summary))["Main.inC"] > 80) == (0, True)


def test_a_program_behind_a_wrapper_is_followed_through_exec():
    script = 'i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; exec "$0" 800 0'
    assert (
        own(inspect("profile", "--", "sh", "-c", script, split().binary).stderr)["Main.spin"] > 20
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "true"], 0, " s of true"),
        (["--", "sh", "-c", "kill -SEGV $$"], 128 + signal.SIGSEGV, "Segmentation fault"),
        (["--", "/no/such/program"], 127, "cannot run /no/such/program: No such file"),
        (["--svg", "/no/such/folder/x.svg", "--", "echo", "ran"], 1, "cannot write"),
        (["-p", 1 << 23], 1, "there is no process"),
        ([], 1, "give either a program"),
        (["-r", "0", "--", "true"], 2, "expected a number from 1"),
    ],
)
def test_trouble_gets_a_clear_message(arguments, status, message):
    done = inspect("profile", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_pause_stops_every_thread_and_names_the_tracer_to_others():
    with running(mixed(), "foreign") as process:
        live = LiveProcess(process.pid, print)
        program = live.program()
        with live.paused() as held:
            threads = held.registers
            assert sorted(threads) == live.threads()
            assert {live.state(thread) for thread in threads} == {"t"}
            assert program.mapping_at(threads[process.pid]["rip"])
            thread_pointer = threads[process.pid]["fs_base"]
            assert live.memory().word(thread_pointer) == thread_pointer
            with pytest.raises(InspectError, match=f"process {os.getpid()} .* already tracing"):
                LiveProcess(process.pid, print).paused().__enter__()
        assert "t" not in {live.state(thread) for thread in threads}


def test_a_signal_sent_during_a_pause_arrives():
    with running(mixed(), "foreign") as process:
        with LiveProcess(process.pid, print).paused():
            os.kill(process.pid, signal.SIGUSR1)  # `send_signal` would collect our own stop.
        assert process.wait(timeout=60) == -signal.SIGUSR1
