"""Lost workers, swallowed cancellations and starved transactions, and their healthy look-alikes.

The truth is the ids that the program prints, and the marked lines of its source.
"""

import contextlib
import json
import re
import subprocess

import pytest

from tests.support.building import haskell, libraries, toolchain
from tests.support.debugging import debug, eventually, inspect
from tests.support.matrix import flags


@pytest.fixture(scope="module")
def built():
    return haskell("stuck_workers", "9.6", flags("-O1 -threaded", libraries("9.6")))


@contextlib.contextmanager
def started(built, *arguments, stream="stdout"):
    """A process once it is ready, and the ids of its threads by their names."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([built.binary, *arguments], text=True, **pipes) as process:
        try:
            lines = "".join(
                iter(lambda: getattr(process, stream).readline() or "ready\n", "ready\n")
            )
            yield process, {name: int(id) for name, id in re.findall(r"(\w+)=(\d+)", lines)}
        finally:
            process.kill()


def report(process, *options):
    return json.loads(inspect("stacks", "--json", *options, "-p", process.pid).stdout)


def problems(found):
    return [finding for finding in found["findings"] if finding["is_problem"]]


def text_of(found):
    return "\n".join(finding["text"] for finding in found["findings"])


def look(built, mode):
    with started(built, mode) as (process, ids):
        return report(process), ids


@pytest.mark.gdb
@pytest.mark.once
def test_a_dead_reader_opens_the_report_live_in_gdb_and_in_a_core(built, tmp_path):
    core = tmp_path / "core"
    with started(built, "lost-reader") as (process, ids):
        live = inspect("stacks", "-p", process.pid).stdout
        why, _ = debug(["-p", str(process.pid)], "hs why", f"gcore {core}")
    for text in (live, why, inspect("stacks", built.binary, core).stdout):
        first, cure, *_ = text.splitlines()
        assert first.startswith(f"Inferred: the Async of thread {ids['reader']} ")
        assert built.at("reader") in first and 'died of ErrorCall ("bad item")' in first
        assert f'thread {ids["writer"]} "writer" waits to write to a full TBQueue' in first
        assert cure.startswith("Usual cure: `link`")


def test_an_unpacked_async_that_leaves_a_reader_waiting(built):
    found, ids = look(built, "lost-writer")
    (problem,) = problems(found)
    assert "Overflow" in problem["text"] and "an item from a Chan" in problem["text"]
    assert problem["threads"] == [ids["reader"]]


def test_a_forked_reader_that_is_gone(built):
    with started(built, "gone-reader") as (process, ids):
        found = report(process, "--origin")
    (problem,) = problems(found)
    assert "its reader is gone" in problem["text"] and problem["threads"] == [ids["writer"]]
    (writer,) = (thread for thread in found["threads"] if thread["id"] == ids["writer"])
    outermost, _, fork = writer["origin"].partition("forked")
    assert built.at("fork") in outermost and "Main.goneReader" in fork


def test_a_healthy_program_has_descriptions_and_no_problem(built):
    found, ids = look(built, "healthy")
    text = text_of(found)
    assert problems(found) == [] and "cancelling" not in text and "expired" not in text
    for kind in ("TQueue", "TBQueue", "TChan", "TMVar", "Chan"):
        assert (
            f'thread {ids[kind]} "{kind}" waits for an item from a {kind}, which is empty' in text
        )
    assert f'thread {ids["putter"]} "putter" waits to write to a full TMVar' in text
    assert re.search(rf"full TBQueue.* who could drain it: thread {ids['slow']} ", text)


@pytest.mark.parametrize("mode", ["cancel", "withAsync", "race", "timeout", "restart"])
def test_a_swallowed_cancellation_names_the_handler(built, mode):
    found, ids = look(built, mode)
    (problem,) = problems(found)
    how, mark = ("withAsync", "restart") if mode == "restart" else (mode, "swallow")
    assert f"`{how}`" in problem["text"] and ids["worker"] in problem["threads"]
    assert f"at {built.at(mark)} has swallowed" in problem["text"]


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("cleanup", "has yet to finish"),
        ("killThread", "if it was sent to"),
        ("drain", "either tidies up or carries on"),
    ],
)
def test_a_cancellation_that_may_be_healthy_is_only_described(built, mode, words):
    found, _ = look(built, mode)
    assert problems(found) == [] and words in text_of(found)


def test_a_starved_transaction_names_its_writer(built):
    with started(built, "starved") as (process, ids):
        # A report may begin before the transaction does, or be too short for a proof.
        (problem,) = eventually(lambda: problems(report(process)), bool)
    assert f"at {built.at('transaction')}, which keeps restarting" in problem["text"]
    assert problem["threads"] == [ids["closer"], ids["writer"]]


def test_a_long_transaction_between_two_collections(built):
    with started(built, "audit", "+RTS", "-N2") as (process, ids):
        found = eventually(
            lambda: [
                problem for problem in problems(report(process)) if "restarting" in problem["text"]
            ],
            bool,
        )
    assert found[0]["threads"][0] == ids["closer"]


def test_a_dead_async_is_linked_to_a_queue_that_another_thread_can_reach(built):
    first = look(built, "monitored")[0]["findings"][0]
    assert re.search("has died of .* may be why .* waits to write to a full TBQueue", first["text"])
    assert "`link`" in first["cure"]


def test_a_loop_of_transactions_that_commit_is_no_problem(built):
    assert problems(look(built, "commits")[0]) == []


def test_a_handles_lock_has_its_file_and_its_holder(built):
    found, ids = look(built, "handle")
    lock = r"MVar 0x\w+ \(the lock of the Handle for <stdin>\)"
    assert re.search(rf'thread {ids["waiter"]} "waiter" waits to take {lock}', text_of(found))
    assert re.search(rf'thread {ids["holder"]} "holder" holds {lock}', text_of(found))


def test_progress_between_two_looks(built):
    with started(built, "gone-reader") as (process, ids):
        still = report(process, "--progress", "0.05", "--label", "writer")["threads"]
    with started(built, "commits") as (process, _):
        busy = report(process, "--progress", "0.5", "--label", "closer")["threads"]
    assert [(thread["id"], thread["progress"]) for thread in still] == [(ids["writer"], "still")]
    assert [thread["progress"] for thread in busy] == ["ran"]


@pytest.mark.gdb
@pytest.mark.once
def test_filters_choose_threads(built):
    commands = ("-label T*Queue", "-state stm -function produce", "-state stm -label slow")
    with started(built, "healthy") as (process, ids):
        by_label, by_both, neither, wrong, _, progress = debug(
            ["-p", str(process.pid)],
            *(f"hs threads {options}" for options in (*commands, "-state asleep")),
            *["hs threads -progress -label slow"] * 2,
        )
        refused = inspect("stacks", "--state", "asleep", "-p", process.pid)

    def listed(text):
        return [int(number) for number in re.findall(r"(?m)^[ *] (\d+)", text)]

    assert listed(by_label) == sorted([ids["TQueue"], ids["TBQueue"]])
    assert listed(by_both) == [ids["writer"]] and neither.strip() == "No thread matches."
    assert f"showed no sign of running: {ids['slow']}" in progress
    assert (
        'No state is called "asleep"' in wrong and 'No state is called "asleep"' in refused.stderr
    )


@pytest.fixture(scope="module")
def suite():
    database = f"-package-db={toolchain('testing-9.6')}"
    return haskell("shrinking", "9.6", flags("-O1 -threaded", database))


def look_at_test(suite, name):
    with started(suite, "-m", name, stream="stderr") as (process, _):
        return report(process)


def test_endless_shrinking_names_the_property_and_the_shrinker(suite):
    (problem,) = problems(look_at_test(suite, "shrinks"))
    assert f"shrink at {suite.at('shrink')}" in problem["text"]
    assert suite.at("property") in problem["text"] and "strictly smaller" in problem["cure"]


def test_a_frameworks_waits_are_left_out_but_not_a_tests(suite):
    assert look_at_test(suite, "sleeps")["findings"] == []
    assert "waits to take MVar" in text_of(look_at_test(suite, "deadlocks"))
