"""`hs threads`, `hs thread` and `hs why`."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.host.console import Console
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.thread_filter import ThreadFilter, states_named
from gdb_ext.model.thread_progress import Marks, marks_of, progress_between
from gdb_ext.model.threads import Cause, ThreadInfo, ThreadList, rechecked, settled
from gdb_ext.render.threads import cause_lines, heading, list_lines, progress_lines

_SWITCHES = ("-g", "-group", "-origin", "-progress")
_FILTERS = ("-label", "-state", "-function")
_LOOKS: WeakKeyDictionary[Extension, _Looks] = WeakKeyDictionary()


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


@dataclass
class _Looks:
    """What earlier stops have shown of one process."""

    process: tuple[int, int, str]
    marks: Marks | None = None
    open_causes: Sequence[Cause] = ()


def _earlier_looks(extension: Extension, language: str) -> _Looks:
    inferior = gdb.selected_inferior()
    process = inferior.num, inferior.pid, language
    if extension not in _LOOKS or _LOOKS[extension].process != process:
        _LOOKS[extension] = _Looks(process)
    return _LOOKS[extension]


def _parse(argument: str) -> tuple[set[str], ThreadFilter]:
    switches, values = set(), {}
    words = iter(gdb.string_to_argv(argument))
    for word in words:
        if word in _SWITCHES:
            switches.add(word)
        elif word not in _FILTERS:
            options = ", ".join((*_SWITCHES[1:], *_FILTERS))
            raise InspectError(f'The options are {options}; not "{word}".')
        elif value := next(words, ""):
            values[word] = value
        else:
            raise InspectError(f'"{word}" needs a value.')
    states = states_named(values["-state"]) if "-state" in values else frozenset()
    return switches, ThreadFilter(values.get("-label", ""), states, values.get("-function", ""))


def _progress(
    looks: _Looks, threads: ThreadList, chosen: Sequence[ThreadInfo], is_filtered: bool
) -> list[str]:
    earlier, looks.marks = looks.marks, marks_of(threads.all)
    if earlier is None:
        return ["This is the first look. Let the program run, and give -progress again."]
    progress = progress_between(earlier, looks.marks)
    if is_filtered:
        progress = {thread.id: progress[thread.id] for thread in chosen}
    return ["The threads, since the last look:", *progress_lines(progress)]


def _with_earlier_looks(looks: _Looks, threads: ThreadList, causes: list[Cause]) -> list[Cause]:
    """Replace each cause that asks for more looks with what the earlier stops add up to."""
    revised = {cause.threads[:1]: cause for cause in rechecked(looks.open_causes, threads)}
    result = []
    for cause in causes:
        earlier = revised.get(cause.threads[:1]) if _is_open(cause) else None
        if earlier and earlier.recheck:  # Still undecided, so the words of this stop are kept.
            result.append(cause._replace(recheck=earlier.recheck))
        else:
            result.append(earlier or cause)
    looks.open_causes = list(filter(_is_open, result))
    return result


def _is_open(cause: Cause) -> bool:
    return cause.recheck is not None and not cause.is_problem


def run_threads(extension: Extension, language: str, argument: str) -> None:
    switches, only = _parse(argument)
    session = extension.session
    selection = ThreadSelection(session, extension.parked, language)
    with _without_garbage_collection():
        threads = _read(selection)
        selected = selection.selected(threads)
        style, marked = session.console.style(), selected.id if selected else None
        chosen = only.chosen(session.program, threads.all)
        is_grouped = "-group" in switches or "-g" in switches
        lines = [
            *list_lines(session.program, chosen, style, is_grouped, marked, "-origin" in switches)
        ]
        if any(only) and not chosen:
            lines.append("No thread matches.")
        if "-progress" in switches:
            lines += _progress(_earlier_looks(extension, language), threads, chosen, any(only))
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
        causes = _with_earlier_looks(_earlier_looks(extension, language), threads, causes)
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
