"""The plugin is built once, is found wherever GHC runs, and never breaks a build."""

import re
import subprocess
from pathlib import Path

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.recorder.plugin_build import PACKAGES
from gdb_ext.haskell.recorder.plugin_cache import EVALUATOR, PLUGIN, SOURCES
from tests.compiler.compiling import (
    PROGRAM,
    attempt,
    fun_ghc_with,
    has_probes,
    has_runtime,
    output_of,
    recorded_modules,
    variables_in,
    write,
)
from tests.support.building import fun_ghc, run, toolchain
from tests.support.debugging import environment
from tests.support.matrix import every_ghc

both_ways_of_loading = pytest.mark.parametrize("series", ["9.0", "9.10"])


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "Main.hs", PROGRAM)
    return tmp_path


def ghc(series):
    return toolchain(f"ghc-{series}")


def script(folder, program, before):
    """A program that runs some lines of shell, and then another program."""
    return write(folder, "tools/wrapper", f'#!/bin/sh\n{before}\nexec {program} "$@"\n')


def compiled(folder, command):
    return re.findall(r"Compiling (\w+)", run(command, folder, env=environment()))


@every_ghc
def test_the_plugin_and_the_runtime_have_no_warnings(tmp_path, series):
    flags = ["-Wall", "-Werror", "-outputdir", tmp_path, *(f"-package={name}" for name in PACKAGES)]
    flags += (f"-i{folder}" for folder in EVALUATOR.folders)
    run([ghc(series), *flags, "-XHaskell2010", "-fno-code", PLUGIN.module, EVALUATOR.module])
    sources = [*Path(SOURCES).glob("runtime/*.c"), *Path(SOURCES).glob("runtime/*.cmm")]
    assert sources
    for source in sources:
        strict = ["-optc-O2", "-optc-Wall", "-optc-Wextra", "-optc-Werror", "-Wall", "-Werror"]
        run([ghc(series), *strict, f"-I{source.parent}", "-c", source, "-o", tmp_path / "out.o"])


def test_parallel_builds_make_it_once_whatever_their_environment(folder):
    settings = {"GHC_PACKAGE_PATH": f"{ghc('9.0').parent}/usr/lib/ghc/package.conf.d"}
    command = fun_ghc_with("9.0", XDG_CACHE_HOME=folder / "cache é", **settings)
    options = {"cwd": folder, "env": environment(), "stderr": subprocess.PIPE, "text": True}
    builds = [
        subprocess.Popen(
            [*command, "-v0", "Main.hs", "-outputdir", name, "-o", f"main-{name}"], **options
        )
        for name in "ab"
    ]
    printed = "".join(build.communicate()[1] for build in builds)
    assert re.fullmatch(r"fun-ghc: building its plugin for GHC 9\.0.*\n", printed), printed
    assert all(has_runtime(folder / f"main-{name}") for name in "ab")


def test_if_it_cannot_be_built_the_program_still_is(folder):
    refusing = script(
        folder, ghc("9.6"), 'case "$*" in *-this-unit-id*) echo >>../tried; exit 1;; esac'
    )
    command = fun_ghc_with("9.6", GHC=refusing, XDG_CACHE_HOME=folder / "cache")
    for _ in range(2):
        status, (warning,) = attempt(folder, [*command, "Main.hs"])
        assert status == 0 and "its plugin could not be built" in warning
    assert PLUGIN.module in Path(warning.rpartition("see ")[2]).read_text()
    assert (folder / "cache/fun-gdb/compilers/tried").read_text() == "\n"
    assert output_of(folder / "Main") == "42\n" and Elf(str(folder / "Main.o")).has(".debug_info")


def test_if_it_cannot_be_loaded_the_program_is_still_built(folder):
    """GHC 9.0 loads the command line's libraries before any plugin, and cannot load an archive."""
    run(["gcc", "-c", write(folder, "extra.c", "int extra;")], folder)
    run(["ar", "rc", "libextra.a", "extra.o"], folder)
    status, (warning,) = attempt(folder, [*fun_ghc("9.0"), "Main.hs", "-L.", "-lextra"])
    assert status == 0 and "could not load the plugin" in warning
    assert output_of(folder / "Main") == "42\n"


def test_c_that_is_not_position_independent_does_not_keep_it_out(folder):
    write(folder, "extra.c", "int extra; int *address(void) { return &extra; }")
    run([*fun_ghc("9.0"), "Main.hs", "extra.c"], folder, env=environment())
    assert has_runtime(folder / "Main")


