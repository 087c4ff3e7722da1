"""Counts calls of malloc and free by the lines that make them, to find whose blocks stay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.heap_report import amount
from gdb_ext.model.image import Program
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
        calls, blocks, sizes = (Counter[str]() for _ in range(3))
        for call, count in self._calls.items():
            calls[places[call]] += count
        for call in self.live.values():
            place = places[call._replace(size=0)]
            blocks[place] += 1
            sizes[place] += call.size
        callers = [Caller(place, calls[place], blocks[place], sizes[place]) for place in calls]
        return sorted(callers, key=lambda caller: (-caller.kept_bytes, -caller.calls))


def _place_of(program: Program, call: Call) -> str:
    """Name a call by the program's innermost lines, and the library function that those called."""
    own: list[str] = []
    library = native = ""
    for site in call.sites:
        place, name = program.place(site.address), describe(program, site)[-1].name
        if place is None:
            native = native if own or library else name
        elif place.origin >= Origin.PROGRAM:
            text = f"{name} at {place.location}" if place.location else name
            if text not in own:
                own.append(text)
        elif not own and not name.startswith("<"):
            library = name
    steps = [call.function, *filter(None, [native, library]), *own[:_OWN_FRAMES]]
    return ", under ".join(steps)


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
    for text, calls, blocks, size in callers[:_ROWS]:
        yield f"{amount(size):>9} {blocks:7,} {calls:7,}  {printable(text)}"
    if len(callers) > _ROWS:
        yield f"{'':27}... and {len(callers) - _ROWS:,} more"
