"""What needs an arm64 kernel: fun-inspect on a process, the sandbox, and the kernel's own cores."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from gdb_ext.haskell.rts.layout import REGISTER_HEAP_LIMIT
from tests.support import arm_machine
from tests.support.arm import arm_toolchain_of, every_arm_ghc
from tests.support.building import PLUGIN_CACHE, ROOT, haskell, run, toolchain, with_variables
from tests.support.debugging import assert_no_traceback, debug, environment, inspect
from tests.support.heaps import objects
from tests.tools.test_profile import total

pytestmark = [
    *(pytest.mark.aarch64, pytest.mark.gdb, pytest.mark.once),
    pytest.mark.usefixtures("emulated"),
]

TIMED = ["recv", "read", "accept", "epoll_wait", "semtimedop", "sigtimedwait"]
AN_HOUR = 3600000
FOREIGN = "evaluating runs AArch64 code, which this x86-64 machine cannot"
_NUMBERS = {"recv": 207, "epoll_wait": 22, "sigtimedwait": 137, "semtimedop": 192, "input": 22}
_NEXT = "<<next command>>"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with arm_machine.booted(tmp_path_factory.mktemp("guest"), "plain") as guest:
        yield guest


@pytest.fixture(scope="module")
def signing(tmp_path_factory):
    """A machine with pointer authentication."""
    with arm_machine.booted(tmp_path_factory.mktemp("guest"), "signing") as guest:
        yield guest


def words(*arguments):
    return shlex.join(map(str, arguments))


def until(condition):
    return f"until {condition}; do sleep 0.1; done"


@contextlib.contextmanager
def running(machine, built, *arguments):
    """Yield the id of a process that has printed a line to /tmp/out. Its input is /tmp/in."""
    pid = int(
        machine.run(f"""
            rm -f /tmp/in /tmp/out; mkfifo /tmp/in; ulimit -c unlimited
            nice -n 10 {words(built.binary, *arguments)} <>/tmp/in >/tmp/out 2>&1 &
            {until("[ -s /tmp/out ]")}; echo $!""")
    )
    try:
        yield pid
    finally:
        machine.run(f"kill -KILL {pid} || true")


def await_calls(machine, pid, *calls):
    for call in calls:
        machine.run(until(f"grep -qs '^{_NUMBERS[call]} ' /proc/{pid}/task/*/syscall"))


def report_of(machine, *arguments):
    return json.loads(machine.run(f"fun-inspect {words(*arguments)} --json 2>/tmp/errors"))


def debug_in(machine, built, *commands, variables=""):
    """What each command printed, in the guest's own gdb."""
    machine.index(built.binary)
    commands = ("set confirm off", *commands)
    options = [word for command in commands for word in ("-ex", f"echo {_NEXT}\\n", "-ex", command)]
    options += ["-ex", "quit 0"]  # The last command may have failed.
    output = machine.run(f"{variables} fun-gdb -nx -q -batch {words(*options, built.binary)}")
    assert_no_traceback(output)
    return [part.strip() for part in output.split(_NEXT)[2:]]


def outcomes(output):
    return dict(re.findall(r"(?m)^(\w+) (ok|EINTR|wrong) ", output))


def sleeping(series="9.6"):
    return haskell("system_calls", series, "-O1 -threaded -finfo-table-map")


def callers_in(report):
    threads = [thread for thread in report["threads"] if not thread["is_runtime"]]
    assert [thread["problems"] for thread in threads] == [[]] * len(threads)
    return [{frame["name"] for frame in thread["frames"]} for thread in threads]


@every_arm_ghc
def test_sleepers_are_read_without_being_woken(signing, series):
    machine, calls = signing, ("epoll_wait", "recv", "sigtimedwait")
    machine.index(sleeping(series).binary)
    with running(machine, sleeping(series), AN_HOUR, *calls) as pid:
        await_calls(machine, pid, *calls)
        receiver = machine.run(f"dirname $(grep -l '^207 ' /proc/{pid}/task/*/syscall)").strip()
        switches = f"grep ^voluntary /proc/{pid}/status {receiver}/status"
        before = machine.run(switches)
        report = report_of(machine, "stacks", "-p", pid)
        assert machine.run(switches) == before
        assert machine.run("cat /tmp/out") == "ready\n"
    callers = callers_in(report)
    assert len(callers) == len(calls)
    assert all({"wait_in", "Main.caller"} <= names for names in callers), callers
    assert "receive" in callers[1]


