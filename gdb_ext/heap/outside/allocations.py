"""Counts calls of malloc and free by the lines that make them, to find whose blocks stay."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.heap_report import amount
from gdb_ext.model.image import Place, Program
from gdb_ext.render.heap import wrapped
from gdb_ext.text import printable

# Which arguments multiply to the size of each function's block.
ALLOCATORS = {
    "malloc": (0,),
    "calloc": (0, 1),
    "realloc": (1,),
    "aligned_alloc": (1,),
    "memalign": (1,),
    "posix_memalign": (2,),
}
_FEWEST_KEPT = 10  # A line that keeps fewer blocks may just be filling a pool.
_OWN_FRAMES, _ROWS = 2, 10


class Call(NamedTuple):
    function: str
    size: int
    sites: tuple[Site, ...]  # The callers, innermost first.


class Caller(NamedTuple):
    """The calls from one place."""

    text: str
    guess: str  # The line that makes them, if that is only inferred.
    calls: int
    kept_blocks: int
    kept_bytes: int


class Allocations:
    def __init__(self) -> None:
        self.count = 0
        self.live: dict[int, Call] = {}  # By the address of the block.
        self._calls: Counter[Call] = Counter()

    def add(self, address: int, call: Call) -> None:
        self.count += 1
        self.live[address] = call
        self._calls[call._replace(size=0)] += 1

    def free(self, address: int) -> None:
        self.live.pop(address, None)

    def callers(self, program: Program) -> list[Caller]:
        """Return the callers, from the one whose blocks that are not freed take the most."""
        places = {call: _place_of(program, call) for call in self._calls}
        calls, blocks, sizes = (Counter[tuple[str, str]]() for _ in range(3))
        for call, count in self._calls.items():
            calls[places[call]] += count
        for call in self.live.values():
            place = places[call._replace(size=0)]
            blocks[place] += 1
            sizes[place] += call.size
        callers = [Caller(*place, calls[place], blocks[place], sizes[place]) for place in calls]
        return sorted(callers, key=lambda caller: (-caller.kept_bytes, -caller.calls))


def _place_of(program: Program, call: Call) -> tuple[str, str]:
    """Name a call by the program's innermost lines, and the library function that those called.

    The second result is a guess at the line, where inlining has left the frame without it.
    """
    own: list[str] = []
    library = native = guess = ""
    for site in call.sites:
        place, frame = program.place(site.address), describe(program, site)[-1]
        if place is None:
            native = native if own or library else frame.name
        elif place.origin >= Origin.PROGRAM:
            if not own and not native:
                # The optimiser numbers the pieces of a function, as in newCString1.
                callee = library.rpartition(".")[2].rstrip(string.digits)
                pattern = rf"{re.escape(callee)}\d*" if callee else rf"{call.function}\w*"
                guess = _only_use(place, pattern)
            text = f"{frame.name} at {frame.location}" if frame.location else frame.name
            if frame.inferred:
                text += f" [{frame.inferred}]"
            if text not in own:
                own.append(text)
        elif not own and not frame.name.startswith("<"):
            library = frame.name
    steps = [call.function, *filter(None, [native, library]), *own[:_OWN_FRAMES]]
    return ", under ".join(steps), guess


def _only_use(place: Place, pattern: str) -> str:
    """Name the one line of a frame's file that uses a function, unless that is the frame's line."""
    location, language = place.location, place.image.language
    if not location or not language or not place.image.is_newer_than(location.file.path):
        return ""
    uses, definition = [], ""
    for number, line in enumerate(language.source_lines(location.file.path) or (), start=1):
        if line[:1].isalpha():
            definition = line
        if "=" in definition and (use := re.search(rf"\b{pattern}\b", line)):
            uses.append((number, use[0], definition.partition("=")[0].strip()))
    if len(uses) != 1 or uses[0][0] == location.line:
        return ""
    ((number, name, definition),) = uses
    line_text = location._replace(line=number)
    return f"the line is {line_text}, in `{definition}`, which has that file's only {name}"


def report_lines(callers: Sequence[Caller], seconds: float, afterwards: float) -> Iterator[str]:
    """Yield the verdict and the table, given how long calls and then only frees were watched."""
    count = sum(caller.calls for caller in callers)
    if not count:
        yield f"The program did not call malloc in {seconds:.1f} s."
        return
    leaking = [
        caller
        for caller in callers
        if caller.kept_blocks >= _FEWEST_KEPT and caller.kept_bytes >= callers[0].kept_bytes / 10
    ]
    for caller in leaking:
        yield from wrapped(
            f"Known: {caller.kept_blocks:,} of {caller.calls:,} blocks, of "
            f"{amount(caller.kept_bytes // caller.kept_blocks)} on average, were not freed. "
            f"They came from {caller.text}."
        )
        if caller.guess:
            yield from wrapped(f"Inferred: {caller.guess}.")
    if leaking:
        yield "  Usual cure: unless they are still in use, free each, or give it a finalizer."
    else:
        yield f"No line kept {_FEWEST_KEPT} or more of the blocks that it allocated."
    yield ""
    yield from wrapped(
        f"{count:,} allocations were seen in {seconds:.1f} s, and frees for {afterwards:.1f} s "
        "more. A finalizer frees its block only after a collection.",
        rest="",
    )
    yield ""
    yield f"{'not freed':>9} {'blocks':>7} {'calls':>7}  from"
    for text, _, calls, blocks, size in callers[:_ROWS]:
        yield f"{amount(size):>9} {blocks:7,} {calls:7,}  {printable(text)}"
    if len(callers) > _ROWS:
        yield f"{'':27}... and {len(callers) - _ROWS:,} more"
