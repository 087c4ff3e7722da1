"""`hs watch` stops at the writes that the program itself announces, and at no others."""

import re

import pytest

from tests.support.building import PLUGIN_CACHE, haskell, with_variables
from tests.support.debugging import debug, running
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

VISITS, BALANCE, BOX = (f"Main.current.1.1.{field}" for field in (1, 2, 3))
STOP = re.compile(
    r"Watchpoint \d+: .*, (\w+) by thread (\d+)\nOld value = <?(\w+).*\nNew value = <?(\w+)"
)
LAST_SEEN = "(the old value is the last one seen; another core may have just written)"
TO_THE_END = "python while gdb.selected_inferior().pid: gdb.execute('continue')"


def plain(series):
    return haskell("watched", series, "-O2")


def threaded(series):
    return haskell("watched", series, "-g -O0 -threaded")


def expected(output, *verbs):
    writes = re.findall(r"(?m)^expect (\w+) (\d+) (\w+) (\w+)$", output)
    assert writes, output
    return [write for write in writes if write[0] in verbs]


def assert_follows(built, options):
    """Run the scenario twice, as the three variables need more registers than there are."""
    run = f"run all +RTS {options}"
    *_, first, _, _, second = debug(
        built,
        *("break ready", run, f"hs watch {VISITS}", f"hs watch {BALANCE}", TO_THE_END),
        *(run, f"hs watch {BOX}", TO_THE_END),
    )
    assert STOP.findall(first) == expected(first, "written", "committed"), first
    assert STOP.findall(second) == expected(second, "put", "taken"), second
    for output, count in ((first, 2), (second, 1)):
        before_the_end = output.partition("\ndropped")[0]
        assert before_the_end.count("has been collected.") == count, output


@every_ghc
@pytest.mark.parametrize("options", ["-A16k", "-c", "-G1", "-G3", "-xn"])
def test_each_write_is_seen_under_every_collector(series, options):
    assert_follows(plain(series), options)


@every_ghc
@pytest.mark.parametrize("options", ["-N2 -A32k -qg0", "-c"])
def test_each_write_is_seen_in_the_threaded_runtime(series, options):
    assert_follows(threaded(series), options)


@every_ghc
def test_a_write_is_seen_while_the_heap_is_marked_concurrently(series):
    *_, output = debug(
        threaded(series), "break ready", "run handovers +RTS -xn -N2", f"hs watch {BOX}", TO_THE_END
    )
    assert STOP.findall(output) == expected(output, "put", "taken"), output


@every_ghc
def test_no_write_is_lost_when_two_cores_race(series):
    watches = f"hs watch {BALANCE}", f"hs watch {BOX}"
    run = "run race +RTS -N2 -A32k"
    *_, output, _, _, unguarded = debug(
        threaded(series),
        *("break ready", run, *watches, TO_THE_END),
        *(run, f"hs watch {VISITS}", TO_THE_END),
    )
    assert sorted(int(new) for *_, new in STOP.findall(unguarded)) == [*range(1, 81)], unguarded
    assert unguarded.count(LAST_SEEN) == 80 and LAST_SEEN not in output, unguarded
    writes = STOP.findall(output)
    commits = sorted((int(old), int(new)) for verb, _, old, new in writes if verb == "committed")
    assert commits == [(n, n + 1) for n in range(80)], output
    filled = [new for verb, _, _, new in writes if verb != "committed" and new != "empty"]
    assert filled == [str(n) for n in range(81)], output


@every_ghc
def test_the_stop_is_in_the_frame_that_wrote(series):
    built = threaded(series)
    _, _, _, _, write, frame, _, commit, _, step = debug(
        built,
        *("break ready", "run all", f"hs watch {VISITS}", f"hs watch {BALANCE}", "continue"),
        *("frame", "delete 2", "continue", "hs print $hs_new", "next"),
    )
    assert re.search(rf"(?m)^#\d+ +Main.references at {built.at('write')}:", write), write
    assert LAST_SEEN not in write and "may not be written yet" not in commit
    assert f"Main.references () at {built.at('write')}" in frame
    assert re.search(rf"(?m)^#\d+ +Main.transactions at {built.at('commit')}:", commit), commit
    assert f"\n{built.line('commit') + 1}\t" in step


def test_it_is_a_breakpoint_like_any_other():
    _, _, made, _, ignored, _, _, _, _, same, _, listed, rest, after = debug(
        plain("9.6"),
        *("break ready", "run references", f"hs watch {VISITS} if !$hs_is($hs_new, 1000)"),
        *("ignore 2 1", "continue"),
        *("disable 2", "break performMajorGC", "continue", "enable 2"),
        "python gdb.execute('delete 3'); gdb.execute('continue')",
        *("condition 2 $hs_is($hs_old, 8) && $hs_thread == 1", "info watchpoints"),
        *("python gdb.breakpoints()[-1].commands = 'silent\\nhs print $hs_new'", "continue"),
    )
    assert made == f"Watchpoint 2 watches the IORef {VISITS}."
    assert STOP.findall(ignored) == [("written", "1", "2000", "3000")]
    assert STOP.findall(same) == [("written", "1", "3000", "3000")]
    assert VISITS in listed and "already hit 3 times" in listed
    assert not rest and "Old value" not in after and after.endswith(" = 9")


