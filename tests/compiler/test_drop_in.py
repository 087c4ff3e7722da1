"""`fun-ghc` in place of `ghc`: the same program, however it is built, and nothing left over."""

import os
import re
import shutil
import subprocess

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from tests.compiler.compiling import has_probes, has_runtime, recorded_modules, write
from tests.support.building import (
    PLUGIN_CACHE,
    PROGRAMS,
    Built,
    commands,
    fun_ghc,
    haskell,
    run,
    toolchain,
    with_variables,
    without_notice,
)
from tests.support.debugging import debug, environment, inspect
from tests.support.matrix import every_ghc


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(PROGRAMS / "variables", tmp_path / "project")


def compile_in(folder, series, *arguments):
    return run([*fun_ghc(series), *arguments], folder, env=environment())


def gross_in(folder, binary="main"):
    steps = [f"break {Built(folder).at('told')}", "run >/dev/null", "output gross"]
    return debug(folder / binary, *steps)[-1]


@every_ghc
def test_optimised_code_is_that_of_ghc(series):
    builds = with_variables("variables", series, "-O1"), haskell("variables", series, "-g -O1")
    ours, theirs = (Elf(str(each.binary)).data(".text") for each in builds)
    assert len(ours) > 100_000
    assert ours == theirs


@pytest.mark.gdb
@pytest.mark.parametrize(
    ("series", "flags"),
    [
        ("9.0", "--make -j2 -dynamic-too"),
        ("9.10", "--make -j2 -dynamic-too -outputdir objects"),
        (
            "9.6",
            "-split-sections -Wall -Werror -Wno-name-shadowing",
        ),
    ],
)
def test_ways_of_building_leave_nothing_behind(folder, series, flags):
    compile_in(folder, series, *flags.split(), "Main.hs", "-o", "main")
    left = {each.suffix for each in folder.rglob("*") if each.is_file()}
    assert left <= {"", ".hs", ".o", ".hi", ".dyn_o", ".dyn_hi"}
    assert gross_in(folder) == "12.5"


@pytest.mark.gdb
def test_one_module_at_a_time_and_a_separate_debug_file(folder):
    for name in ("Types.hs", "Main.hs"):
        compile_in(folder, "9.6", "-c", name)
    compile_in(folder, "9.6", "Main.o", "Types.o", "-package", "transformers", "-o", "main")
    run(["objcopy", "--only-keep-debug", "main", "main.debug"], folder)
    run(["objcopy", "--strip-debug", "--add-gnu-debuglink=main.debug", "main"], folder)
    assert not Elf(str(folder / "main")).has(debug_fun.SECTION)
    assert gross_in(folder) == "12.5"


@every_ghc
def test_only_what_has_changed_is_compiled_again(folder, series):
    def compiled():
        return re.findall(r"Compiling (\w+)", compile_in(folder, series, "Main.hs", "-o", "main"))

    assert compiled() == ["Types", "Main"]
    assert compiled() == []
    with open(folder / "Main.hs", "a") as file:
        file.write("\nunused :: Int\nunused = 1\n")
    assert compiled() == ["Main"]
    assert recorded_modules(folder / "main") == {"Types", "Main"}


def test_literate_and_preprocessed_sources():
    assert recorded_modules(with_variables("builds_sources").binary) == {"Main", "Report"}


def test_template_haskell_and_quotations():
    built = with_variables("quoting", "9.0")
    assert recorded_modules(built.binary) == {"Main", "Quote"}
    assert run([built.binary]) == "\ntwice :: Int\ntwice = 2\n42\n"


@pytest.mark.gdb
def test_a_file_as_windows_saves_it(folder):
    for path in folder.glob("*.hs"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    compile_in(folder, "9.6", "Main.hs", "-o", "main")
    assert gross_in(folder) == "12.5"
    assert "Main.spelled (total'=7" in debug(folder / "main", "break spelled", "run >/dev/null")[1]


def test_errors_are_those_of_ghc(folder):
    (folder / "Main.hs").write_text("main :: IO Missing\nmain = pure ()\n")
    ours, theirs = (
        subprocess.run([*command, "Main.hs"], cwd=folder, capture_output=True, text=True)
        for command in (fun_ghc("9.6"), [toolchain("ghc-9.6")])
    )
    assert "Main.hs:1:12" in ours.stderr
    assert (ours.returncode, without_notice(ours.stderr)) == (theirs.returncode, theirs.stderr)


def test_another_version_warns_once_and_compiles(folder):
    command = [*fun_ghc("8.10"), "-v0", "Main.hs", "-o", "main"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment())
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("fun-ghc: compiling without variables: GHC 8.10")
    assert "show gross = 30.0" in run([folder / "main"])


def test_queries_are_passed_on():
    for query in ("--info", "--numeric-version", "--print-libdir"):
        assert run([*fun_ghc("9.6"), query]) == run([toolchain("ghc-9.6"), query])


def test_cabal_with_optimised_and_probed_packages(tmp_path):
    """The executable is optimised, and runs the library's probes in a splice."""
    project = shutil.copytree(PROGRAMS / "builds_cabal", tmp_path / "project")
    settings = "with-compiler: fun-ghc\nwith-hc-pkg: ghc-pkg\noptimization: 0\n"
    write(project, "cabal.project.local", f"{settings}package shopfront\n  optimization: 2\n")
    main = project / "shopfront/app/Main.hs"
    splice = 'putStrLn $(runIO (report 1) >> [|"opening"|])'
    text = main.read_text().replace('putStrLn "opening"', splice)
    text = text.replace("import Stock", "import Language.Haskell.TH (runIO)\nimport Stock")
    main.write_text("{-# LANGUAGE TemplateHaskell #-}\n" + text)
    package = project / "shopfront/shopfront.cabal"
    package.write_text(package.read_text().replace("base,", "base, template-haskell,"))
    write(tmp_path, "config", f"store-dir: {tmp_path}/store\n")
    path = os.pathsep.join(map(str, [toolchain("ghc-9.0").parent, commands(), os.environ["PATH"]]))
    variables = environment(PATH=path, XDG_CACHE_HOME=PLUGIN_CACHE)
    command = ["cabal", f"--config-file={tmp_path}/config", "build", "all"]
    assert "counting\n1\ncounted\n" in run(command, project, env=variables)
    (binary,) = (path for path in project.glob("dist-newstyle/**/shopfront") if path.is_file())
    assert run([binary]) == "opening\ncounting\n3\ncounted\nclosing\n"
    assert recorded_modules(binary) >= {"Main", "Stock.Count"}
    assert has_runtime(binary) and not any(map(has_probes, project.rglob("Main.o")))
    assert not list(project.rglob("*.dump-*"))


@pytest.mark.gdb
def test_a_newer_format_is_refused_in_one_line(tmp_path):
    built = with_variables("variables", "9.6", "-O1")
    data = bytearray(built.binary.read_bytes())
    data[Elf(str(built.binary)).sections[debug_fun.SECTION].offset + 4] = debug_fun.VERSION + 1
    (tmp_path / "main").write_bytes(data)
    assert inspect("doctor", tmp_path / "main").stdout.count("needs a newer fun-gdb") == 1
    assert "Main.hs, line" in debug(tmp_path / "main", "break invoice")[0]
