"""Turns the records of traced calls into the nested lines of one log.

Marks that touch share their result. A *chain* is the traced calls among such marks: the first, and
the tail calls that followed it.
"""

from __future__ import annotations

from collections.abc import Sequence

from gdb_ext.errors import InspectError
from gdb_ext.haskell.history.sites import SiteCatalogue, SiteFacts
from gdb_ext.haskell.history.trace_values import TraceValues
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.events import IS_FIRST_RUN, UNKNOWN_HEIGHT, Kind, Record
from gdb_ext.model.past import Recorded, Returned, TraceRequest
from gdb_ext.text import printable

_MAX_INDENT = 20
_MAX_CHAIN, _FIRST_KEPT = 8, 3  # The marks that the runtime keeps.
_MAX_SUSPENDED = _MAX_OUTER = 1024
_MAX_INTERRUPTED = 16384
_PUSH, _MOVE, _EXIT, _WRAP, _RAISE = map(
    int, (Kind.PUSH, Kind.MOVE, Kind.EXIT, Kind.WRAP, Kind.RAISE)
)


class _Call:
    __slots__ = ("depth", "function", "is_logged", "is_tail", "node", "number", "text", "thread")

    def __init__(self, function: SiteFacts, record: Record, number: int, is_logged: bool) -> None:
        self.function = function
        self.thread = record.thread
        self.node = record.node  # It is valid only until the next collection.
        self.number = number
        self.is_logged = is_logged
        self.is_tail = False
        self.depth = 0
        self.text = ""  # Empty until its first line is written.


class _Chain:
    __slots__ = ("calls", "depth", "has_returned", "height", "latest", "outer")

    def __init__(self, height: int, depth: int) -> None:
        self.height = height  # That of the lowest of the marks.
        self.depth = depth
        self.calls: list[_Call] = []
        self.latest: _Call | None = None  # The last call that is logged.
        self.outer: list[_Call] = []  # Earlier calls that the log shows it within; see `_place`.
        self.has_returned = False


