"""Whole sequences of stopped lines."""

import re
import shutil
import subprocess
import time

import pytest

from bench.programs import write_haskell
from tests.oracle.generator import generate
from tests.oracle.running import built_program
from tests.support.building import ROOT, build, ghc_command, haskell
from tests.support.debugging import LOAD, debug, environment, frames, gdb_program, names
from tests.support.matrix import both_levels, every_ghc_and_simulated, flags
from tests.support.stepping import marks, walk

pytestmark = pytest.mark.gdb

PREEMPT = f"source {ROOT / 'tests/drivers/preempting.py'}"
LOOP_BODY = "block-3 block-4 block-5"
COUNTDOWN = "countdown countdown-do countdown-1 countdown-2"
LOOP = "loop loop-do loop-1 loop-2"

# Arguments, where to start, commands, and the lines that a reader of the source would predict.
SEQUENCES = [
    ("block 7", "Main.block", "next 9", f"block block-1 block-2 {LOOP_BODY} {LOOP_BODY} block-6"),
    ("block 7", "block-2", "s;s;s;s;s", "block-2 greet greet-1 greet-2 greet-3 block-3"),
    ("block 7", "greet-1", "fin;n", "greet-1 block-3 block-4"),
    ("block 7", "greet-3", "hs next;hs step 2", f"greet-3 {LOOP_BODY}"),
    ("classify 5", "Main.classify", "next 5", "classify guard-1 guard-2 guard-3 alt-2 main-last"),
    ("countdown 2", "Main.countdown", "next 5", f"{COUNTDOWN} countdown-3 main-last"),
    ("countdown 2", "Main.countdown", "step 9", f"{COUNTDOWN} {COUNTDOWN} countdown countdown-3"),
    ("loop 2", "Main.loop", "next 9", f"{LOOP} {LOOP} loop main-last"),
    ("depth 2", "Main.depth", "step 5", "depth depth-call depth depth-call depth depth-one"),
    ("lazy 2", "Main.consume", "step 5", "consume produce consume-more " * 2),
    ("report 2", "Main.report", "step 4", "report report-1 report-2 doubled report-3"),
    ("report 2", "Main.report", "next 4", "report report-1 report-2 report-3 main-last"),
    ("counter 2", "counter-1", "step 5", "counter-1 tick tick-1 tick-2 counter-2 counter-3"),
    ("counter 2", "Main.counter", "next 4", "counter counter-1 counter-2 counter-3 main-last"),
    ("counter 2", "tick-1", "finish", "tick-1 counter-2"),
    ("recover 1", "Main.failing", "next 3", "failing failing-1 recover-1 recover-3"),
    ("recover 1", "Main.failing", "step 3", "failing failing-1 recover-1 recover-3"),
    ("impatient 1", "sleepy-1", "next", "sleepy-1 impatient-2"),
    ("calling 1", "calling-1", "s;s;s;s", "calling-1 twice-1 twice-2 twice-3 calling-2"),
    ("calling 1", "calling-1", "next", "calling-1 calling-2"),
    ("calling 1", "twice-1", "n;n;n", "twice-1 twice-2 twice-3 calling-2"),
    ("calling 1", "twice-1", "up;finish", "twice-1 calling-1 main-last"),
    ("block 7", "Main.block", "advance greet", "block greet"),
    ("block 7", "Main.block", "until;until", "block block-1 block-2"),
]


def steps(series="9.6", level="-O0", way="-threaded"):
    return haskell("steps", series, flags(level, way))


@every_ghc_and_simulated
@pytest.mark.parametrize(("arguments", "start", "commands", "expected"), SEQUENCES)
def test_sequence(series, arguments, start, commands, expected):
    # GHC 9.0's plain runtime is the one whose timer is a signal.
    program = steps(series, way="" if series == "9.0" else "-threaded")
    assert walk(program, f"{arguments} +RTS -A16k", start, commands) == expected.strip()


def test_a_timer_signal_at_every_stop_is_not_taken_for_a_new_call():
    lines = walk(steps("9.0", way=""), "loop 2 +RTS -V0.001", "Main.loop", "next 9")
    assert lines == "loop loop-do loop-1 loop-2 " * 2 + "loop main-last"


