"""What the analysis of a heap gives. The fields are released, as the keys of its JSON."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class ObjectKind(str, Enum):
    CONSTRUCTOR = "constructor"
    THUNK = "thunk"
    FUNCTION = "function"
    RUNTIME = "runtime object"


class CensusRow(NamedTuple):
    """The count and total size of the live objects of one sort."""

    name: str
    kind: ObjectKind
    place: str
    type: str
    objects: int
    bytes: int


class Holder(NamedTuple):
    """Objects of one row, such as the cells of a list, with all that only they keep alive."""

    name: str
    objects: int
    retained_bytes: int
    contents: tuple[str, ...]  # The names of census rows that are kept alive.
    path: tuple[str, ...]  # From a root to the objects.


class HeapFinding(NamedTuple):
    """A diagnosis, such as a chain of thunks, and its usual cure."""

    kind: str
    text: str
    cure: str
    bytes: int
    path: tuple[str, ...] = ()
    is_inferred: bool = False
    is_problem: bool = True  # False for a description that a healthy program may have too.


class Footprint(NamedTuple):
    heap: int  # The bytes that the runtime has taken, or that are in memory if that is known.
    process: int | None = None  # The process's anonymous memory; None for a core.
    paused_seconds: float | None = None


class BlockRow(NamedTuple):
    """The live blocks of malloc with one size, or with similar sizes."""

    smallest: int
    largest: int
    blocks: int
    bytes: int
    lost_blocks: int  # Those that nothing points to; zero if that is not known.
    lost_bytes: int
    text: str  # How one of them starts, if most hold text.

    @property
    def size_text(self) -> str:
        return " to ".join(dict.fromkeys(map(amount, (self.smallest, self.largest))))


class Malloc(NamedTuple):
    blocks: int
    live_bytes: int
    free_bytes: int  # Freed by the program, and kept by malloc.
    lost_bytes: int | None  # None if that is not known.
    is_whole: bool  # Whether every arena could be read.
    sizes: list[BlockRow]


class Outside(NamedTuple):
    """The memory that is not in the language's heap."""

    malloc: Malloc | None  # None unless the allocator is glibc's.
    os_threads: int
    stack_bytes: int


class HeapReport(NamedTuple):
    objects: int
    live_bytes: int
    footprint: Footprint
    findings: list[HeapFinding]
    census: list[CensusRow]
    holders: list[Holder]
    problems: list[str]
    probe_bytes: int = 0  # A debug build's own live objects, which count nowhere else.
    outside: Outside | None = None  # None in a report that has only the census.


class Retention(NamedTuple):
    """How much one value keeps alive, and what keeps it alive."""

    objects: int  # The number of objects that the value reaches.
    reached_bytes: int
    retained_bytes: int
    referrers: int
    paths: tuple[tuple[str, ...], ...]  # The shortest first, and then one for each other referrer.


def amount(size: int) -> str:
    """Return a number of bytes in the form `1.5 MB`."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