@pytest.mark.parametrize("call", ["recv", "epoll_wait", "sigtimedwait"])
@pytest.mark.parametrize("case", ["seen", "unseen", "before-handler", "after-handler"])
def test_an_interrupted_call_is_made_again_unless_a_handler_runs(machine, call, case):
    shutil.copy(ROOT / "tests/drivers/interrupt_call.py", machine.folder)
    with running(machine, sleeping(), AN_HOUR, call) as pid:
        machine.run(until(f"grep -q '^{_NUMBERS[call]} ' /proc/{pid}/syscall"))
        seen = machine.run(f"python3 interrupt_call.py {pid} {case}").splitlines()
        if "handler" in case:
            ending = machine.run(f"{until('grep -q ^' + call + ' /tmp/out')}; cat /tmp/out", 120)
            assert outcomes(ending) == {call: "EINTR"}
        else:
            assert seen[1] == seen[0]
            assert machine.run(f"cat /proc/{pid}/syscall /tmp/out").splitlines() == [
                seen[0],
                "ready",
            ]


@pytest.mark.parametrize("options", ["--wall", ""])
def test_ignored_signals_do_not_interrupt_the_calls_of_a_profiled_program(machine, options):
    machine.index(sleeping().binary)
    with running(machine, sleeping(), AN_HOUR, "busy", *TIMED, "input", "semop") as pid:
        await_calls(machine, pid, *_NUMBERS)
        summary = machine.run(f"""
            while kill -WINCH {pid}; do sleep 0.5; done &
            fun-inspect profile -q {options} -r 10 -d 8 -p {pid}
            kill $!""")
        assert "samples in" in summary
        ending = until("[ $(grep -c -e ^input -e ^semop /tmp/out) = 2 ]")
        output = machine.run(f"echo >/tmp/in; {ending}; cat /tmp/out")
    assert outcomes(output) == {"input": "ok", "semop": "ok"}


@every_arm_ghc
def test_a_profile_agrees_with_the_programs_own_clocks(machine, series):
    built = haskell("profile_known", series, "-O1 -finfo-table-map")
    machine.index(built.binary)
    output = machine.run(f"fun-inspect profile -q -r 40 -- {built.binary} steady 20 10")
    truth, found = dict(re.findall(r"(?m)^(\S+) ([\d.]+)$", output)), total(output)
    for row in ("Main.parse", "Main.render", "schedule_jobs [foreign]"):
        assert found[row] == pytest.approx(float(truth[row.split()[0]]), abs=12), output


@every_arm_ghc
def test_live_bytes_are_the_runtimes_in_a_process_and_in_its_core(machine, series):
    built = haskell("leaks", series, "-O1")
    machine.index(built.binary)
    with running(machine, built, "threads", "+RTS", "-T") as pid:
        live = int(machine.run("cat /tmp/out"))
        report = report_of(machine, "heap", "--census", "-p", pid)
        core = dumped(machine, pid)
    done = inspect("heap", "--json", "--sysroot", sysroot(), built.binary, core)
    for found in (report, json.loads(done.stdout)):
        # The program allocates a buffer of 8 KiB to print its count.
        assert found["live_bytes"] == pytest.approx(live, abs=10_000)
        assert objects(found, "thread") == 5001


def sysroot():
    return toolchain("arm64-linux")


def dumped(machine, pid):
    """Have the kernel dump a process, and return the core's path."""
    is_dumped = f"! grep -qs '^State:.[^Z]' /proc/{pid}/task/*/status"
    machine.run(f"kill -ABRT {pid}; {until(is_dumped)}; mv core core.{pid}")
    return machine.folder / f"core.{pid}"


@every_arm_ghc
def test_a_kernels_core_is_read_on_the_host(signing, series):
    machine, built, calls = signing, sleeping(series), ("epoll_wait", "recv", "sigtimedwait")
    with running(machine, built, AN_HOUR, *calls) as pid:
        await_calls(machine, pid, *calls)
        core = dumped(machine, pid)
    done = inspect("stacks", "--json", "--sysroot", sysroot(), built.binary, core)
    assert (done.returncode, done.stderr) == (0, "")
    callers = callers_in(json.loads(done.stdout))
    assert len(callers) == len(calls)
    assert all({"wait_in", "Main.caller"} <= names for names in callers), callers
    target = [built.binary, "-iex", f"set sysroot {sysroot()}", "-c", core]
    threads, trace = debug(target, "hs threads", "bt")
    assert threads.count("foreign call") >= len(calls)
    assert re.search(r"(?s)wait_in.*Main\.caller.*Main\.main", trace)