def preempted(program, *commands):
    """What each command prints when every heap check fails once, as at a context switch."""
    _, *outputs, failures = debug(program, PREEMPT, *commands, "python print(HeapCheck.failures)")
    assert int(failures) > 0
    return outputs


def test_a_context_switch_does_not_change_where_next_stops():
    """The last statement of `journal` shares its heap check with a later line of the caller."""
    program = built_program(19, generate(19), False, "9.6", "-g3 -O1")
    outputs = preempted(program, "tbreak Main.journal", "run", "next 7")
    assert marks("\n".join(outputs[1:])) == ["50", "51", "52", "54", "56", "57", "58", "68"]


@every_ghc_and_simulated
@pytest.mark.parametrize("run", [debug, preempted])
def test_a_breakpoint_after_a_foreign_call_fires_once(series, run):
    """This line's heap check, its way back to that and its return point are sibling blocks."""
    program = steps(series, "-O1")
    commands = (f"break {program.at('calling-2')}", "ignore 1 99", "run calling 1 +RTS -V0")
    assert "already hit 1 time" in run(program, *commands, "info breakpoints")[-1]


def test_each_inlined_copy_of_a_line_after_a_foreign_call_fires_once():
    program = haskell("inlined_foreign", "9.6", flags("-O1"))
    commands = [f"break {program.at(mark)}" for mark in ("inlined", "looped")]
    commands += ["ignore 1 99", "ignore 2 99", "run +RTS -V0", "info breakpoints"]
    assert re.findall(r"already hit (\d+) time", debug(program, *commands)[-1]) == ["3", "4"]


@every_ghc_and_simulated
@both_levels
def test_over_deep_recursion_in_the_same_function(series, level):
    program = steps(series, level)
    arguments = "depth 1000000 +RTS -A64k"
    assert walk(program, arguments, "Main.depth", "next 2") == "depth depth-call depth-more"
    *_, before, _, after = debug(
        program, "break depth", "ignore 1 3", f"run {arguments}", "delete", "bt", "finish", "bt"
    )
    assert [names(frames(trace)).count("Main.depth") for trace in (before, after)] == [4, 3]


@both_levels
def test_over_a_loop_of_a_million_turns(level):
    program = steps(level=level)
    *_, stop = debug(program, f"tbreak {program.at('visiting')}", "run visit 1000000", "next")
    assert marks(stop) == ["main-last"] if level == "-O0" else "exited normally" in stop


@every_ghc_and_simulated
def test_optimised_code_steps_through_the_lines_that_it_kept(series):
    program = steps(series, "-O1")
    assert walk(program, "depth 2", "Main.depth", "step 5") == (
        "depth depth-call depth depth-call depth depth-one"
    )
    assert walk(program, "countdown 3", "Main.countdown", "next 2").startswith(
        "countdown countdown-do countdown-"
    )


def test_until_passes_over_inner_calls():
    program = steps()
    *_, stop, trace = debug(
        program, "tbreak countdown", "run countdown 3", f"until {program.line('countdown-3')}", "bt"
    )
    assert marks(stop) == ["countdown-3"]
    assert names(frames(trace)).count("Main.countdown") == 1


@every_ghc_and_simulated
@pytest.mark.parametrize("command", ["next", "step"])
def test_stays_in_one_thread(series, command):
    program = steps(series)
    thread = 'printf "thread %ld\\n", *(long *) (*(long *) ($r13 + 872) + %d)'
    thread = thread.replace("%d", "56" if series == "9.10" else "48")
    outputs = debug(
        program,
        *("tbreak worker", "run workers 6 +RTS -N2 -A16k", thread),
        *(command, thread) * 4,
        command,
    )
    assert marks("\n".join(outputs[:-1])) == ["worker", *(f"worker-{n}" for n in (1, 2, 3, 4))]
    assert len(set(outputs[2:-1:2])) == 1
    assert re.search(r"Haskell thread \d+ has finished", outputs[-1])


def test_says_that_an_exception_unwound_the_frame():
    program = steps()
    *_, stop = debug(program, f"break {program.at('failing-1')}", "run recover 1", "finish")
    assert "An exception unwound the frame" in stop
    assert marks(stop) == ["recover-1"]


