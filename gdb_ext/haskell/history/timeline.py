"""Builds a thread's tree of calls, and the moments at which a step would have stopped in it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gdb_ext.haskell.history import replay
from gdb_ext.haskell.history.replay import PastMark
from gdb_ext.haskell.history.sites import SiteCatalogue, SiteFacts, call_at, exception_at, result_at
from gdb_ext.haskell.readers.site_table import Role, Use
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.events import IS_FIRST_RUN, Event, Kind
from gdb_ext.haskell.stepping.site_maps import Line, Stop
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.past import Entry, Outcome
from gdb_ext.model.values import Known, Opaque


class Activation(Entry):
    """A stretch of one function, lambda or thunk. That of a mere operand is usually not shown."""

    def __init__(self, site: SiteFacts, node: int, number: int, parent: Activation | None) -> None:
        super().__init__(site.frame, site.map.jump_of(site.number))
        self.site = site
        self.node = node  # That of its first mark.
        self.number = number  # The call's.
        self.parent = parent  # The nearest one that is shown.
        self.caller: Activation | None = None  # The one beneath it, shown or not.
        self.height = 0  # That of its outermost mark.
        self.is_shown = False
        self.has_start = False  # Whether it begins where its frame does.
        self.awaits_head = False  # Whether it has yet to match its patterns.
        self.result: tuple[int, int] | None = None  # A site's word, and what its mark exited with.
        self.moment: int | None = None

    @property
    def shown(self) -> Activation | None:
        return self if self.is_shown else self.parent

    def outwards(self) -> Iterator[Activation]:
        activation: Activation | None = self
        while activation:
            yield activation
            activation = activation.parent


class Moment(NamedTuple):
    address: int
    top: PastMark
    activation: Activation
    is_step: bool  # Otherwise only a breakpoint stops there.
    entry: Entry | None  # The row that stands for it.


class Raising(NamedTuple):
    exception: int
    top: PastMark
    moment: int  # The first one after it.


class Timeline:
    def __init__(self, inspector: Inspector, catalogue: SiteCatalogue) -> None:
        self._inspector = inspector
        self._catalogue = catalogue
        self._numbers: dict[int, int] = {}  # The call of each node.
        self._suspended: dict[tuple[int, int], Activation] = {}  # By a wrapper's site and node.
        self._doubted: dict[
            tuple[int, int, int], PastMark
        ] = {}  # Those cut off for no known cause.
        self._last_step: tuple[int, SiteFacts, Line] | None = None
        self.top: PastMark | None = None
        self.entries: list[Entry] = []
        self.activations: list[Activation] = []
        self.moments: list[Moment] = []
        self.raises: list[Raising] = []

    def call_number(self, node: int) -> int:
        if node not in self._numbers:
            self._numbers[node] = marks.call_number(self._inspector.heap, node)
        return self._numbers[node]

    def start_with(self, older: list[PastMark]) -> None:
        """Begin within some marks, of which the innermost is first."""
        calls = set()
        for mark in reversed(older):
            site = self._catalogue.at(mark.site_word)
            owner = self._enclosing(site, mark.node)
            if owner is None:
                # A call is on the stack twice if a callee runs an action that it was given.
                call = site.frame, self.call_number(mark.node)
                owner = self._begin(site, mark, "continued" if call in calls else "")
                calls.add(call)
                owner.has_start = site.place.is_last or site.starts_frame or site.site.is_thunk
                if not site.is_anonymous:
                    self._show(owner)
            self.top = mark._replace(beneath=self.top, owner=owner)

    def take(self, event: Event, last_stop: int | None = None) -> None:
        """Take in an event. The thread has not reached the stops of its stub after `last_stop`."""
        kind, known = event.kind & ~IS_FIRST_RUN, replay.known_mark(event)
        raised = partial(self._raised, event.second) if kind == Kind.RAISE else None
        if raised and self.top:
            self._add_raise(self.top, raised)
            self.raises.append(Raising(event.second, self.top, len(self.moments)))
        ending = raised or partial(_remark, "interrupted")
        if kind == Kind.PUSH:
            top = replay.before_push(self.top, event)
            if not event.flags & marks.HAS_DROPPED:
                self._unwind(top, None)
            self.top = top
            self._set(event, None, last_stop)
        elif known:
            self._unwind(replay.find(self.top, known) or self._unexpected(known), ending)
            assert self.top is not None
            if kind in (Kind.MOVE, Kind.EXIT, Kind.WRAP):
                mark, self.top = self.top, self.top.beneath
                if kind == Kind.MOVE:
                    self._set(event, mark, last_stop)
                else:
                    self._exit(event, mark)
        elif not replay.is_blind(event):
            self._unwind(None, ending)

    def _unexpected(self, known: PastMark) -> PastMark:
        """Go to a stack with a mark that an interrupted thunk or a continuation has put back.

        Such a mark has its old height, so it may seem to cut off its callers. They come back later.
        """
        if caller := self._doubted.get(_identity(known)):
            for mark in caller.downwards():
                if not self._doubted.pop(_identity(mark), None):
                    break
                mark.owner.outcome = None
            self.top = caller
        else:
            self._unwind(replay.cut(self.top, known.height), None)
            site = self._catalogue.at(known.site_word)
            owner = self._enclosing(site, known.node) or self._begin(site, known)
            self.top = known._replace(beneath=self.top, owner=owner)
        return self.top

    def _unwind(self, top: PastMark | None, ending: partial[Outcome] | None) -> None:
        """Go to a stack that lacks some marks which have not exited. The ending may be unknown."""
        mark = self.top
        while mark and mark is not top and mark.height >= (top.height if top else 0):
            if top and mark.slot == top.slot:  # The runtime has removed the marks beneath it.
                ending = None
            elif mark.owner.height == mark.height and not (top and top.owner is mark.owner):
                mark.owner.outcome = ending or partial(_remark, "result not recorded")
            if ending is None:
                self._doubted[_identity(mark)] = mark
            mark = mark.beneath
        self.top = top

    def _enclosing(self, site: SiteFacts, node: int) -> Activation | None:
        """Return the activation of the top mark, if a further mark is part of it."""
        if self.top:
            number = self.call_number(node)
            for activation in (self.top.owner, self.top.owner.shown):
                if activation and (activation.key, activation.number) == (site.frame, number):
                    own: Activation = activation
                    return own
        return None

    def _begin(self, site: SiteFacts, mark: PastMark | Event, note: str = "") -> Activation:
        activation = Activation(site, mark.node, self.call_number(mark.node), self._parent())
        activation.caller = self.top.owner if self.top else None
        activation.call = partial(call_at, self._inspector, site, mark.node, note)
        self._place(activation, mark)
        self.activations.append(activation)
        return activation

    def _parent(self) -> Activation | None:
        parent: Activation | None = self.top.owner.shown if self.top else None
        return parent

    def _place(self, activation: Activation, mark: PastMark | Event) -> None:
        parent, activation.height = activation.parent, mark.height
        run_start = mark.height - (mark.flags & marks.BENEATH)
        activation.is_tail = parent is not None and run_start <= parent.height

    def _siblings(self, parent: Activation | None) -> list[Entry]:
        return parent.children if parent else self.entries

    def _show(self, activation: Activation) -> None:
        if not activation.is_shown:
            activation.is_shown = True
            self._siblings(activation.parent).append(activation)

    def _set(self, event: Event, replaced: PastMark | None, last_stop: int | None) -> None:
        site = self._catalogue.at(event.site_word)
        if replaced:  # So that what takes its place is within it.
            beneath, self.top = self.top, replaced
        else:
            beneath = self.top
        if event.kind & IS_FIRST_RUN:
            owner = self._resumed(site, event)
        else:
            owner = self._started(site, event)
        mark = event.slot, event.site_word, event.node, event.height, event.flags
        self.top = PastMark(*mark, beneath, owner)
        if not event.kind & IS_FIRST_RUN:
            for order, stop in enumerate(site.stops):
                if last_stop is None or stop.address <= last_stop:
                    self._stop(
                        self.top, site, stop, any(s.use & Use.STEP for s in site.stops[:order])
                    )

    def _started(self, site: SiteFacts, event: Event) -> Activation:
        owner = self._enclosing(site, event.node)
        if owner and (owner.awaits_head or not site.starts_frame):
            owner.awaits_head = False
            return owner
        is_start = site.starts_frame or site.site.is_thunk
        if not is_start:
            return self._continued(site, event)
        owner = self._begin(site, event)
        owner.has_start = True
        owner.awaits_head = site.place.role == Role.ENTRY and not site.stops
        if site.starts_frame:
            self._show(owner)
        return owner

    def _resumed(self, site: SiteFacts, event: Event) -> Activation:
        """Return the activation for the first run of an action."""
        built = self._suspended.pop((site.address, event.node), None)
        parent = self._parent()
        if built and built.parent is parent:
            if not built.is_shown or self._siblings(parent)[-1] is built:
                built.outcome = None
                self._place(built, event)
                return built
        if not site.starts_frame:
            return self._enclosing(site, event.node) or self._continued(site, event)
        owner = self._begin(site, event, "runs")
        owner.has_start = True
        self._show(owner)
        return owner

    def _continued(self, site: SiteFacts, event: Event) -> Activation:
        """Return the activation for a part of a call whose outer mark is not known."""
        siblings = self._siblings(self._parent())
        last = siblings[-1] if siblings else None
        if isinstance(last, Activation) and not (last.has_start or last.outcome):
            if (last.key, last.number) == (site.frame, self.call_number(event.node)):
                last.result = None
                self._place(last, event)
                return last
        return self._begin(site, event, "continued")

    def _stop(self, top: PastMark, site: SiteFacts, stop: Stop, follows_step: bool) -> None:
        """Add a moment. It is a step if `step` would stop there; see ProbedStep._any_site."""
        owner: Activation = top.owner
        is_step = bool(stop.use & Use.STEP)
        if is_step and self._last_step and not (follows_step or stop.use & Use.START):
            number, last_site, line = self._last_step
            is_step = line != stop.line or number != owner.number or last_site is site
        entry: Entry | None = None
        if is_step:
            self._last_step = owner.number, site, stop.line
            is_first = owner.has_start and owner.moment is None
            is_head = is_first and (stop.address in site.head_stops or not owner.is_shown)
            if is_head:
                owner.address, owner.moment = stop.address, len(self.moments)
            if is_head and not owner.children:  # Its patterns may have forced a thunk before.
                entry = owner
            else:
                entry = Entry(stop.address, stop.address)
                owner.children.append(entry)
            self._show(owner)
        self.moments.append(Moment(stop.address, top, owner, is_step, entry))

    def _exit(self, event: Event, mark: PastMark) -> None:
        owner: Activation = mark.owner
        if self.top and self.top.owner is owner:
            return  # It has an outer mark.
        site = self._catalogue.at(event.site_word)
        if event.kind == Kind.WRAP:
            self._suspended[site.address, event.node] = owner
            if owner.has_start:
                owner.outcome = partial(_remark, "action" if site.site.is_action else "function")
            return
        # What a monad of continuations returns is the answer of all that follows.
        if not site.site.takes_continuation:
            owner.result = event.site_word, event.second

    def add_present(self, on_top: PastMark, stop: int | None) -> None:
        """Add a row for where the thread is now, given the top mark of its stack."""
        if mark := replay.find(self.top, on_top):
            site = self._catalogue.at(mark.site_word)
            address = stop or site.map.jump_of(site.number)
            entry = Entry(None, address)  # It is never a round of a loop.
            entry.steps_back = 0
            self._siblings(mark.owner.shown).append(entry)

    def finish(self) -> None:
        """Give each call its result. That of a tail call is also its caller's."""
        for activation in self.activations:
            parent = activation.parent
            if activation.is_tail and parent and not (activation.result or activation.outcome):
                activation.result = parent.result
        for activation in reversed(self.activations):
            parent = activation.parent
            if activation.is_tail and parent and not (parent.result or parent.outcome):
                if parent.height == activation.height:  # Its mark was replaced.
                    parent.result, parent.outcome = activation.result, activation.outcome
            if activation.result and activation.has_start:
                activation.outcome = partial(self._returned, activation.site, *activation.result)

    def _returned(self, site: SiteFacts, site_word: int, word: int) -> Outcome:
        return Outcome(result_at(self._inspector, site.result_type, site_word, word))

    def _raised(self, pointer: int) -> Outcome:
        return Outcome(exception_at(self._inspector, pointer), is_raised=True)

    def _add_raise(self, top: PastMark, raised: partial[Outcome]) -> None:
        site = self._catalogue.at(top.site_word)
        entry = Entry(Kind.RAISE, site.map.jump_of(site.number))
        entry.outcome = raised
        self._siblings(self._parent()).append(entry)


def _remark(text: str) -> Outcome:
    return Outcome(Known(Opaque(text)))


def _identity(mark: PastMark) -> tuple[int, int, int]:
    return mark.site_word, mark.node, mark.height
