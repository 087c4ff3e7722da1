"""Whatever is stale, missing, damaged or interrupted, `hs eval` is right or says why not."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from tests.expressions.test_evaluating import outputs_of
from tests.fuzz.test_debug_build_fuzz import HEADER, change_one_value
from tests.support.building import (
    PLUGIN_CACHE,
    PROGRAMS,
    ROOT,
    fun_ghc,
    run,
    toolchain,
    with_variables,
    without_notice,
)
from tests.support.debugging import LOAD, PATIENCE, debug, environment, gdb_program
from tests.support.fuzzing import SCALE, fuzz

pytestmark = pytest.mark.gdb

START = ("break report", "run >/dev/null")
COUNTS, RIGHT = "hs eval map count items", "[1,2,3,4,5]"
SWAP = "sed -i 's/count :: Int, price/price :: Int, count/' Item.hs"
NOT_THE_ONE = "{} is not the one that this program was built with."
LIBRARY = """name: shop
version: 1
id: shop
key: shop
exposed: True
exposed-modules: Item Spare
import-dirs: ${pkgroot}
library-dirs: ${pkgroot}
hs-libraries: HSshop
"""
SPARE = "module Spare where\nimport Item\nspare :: Item -> Int\nspare = price\n"


def compiler():
    return shlex.join([*fun_ghc("9.6"), "-v0"])


def shell(folder, script):
    run(["sh", "-ec", script], folder)


def in_gdb(folder, script):
    return f"shell cd {folder} && {script}"


def evaluated(binary, *commands):
    return outputs_of(binary, *START, *commands)[len(START) :]


def shared():
    return with_variables("eval_builds")


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(PROGRAMS / "eval_builds", tmp_path / "project")
    shell(folder, f"{compiler()} Main.hs -o main")
    return folder


def test_a_stale_interface_is_refused_and_a_rerun_takes_the_new_one(project):
    recompile = in_gdb(project, f"{SWAP} && {compiler()} -c Item.hs")
    relink = in_gdb(project, f"{compiler()} Main.hs -o main")
    commands = [COUNTS, recompile, COUNTS, relink, START[1], COUNTS]
    before, _, stale, _, _, after = evaluated(project / "main", *commands)
    assert (before, after) == (RIGHT, "[4,8,12,16,20]")
    assert stale == NOT_THE_ONE.format(project / "Item.hi")


def test_a_moved_project_and_a_missing_interface(project):
    moved = project.rename(project.with_name("moved"))
    alone = Path(shutil.copy2(moved / "main", project.with_name("main")))
    (missing,) = evaluated(alone, COUNTS)
    (found,) = evaluated(["-iex", f"set substitute-path {project} {moved}", alone], COUNTS)
    assert missing.splitlines()[-1] == (
        f"Expressions need the build's interface files; {project}/Main.hi: "
        "No such file or directory."
    )
    assert found == RIGHT
    shutil.copytree(moved, project)
    (project / "Item.hi").write_bytes(b"of a later build")
    assert evaluated(moved / "main", COUNTS) == [RIGHT]


def test_the_files_of_a_library_and_of_modules_without_a_record(tmp_path):
    library = tmp_path / "library"
    shutil.copytree(PROGRAMS / "eval_builds", library)
    shutil.move(library / "Main.hs", tmp_path)
    (library / "Spare.hs").write_text(SPARE)
    (library / "shop.conf").write_text(LIBRARY)
    compile_library = f"{compiler()} -this-unit-id shop -c Item.hs Spare.hs"
    tool = toolchain("ghc-9.6").with_name("ghc-pkg")
    shell(library, f"{compile_library}; ar rcs libHSshop.a *.o; mkdir db; mv shop.conf db")
    shell(library, f"{tool} recache --package-db db")
    shell(tmp_path, f"{compiler()} -package-db library/db Main.hs -o main")
    spare, archive = "hs eval map Spare.spare items", library / "libHSshop.a"
    steps = [
        ("cp -p Spare.hi old && touch Spare.hi", spare, f"{library}/Spare.hi is newer than"),
        ("mv old Spare.hi && cp -p *.a old && touch *.a", spare, f"{archive} is newer than"),
        (f"cp -p old {archive} && truncate -s -999 *.a && touch -r old *.a", spare, "is damaged"),
        (f"mv old {archive}", spare, "[4,8,12,16,20]"),
        (f"{SWAP} && {compile_library}", COUNTS, NOT_THE_ONE.format(library / "Item.hi")),
    ]
    commands = [part for script, command, _ in steps for part in (in_gdb(library, script), command)]
    outputs = evaluated(tmp_path / "main", *commands)[1::2]
    for (*_, expected), output in zip(steps, outputs, strict=True):
        assert expected in output and "\n" not in output
    shutil.rmtree(library / "db")
    assert evaluated(tmp_path / "main", COUNTS) == [
        "The package shop is not where the build had it."
    ]


def test_an_object_that_is_newer_or_damaged(tmp_path):
    folder = shutil.copytree(PROGRAMS / "eval_builds", tmp_path / "project")
    (folder / "Spare.hs").write_text(SPARE)
    shell(folder, f"{compiler()} -c Item.hs Spare.hs Main.hs; {compiler()} Main.o Item.o -o main")
    spare = "hs eval map Spare.spare items"
    scripts = ["cp -p Spare.o old; touch Spare.o", "truncate -s 999 Spare.o; touch -r old Spare.o"]
    commands = [(in_gdb(folder, script), spare) for script in (*scripts, "mv old Spare.o")]
    newer, damaged, right = evaluated(folder / "main", *sum(commands, ()))[1::2]
    assert newer == f"{folder}/Spare.o is newer than this program."
    assert (damaged, right) == (f"{folder}/Spare.o has no symbols", "[4,8,12,16,20]")


def test_the_interface_of_a_module_that_plain_ghc_compiled(tmp_path):
    folder = shutil.copytree(PROGRAMS / "eval_builds", tmp_path / "project")
    plain = f"{toolchain('ghc-9.6')} -c Item.hs"
    shell(folder, f"{plain}; {compiler()} -c Main.hs; {compiler()} Main.o Item.o -o main")
    scripts = ["mv Item.hi old", f"{SWAP}; {plain}", "mv old Item.hi"]
    commands = [part for script in scripts for part in (in_gdb(folder, script), COUNTS)]
    missing, stale, right = evaluated(folder / "main", *commands)[1::2]
    assert missing.endswith(f"files; {folder}/Item.hi: No such file or directory.")
    assert (stale, right) == (f"{folder}/Item.hi is newer than this program.", RIGHT)


def with_changed_scope(path, change):
    """Copy the program, and let `change` alter the scope of its main module."""
    section, records = Elf(str(shared().binary)).data(debug_fun.SECTION), []
    for at, size in debug_fun.record_extents(section):
        *start, count, summary_size, table_size = HEADER.unpack_from(section, at)
        text_at = at + HEADER.size + 8 * count
        summary = json.loads(zlib.decompress(section[text_at : text_at + summary_size]))
        if summary["module"] == "Main":
            scope = json.loads(summary["scope"])
            change(scope)
            summary["scope"] = json.dumps(scope)
        text = zlib.compress(json.dumps(summary).encode())
        records += [HEADER.pack(*start, count, len(text), table_size)]
        records += [section[at + HEADER.size : text_at], text]
        records += [section[text_at + summary_size : at + size]]
    path.with_name("section").write_bytes(b"".join(records))
    update = f"--update-section={debug_fun.SECTION}={path.with_name('section')}"
    run(["objcopy", update, shared().binary, path])
    return path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_compiler_that_is_missing_or_of_another_version(tmp_path):
    recorded = tmp_path / "ghc"
    binary = with_changed_scope(
        tmp_path / "main", lambda scope: scope.update(compiler=str(recorded))
    )
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "ghc").symlink_to(toolchain("ghc-9.10"))
    gdb = shutil.which(gdb_program())
    *_, answer = debug(binary, *START, COUNTS, gdb=gdb, PATH=tools, GHC=toolchain("ghc-9.0"))
    assert re.fullmatch(
        rf"Expressions need GHC 9\.6\.\d+, which is not at {recorded}; set GHC.", answer
    )


def test_an_evaluator_that_does_not_compile(tmp_path):
    """The cache is empty too, so gdb must survive the first questions to a compiler."""
    text = f'case "$*" in *--make*) exit 1;; esac\nexec {toolchain("ghc-9.6")} "$@"'
    variables = {"GHC": script(tmp_path / "ghc", text), "XDG_CACHE_HOME": tmp_path}
    *_, first, again, end = debug(shared(), *START, COUNTS, COUNTS, "continue", **variables)
    assert re.fullmatch(r"the evaluator could not be built; see \S+\.log", again)
    assert first.splitlines()[1:] == [again] and "exited normally" in end


def test_a_scope_with_wrong_values(tmp_path):
    def attempt(generator):
        path = with_changed_scope(
            tmp_path / "main", lambda scope: change_one_value(generator, scope)
        )
        *_, answer = debug(path, *START, COUNTS, XDG_CACHE_HOME=PLUGIN_CACHE)
        assert without_notice(answer) == RIGHT or not answer.startswith("[")
        return answer

    assert len(fuzz(2, attempt)) == 2 * SCALE


ANSWERS_TO_RECORDED_TEXT = {
    "splice": "parse error",
    "annotation": "^1$|interpreter",
    "pragma": "^1$",
    "flag": "Can't parse package flag",
    "compiler": "^1$|set GHC",
}


@pytest.mark.parametrize("kind", ANSWERS_TO_RECORDED_TEXT)
def test_recorded_text_is_never_run(tmp_path, kind):
    sign = tmp_path / "ran"
    program = script(tmp_path / "program", f"touch {sign}")
    action = f'writeFile "{sign}" ""'
    changes = {
        "splice": {
            "extensions": ["TemplateHaskell", "TemplateHaskellQuotes", "QuasiQuotes"],
            "imports": ["import Prelude", "import Language.Haskell.TH"],
            "defaults": [f"$(runIO ({action}) >> pure [])"],
        },
        "annotation": {
            "imports": ["import Prelude", "import System.IO.Unsafe"],
            "defaults": [f"{{-# ANN module (unsafePerformIO ({action})) #-}}"],
        },
        "pragma": {"imports": [f"{{-# OPTIONS_GHC -F -pgmF {program} #-}} import Prelude"]},
        "flag": {"packages": [f"-package base -F -pgmF {program}"]},
        "compiler": {"compiler": str(program)},
    }[kind]
    binary = with_changed_scope(tmp_path / "main", lambda scope: scope.update(changes))
    (answer,) = evaluated(binary, "hs eval 1")
    assert re.search(ANSWERS_TO_RECORDED_TEXT[kind], answer), answer
    assert not sign.exists()


def interrupted(function, calls, command):
    return f"python interrupt_in({function!r}, {calls})", command


def test_ctrl_c_at_each_stage(tmp_path):
    formatted = 'hs eval Text.Printf.printf "%d" (length items) :: String'
    stages = [("communicate", 1), ("_exchange", 2), ("_exchange", 8), ("_relocate", 500)]
    commands = [f"source {ROOT}/tests/drivers/interrupting.py"]
    commands += [part for stage in stages[:3] for part in interrupted(*stage, formatted)]
    commands += [COUNTS, *interrupted(*stages[3], formatted), formatted]
    commands += [*interrupted("failure_of", 1, "hs eval length [1 ..]"), COUNTS, "continue"]
    (tmp_path / "tmp").mkdir()
    outputs = debug(shared(), *START, *commands, XDG_CACHE_HOME=tmp_path, TMPDIR=tmp_path / "tmp")
    *shown, end = (text.splitlines()[-1] for text in outputs[len(START) :] if text)
    assert shown == ["Quit", "Quit", "Quit", RIGHT, "Quit", '"5"', "Quit", RIGHT]
    assert "exited normally" in end
    assert not list((tmp_path / "tmp").glob("fun-gdb-*"))


class Conversation:
    """A gdb that takes commands as they come, in a process group of its own."""

    def __init__(self, process):
        self.process = process

    def until(self, sign, command=""):
        self.process.stdin.write(f"{command}\n".encode() if command else b"")
        output = b""
        while sign.encode() not in output:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], output
            output += (part := self.process.stdout.read(1 << 16))
            assert part, output
        return output.decode()

    def child(self, word):
        """The id of gdb's child whose command line has a word."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
        (found,) = (pid for pid in children if word in command_line(pid))
        return found