def leftovers(*commands):
    """What the commands print last, after a check that they leave gdb as they found it."""
    state = ("maintenance info breakpoints", "show logging", "show debug expression")
    outputs = debug(steps(), *commands[:-1], *state, commands[-1], *state)
    before, after = (
        re.sub(r"(?m)^.*(shlib|longjmp|master|already hit|thread ev).*\n?", "", "\n".join(part))
        for part in (outputs[-7:-4], outputs[-3:])
    )
    assert [line for line in after.splitlines() if line not in before.splitlines()] == []
    return outputs[-4]


def test_a_breakpoint_ends_the_step():
    stop = leftovers("tbreak block", "run block 7", "break greet", "next 9")
    assert marks(stop) == ["block-1", "block-2", "greet"]
    assert "Breakpoint 2, Main.greet" in stop


def test_the_end_of_the_program_ends_the_step():
    assert "exited normally" in leftovers("tbreak report", "run report 1", "next 50")


def test_an_interrupt_ends_the_step():
    """The signal is sent once the step has brought the program into its long delay."""
    script = (
        "while grep -q State:.[^S] /proc/$1/status; do sleep 0.05; done; "
        "grep -q State:.S /proc/$1/status && kill -INT $1"
    )
    command = f"['sh', '-c', {script!r}, 'sh', str(gdb.selected_inferior().pid)]"
    interrupt = f"python import subprocess; sender = subprocess.Popen({command})"
    assert "SIGINT" in leftovers("tbreak sleepy", "run impatient 999", "next", interrupt, "next")


def test_counts_may_be_variables():
    assert walk(steps(), "block 7", "Main.block", "set $n = 2;next $n") == "block block-1 block-2"


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_users_hooks_keep_working(when, tmp_path):
    hooks = tmp_path / "hooks"
    hooks.write_text(
        "define hook-next\nif 1\necho pre\\n\nend\npython\nif True:\n  print('py')\nend\nend\n"
        "define hookpost-next\necho post\\n\nend\n"
    )
    setup = [f"source {hooks}", LOAD] if when == "before" else [LOAD, f"source {hooks}"]
    *_, stop = debug(steps(), *setup, "tbreak block", "run block 7", "next", load=False)
    assert stop.startswith("pre\npy\n")
    assert stop.endswith("post")
    assert marks(stop) == ["block-1"]


def test_the_users_log_is_kept(tmp_path):
    log = tmp_path / "log"
    logging = (f"set logging file {log}", "set logging overwrite on", "set logging enabled on")
    debug(steps(), *logging, "tbreak block", "run block 7", "next 2")
    assert marks(log.read_text().replace(">>", "\n")) == ["block", "block-1", "block-2"]
    assert "Operation" not in log.read_text()


@every_ghc_and_simulated
@both_levels
def test_breakpoints_fire_once_each_time(series, level):
    program = steps(series, level)
    places = ["Main.visit", program.at("visit")]
    # At -O1 only GHC 9.0 keeps these lines, in its source notes.
    if level == "-O0" or series == "9.0":
        places += [program.at("visit-1"), program.at("visit-2")]
    setup = [c for n, at in enumerate(places, 1) for c in (f"break {at}", f"ignore {n} 9999")]
    *_, listing = debug(program, *setup, "run visit 1500 +RTS -A16k", "info breakpoints")
    assert re.findall(r"already hit (\d+) time", listing) == ["1500"] * len(places)


def test_ignore_counts_calls_when_the_timer_is_a_signal():
    *_, stop = debug(
        steps("9.0", way=""), "break visit", "ignore 1 4999", "run visit 5000 +RTS -A16k"
    )
    assert "Main.visit (n=5000)" in stop


def test_breakpoint_commands(tmp_path):
    program = steps()
    script = tmp_path / "script"
    script.write_text(
        f"break {program.at('loop-1')}\ncommands\nsilent\necho hit\\n\ncontinue\nend\n"
    )
    assert debug(program, f"source {script}", "run loop 7")[-1].count("hit\n") == 7


