"""Says which call built a thunk or a function, from the node that it has captured."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from gdb_ext.errors import InspectError
from gdb_ext.haskell.history.replay import PastMark
from gdb_ext.haskell.history.sites import SiteCatalogue, SiteFacts, arguments_of, call_at
from gdb_ext.haskell.history.thread_history import ThreadHistory
from gdb_ext.haskell.readers.site_table import NONE, Role
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import FUNCTIONS, TAG_MASK, ClosureType
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import LAZY, Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import reachable
from gdb_ext.haskell.values.typed import untyped
from gdb_ext.model.past import Call, Origin
from gdb_ext.model.values import Limits, Opaque, Value
from gdb_ext.render.value import show

_MAX_PARTS, _MAX_MARKS = 12, 200
_CODE = frozenset([*LAZY, *FUNCTIONS, ClosureType.PAP])


class Origins:
    def __init__(
        self, inspector: Inspector, catalogue: SiteCatalogue, history: ThreadHistory | None
    ) -> None:
        self._inspector = inspector
        self._catalogue = catalogue
        self._history = history

    def of(self, value: Value, threads: Threads) -> Origin:
        closure = untyped(value)
        if not isinstance(closure, Closure):
            if isinstance(node := value.decode(Limits()), Opaque):
                raise InspectError(f"That value is <{node.text}>.")
            return Origin("evaluated, and so it no longer says who built it", 0, "", [])
        if closure.table.type == ClosureType.BLACKHOLE:
            return self._under_evaluation(closure, threads)
        if closure.table.type not in _CODE:
            return self._evaluated(closure)
        kind = "thunk" if closure.table.type in LAZY else "function"
        if own := self._captured(closure, f"a {kind}"):
            return own
        if self._inspector.program.mapping_at(closure.address):
            return Origin(f"a top-level {kind}, which no call has built", 0, "", [])
        shown = show(closure, Limits(elements=4, depth=2))
        summary = f"{shown}, which has no record of who built it"
        for part in reachable([closure], references.held_by, _MAX_PARTS):
            kind = "thunk" if part.table.type in LAZY else "function"
            if held := self._captured(part, f"{summary}. It holds a {kind}"):
                return held
        return Origin(summary, 0, "", [])

    def _captured(self, closure: Closure, what: str) -> Origin | None:
        heap, probes = self._inspector.heap, self._inspector.cache.probes
        for node, address in probes.nodes_of_closure(heap, closure.address):
            place = self._inspector.program.place(closure.table.address)
            summary = f"{what} of {place.name}" if place else what
            depth = len(list(probes.chain(heap, node))) - 1
            site = self._catalogue.at(address)
            return self._built(summary, closure.table.address, site, node, depth, site.site.place)
        return None

    def _built(
        self, summary: str, address: int, site: SiteFacts, node: int, depth: int, within: int
    ) -> Origin:
        """Return an origin, given a node on the chain of a site in the thunk or function."""
        calls = list(self._calls(site, node, depth, within))
        number = marks.call_number(self._inspector.heap, node)
        activations = self._history.activations if self._history else []
        steps = (own.steps_back for own in activations if own.number == number and own.has_start)
        first = next((count for count in steps if count is not None), None)
        is_recorded = any(own.number == number and own.site.call_stop for own in activations)
        return Origin(summary, address, "built by", calls, first if is_recorded else None)

    def _calls(
        self, site: SiteFacts, node: int, depth: int, within: int
    ) -> Iterator[tuple[Call, int]]:
        """Yield the lambdas and functions around a site whose arguments a node has."""
        for head in site.heads():
            place, parameters = site.table.places[head], site.parameters_of(head)
            is_outermost = place.parent == NONE
            has_them = parameters and all(parameter.slot[0] <= depth for parameter in parameters)
            start = self._catalogue.start_of(site, head)
            if head <= within and start and (has_them or is_outermost):
                known = parameters if has_them else []
                arguments = arguments_of(self._inspector, known, node, depth)
                note = "lambda" if place.role == Role.LAMBDA else ""
                yield Call(start.name, note, arguments), 0

    def _of_mark(self, site_word: int, node: int) -> Origin:
        site = self._catalogue.at(site_word)
        start = self._catalogue.start_of(site, site.place.frame) or site
        address, summary = start.map.jump_of(start.number), f"a thunk of {site.name}"
        if site.table.places[site.place.frame].parent == NONE:
            return Origin(f"the top-level thunk {site.name}", address, "", [])
        return self._built(summary, address, site, node, site.depth, site.place.frame - 1)

    def _under_evaluation(self, hole: Closure, threads: Threads) -> Origin:
        heap, mark_table = self._inspector.heap, self._inspector.cache.probes.mark_table
        owner = threads.by_address.get(hole.owner())
        above = 0
        for slot, table in owner.stack.frames() if owner else ():
            is_update = table.type == ClosureType.UPDATE_FRAME
            if is_update and above and heap.field(slot, 0) & ~TAG_MASK == hole.address:
                mark = marks.mark_at(heap, above)
                if self._catalogue.at(mark.site).site.is_thunk:
                    return self._of_mark(mark.site, mark.node)
            above = slot if table.address == mark_table else 0
        return Origin("a thunk under evaluation, which no longer says who built it", 0, "", [])

    def _evaluated(self, closure: Closure) -> Origin:
        """Look for the first call that returned this very object. A constant has no single one."""
        summary = "evaluated, and so it no longer says who built it"
        is_constant = self._inspector.program.mapping_at(closure.address)
        activations = self._history.activations if self._history and not is_constant else []
        returned = [
            own
            for own in activations
            if own.has_start and own.result and own.result[1] & ~TAG_MASK == closure.address
        ]
        if not returned:
            return Origin(summary, 0, "", [])
        first = returned[0]
        for later in returned[1:]:  # A call starts before those that it gets its result from.
            if first in later.outwards():
                first = later
        assert first.call is not None
        verb = "first returned, as far as the history goes, by"
        return Origin(summary, 0, verb, [(first.call(), first.address)], first.steps_back)

    def being_forced(self, innermost_first: Iterator[PastMark]) -> Origin | None:
        """Return the innermost thunk on a stack, or better, one that another call has forced."""
        heap, at = self._inspector.heap, self._catalogue.at
        stacked = list(islice(innermost_first, _MAX_MARKS))
        frames = [
            (at(mark.site_word).frame, marks.call_number(heap, mark.node)) for mark in stacked
        ]
        forced = [
            number
            for number in range(len(stacked) - 1)
            if at(stacked[number].site_word).site.is_thunk and frames[number] != frames[number + 1]
        ]
        if not forced:
            return None
        chosen = next((own for own in forced if frames[own][1] != frames[own + 1][1]), forced[0])
        thunk, forcer = stacked[chosen : chosen + 2]
        origin, site = self._of_mark(thunk.site_word, thunk.node), at(forcer.site_word)
        if origin.calls and frames[chosen][1] == frames[chosen + 1][1] and not site.note:
            return origin._replace(verb="built and forced by")
        call = call_at(self._inspector, site, forcer.node), site.map.jump_of(site.number)
        return origin._replace(forcer=call)
