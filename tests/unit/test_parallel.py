"""Work that is shared among processes, and what becomes of their failures."""

import os
import signal

import pytest

from gdb_ext.binary import leb128
from gdb_ext.errors import BadDataError, ChildBugError, InspectError
from gdb_ext.parallel import map_forked


@pytest.mark.parametrize("count", [0, 1, 7, 5000])
def test_shared_work_comes_back_in_order(count):
    results = map_forked(lambda n: (n, str(n)), count, lambda _: None)
    assert results == [(n, str(n)) for n in range(count)]


def fail_in_a_child(monkeypatch, failure):
    """Shares out some work, of which a child does at least one piece, and fails at it."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    parent, (heard, tell) = os.getpid(), os.pipe()

    def work(number):
        if os.getpid() == parent:
            return os.read(heard, 1)
        os.write(tell, b"!" * 9)
        return failure()

    try:
        return map_forked(work, 9, lambda _: None)
    finally:
        os.close(heard)
        os.close(tell)


def test_a_bug_in_a_child_is_raised_with_its_traceback(monkeypatch):
    with pytest.raises(ChildBugError, match=r"KeyError\('planted'\) at test_parallel.py") as caught:
        fail_in_a_child(monkeypatch, lambda: {}["planted"])
    assert "in work" in caught.value.traceback


def test_a_result_that_cannot_be_sent_is_a_bug(monkeypatch):
    with pytest.raises(ChildBugError, match="unmarshallable"):
        fail_in_a_child(monkeypatch, object)


def test_bad_data_in_a_child_stays_bad_data(monkeypatch):
    with pytest.raises(BadDataError, match="runs past the end"):
        fail_in_a_child(monkeypatch, lambda: leb128.unsigned(b"", 0))


def test_a_child_that_is_killed_is_reported(monkeypatch):
    with pytest.raises(InspectError, match="was killed by signal 9 before it finished"):
        fail_in_a_child(monkeypatch, lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_an_interrupt_leaves_no_open_files():
    parent = os.getpid()

    def interrupt(number):
        if os.getpid() == parent:
            raise KeyboardInterrupt
        signal.pause()

    before = os.listdir("/proc/self/fd")
    with pytest.raises(KeyboardInterrupt):
        map_forked(interrupt, 100, lambda _: None)
    assert set(os.listdir("/proc/self/fd")) <= set(before)
