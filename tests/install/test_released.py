"""What was released at 7fc41fb, used as other people's scripts use it. This may only grow."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.building import haskell, run, with_variables
from tests.support.debugging import debug, environment, inspect, running
from tests.support.sml import sml

pytestmark = pytest.mark.gdb

FLAGS = {
    "gdbinit": "",
    "doctor": "",
    "allocations": "-p",
    "stacks": "-p --pid --json --label --state --function --origin --progress",
    "heap": "-p --pid --census --retainers --baseline --svg --top --json --sysroot",
    "demangle": "--compiler-names",
    "addr2line": """-e --exe -a --addresses -f --functions -i --inlines -p --pretty-print
        -s --basenames -C --demangle --compiler-names""",
    "specialisations": "--copied --libraries --json",
    "specializations": "--json",
    "profile": """-p --pid -d --duration -r --rate --depth --top -o --output --svg --folded
        --speedscope -q --quiet --no-children""",
}
PRINTERS = """
from gdb_ext.haskell.library import printer
from gdb_ext.model.values import Application, Atom, Infix, Items, Opaque, Record

@printer("Shop.Cart", "Item")
def item(value, limits):
    cents = value.fields[1]
    text, precedence = Atom(str(cents.raw[0] * 100))
    return {
        "atom": Atom(text, precedence),
        "application": Application(value.constructor, [cents]),
        "infix": Infix("+", 6, [cents, cents]),
        "items": Items("{", "}", lambda: [cents] * limits.elements),
        "record": Record("R", [("cents", cents)]),
        "opaque": Opaque("item"),
        "usual": None,
    }[form]
