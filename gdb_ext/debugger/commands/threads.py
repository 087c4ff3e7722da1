"""`hs threads`, `hs thread` and `hs why`."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.host.console import Console
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.threads import ThreadInfo, ThreadList, settled
from gdb_ext.render.threads import cause_lines, heading, list_lines


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Turn Python's collector off. Listing threads makes no garbage, so it would waste time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _read(selection: ThreadSelection) -> ThreadList:
    """Read the threads, unless some that run on in non-stop mode may be changing them."""
    running = [thread for thread in gdb.selected_inferior().threads() if thread.is_running()]
    if gdb.selected_thread() not in running:
        threads = selection.read()
        if not running or threads.is_held_still:
            return threads
    raise InspectError("Every thread must be stopped; use `interrupt -a`.")


def run_threads(extension: Extension, language: str, argument: str) -> None:
    if argument not in ("", "-group", "-g"):
        raise InspectError(f'The only option is "-group", not "{argument}".')
    session = extension.session
    selection = ThreadSelection(session, extension.parked, language)
    with _without_garbage_collection():
        threads = _read(selection)
        selected = selection.selected(threads)
        style, marked = session.console.style(), selected.id if selected else None
        lines = list_lines(session.program, threads.all, style, bool(argument), marked)
        # One call to gdb for each of a hundred thousand lines would take too long.
        if text := "\n".join(lines):
            session.console.write([text])
    _raise_problems(threads)


def run_why(extension: Extension, language: str, argument: str) -> None:
    if argument:
        raise InspectError("This command takes no arguments.")
    selection = ThreadSelection(extension.session, extension.parked, language)
    with _without_garbage_collection():
        threads = _read(selection)
        causes = settled(selection.access.explain(threads), selection.lasts)
        extension.session.console.write(cause_lines(causes, is_complete=not threads.problems))
    _raise_problems(threads)


def run_thread(extension: Extension, language: str, argument: str) -> None:
    first, rest = _first_word(argument)
    if first == "none":
        extension.parked.show(None)
        return
    console = extension.session.console
    selection = ThreadSelection(extension.session, extension.parked, language)
    threads = _read(selection)
    if not first:
        selected = selection.selected(threads)
        console.write(
            [_title(language, selected) if selected else f"No {language} thread is selected."]
        )
    elif first == "apply":
        _apply_to_all(console, selection, language, threads, rest)
    elif rest:
        with selection.kept():
            selection.select(_find(language, threads, first))
            gdb.execute(rest)
    else:
        thread = _find(language, threads, first)
        selection.select(thread)
        console.write([f"[Switching to {_title(language, thread)}]"])
        gdb.execute("frame")


def _apply_to_all(
    console: Console, selection: ThreadSelection, language: str, threads: ThreadList, argument: str
) -> None:
    which, command = _first_word(argument)
    if which != "all" or not command:
        raise InspectError(f"Usage: {declaration_named(language).prefix} thread apply all COMMAND")
    with selection.kept():
        for thread in threads.all:
            console.write(["", _title(language, thread)])
            selection.select(thread)
            try:
                gdb.execute(command)
            except gdb.error as error:
                console.write([str(error)])
    _raise_problems(threads)


def _first_word(text: str) -> tuple[str, str]:
    """Return the first word and the rest, either of which may be empty."""
    first, *rest = text.split(None, 1) or [""]
    return first, "".join(rest)


def _title(language: str, thread: ThreadInfo) -> str:
    return f"{language} thread {heading([thread])}"


def _find(language: str, threads: ThreadList, number: str) -> ThreadInfo:
    for thread in threads.all:
        if number == str(thread.id):
            return thread
    prefix = declaration_named(language).prefix
    raise InspectError(f'No {language} thread "{number}"; `{prefix} threads` lists them.')


def _raise_problems(threads: ThreadList) -> None:
    if threads.problems:
        raise InspectError(f"The list is incomplete: {threads.problems[0]}.")
