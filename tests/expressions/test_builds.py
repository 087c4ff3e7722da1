"""`hs eval` in each kind of build: cabal's, optimised, dynamic, and those that cannot have it."""

import shutil
import subprocess

import pytest

from tests.expressions.test_evaluating import answers, outputs_of
from tests.support.building import (
    PROGRAMS,
    ROOT,
    build,
    fun_ghc,
    ghc_command,
    libraries,
    run,
    toolchain,
    with_variables,
)
from tests.support.matrix import TRACED

pytestmark = pytest.mark.gdb

ITEMS = {
    "map count items": "[1,2,3,4,5]",
    "length (stock 2)": "2",
    'Text.Printf.printf "%.1f" (2.5 :: Double) :: String': '"2.5"',
    'Data.Tree.flatten (Data.Tree.Node "a" [])': '["a"]',
    "2 ^ 70": "1180591620717411303424",
    "Data.Map.toList (Data.Map.fromListWith (+) [(1, 2), (1, 3)])": "[(1,5)]",
    "Control.Concurrent.myThreadId": "The expression would do I/O.",
}


def assert_answers(built, stops):
    """The notes on how a traced variable got its name are left out."""
    found = answers(built, stops)
    shown = {
        mark: {text: answer.partition("\n  (")[0] for text, answer in found[mark].items()}
        for mark in found
    }
    assert shown == stops


def test_a_cabal_project_with_a_library_and_splices():
    *settings, compiler = fun_ghc("9.0")
    package_tool = toolchain("ghc-9.0").with_name("ghc-pkg")
    script = f"""echo "store-dir: $PWD/store" >config
        cabal --config-file=config build all -w {compiler} --with-hc-pkg={package_tool} &&
        ln -s $(find dist-newstyle -type f -name till) main"""
    left_out = {"Ledger.Audit.audit (Entry 123 0)": str(3 * 7 + 2 * 3 + 1)}
    stops = {
        "close": {
            "fmap debit entries": "fromList [123,45]",
            "float + balance entries": "173",
            "Ledger.Entry.reversal (Entry 1 2)": "Entry {debit = 2, credit = 1}",
            "Data.Map.toList (Data.Map.fromListWith (+) [(1, 2), (1, 3)])": "[(1,5)]",
            **left_out,
        },
        "receipt": {"Data.Text.toUpper owner": '"ANN"'},
        "taxed": {
            "(rate, amount, fee)": "(Rate {percent = 20},103,3)",
            "net (reversal (Entry 1 9))": "5",
            **left_out,
        },
    }
    built = build("eval_cabal", [*settings, "sh", "-c", script])
    assert_answers(built, stops)
    assert run([built.binary]) == "ann: 173\n2\n"


def test_packages_that_the_program_does_not_use():
    built = with_variables("eval_builds", "9.6", f"-O0 {libraries('9.6')}")
    expressions = {
        "Data.Vector.sum (Data.Vector.fromList (map price items))": "60",
        "show (Data.Aeson.encode (map count items))": '"\\"[1,2,3,4,5]\\""',
    }
    assert_answers(built, {"report": expressions})


@pytest.mark.parametrize(
    ("series", "flags"),
    [
        ("9.10", "-O0 -threaded"),
        ("9.6", "-O0 -debug"),
        ("9.0", f"{TRACED} -dynamic -pie -fPIC"),
    ],
    ids=["threaded", "debug", "pie"],
)
def test_each_way_of_linking(series, flags):
    assert_answers(with_variables("eval_builds", series, flags), {"report": ITEMS})


def test_a_core_of_a_dynamic_program(tmp_path):
    built, core = with_variables("eval_builds", "9.0", f"{TRACED} -dynamic"), tmp_path / "core"
    outputs_of(built, "break report", "run", f"gcore {core}")
    found = outputs_of([built.binary, core], *(f"hs eval {text}" for text in ITEMS))
    core.unlink()
    assert [answer.partition("\n  (")[0] for answer in found] == list(ITEMS.values())


@pytest.mark.parametrize("flags", ["", "-outputdir a:b"])
def test_a_main_module_in_a_file_of_another_name(flags):
    command = ["sh", "-c", 'mv Main.hs Foo.hs && "$@"', "sh", *fun_ghc("9.6"), *flags.split()]
    built = build("eval_builds", [*command, "-v0", "Foo.hs", "-o", "main"])
    assert_answers(built, {"report": {"map worth items": "[4,16,36,64,100]"}})


@pytest.mark.parametrize("series", ["9.0", "9.10"])
def test_unboxed_numbers_of_an_optimised_build(series):
    """From 9.2 on, the narrow ones are not traced."""
    built = with_variables("eval_optimised", series, "-O1")
    numbers = "(tiny, short, medium, long, plain)" if series == "9.0" else "(long, plain)"
    commands = ["break integers", "break naturals", f"run >{built.folder}/out"]
    expression = f"hs eval show {numbers}"
    *_, signed, _, unsigned = outputs_of(built, *commands, expression, "continue", expression)
    printed = run([built.binary]).splitlines()
    for answer, truth in ((signed, printed[1]), (unsigned, printed[3])):
        assert truth.endswith(answer.splitlines()[0].strip('"(')) and answer.startswith('"(')


def test_what_an_optimised_build_has_and_lacks():
    built = with_variables("eval_optimised", "9.0", "-O1")
    *_, others, private, _, unused = outputs_of(
        built,
        *("break others", "break wasteful", f"run >{built.folder}/out"),
        *("hs eval (double, float, letter)", "hs eval announce", "continue", "hs eval _ignored"),
    )
    assert others.splitlines()[:2] == ["(0.1,-0.1,'λ')", "  (double: name inferred)"]
    assert private.splitlines() == [
        "<expression>:1:1: Variable not in scope: announce",
        "An optimised module offers only the names that its interface file has.",
    ]
    assert unused == "_ignored has no value: it is <optimized out>."


def test_an_inlined_frame_has_the_scope_of_its_source():
    built = with_variables("eval_optimised", "9.0", "-O1")
    *_, inner, outer, _, caller = outputs_of(
        built,
        *("break announce", f"run >{built.folder}/out"),
        *("hs eval -type values", "hs eval -type numbers", "up", "hs eval -type numbers"),
    )
    assert (inner, caller) == ("[Int]", "[Int]") and "not in scope: numbers" in outer


def test_a_profiling_build_gets_one_line():
    command = ghc_command(PROGRAMS / "eval_builds", "9.0", "-O1 -prof", with_variables=True)
    built = build("eval_builds", ["sh", "-c", '"$@" 2>notices', "sh", *command])
    *_, answer = outputs_of(built, "break report", "run", "hs eval 1")
    assert answer == "Expressions need a build by `fun-ghc` without `-prof`."


@pytest.mark.parametrize("version", [1, 2])
def test_the_record_of_an_earlier_version_gets_one_line(tmp_path, version):
    folder = shutil.copytree(ROOT / "examples/billing", tmp_path / "billing")
    run([toolchain("ghc-9.6"), "-v0", "-g", "Main.hs", "-o", "main"], folder)
    sample = (ROOT / f"tests/samples/debug-fun-{version}.hex").read_text()
    (folder / "record").write_bytes(bytes.fromhex(sample))
    subprocess.run(
        ["objcopy", "--add-section", ".debug_fun=record", "main"], cwd=folder, check=True
    )
    *_, answer = outputs_of(folder / "main", "break invoice", "run", "hs eval 1")
    assert answer == "For expressions, compile Main again with `fun-ghc`."
