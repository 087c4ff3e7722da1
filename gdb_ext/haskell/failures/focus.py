"""Chooses the frame to show for a failure: on the stack, or else in the history."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

from gdb_ext.haskell.exceptions import rethrows
from gdb_ext.haskell.history.sites import SiteCatalogue, is_pointer, pointers_of
from gdb_ext.haskell.history.thread_history import ThreadHistory
from gdb_ext.haskell.history.timeline import Activation
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import describe_site
from gdb_ext.model.failures import Focus
from gdb_ext.model.image import Program
from gdb_ext.model.trace import Trace

_MAX_FRAMES, _MAX_CLOSURES, _MAX_OPERANDS = 2000, 16, 4
# A shrinker returns a list, and a generator's filter has accepted the value.
_NOT_FAILING = ("GHC.Types.True", "GHC.Types.:", "GHC.Types.[]")
_GUESSED = "this frame is inferred to be the property: no argument of it is in the counterexample"


def frame_in(program: Program, trace: Trace, named: tuple[str, int, int] | None) -> int:
    """Return the pc of the frame at the place that the framework names, or of the innermost."""
    innermost = 0
    for site in islice(trace.sites, _MAX_FRAMES):
        place = program.place(site.address)
        if place is None or place.origin < Origin.PROGRAM:
            continue
        description = describe_site(program, site)
        if description is None or (at := description.location) is None:
            continue
        if named is None:
            return site.pc
        innermost = innermost or site.pc
        file, line, _ = named
        if PurePath(at.file.name).name == PurePath(file).name and at.line <= line <= at.end_line:
            return site.pc
    return innermost


def first_raise(
    history: ThreadHistory, catalogue: SiteCatalogue, exception: Closure, trace: Trace
) -> int | None:
    """Return the moment of the line that first raised an exception, given its stack then."""
    probed = (site.address for site in trace.sites if catalogue.has(site.address))
    address = next(probed, 0)
    for raising in reversed(history.raises if address else []):
        if catalogue.at(raising.top.site_word) is catalogue.at(address):
            if rethrows.is_same(exception, raising.exception, trusts_constants=True):
                # The thunk of an operand has no moment unless it starts a line.
                for mark in islice(raising.top.downwards(), _MAX_OPERANDS):
                    if (moment := history.last_moment_in(mark.owner, raising.moment)) is not None:
                        return moment
    return None


def property_call(
    history: ThreadHistory, inspector: Inspector, shown: list[Closure]
) -> Focus | None:
    """Return the property's last line in the history's latest test, given its counterexample.

    Generators, shrinkers and hooks run there too. The property is the outermost call that was given
    the very objects which QuickCheck is about to show.
    """
    values = {part.address for text in shown for part in reachable([text], _held, _MAX_CLOSURES)}
    calls = history.calls_in_window()
    matches = {call: len(values.intersection(_arguments(inspector, call))) for call in calls}
    within_match: set[Activation] = set()
    latest: dict[object, Activation] = {}  # Earlier calls of the same code are of earlier tests.
    for call in calls:
        if call.caller in within_match or (call.caller and matches.get(call.caller)):
            within_match.add(call)
        elif matches[call] or call.caller not in matches:
            latest.pop(call.key, None)
            latest[call.key] = call
    candidates = [call for call in reversed(latest.values()) if _may_fail(inspector, call)]
    most = max((matches[call] for call in candidates), default=0)
    best = [call for call in candidates if matches[call] == most]
    # The sort is stable, so of equals the latest comes first. An operand may have no line.
    for call in sorted(best, key=lambda call: (call.site.is_anonymous, call.site.site.is_thunk)):
        if found := history.last_line_of(call):
            moment, pc = found
            return Focus(pc, (history, moment), () if most else (_GUESSED,))
    return None


def _held(closure: Closure) -> list[Closure]:
    return list(references.held_by(closure)) if not closure.constructor else []


def _arguments(inspector: Inspector, call: Activation) -> Iterator[int]:
    """Yield the addresses of a call's arguments, and of those of the functions around it."""
    for head in call.site.heads():
        parameters = call.site.parameters_of(head)
        for pointer in pointers_of(inspector, parameters, call.node, call.site.depth):
            if pointer not in inspector.cache.lost_values:
                yield inspector.closure(pointer).address


def _may_fail(inspector: Inspector, call: Activation) -> bool:
    if ".(" in call.site.name:  # A method of an instance, such as `==` or `arbitrary`.
        return False
    if call.result is None or not is_pointer(inspector, call.result[0]):
        return True
    pointer = call.result[1]
    is_lost = pointer in inspector.cache.lost_values
    return is_lost or inspector.closure(pointer).constructor not in _NOT_FAILING