def shown(built):
    command = [arm_toolchain_of(built.binary) / "run", built.binary, "values"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # A plain build has no record of the names of fields.
    output = re.sub(r"\{customer = (.*), quantity = (.*), total = (.*)\}", r"\1 \2 \3", output)
    return re.findall(r"(?m)^show (.*)", output)


@every_arm_ghc
def test_forcing_gives_the_text_of_show_and_says_why_a_part_fails(machine, series):
    built = haskell("forcing", series, "-O0")
    expected, each = shown(built), ["hs force $x23", "continue"]
    start = ["set print elements unlimited", "set hs force-seconds 60", "break peek"]
    values = [*start, "run values >/tmp/out", *each * len(expected)]
    settings = ["set print elements 5", "set hs force-seconds 4", "set hs force-memory 64"]
    troubles = [*settings, "run troubles", *each * 5]
    outputs = debug_in(machine, built, *values, *troubles)
    assert outputs[len(start) + 1 : len(values) : 2] == expected
    endless, throwing, looping, waiting, changing = outputs[-10::2]
    assert endless == "[3,4,5,6,7,...]"
    assert throwing.startswith('[3,<thunk that throws ErrorCall: "bad 3">,')
    assert re.search(r",4,<thunk that depends on itself>,<thunk that [^>]*more than.*,5\)", looping)
    assert waiting == "(<thunk that would wait for another thread>,<thunk that would do I/O>,4)"
    assert not (machine.folder / "harm").exists()
    assert (changing, outputs[-1].splitlines()[0]) == ("4", "3")


def test_a_trial_returns_through_an_address_that_the_process_signed(signing):
    shutil.copy(ROOT / "tests/drivers/trial_return.py", signing.folder)
    start = ["set breakpoint pending on", "break __libc_start_main", "run", "break *textdomain"]
    commands = [*start, "continue", "x/i $pc", "stepi", "source trial_return.py"]
    options = [word for command in commands for word in ("-ex", command)]
    output = signing.run(f"gdb -nx -q -batch {words(*options)} /bin/ls")
    assert "paciasp" in output and output.endswith("returned: True\n"), output


def test_a_loop_is_judged_by_its_floating_point_registers(machine):
    ask_to_pause = f"set var *(long *) ($x19 + {REGISTER_HEAP_LIMIT}) = 0"  # As the ticker does.
    commands = [
        "break *Main_zdwclimb_info",
        *("run climb 1000", "disable", ask_to_pause, "hs why", "enable"),
        *("run climb 1e30", "disable", ask_to_pause, "hs why"),
    ]
    outputs = debug_in(machine, haskell("stalls", "9.6", "-O1 -threaded"), *commands)
    assert outputs[4].startswith("Nothing found")
    assert "is in a loop that does not allocate" in outputs[9]


def test_the_host_says_in_one_line_that_it_cannot_run_the_code():
    built = with_variables("eval_builds")
    *_, forced, evaluated, condition = debug(
        built,
        *(f"break {built.at('report')}", "run", "hs force items", "hs eval length items"),
        "hs condition 1 null items",
    )
    assert forced.splitlines()[0].endswith(f"thunks cannot be evaluated: {FOREIGN}")
    assert evaluated == condition == FOREIGN


def native_ghc(machine, series):
    """Return a GHC for the guest, with the evaluator, which the host builds ten times as fast."""
    emulated, ghc = toolchain(f"ghc-{series}"), machine.folder / f"ghc-{series}"
    loader = emulated.parent / "root/usr/lib/ld-linux-aarch64.so.1"  # It suits GHC's C library.
    ghc.write_text(re.sub(r"exec .*_PATH=", f"exec {loader} --library-path ", emulated.read_text()))
    ghc.chmod(0o755)
    script = (
        "import sys; from gdb_ext.haskell.recorder import compiler, plugin_build, plugin_cache\n"
        "cached = plugin_cache.CachedPlugin(compiler.Compiler(sys.argv[1]))\n"
        "if sys.argv[2:]: plugin_build.build_evaluator(cached, str)\n"
        "print(cached.evaluator_folder)"
    )
    variables = environment(XDG_CACHE_HOME=PLUGIN_CACHE, PYTHONPATH=ROOT)
    built = run([sys.executable, "-c", script, emulated, "build"], env=variables).strip()
    wanted = machine.run(words("python3", "-c", script, ghc)).strip()
    machine.run(f"mkdir -p {wanted}; cp -rp {built}/. {wanted}")
    return ghc


@every_arm_ghc
def test_expressions_are_compiled_linked_and_run(machine, series):
    built, ghc = with_variables("eval_builds", series), native_ghc(machine, series)
    expected = {
        "sum (map worth items)": "220",
        'Data.List.sortOn (negate . fst) (zip (map price items) "ab")': "[(8,'b'),(4,'a')]",
        "sqrt (fromIntegral (length items) + 4) + sin 0 :: Double": "3.0",
        "2 ^ (64 + length items) :: Integer": str(2**69),
    }
    start = ["set hs force-seconds 60", f"break {built.at('report')}", "run"]
    commands = [f"hs eval {text}" for text in [*expected, "print 1"]]
    *values, refusal = debug_in(machine, built, *start, *commands, variables=f"GHC={ghc}")[3:]
    assert values == list(expected.values())
    assert "would do I/O" in refusal
