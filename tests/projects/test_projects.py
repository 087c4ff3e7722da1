"""`fun-debug` and the manual's recipes, with real cabal and real Stack."""

import re

import pytest

from tests.compiler.compiling import has_probes, has_runtime
from tests.support.building import ROOT, toolchain
from tests.support.projects import Workplace, fingerprint

pytestmark = [pytest.mark.gdb, pytest.mark.once]
OURS = ("fun-debug", ".stack-work-fun-debug")
SHARED = {"cabal": "store", "stack": "stack/snapshots"}
TARGETS = ["ledger:test:checks", "teller:exe:teller", "teller:bench:speed"]


def printed_variables(output):
    return dict(re.findall(r"(?m)variable (\w+)=(.*)$", output))


def archives_with_probes(folder):
    return [path for path in folder.rglob("libHS*.a") if b"stg_fun_enter0" in path.read_bytes()]


@pytest.mark.parametrize("tool", ["cabal", "stack"])
def test_a_project_of_several_packages(tool, tmp_path):
    place = Workplace(tmp_path)
    bank = place.bank(tool)
    root, within = bank.folder, bank.folder / "ledger/src/Ledger"
    withdrawal = bank.at("withdrawal").rpartition("/")[2]
    test = ["--test-show-details=direct", "-O0"] if tool == "cabal" else ["--fast"]
    usual = place.output(root, tool, "test", "ledger", *test)
    before, shared = (
        fingerprint(root),
        fingerprint(tmp_path / SHARED[tool], ["pkgdb", "package.db"]),
    )

    listing = place.run(within, "fun-debug")
    assert (listing.returncode, listing.stdout.split()[-3:]) == (2, TARGETS)
    assert place.output(within, "fun-debug", "--list", "Fees.hs").split() == TARGETS[:2]

    # Both packages say -O2, and the executable is linked stripped.
    start, backtrace, value, _, end = place.debug(
        within,
        ["teller", "-b", withdrawal, "--", "a b", "$HOME"],
        *("bt", "hs eval fee amount", "delete", "continue"),
    )
    assert "Compiling Rounding" not in start
    assert "Ledger.Account.change (arg1=Withdrawal 40)" in start
    assert f"Main.main () at app/Main.hs:{bank.line('report')}" in backtrace
    assert value == "10\n"
    assert f'folder={within}\n["a b","$HOME"]\nNeither a borrower' in end

    # A test suite runs at once, where and as the tool would run it.
    (start,) = place.debug(within, ["checks"])
    assert f"folder={root}/ledger\n" in start and f"folder={root}/ledger\n" in usual
    assert "Neither a borrower" in start and "exited normally" in start
    expected, found = printed_variables(usual), printed_variables(start)
    assert expected.keys() - {"HPCTIXFILE", "HASKELL_PACKAGE_IDS"} <= found.keys()
    if tool == "cabal":
        assert (root / "ledger" / expected["ledger_datadir"]).samefile(found["ledger_datadir"])

    start, _, stepped, _, end = place.debug(
        root, ["--call", "fee 70"], "step", "bt 1", "delete", "c"
    )
    assert "expression' _ = fee 70" in start
    assert "Ledger.Fees.fee (amount=70)" in stepped
    assert end.startswith("Continuing.\n10\n")

    assert fingerprint(root, OURS) == before
    assert fingerprint(tmp_path / SHARED[tool], ["pkgdb", "package.db"]) == shared

    start, value = place.debug(
        root, ["teller", "--with", "rounding", "-b", "Rounding.hs:5"], "hs eval amount + unit"
    )
    assert "@round" in start
    assert value == "12\n"
    assert "Compiling" not in place.output(root, tool, "test", "ledger", *test)
    plain = [path for path in shared if path.endswith(".a")]
    with_probes = archives_with_probes(tmp_path / SHARED[tool])
    assert plain and not {tmp_path / SHARED[tool] / path for path in plain} & set(with_probes)

    for words, cause in [
        (["till"], "has no executable, test suite or benchmark till; it has ledger:test:checks"),
        (["teller", "--with", "lens"], "does not depend on a package named lens"),
    ]:
        done = place.run(root, "fun-debug", *words)
        assert (done.returncode, done.stdout.count("\n")) == (1, 1) and cause in done.stdout


@pytest.mark.parametrize(
    ("tool", "file"), [("cabal", "cabal.project.local"), ("stack", "stack.yaml")]
)
def test_the_manuals_recipe(tool, file, tmp_path):
    place = Workplace(tmp_path)
    root = place.bank(tool).folder
    manual = (ROOT / "docs/projects.md").read_text()
    (recipe,) = re.findall(rf"`{file}`:\n\n```\w*\n(.*?)```", manual, re.S)
    with open(root / file, "a") as settings:
        settings.write(recipe)
    place.output(root, tool, "build", "ledger:test:checks", *["--no-run-tests"] * (tool == "stack"))
    (binary,) = (path for path in root.rglob("checks") if path.is_file())
    assert has_runtime(binary)
    assert [has_probes(path) for path in root.rglob("Account.o")] == [True]
    assert list((tmp_path / SHARED[tool]).rglob("libHSrounding*.a"))
    assert archives_with_probes(tmp_path / SHARED[tool]) == []


def test_cabals_own_compiler_and_settings(tmp_path):
    """There is no cabal.project, and the compiler is not the one on PATH."""
    place = Workplace(tmp_path, "9.6")
    package = tmp_path / "alone"
    (package / "src").mkdir(parents=True)
    (package / "alone.cabal").write_bytes(
        b"cabal-version: 2.0\r\nname: alone\r\nversion: 1\r\nbuild-type: Simple\r\n"
        b"Test-Suite it\r\n  type: exitcode-stdio-1.0\r\n  Main-Is: It.hs\r\n"
        b"  hs-source-dirs: src\r\n  build-depends: base\r\n"
    )
    (package / "src/It.hs").write_text(
        "import System.Environment\nimport System.Info\n"
        "main = getArgs >>= print >> print compilerVersion\n"
    )
    (package / "cabal.project.local").write_text(
        f"with-compiler: {toolchain('ghc-9.0')}\ntests: False\ntest-options: --seed 7\n"
    )
    (start,) = place.debug(package / "src", ["--", "more"])
    assert '["--seed","7","more"]\nVersion {versionBranch = [9,0]' in start