def command_line(pid):
    """A sandbox may end at any moment."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


def pipes_of(pid):
    files = map(os.readlink, Path(f"/proc/{pid}/fd").iterdir())
    return {name for name in files if name.startswith("pipe:")}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["ended", "killed"])
def test_the_helper_keeps_out_of_the_way_and_ends_with_gdb(tmp_path, ending):
    command = [gdb_program(), "-nx", "-q", "-iex", "set confirm off", "-iex", LOAD, shared().binary]
    variables = environment(XDG_CACHE_HOME=PLUGIN_CACHE, TMPDIR=tmp_path)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, bufsize=0, env=variables, **streams) as process:
        try:
            gdb = Conversation(process)
            gdb.until(RIGHT, f"break report\nrun\n{COUNTS}")
            os.kill(gdb.child("--frontend"), signal.SIGKILL)
            gdb.until("GHC has stopped: it was killed", "hs eval 1")
            gdb.until(RIGHT, COUNTS)
            helper = gdb.child("--frontend")
            gdb.until("364\n6\n", "delete\nrun wait")
            program = gdb.child("wait")
            assert pipes_of(helper) and not pipes_of(helper) & pipes_of(program)
            os.kill(program, signal.SIGINT)
            gdb.until("received signal SIGINT")
            gdb.until("[1,2,3,4,5,6]", f"break report\nrun wait\n{COUNTS}")
            assert gdb.child("--frontend") == helper
            handle = os.pidfd_open(helper)
            process.send_signal(ending)
            process.wait(PATIENCE)
        finally:
            process.kill()
    assert select.select([handle], [], [], PATIENCE)[0]
    os.close(handle)
    assert ending == signal.SIGKILL or not list(tmp_path.iterdir())