@every_ghc
def test_a_global_is_watched_from_when_the_program_makes_it(series):
    _, _, made, output = debug(
        threaded(series), "break ready", "run late +RTS -A16k", "hs watch Main.late", TO_THE_END
    )
    assert made.endswith("Main.late, from when the program makes it.")
    assert [write[2:] for write in STOP.findall(output)] == [("100", "1500"), ("1500", "6")]


@every_ghc
def test_a_put_from_c_is_a_write(series):
    *_, output = debug(
        plain(series), "break ready", "run signals", "hs watch Main.signal", TO_THE_END
    )
    assert output.count("Old value = <empty>\nNew value = ()") == output.count("Old value") == 2
    assert output.count("thread 2 was waiting and has taken it") == 1


def test_a_watch_ends_with_its_process():
    start = "break ready", "run references", f"hs watch {VISITS}"
    *_, rerun, listed, output = debug(
        plain("9.6"), *start, "run references", "info watchpoints", TO_THE_END
    )
    assert f"Watchpoint 2 is deleted: the process that had {VISITS} is gone." in rerun
    assert listed == "No watchpoints." and "dropped" in output and "Old value" not in output


def test_an_attached_process_runs_on_after_detaching():
    built = threaded("9.6")
    with running(built, "wait") as process:
        release = f"python open('/proc/{process.pid}/fd/0', 'w', buffering=1).write('go\\n')"
        *_, stop, _ = debug(
            built, f"attach {process.pid}", "hs watch Main.counter", release, "continue", "detach"
        )
        output = process.stdout.read()
        assert process.wait() == 0 and output.endswith("dropped\n")
    assert STOP.findall(stop) == expected(output, "written")[:1]


def test_it_works_under_gdbserver():
    built = threaded("9.6")
    connect = f"target remote | gdbserver - {built.binary} all +RTS -N2"
    watches = f"hs watch {VISITS}", f"hs watch {BALANCE}"
    output = "\n".join(
        debug(built, "set sysroot /", connect, "break ready", "continue", *watches, TO_THE_END)
    )
    assert STOP.findall(output) == expected(output, "written", "committed"), output


def test_what_cannot_be_watched_is_refused_in_one_line():
    early, _, _, record, unknown, worded, _, _, full, listed, _, _, software, _, _, swept = debug(
        plain("9.6"),
        *("hs watch Main.counter", "break ready", "run all", "hs watch Main.current.1.1"),
        *("hs watch nothing", f"hs watch {BOX} if new == 1", f"hs watch {BOX}"),
        *(f"hs watch {VISITS}", f"hs watch {BALANCE}", "info watchpoints"),
        *("delete 2-9", "set can-use-hw-watchpoints 0", f"hs watch {BOX}"),
        *("set can-use-hw-watchpoints 1", "run all +RTS -w", f"hs watch {BOX}"),
    )
    assert early.startswith("The program is not being run")
    assert record.startswith("That is not an IORef") and "add .FIELD" in record
    assert unknown.startswith('No symbol "nothing"') or "No symbol table" in unknown
    assert "$hs_is($hs_new, 3)" in worded
    assert full.startswith("The processor can watch 4 words, and that would make 5")
    assert listed.count("hw watchpoint") == 2
    assert "needs hardware watchpoints" in software
    assert swept == "That MVar cannot be followed under +RTS -w."


@every_ghc
def test_expressions_and_conditions_are_haskell_in_a_debug_build(series):
    built = with_variables("watched", series)
    outputs = debug(
        built,
        *(f"break {built.at('ready')}", "run all", "watch name", "hs watch newIORef ()"),
        'hs watch visits env if new == "x"',
        "hs watch visits env if new > limit && old < new && $hs_thread > 0",
        *("hs watch env.box if even new", "continue", "print n", "hs condition 4 old == 8"),
        *(TO_THE_END, "run named", "hs watch name", "continue"),
        XDG_CACHE_HOME=PLUGIN_CACHE,
    )
    _, _, native, fresh, mistyped, _, _, first, number, _, rest, _, _, named = outputs
    assert "`hs watch name`" in native
    assert "has not made that IORef" in fresh and "Couldn't match" in mistyped
    assert STOP.findall(first) == [("written", "1", "1000", "2000")] and number.endswith(" = 2")
    assert [write[2:] for write in STOP.findall(rest)] == [("8", "9"), ("1", "2"), ("empty", "4")]
    assert f'New value = Name ""\n#1  Main.scenario at {built.at("named")}:' in named