class TraceLog:
    """A call's line is held back until the next record, so that it can have its result."""

    def __init__(self) -> None:
        self._chains: dict[int, list[_Chain]] = {}  # By thread.
        self._suspended: dict[tuple[int, int], _Call] = {}  # Actions that have yet to run.
        self._just_built: dict[int, list[_Call]] = {}  # Those that no line has followed, by thread.
        self._interrupted: dict[int, _Chain] = {}  # By the number of each of their calls.
        self._held: _Call | None = None

    def begin(
        self, catalogue: SiteCatalogue, values: TraceValues, requests: Sequence[TraceRequest]
    ) -> None:
        """Prepare for the records of one stop."""
        self._at = catalogue.at
        self._values = values
        self._requests = requests
        self._plain = [one.functions for one in requests if not (one.test or one.stops)]
        self._at_call = [one for one in requests if one.test and not one.uses_result]
        self._at_return = [
            one for one in requests if one.uses_result or (one.stops and not one.test)
        ]
        self.lines: list[str] = []
        self.stops: list[TraceRequest] = []
        self.returned: Recorded | None = None

    def take(self, record: Record) -> None:
        kind = record.kind
        if kind in (_PUSH, _MOVE):
            self._call(record)
        elif kind == _EXIT:
            self._return(record)
        elif kind == _WRAP:
            self._suspend(record)
        elif kind & IS_FIRST_RUN:
            self._run(record)
        elif record.height != UNKNOWN_HEIGHT and record.thread in self._chains:
            self._unwind(record)

    def flush(self) -> None:
        if call := self._held:
            self._held = None
            call.text = self._values.call(call.function, call.node, call.function.depth)
            self._write(call, call.text, call.is_tail)

    def _write(self, call: _Call, text: str, is_tail: bool = False) -> None:
        indent = "  " * min(call.depth, _MAX_INDENT)
        if call.depth > _MAX_INDENT:
            indent += f"({call.depth}) "
        self.lines.append(f"[{call.thread}] {indent}{'= ' if is_tail else ''}{text}")

    def _hold(self, call: _Call) -> None:
        if self._just_built:
            self._end_built(call.thread)
        self.flush()
        self._held = call

    def _end_built(self, thread: int) -> None:
        """End the calls whose actions are not run where they were built."""
        depth = None
        for call in self._just_built.pop(thread, ()):
            if call.depth != depth:  # Otherwise it has ended with its tail call.
                self._end(call, "", "= <action>")
            call.text, depth = "", call.depth  # It is written again where it runs.

    def _passes(self, requests: list[TraceRequest], function: SiteFacts, frame: Recorded) -> bool:
        """Test a call, and note the requests that stop for it."""
        passes = False
        for request in requests:
            if function.call_stop not in request.functions:
                continue
            try:
                is_met = request.test is None or request.test(frame)
            except InspectError as error:
                self.flush()
                reason = printable(" ".join(str(error).split()))
                self.lines.append(f"The condition failed for the next call. {reason}")
                is_met = True
            if is_met and request.stops:
                self.stops.append(request)
            passes |= is_met
        return passes

    def _call(self, record: Record) -> None:
        function = self._at(record.site_word)
        start, is_logged = function.call_stop, False
        for functions in self._plain:
            is_logged = is_logged or start in functions
        if self._at_call:
            is_logged |= self._passes(self._at_call, function, Recorded(start, record.slot, None))
        if is_logged or any(start in request.functions for request in self._at_return):
            call = _Call(function, record, self._values.call_number(record.node), is_logged)
            self._open(call, record)
            if is_logged:
                self._hold(call)

    def _open(self, call: _Call, record: Record) -> None:
        beneath = record.flags & marks.BENEATH
        height = record.height - beneath
        chains = self._chains.setdefault(record.thread, [])
        while chains and (chains[-1].has_returned or chains[-1].height > height):
            chains.pop()
        if (
            chains
            and chains[-1].height == height
            and not beneath
            and record.kind & ~IS_FIRST_RUN == _PUSH
        ):
            chains.pop()  # The runtime has removed its marks.
        if not chains or chains[-1].height != height:
            depth = chains[-1].depth + (chains[-1].latest is not None) if chains else 0
            chains.append(_Chain(height, depth))
        chain = chains[-1]
        if len(chain.calls) == _MAX_CHAIN:
            del chain.calls[_FIRST_KEPT]
        chain.calls.append(call)
        self._place(call, chain)
        if call.is_logged:
            chain.latest = call

    def _place(self, call: _Call, chain: _Chain) -> None:
        """Give a call its depth. An action may have been written already, as it was built."""
        place = chain.depth, chain.latest is not None
        if call.text and chain.latest and (call.depth, call.is_tail) == (chain.depth + 1, False):
            # Only its run shows that it is a tail call, so the chain goes on at its depth.
            chain.outer = [*chain.outer[-_MAX_OUTER:], chain.latest]
            chain.depth = call.depth
        elif (call.depth, call.is_tail) != place:
            call.text, (call.depth, call.is_tail) = "", place

    def _close(self, record: Record) -> tuple[_Chain, _Call | None] | None:
        """Return the chain of an exit, and its call. That is None if its mark was dropped."""
        chains = self._chains.get(record.thread, [])
        height = record.height - (record.flags & marks.BENEATH)
        number = self._values.call_number(record.node)
        # A mark of an interrupted thunk has its old height, so a height alone proves nothing.
        for level in reversed(range(len(chains))):
            chain = chains[level]
            if chain.height < height:
                break
            for position in reversed(range(len(chain.calls))):
                if chain.calls[position].number == number:
                    del chains[level + 1 :]
                    return chain, chain.calls.pop(position)
            if chain.height == height and record.flags & marks.HAS_GAP:
                del chains[level + 1 :]
                return chain, None
        return None

    def _return(self, record: Record) -> None:
        closed = self._close(record) or self._resume(record)
        if closed is None:
            return
        chain, call = closed
        site, chain.has_returned = self._at(record.site_word), True
        # The node of the last site leads to the arguments.
        has_arguments = call and (site is call.function or site.has_node_of(call.function))
        if call and has_arguments and self._at_return and self._test_return(call, record):
            is_new = not call.is_logged
            if is_new and chain.latest is None:
                chain.latest = call
            elif is_new:
                self.flush()
                self._write_result(call, record, site)
        if latest := chain.latest:
            chain.latest = None
            self._write_result(latest, record, site if latest is call and has_arguments else None)
        while chain.outer:
            self._write_result(chain.outer.pop(), record, None)
        if not chain.calls and self._chains.get(record.thread) == [chain]:
            del self._chains[record.thread]

    def _keep_interrupted(self, chain: _Chain) -> None:
        """The calls within a thunk go on when any thread forces that again."""
        self._interrupted.update((call.number, chain) for call in chain.calls)
        while len(self._interrupted) > _MAX_INTERRUPTED:
            del self._interrupted[next(iter(self._interrupted))]

    def _resume(self, record: Record) -> tuple[_Chain, _Call] | None:
        """Return the chain and the call of an exit, if those were interrupted."""
        number = self._values.call_number(record.node)
        chain = self._interrupted.pop(number, None)
        if chain is None:
            return None
        open_chains = self._chains.get(record.thread, [])
        logged = (other.depth for other in reversed(open_chains) if other.latest)
        depth = next(logged, -1) + 1
        for call in filter(None, (*chain.calls, *chain.outer, chain.latest)):
            call.thread, call.depth = record.thread, depth
        return chain, next(call for call in chain.calls if call.number == number)

    def _test_return(self, call: _Call, record: Record) -> bool:
        start = call.function.call_stop
        has_result = self._values.has_final_result(record.site_word, record.second)
        frame = Recorded(start, record.slot, Returned(start, record.second if has_result else 0))
        self.returned = frame
        return self._passes(self._at_return, call.function, frame)

    def _write_result(self, call: _Call, record: Record, site: SiteFacts | None) -> None:
        """Given its last site, show the arguments anew: they may have been evaluated since."""
        function = call.function
        text = self._values.call(function, record.node, site.depth) if site else ""
        if function.site.takes_continuation:
            result = "<given to its continuation>"
        else:
            result = self._values.result(function, record.site_word, record.second)
        self._end(call, text, f"= {result}")

    def _end(self, call: _Call, text: str, ending: str) -> None:
        if self._just_built:
            self._end_built(call.thread)
        is_first = call is self._held
        if is_first:
            self._held = None
            text = text or self._values.call(call.function, call.node, call.function.depth)
        else:
            self.flush()
        self._write(call, f"{text or call.text} {ending}", is_first and call.is_tail)

    def _suspend(self, record: Record) -> None:
        chain, call = self._close(record) or (None, None)
        if chain is None or call is None:
            return
        chain.has_returned = True
        if len(self._suspended) == _MAX_SUSPENDED:
            del self._suspended[next(iter(self._suspended))]
        self._suspended[call.number, record.site_word & ~marks.STAGE_MASK] = call
        if call.is_logged:
            self._just_built.setdefault(record.thread, []).append(call)

    def _run(self, record: Record) -> None:
        key = self._values.call_number(record.node), record.site_word & ~marks.STAGE_MASK
        if call := self._suspended.pop(key, None):
            built = self._just_built.get(call.thread)
            if built and built[-1] is call and call.thread == record.thread:
                built.pop()
                if not built:
                    del self._just_built[call.thread]
            elif built and call in built:
                self._end_built(call.thread)
            call.thread, call.node = record.thread, record.node
            self._open(call, record)
            if call.is_logged and not call.text and call is not self._held:
                self._hold(call)

    def _unwind(self, record: Record) -> None:
        """End the calls that an exception, or a retry, has cut off the stack."""
        chains = self._chains[record.thread]
        while chains and chains[-1].height > record.height:
            chain = chains.pop()
            if chain.latest and not chain.has_returned:
                is_raise = record.kind == _RAISE
                ending = f"raised {self._values.exception(record.second)}" if is_raise else ""
                for call in (chain.latest, *reversed(chain.outer)):
                    self._end(call, "", ending or "= <interrupted>")
            if record.kind != _RAISE and not chain.has_returned:
                self._keep_interrupted(chain)
        if not chains:
            del self._chains[record.thread]
