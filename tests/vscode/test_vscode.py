"""What a user of the extension does and sees, with no other extension installed."""

import contextlib
import re
import select
import shutil
from pathlib import Path

import pytest

from tests.support.building import PROGRAMS, Built, toolchain, with_variables
from tests.support.debugging import running, session
from tests.support.sml import sml

pytestmark = [pytest.mark.editor, pytest.mark.gdb]


def copy_of(source, folder):
    return Built(Path(shutil.copytree(source, folder)))


@pytest.fixture
def lone(tmp_path):
    return copy_of(PROGRAMS / "vscode_file", tmp_path / "greeting")


def text_of(built, mark):
    return (built.folder / "Main.hs").read_text().split("\n")[built.line(mark) - 1]


def run_to(vscode, lone, mark):
    vscode.open(lone.folder, "Main.hs")
    vscode.set_breakpoint(lone.line(mark))
    vscode.press("F5")
    vscode.expect(vscode.terminal).to_contain_text("Your name?")
    vscode.type_in_terminal("ann")
    vscode.expect_stop("Main.main", lone.line(mark))


def test_f5_builds_a_file_with_a_terminal_threads_and_steps(vscode, lone):
    run_to(vscode, lone, "earlier")
    vscode.expect(vscode.variables).to_contain_text(re.compile('name = ?"ann"'))
    vscode.expect(vscode.terminal).not_to_contain_text("controlling terminal")
    vscode.press("F10")
    vscode.expect_stop("Main.main", lone.line("use"))
    vscode.button("Step Back")
    vscode.expect_stop(re.compile(r"\[\d+ back\] Main.main"), lone.line("earlier"))
    vscode.press("F10")
    vscode.expect_stop("Main.main", lone.line("use"))
    helper = vscode.stack.locator(".monaco-list-row", has_text='"helper"')
    helper.locator(".monaco-tl-twistie").click()
    vscode.stack.get_by_text("Main.wait").click()
    vscode.expect_stop("Main.wait", lone.line("wait"))
    vscode.command("Debug Console: Focus on Debug Console View")
    vscode.expect(vscode.console).to_contain_text("Compiling Main")
    vscode.expect(vscode.console).not_to_contain_text("No source file")


def test_inline_values_and_hovers(vscode, lone):
    run_to(vscode, lone, "use")
    # `size` is in a string there, and `name` in a comment.
    vscode.expect(vscode.inline_values).to_have_text([re.compile(r"^\s*size'\s=\s4\s*$")])
    line, text = lone.line("use"), text_of(lone, "use")
    for name, shown in (("size'", "4"), ("Main.limit", "42"), ("List.sort", "[a] -> [a]")):
        vscode.expect(vscode.hover(line, text.index(name) + 2)).to_contain_text(shown)
        vscode.press("Escape")
    vscode.press("F10")
    vscode.expect_stop("Main.main", lone.line("shadow"))
    # The lambda's `size` is not the one in scope.
    vscode.expect(vscode.inline_values).to_have_text([re.compile(r"^\s*size'\s=\s4\s*$")])


def test_an_exception_filter_and_a_restart_after_an_edit(vscode, lone):
    run_to(vscode, lone, "earlier")
    filters = vscode.page.locator(".debug-breakpoints .monaco-list-row")
    filters.filter(has_text="when uncaught").locator("input, .monaco-checkbox").first.click()
    main = lone.folder / "Main.hs"
    main.write_text(main.read_text().replace("Your name?", "Who else?"))
    vscode.button("Restart")
    vscode.expect(vscode.terminal).to_contain_text("Who else?")
    vscode.type_in_terminal("bob")
    vscode.expect_stop("Main.main", lone.line("earlier"))
    vscode.button("Continue")
    vscode.expect(vscode.page.locator(".exception-widget")).to_contain_text("ErrorCall")
    vscode.expect_stop("Main.main", lone.line("throw"))


def test_f5_in_literate_haskell(vscode, lone):
    vscode.open(lone.folder, "Notes.lhs")
    vscode.set_breakpoint(lone.line("literate"))
    vscode.press("F5")
    vscode.expect_stop("Main.main", lone.line("literate"))


@pytest.mark.parametrize("place", ["billing", "workspace/billing"])
def test_f5_in_a_library_asks_for_the_target(vscode, tmp_path, place):
    project = copy_of(PROGRAMS / "vscode_project", tmp_path / place)
    source = project.folder / "src/Billing.hs"
    last = len(source.read_text().splitlines())
    vscode.open(tmp_path / place.split("/")[0], source)
    vscode.set_breakpoint(last)
    vscode.press("F5")
    vscode.expect(vscode.picker).to_contain_text("billing:exe:quote")
    vscode.pick("billing:exe:invoices")
    vscode.expect_stop("Billing.invoice", last)
    vscode.expect(vscode.terminal).to_contain_text("ann owes 27.0")
    vscode.expect(vscode.inline_values).to_have_text([re.compile(r"gross\s=\s30.0.*net\s=\s27.0")])


