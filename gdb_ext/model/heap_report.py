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
    contents: tuple[str, ...]
    path: tuple[str, ...]


class HeapFinding(NamedTuple):
    kind: str
    text: str
    cure: str
    bytes: int
    path: tuple[str, ...] = ()
    is_inferred: bool = False


class Footprint(NamedTuple):
    heap: int  # The bytes that the runtime has taken, or that are in memory if that is known.
    process: int | None = None  # Its anonymous memory. A core does not tell.
    paused_seconds: float | None = None


class HeapReport(NamedTuple):
    objects: int
    live_bytes: int
    footprint: Footprint
    findings: list[HeapFinding]
    census: list[CensusRow]
    holders: list[Holder]
    problems: list[str]


class Retention(NamedTuple):
    """What is known of one value."""

    objects: int  # That it reaches.
    reached_bytes: int
    retained_bytes: int
    referrers: int
    paths: tuple[tuple[str, ...], ...]  # The shortest first, and then one for each other referrer.


def amount(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