def test_a_line_without_code_says_where_the_breakpoint_went():
    program = steps()
    (output,) = debug(program, f"break Main.hs:{program.line('greet') - 1}")
    assert f"has no code of its own; breaking in Main.greet at {program.at('greet')}" in output


def test_many_lines(tmp_path):
    sources = tmp_path / "many"
    write_haskell(sources, modules=2, functions=40)
    program = build(sources, ghc_command(sources, "9.6", "-g"))
    code = "x/300xb M0_f39_info"
    _, _, before, stops, after, _, hit, end = debug(
        program, "tbreak M0.f39", "run", code, "step 6", code, "break M0.f30", "step 99", "next 99"
    )
    assert "SIGTRAP" not in stops + hit + end
    assert re.findall(r"^(M0\S+) \(", stops, re.M) == ["M0.f38", "M0.f39.ys"]
    # The guards and the call, the callee's head and guard, and the thunk which that forces.
    assert [int(line) - int(marks(stops)[0]) for line in marks(stops)] == [0, 1, 3, -14, -13, 2]
    assert before == after
    assert "Breakpoint 2, M0.f30" in hit
    assert "exited normally" in end


ODD_SOURCE = """\
module Main (main) where

main :: IO ()
main = do
\tlet größe = "日本"
\tputStrLn "a"
\tsize日本\t<- print (length größe)
\tpure size日本
"""


@pytest.mark.parametrize("form", ["plain", "crlf", "literate"])
def test_marks_follow_tabs_and_wide_characters(form, tmp_path):
    text = ODD_SOURCE
    if form == "literate":
        text = "".join(
            ">" + (line if line.startswith("\t") else " " + line) + "\n"
            for line in text.splitlines()
        )
    name = "Main.lhs" if form == "literate" else "Main.hs"
    sources = tmp_path / "odd"
    sources.mkdir()
    (sources / name).write_bytes(text.replace("\n", "\r\n" if form == "crlf" else "\n").encode())
    program = build(sources, ghc_command(sources, "9.0", "-g -w"))
    *_, stop = debug(program, f"break {name}:6", "run", "next")
    source, underline = (line.partition("\t")[2] for line in stop.splitlines()[-2:])
    cells = source.replace("日本", "WWWW")
    assert cells[underline.index("^") : len(underline)] == "print (length größe)"


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_in_a_terminal(tmp_path):
    """Enter repeats, the expression is highlighted, and the TUI's window follows."""
    program = steps("9.0", way="")

    def tmux(*arguments):
        command = ["tmux", "-u", "-S", tmp_path / "socket", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment()).stdout

    def type_and_await(keys, pattern):
        tmux("send-keys", keys, "Enter")
        for _ in range(600):
            screen = tmux("capture-pane", "-p", "-e")
            if re.search(pattern, re.sub(r"\x1b\[[\d;]*m", "", screen), re.S):
                return screen
            time.sleep(0.05)
        pytest.fail(f"no {pattern} in\n{screen}")

    tmux(
        "new-session",
        "-d",
        "-x120",
        "-y40",
        gdb_program(),
        "-nx",
        "-q",
        "-iex",
        LOAD,
        program.binary,
    )
    try:
        type_and_await("tbreak block", r"Temporary breakpoint 1.*\(gdb\)")
        type_and_await("run block 7 > /dev/null", r"@block\n\(gdb\)")
        screen = type_and_await("n", r"@block-1\n.*\(gdb\)")
        assert re.search(r"\x1b\[(1;)?4m\S*putStrLn", screen)
        type_and_await("", r"@block-2\n.*\(gdb\)")
        type_and_await("tui enable", r"In: Main\.block")
        type_and_await("step 2", rf"> +{program.line('greet-1')} +putStrLn .hello.")
    finally:
        tmux("kill-server")


@pytest.mark.parametrize("depth", [10, 100_000])
def test_the_depth_of_the_stack_changes_nothing(depth):
    shown = walk(steps(), f"sink {depth}", "sunk", "next;next;next;next;next")
    assert shown.split()[:4] == ["sunk", "sunk-2", "sunk-3", "sunk-4"]
    assert "rising" in shown