def test_a_compile_error_is_shown(vscode, lone):
    main = lone.folder / "Main.hs"
    main.write_text(main.read_text().replace("limit = 42", "limit = missing"))
    vscode.open(lone.folder, "Main.hs")
    vscode.press("F5")
    vscode.expect(vscode.dialog).to_contain_text("fun-debug:")
    vscode.expect(vscode.console).to_contain_text("not in scope: missing")


@pytest.mark.parametrize("button", ["Stop", "Cancel"])
def test_a_build_can_be_ended(vscode, lone, button):
    script = lone.folder / "slow"
    script.write_text("#!/bin/sh\necho preprocessing >&2\nexec sleep 600\n")
    script.chmod(0o755)
    (lone.folder / "Main.hs").write_text(
        f"{{-# OPTIONS_GHC -F -pgmF {script} #-}}\nmain = pure ()\n"
    )
    vscode.open(lone.folder, "Main.hs")
    vscode.press("F5")
    vscode.expect(vscode.console).to_contain_text("preprocessing")
    progress = vscode.page.locator(".notification-toast", has_text="Building for debugging")
    vscode.expect(progress).to_have_count(1)
    vscode.button(button)
    vscode.expect(vscode.toolbar).to_have_count(0)
    vscode.expect(progress).to_have_count(0)
    vscode.expect(vscode.dialog).to_have_count(0)


def test_a_standard_ml_program(vscode, tmp_path):
    built = sml("queens")
    configuration = {"request": "launch", "program": str(built.binary)}
    (tmp_path / "queens").mkdir()
    vscode.open(tmp_path / "queens", built.folder / "board.sml", configuration)
    vscode.set_breakpoint(built.line("reporting"))
    vscode.press("F5")
    vscode.expect_stop(re.compile("announce"), built.line("reporting"))


def test_attaching_to_a_picked_process_leaves_it_running(vscode, tmp_path):
    built = with_variables("launched")
    configuration = {"request": "attach", "pid": "${command:pickProcess}"}
    # A process that gdb still holds could not be waited for, so the window closes first.
    with running(built, "echo") as process, contextlib.closing(vscode):
        vscode.open(tmp_path, built.folder / "Main.hs", configuration)
        vscode.set_breakpoint(built.line("answer"))
        vscode.press("F5")
        vscode.picker.locator("input").fill(f"{process.pid}, Haskell")
        vscode.pick(f"{process.pid}, Haskell")
        vscode.expect_stop("Main.main", built.line("answer") - 1)
        print("ann", file=process.stdin, flush=True)
        vscode.button("Continue")
        vscode.expect_stop("Main.main", built.line("answer"))
        vscode.stop()
        assert select.select([process.stdout], [], [], 30)[0]
        assert process.stdout.readline() == "hello, ann\n"
        print("bob", file=process.stdin, flush=True)
        assert process.stdout.readline() == "hello, bob\n"


def test_a_core_from_its_snippet(vscode, tmp_path):
    built = with_variables("launched")
    session(built, f"break {built.at('first')}", "run", f"gcore {tmp_path / 'core'}")
    shutil.copy(built.binary, tmp_path)
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode/launch.json").write_text('{"configurations": [\n\n]}\n')
    vscode.open(tmp_path, ".vscode/launch.json")
    vscode.button("Add Configuration")
    vscode.complete("fun-gdb: Open a core file")
    vscode.expect(vscode.editor).to_contain_text("coreFile")
    vscode.press("Control+s")
    vscode.expect(vscode.page.locator(".start-debug-action-item")).to_contain_text("Open a core")
    vscode.press("F5")
    vscode.expect_stop("Main.main", built.line("first"))
    vscode.expect(vscode.variables).to_contain_text(re.compile("mood = ?Nothing"))


def test_an_old_gdb_is_explained(vscode, lone):
    vscode.open(lone.folder, "Main.hs", settings={"fun-gdb.gdbPath": str(toolchain("gdb-12"))})
    vscode.press("F5")
    vscode.expect(vscode.dialog).to_contain_text(re.compile(r"\(GDB\) 12.*gdb 14 or later"))


def test_a_missing_fun_gdb_is_explained(vscode, lone):
    vscode.open(lone.folder, "Main.hs", settings={"fun-gdb.path": "/missing/fun-gdb"})
    vscode.press("F5")
    vscode.expect(vscode.dialog).to_contain_text("fun-gdb is not installed")


def test_a_test_suite_stops_at_its_failure(vscode, tmp_path):
    project = copy_of(PROGRAMS / "vscode_tests", tmp_path / "checks")
    with open(project.folder / "checks.cabal", "a") as description:
        print(
            f"  ghc-options: -package-db={toolchain('testing-9.6')} -package=HUnit",
            file=description,
        )
    vscode.open(project.folder, "Checks.hs", {"request": "launch", "target": "checks"})
    vscode.press("F5")
    vscode.expect(vscode.page.locator(".exception-widget")).to_contain_text("but got: 6")
    vscode.expect_stop(re.compile("Main"), project.line("failing"))
