"""A property that has failed, and that QuickCheck goes on shrinking."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.hangs.referrers import objects_from
from gdb_ext.haskell.hangs.waits import module_of
from gdb_ext.haskell.names.frameworks import QUICKCHECK
from gdb_ext.haskell.rts.layout import CONSTRUCTORS
from gdb_ext.haskell.threads.code_mentions import routines_named_by
from gdb_ext.haskell.threads.fork_sites import place_text
from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, problem
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.model.threads import Cause

RANK = 12
_CURE = (
    "make `shrink` return only values that are strictly smaller, and never its own argument; "
    "`noShrinking` shows the failure meanwhile"
)
_INSTANCE = re.compile(r"\.\([A-Z]")  # A method, such as `Main.(Show Span).show`.
_STATE = "Test.QuickCheck.State.MkState"
_MANY_SHRINKS, _MANY_TRIES = 2_000, 100_000  # An ordinary search takes tens, or hundreds.
_MAX_THREADS, _MAX_FRAMES, _MAX_NEAR_FRAME = 100, 2000, 40
_MAX_OBJECTS, _MAX_ROUTINES = 3000, 200


def find(threads: Threads) -> Iterator[Cause]:
    distinct = (thread for thread in threads.all if thread.representative is thread)
    for thread in islice(distinct, _MAX_THREADS):
        with contextlib.suppress(BadDataError):
            if _is_in_quickcheck(threads, thread) and (finding := _explain(threads, thread)):
                yield finding


def _is_in_quickcheck(threads: Threads, thread: Thread) -> bool:
    sites = set(thread.trace(_MAX_FRAMES).sites[:_MAX_FRAMES])
    return any(QUICKCHECK.match(module_of(threads.program.place(site.address))) for site in sites)


def _explain(threads: Threads, thread: Thread) -> Cause | None:
    frames = list(islice(thread.stack.frames(), _MAX_FRAMES))
    held = [held_by_frame(threads.inspector, frame, table) for frame, table in frames]
    nearby = (reachable(closures, references.held_by, _MAX_NEAR_FRAME) for closures in held)
    states = (part for parts in nearby for part in parts if part.constructor == _STATE)
    # The last fields are numSuccessShrinks, numTryShrinks and numTotTryShrinks.
    counts = max((state.raw[-3:] for state in states if len(state.raw) >= 3), default=(0, 0, 0))
    shrinks, tries, _ = counts
    if not shrinks and not tries:
        return None
    codes = _users_code(threads, [closure for closures in held for closure in closures])
    codes = [code for code in codes if code.location] or codes
    shrinkers = [code for code in codes if "shrink" in code.name.lower()]
    tests = [code for code in codes if code not in shrinkers and not _INSTANCE.search(code.name)]
    text = f"a property has failed, and {name_of(thread)} is shrinking its counterexample"
    text += f": {shrinks:,} times so far, and {tries:,} tries since"
    if tests:
        text += f". The property has code in {_listed(tests)}"
    if shrinkers:
        text += f". It shrinks with {_listed(shrinkers)}"
    if shrinks >= _MANY_SHRINKS:
        return problem(
            f"{text}. So many steps suggest that it goes in a circle", [thread], True, _CURE
        )
    if tries >= _MANY_TRIES:
        return problem(f"{text}. The candidates do not seem to end", [thread], True, _CURE)
    return cause(text, [thread], is_inferred=True)


def _listed(codes: list[Place]) -> str:
    """Return each function once, with the lines of it that were found."""
    lines: dict[str, dict[int, Place]] = {}
    for code in codes:
        lines.setdefault(code.name, {})[code.location.line if code.location else 0] = code
    texts = []
    for places in islice(lines.values(), MAX_NAMED):
        first, *others = sorted(places.keys() - {0})[:MAX_NAMED] or [0]
        texts.append(place_text(places[first]) + "".join(f" and :{line}" for line in others))
    return ", ".join(texts)


def _users_code(threads: Threads, roots: list[Closure]) -> list[Place]:
    """Return the user's code that some closures lead to, nearest first."""
    codes: dict[int, Place] = {}
    for _, table in objects_from(threads.heap, (root.pointer for root in roots), _MAX_OBJECTS):
        place = threads.program.place(table.address)
        if place and place.origin >= Origin.PROGRAM and table.type not in CONSTRUCTORS:
            codes.setdefault(place.entry, place)
    routines = list(codes.values())
    for routine in islice(routines, _MAX_ROUTINES):
        for code in routines_named_by(threads.inspector, routine) if routine.location else ():
            if code.origin >= Origin.PROGRAM and code.entry not in codes and code.location:
                codes[code.entry] = code
                routines.append(code)
    return routines