"""


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    done = inspect("help", command)
    assert done.returncode == 0
    assert set(FLAGS[command].split()) <= set(re.findall(r"(?<![\w-])--?\w[\w-]*", done.stdout))


def test_the_two_programs():
    folder, variables = Path(sys.executable).parent, environment()
    assert run([folder / "fun-inspect", "--version"]).startswith("fun-gdb ")
    assert run([folder / "fun-inspect", "gdbinit"]).endswith("/gdb_ext/load.py\n")
    assert "hs bt" in run([folder / "fun-gdb", "-nx", "-batch", "-ex", "help hs"], env=variables)


def test_one_line_loads_a_bare_clone(tmp_path):
    run(["cp", "-r", Path(__file__).parents[2] / "gdb_ext", tmp_path])
    target = ["-iex", f"source {tmp_path}/gdb_ext/load.py", haskell("shop").binary]
    *_, trace = debug(target, "break Main.checkout", "run", "bt", load=False)
    assert re.search(r"(?s)#0 .*Main.checkout .*Main.main ", trace)


def test_the_json_of_stacks():
    with running(haskell("hangs", "9.6", "-g -O0 -threaded"), "states", "1") as process:
        report = json.loads(inspect("stacks", "--json", "-p", process.pid).stdout)
    thread = next(each for each in report["threads"] if each["label"] == "sleeper")
    for record, keys in (
        (report, "threads os_threads findings problems paused_seconds"),
        (thread, "id label state activity capability os_thread is_main is_runtime frames problems"),
        (thread["frames"][0], "level name file line inferred_from times"),
        (report["os_threads"][0], "os_thread frames problems"),
        (report["findings"][0], "text threads is_inferred is_problem cure"),
    ):
        assert set(keys.split()) <= record.keys()
    states = {"MVar", "STM", "black hole", "I/O", "delay", "foreign call", "throwTo"}
    assert states <= {each["state"] for each in report["threads"]}


def test_the_json_of_specialisations():
    binary = haskell("specialise", "9.6", "-g -O1").binary
    function = json.loads(inspect("specialisations", "--json", binary).stdout)[0]
    assert {"function", "copies"} <= function.keys()
    assert set("kind name module address size file line inferred".split()) <= set(
        function["copies"][0]
    )


def check(program, expectations):
    outputs = debug(program, *(command for command, _ in expectations))
    for (command, pattern), output in zip(expectations, outputs, strict=True):
        assert re.search(pattern, output), f"{command}: {output}"


# A debug build's frame stands for a mark, and so has no symbol.
@pytest.mark.parametrize(
    ("builder", "symbol"), [(haskell, ".*_info>"), (with_variables, "")], ids=["ghc", "fun-ghc"]
)
def test_the_haskell_commands(builder, symbol):
    check(
        builder("shop"),
        [
            ("hs catch -uncaught ErrorCall", "catches uncaught ErrorCall exceptions"),
            ("break Main.checkout", "Breakpoint 2"),
            ("run", r"Main.checkout \(items=\[Item "),
            ("hs bt 2 full symbols", rf"(?s)#0 +Main.checkout {symbol}.*#1 +Main.serve"),
            ("hs bt -1", r"#\d+ +main"),
            ("hs print -captured arg1.2.2", "= 4$"),
            ("print $hs(arg1, 2, 2)", "= 4$"),
            ("print $hs_is($hs(arg1, 2, 2), 4)", "= (1|true)$"),
            ("print $hs_is($hs(arg1, 2, 2), 4.0)", "= (1|true)$"),
            ('print $hs_is($hs(arg1, 2, 2), "4")', "= (1|true)$"),
            ("print $hs_is($hs(arg1, 2, 2), 5)", "= (0|false)$"),
            ('print $hs_is("7", 7)', "= (1|true)$"),
            ("hs threads -group", r"^\* \d+.*running"),
            ("hs thread", r"^Haskell thread \d+"),
            ("hs thread apply all hs bt 1", "Main.checkout"),
            ("hs thread none", "^$"),
            ("hs why", "^Nothing found"),
            ("hs info", r"compiler: +GHC 9\.6"),
            ("set hs captured-values on", "^$"),
            ("show hs captured-values", ": on"),
            ("with hs runtime-frames on -- hs bt", "stg_stop_thread_info"),
            ("hs next 2", "@checkout-call"),
            ("hs step", "Shop.Cart.total'"),
            ("hs finish", "Value returned is"),
        ],
    )


def test_the_exception_variable():
    check(
        haskell("raising"),
        [
            ("hs catch", "catches"),
            ("run throwIO", "Refusal"),
            ("hs print -captured $hs_exception", "Refusal"),
        ],
    )


def test_the_sml_commands():
    built = sml("queens")
    check(
        built,
        [
            (f"set cwd {built.folder}", "^$"),
            ("sml break try if 1", "Breakpoint 1"),
            ("run", "Board.place.try"),
            ("delete", "^$"),
            ("sml bt 2 full", r"#0 +Board.place.try"),
            ("sml info", "compiler: +MLton"),
            ("sml print 1", "<unboxed 0x1>"),
            ("sml next", "@trying"),
            ("sml step", "@clear"),
            ("sml finish", r"Board\."),
        ],
    )


def test_fun_ghc_and_hs_force():
    check(
        with_variables("expressions"),
        [
            ("break charge", "Breakpoint 1"),
            ("run", r"Main.charge \(amount=<thunk "),
            ("whatis tip", "Maybe Int"),
            ("hs force tip", "^Just 1$"),
            ('print $hs_forced("amount + 1")', "= 11$"),
            ("set hs force on", "^$"),
            ("print amount", "= 10$"),
            ("hs heap", "objects"),
            ("hs size tip", "retains"),
            ("hs retainers tip", "Main.charge|Main.main"),
        ],
    )


def test_the_json_of_heap():
    with running(haskell("hangs", "9.6", "-g -O0 -threaded"), "states", "1") as process:
        done = inspect("heap", "--json", "-p", process.pid, FUN_GDB_PLAIN_PYTHON=1)
    report = json.loads(done.stdout)
    assert (report["format"], report["version"]) == ("fun-gdb heap", 1)
    for record, keys in (
        (report, "objects live_bytes heap_bytes process_bytes paused_seconds findings problems"),
        (report["census"][0], "name kind place type objects bytes"),
        (report["holders"][0], "name objects retained_bytes contents path"),
    ):
        assert set(keys.split()) <= record.keys()


def test_the_printer_interface(tmp_path):
    (tmp_path / "printers.py").write_text(PRINTERS)
    expected = {
        "application": "Shop.Cart.Item 4",
        "infix": "4 + 4",
        "items": "{4,4}",
        "record": "R {cents = 4}",
        "opaque": "<item>",
        "usual": "Item ",
        "atom": "400",
    }
    setup = ["break Main.checkout", "run", f"source {tmp_path}/printers.py", "set print elements 2"]
    forms = [each for form in expected for each in (f"python form = '{form}'", "hs print arg1.2")]
    *outputs, matches = debug(
        haskell("shop"), *setup, *forms, "output (int) $hs_is($hs(arg1, 2), 400)"
    )
    for output, text in zip(outputs[len(setup) + 1 :: 2], expected.values(), strict=True):
        assert output.partition(" = ")[2].startswith(text), output
    assert matches == "1"
