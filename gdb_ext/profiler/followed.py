"""The processes of one recording: the first one, and its descendants.

A descendant is sampled only while it runs a program in a supported language. The others are only
timed, and are never attached to.
"""

from __future__ import annotations

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import InspectError
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.profiler.sampler import Sampler, Samples
from gdb_ext.targets import family
from gdb_ext.targets.family import Status

# Children are looked for often while they come and go, and less often otherwise.
_EAGER_GAP, _USUAL_GAP, _EAGER_SECONDS = 0.002, 0.02, 1.0
_MAX_SHARE = 0.15  # The looks are spaced out to take at most this share of our time.
_WORKER_SECONDS = 0.03  # A fork that has computed for this long is not just about to exec.


@dataclass
class _Member:
    start: int
    seconds: float  # Its processor time at the last look.
    program: str = ""
    sampler: Sampler | None = None
    is_refused: bool = False


class Followed:
    def __init__(
        self,
        pid: int,
        samples: Samples,
        say: Callable[[str], None],
        may_hold: bool,
        with_children: bool,
    ) -> None:
        """Start with one process. `may_hold` is as for a `Sampler`, and says that we started it."""
        self.samples = samples
        self.may_hold = may_hold
        self.unsampled: dict[str, float] = defaultdict(float)  # Processor seconds, by program.
        self.unseen = 0.0  # The seconds of descendants that came and went between two looks.
        self.processes: Counter[str] = Counter()  # How many have run each program.
        self._say = say
        self._images: dict[tuple[int, str], Image | None] = {}
        self.first = self._sampler(pid)
        self.samplers = [self.first]  # Of the processes that are to be sampled now.
        self._members: dict[int, _Member] = {}  # Parents come before their children.
        self._supported: dict[str, bool] = {}
        self._births = family.Births()
        self._seen_seconds = 0.0  # What the descendants were seen to use, or had used at first.
        self._due = self._eager_until = self._cost = 0.0
        self._looked = time.monotonic()
        self.processes[self.first.run.path] += 1
        if with_children and (status := family.status_of(self.first.process.pid)):
            self._add(self.first.process.pid, status, is_new=may_hold).sampler = self.first
            self._find_children(are_new=may_hold)

    def _sampler(self, pid: int) -> Sampler:
        return Sampler(family.Relative(pid, self._say, self._images), self.samples, self.may_hold)

    def seconds_to_next_look(self) -> float:
        return max(self._due - time.monotonic(), 0) if self._members else float("inf")

    def look(self) -> bool:
        """Bring `samplers` and the times up to date, if that is due. Return whether it grew."""
        if self.seconds_to_next_look():
            return False
        start, before = time.thread_time(), set(self.samplers)
        self._find_children(are_new=True)
        self._time_members()
        now = self._looked = time.monotonic()
        gap = _EAGER_GAP if now < self._eager_until else _USUAL_GAP
        # The first look at a program is slow, and says nothing of the next.
        cost_before, self._cost = self._cost, time.thread_time() - start
        self._due = now + max(gap, min(cost_before, self._cost) / _MAX_SHARE)
        return not before.issuperset(self.samplers)

    @contextlib.contextmanager
    def minding(self, sampler: Sampler) -> Iterator[None]:
        """Within this block, a descendant that ends or is refused is no longer sampled."""
        try:
            yield
        except InspectError:
            if sampler is self.first:
                raise
            self._give_up(sampler)

    def _give_up(self, sampler: Sampler) -> None:
        if sampler in self.samplers:
            self.samplers.remove(sampler)
        member = self._members.get(sampler.process.pid)
        if member and member.sampler is sampler:
            # The samples have covered its time since the last look.
            since_look = time.monotonic() - self._looked
            used = family.processor_seconds(sampler.process.pid) or member.seconds + since_look
            self._seen_seconds += used - member.seconds
            member.seconds, member.sampler, member.is_refused = used, None, True

    def _add(self, pid: int, status: Status, is_new: bool) -> _Member:
        member = self._members[pid] = _Member(status.start, 0.0)
        if not is_new:  # What it did before the recording does not count.
            member.seconds = family.processor_seconds(pid) or 0.0
            self._seen_seconds += status.children_seconds + member.seconds * (
                len(self._members) > 1
            )
        self._eager_until = time.monotonic() + _EAGER_SECONDS * is_new
        return member

    def _find_children(self, are_new: bool) -> None:
        ids = (pid for pid in self._births.new_ids() if pid not in self._members)
        others = {pid: status for pid in ids if (status := family.status_of(pid))}
        while born := [pid for pid, status in others.items() if status.parent in self._members]:
            for pid in born:
                if not (status := others.pop(pid)).is_thread:
                    self._add(pid, status, are_new)

    def _time_members(self) -> None:
        total = 0.0  # What the descendants have used, by the kernel's count.
        for pid, member in list(self._members.items()):
            status, used = family.status_of(pid), family.processor_seconds(pid)
            if status is None or used is None or status.start != member.start:
                if member.sampler and member.sampler is not self.first:
                    self._give_up(member.sampler)
                del self._members[pid]
                continue
            total += status.children_seconds
            if member.sampler is self.first:
                continue
            program = family.program_of(pid) or member.program or status.name
            if program != member.program:
                member.program, member.is_refused = program, False
                self.processes[program] += not status.is_fork
            if member.sampler is None:
                self.unsampled[program] += used - member.seconds
            self._seen_seconds += used - member.seconds
            member.seconds = used
            total += used
            if member.sampler is None and not member.is_refused:
                self._consider(pid, member, status)
        self.unseen = max(self.unseen, total - self._seen_seconds)

    def _consider(self, pid: int, member: _Member, status: Status) -> None:
        """Start sampling a descendant, if it runs a supported program."""
        if status.is_fork and status.user_seconds < _WORKER_SECONDS:
            return
        try:
            if member.program not in self._supported:
                file = Elf(f"/proc/{pid}/root{member.program}")
                self._supported[member.program] = bool(language_of(file))
            if self._supported[member.program]:
                member.sampler = self._sampler(pid)
                self.samplers.append(member.sampler)
                self.processes[member.program] += status.is_fork
        except InspectError:
            member.is_refused = True
