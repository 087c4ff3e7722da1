"""How the sentences of an explanation name threads and places."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.haskell.index_schema import haskell_files, is_unplaced_call
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.threads import Cause
from gdb_ext.text import listed, printable

MAX_NAMED = 4
_FRAMES_READ = 200


class Where(NamedTuple):
    """A thread's innermost frame of the user's, and its nearest caller in another function."""

    frame: str = ""
    caller: str = ""
    is_stripped: bool = False

    @property
    def phrase(self) -> str:
        if self.frame and self.caller:
            return f"in {self.frame}, called from {self.caller}"
        if self.frame:
            return f"in {self.frame}"
        if self.is_stripped:
            return "in code without names"
        return "with no frame of the program's own"

    def __str__(self) -> str:
        """Return the phrase as it follows a verb."""
        return f" {self.phrase}" if self.frame or self.is_stripped else f", {self.phrase}"


def where_is(threads: Threads, thread: Thread) -> Where:
    program, first, prefix = threads.program, "", ""
    for site in thread.user_sites(_FRAMES_READ):
        scope, text = _frame_at(program, site)
        if not first:
            first, prefix = text, scope
        elif not scope.startswith(prefix):  # A function's local functions count as part of it.
            return Where(first, text)
    if first:
        return Where(first)
    files = (facts for _, facts, _ in haskell_files(program))
    has_names = any(facts["has_symbols"] or facts["has_info_table_map"] for facts in files)
    return Where(is_stripped=not has_names)


@lru_cache(maxsize=1024)
def _frame_at(program: Program, site: Site) -> tuple[str, str]:
    """Return how the names within the function of a user's frame start, and the frame in words."""
    place = program.place(site.address)
    assert place is not None
    text = printable(place.name)
    if place.location is not None:
        mark = " [line unknown]" if is_unplaced_call(place, site.pc) else ""
        text += f" at {place.location}{mark}"
    return f"{place.name}.", text


def function_at(program: Program, site: Site) -> str:
    """Return the name of a C frame's function. That is the outermost, if others are inlined."""
    return printable(describe(program, site)[-1].name)


def c_frame_text(program: Program, site: Site) -> str:
    name, location, *_ = describe(program, site)[0]
    return printable(name) + (f" at {location}" if location else "")


def name_of(thread: Thread) -> str:
    return f'thread {thread.id} "{thread.label}"' if thread.label else f"thread {thread.id}"


def names_of(threads: Sequence[Thread]) -> str:
    names = [name_of(thread) for thread in threads[:MAX_NAMED]]
    if len(threads) > MAX_NAMED:
        names.append(f"{len(threads) - MAX_NAMED:,} more")
    return listed(names)


def verb(threads: Sequence[Thread], plural: str) -> str:
    """Return a verb in the form that agrees with the number of threads."""
    return plural + "s" if len(threads) == 1 else plural


def cause(text: str, threads: Iterable[Thread] = (), is_inferred: bool = False) -> Cause:
    """Return a description of some threads. `text` is a sentence without its full stop."""
    return Cause(text + ".", tuple(thread.id for thread in threads), is_inferred)


def problem(
    text: str, threads: Iterable[Thread] = (), is_inferred: bool = False, cure: str = ""
) -> Cause:
    """Return a finding that something is wrong. It must never be true of a healthy program."""
    return cause(text, threads, is_inferred)._replace(cure=cure, is_problem=True)