@both_ways_of_loading
@pytest.mark.parametrize("is_named", [False, True], ids=["found", "named"])
def test_a_package_environment(folder, series, is_named):
    version = run([ghc(series), "--numeric-version"]).strip()
    base = run([ghc(series).parent / "ghc-pkg", "--simple-output", "field", "base", "id"]).strip()
    name = "chosen" if is_named else f".ghc.environment.x86_64-linux-{version}"
    write(folder, name, f"clear-package-db\nglobal-package-db\npackage-id {base}\n")
    command = fun_ghc_with(series, **({"GHC_ENVIRONMENT": name} if is_named else {}))
    assert attempt(folder, [*command, "-c", "Main.hs"]) == (0, [])
    assert has_probes(folder / "Main.o")
    write(folder, "Hidden.hs", "module Hidden where\nimport Data.Map ()\n")
    assert attempt(folder, [*command, "-c", "Hidden.hs"]) == (1, [])


@every_ghc
def test_each_compiler_recompiles_what_the_other_made(folder, series):
    """With -O and -g3 their flags are the same, so only the plugin tells them apart."""
    ours, theirs = (
        [*compiler, "-O", "-g3", "-no-link", "Main.hs"]
        for compiler in (fun_ghc(series), [ghc(series)])
    )
    turns = [compiled(folder, command) for command in (theirs, ours, ours, theirs, ours)]
    assert turns == [["Main"], ["Main"], [], ["Main"], ["Main"]]
    assert "fun-gdb-plugin" not in run([ghc(series), "--show-iface", "Main.hi"], folder)


@both_ways_of_loading
def test_safe_haskell_and_boot_files(tmp_path, series):
    write(tmp_path, "Odd.hs-boot", "module Odd where\nisOdd :: Int -> Bool\n")
    write(tmp_path, "Odd.hs", "module Odd where\nimport Even\nisOdd n = n > 0 && isEven (n - 1)\n")
    even = "module Even where\nimport {-# SOURCE #-} Odd\nisEven n = n == 0 || isOdd (n - 1)\n"
    write(tmp_path, "Even.hs", even)
    write(tmp_path, "Main.hs", "{-# LANGUAGE Safe #-}\nimport Even\nmain = print (isEven 10)\n")
    command = [*fun_ghc(series), "-XHaskell2010", "Main.hs"]
    assert len(compiled(tmp_path, command)) == 4
    assert compiled(tmp_path, command) == []
    assert recorded_modules(tmp_path / "Main") == {"Even", "Odd", "Main"}
    assert output_of(tmp_path / "Main") == "True\n"


@both_ways_of_loading
def test_a_module_that_fails_with_probes_is_traced(folder, series):
    refusing = (
        'for word; do case $word in *.s) ! grep -q stg_fun_enter0 "$word" || exit 1;; esac; done'
    )
    command = [*fun_ghc(series), "Main.hs", "-pgma", script(folder, "gcc", refusing)]
    status, (warning,) = attempt(folder, command)
    assert status == 0 and warning.endswith("since GHC failed with them: Main.hs")
    assert output_of(folder / "Main") == "42\n"
    assert "amount" in variables_in(folder / "Main")


@both_ways_of_loading
def test_a_type_error_takes_one_run(folder, series):
    counting = script(folder, ghc(series), 'case "$*" in *Broken.hs*) echo >>runs;; esac')
    write(folder, "Fine.hs", "module Fine where\nfine :: Int -> Int\nfine n = n\n")
    write(folder, "Broken.hs", "module Broken where\nimport Fine\nwrong = fine 'x'\n")
    assert attempt(folder, [*fun_ghc_with(series, GHC=counting), "Broken.hs"]) == (1, [])
    assert (folder / "runs").read_text() == "\n"


def test_a_linker_that_refuses_the_runtime(folder):
    refusing = script(folder, "gcc", 'case "$*" in *--wrap*) echo no wrapping; exit 1;; esac')
    command = [*fun_ghc("9.6"), "Main.hs", "-pgml", refusing, "-pgml-supports-no-pie"]
    status, (warning,) = attempt(folder, command)
    assert status == 0 and warning.endswith(": no wrapping")
    assert output_of(folder / "Main") == "42\n" and not has_runtime(folder / "Main")


@pytest.mark.parametrize(
    ("series", "flag", "is_traced"),
    [("9.0", "-dynamic", True), ("9.10", "-dynamic", True), ("9.0", "-prof", False)],
)
def test_a_way_without_probes_says_so(folder, series, flag, is_traced):
    status, (warning,) = attempt(folder, [*fun_ghc(series), flag, "-c", "Main.hs"])
    assert status == 0 and flag in warning
    assert not has_probes(folder / "Main.o") and Elf(str(folder / "Main.o")).has(".debug_info")
    if is_traced:
        assert "amount" in variables_in(folder / "Main.o")


def test_a_temporary_folder_whose_path_is_too_long_for_a_socket(folder):
    temporary = folder / ("long; " * 20)
    temporary.mkdir()
    assert attempt(folder, [*fun_ghc_with("9.6", TMPDIR=temporary), "Main.hs"]) == (0, [])
    assert has_runtime(folder / "Main") and not list(temporary.iterdir())
