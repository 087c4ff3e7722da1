"""The particulars of waits, against the ids, descriptors and ports that the program prints."""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.building import haskell, libraries
from tests.support.debugging import debug, inspect
from tests.support.matrix import flags

pytestmark = pytest.mark.gdb
BUILDS = [
    ("9.0", "-O1 -threaded"),
    ("9.6", "-O0"),
    ("9.6", "-O0 -threaded"),
    ("9.10", "-O1"),
    ("9.10", "-O1 -threaded"),
]


def waits(series, options):
    return haskell("waits", series, flags(options, libraries(series)))


def printed(line):
    return dict(re.findall(r"(\w+)=(\d+) ", line))


@pytest.fixture(scope="module", params=BUILDS, ids=" ".join)
def seen(request):
    """The numbers that the program printed, each named thread's line, and the reports."""
    built, pipes = waits(*request.param), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # An idle collection would move the MVars between two reports.
    with subprocess.Popen([built.binary, "+RTS", "-I0"], text=True, **pipes) as process:
        try:
            truth = printed(process.stdout.readline())
            listing, why = debug(["-p", str(process.pid)], "hs threads", "hs why")
            text, whole, document = (
                inspect("stacks", *options, "-p", process.pid).stdout
                for options in ([], ["--all"], ["--json"])
            )
        finally:
            process.kill()
    by_id = {str(each["id"]): each for each in json.loads(document)["threads"]}
    threads = {name: by_id.get(number) for name, number in truth.items()}
    wait = {name: each["wait"] for name, each in threads.items() if each}
    reports = {"listing": listing, "why": why, "text": text, "whole": whole}
    return SimpleNamespace(
        options=request.param[1], truth=truth, threads=threads, wait=wait, **reports
    )


def test_masks(seen):
    threads = seen.threads
    masks = [threads[name]["mask"] for name in ("stubborn", "polite", "global")]
    assert masks == ["uninterruptible", "interruptible", None]
    assert f"hread {seen.truth['stubborn']} is masked uninterruptibly" in seen.why


def test_descriptors_and_delays(seen):
    truth, wait = seen.truth, seen.wait
    assert [wait["pipe"][key] for key in ("descriptor", "direction")] == [0, "read"]
    assert "on fd 0, to read from a pipe" in seen.listing
    assert wait["socket"]["descriptor"] == int(truth["fd"])
    assert wait["socket"]["resource"].endswith(f"with peer 127.0.0.1:{truth['port']}")
    assert 600 < wait["polite"]["seconds_left"] < 900


def test_locks_have_names(seen):
    wait = seen.wait
    assert (wait["field"]["name"], wait["global"]["name"]) == ("Env.ledger", "Main.registry")


def test_queues_are_called_that(seen):
    found = [seen.wait[name]["structure"] for name in ("async", "chan", "queue", "bounded")]
    if "-O0" in seen.options:
        assert found == ["Async", "Chan", "TQueue", "TBQueue"]
    else:  # Inlining leaves only their shapes.
        assert found[0] == "Async"
        assert "an item from a Chan" in seen.why and "TQueue" in seen.why
    assert "deadlock" not in seen.why


def test_findings_come_first_and_idle_threads_take_one_line(seen):
    first, why = (re.sub(r"[\d.]+ s left", "", each) for each in (seen.text, seen.why))
    assert first.partition("\n\n")[0] == why
    is_threaded = "-threaded" in seen.options
    assert ("[runtime]" in seen.whole) == is_threaded and "[runtime]" not in seen.text
    assert not is_threaded or "Idle threads of the runtime" in seen.text


@pytest.mark.parametrize("build", BUILDS[:3], ids=" ".join)
def test_a_sent_exception_names_its_sender(build):
    built = waits(*build)
    stop = debug(built, "hs catch ThreadKilled", "run send")[-1]
    assert re.search(rf"sent by thread {printed(stop)['sender']} in Main\.", stop)
    assert "-O1" in build[1] or f"in Main.dismiss at {built.at('dismiss')}" in stop
