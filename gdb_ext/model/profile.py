"""A profile: raw samples, resolved to named stacks and counted by function and by line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import Enum
from itertools import groupby
from typing import NamedTuple, Protocol, TypeVar

from gdb_ext.index.schema import Location, Origin
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Image, Program
from gdb_ext.model.trace import Unwinder

Key = TypeVar("Key", bound=Hashable)

TOO_DEEP = "<deeper frames>"


class Activity(Enum):
    LANGUAGE = "language"
    FOREIGN = "foreign code"
    COLLECTOR = "garbage collector"
    RUNTIME = "runtime"
    KERNEL = "kernel"
    WAITING = "waiting"


class RawSample(NamedTuple):
    program: Program
    sites: tuple[Site, ...]  # Innermost first. There are none for time in the kernel.
    is_cut: bool
    label: str = ""  # Of the thread.
    waits_for: str = ""


class ProfileFrame(NamedTuple):
    name: str
    location: Location | None
    activity: Activity
    is_own: bool = False  # In the program's own modules, and not in a library.


class ProfileStack(NamedTuple):
    calls: tuple[ProfileFrame, ...]  # Outermost first.
    activity: Activity

    def functions(self) -> list[ProfileFrame]:
        """Return the calls, keeping only the innermost of each run of calls to one function."""
        return [list(run)[-1] for _, run in groupby(self.calls, key=lambda call: call.name)]


class Tally(NamedTuple):
    own: int  # Samples in which it was innermost.
    total: int  # Samples in which it was anywhere on the stack.


class Profiling(Protocol):
    """A language's part in one recording."""

    def unwinder(self, program: Program) -> Unwinder:
        """Return an unwinder for samples. It may stop early, with the problem TOO_DEEP.

        It is given a `Snapshot`, and its batches are read after the thread has gone on.
        """

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        """Return whether a C function is the collector's, the runtime's, or foreign code."""

    def knows_collector(self, image: Image) -> bool:
        """Return whether a file has the symbols that tell the collector from the runtime."""

    def advice(self, profile: Profile) -> Iterator[str]:
        """Yield the lines that end the summary, on what would make the program faster."""


class Profile:
    def __init__(
        self,
        samples: Counter[RawSample],
        rate: float,
        languages: Mapping[str, Profiling],
        progress: Callable[[float], None],
        by_label: bool = False,
    ) -> None:
        """Count samples.

        `languages` has an entry, by name, for each language that they may be in.
        """
        self._profilings = languages
        self.rate = rate
        self.stacks: Counter[ProfileStack] = Counter()
        self.labelled: dict[str, Counter[ProfileStack]] = defaultdict(Counter)
        self._by_label = by_label
        self.count = sum(samples.values())
        self.cut = sum(count for sample, count in samples.items() if sample.is_cut)
        programs = {sample.program for sample in samples}
        images = [image for program in programs for image, _, _ in program.indexed()]
        self.languages = sorted({image.language.name for image in images if image.language})
        self.has_lines = any(len(image.index.files) > 1 for image in images if image.index)
        # Without its symbols, the collector cannot be told from the rest of the runtime.
        self.knows_collector = not images or any(
            each.knows_collector(image) for image in images for each in languages.values()
        )
        self._calls: dict[tuple[Program, Site], list[ProfileFrame]] = {}
        for number, (sample, count) in enumerate(samples.items()):
            progress(number / len(samples))
            stack = self._stack(sample)
            self.stacks[stack] += count
            self.labelled[sample.label][stack] += count

    def drawn_stacks(self) -> Iterator[tuple[list[ProfileFrame], int]]:
        """Yield the functions of each stack, and its count. They may start with a label."""
        for label, stacks in self.labelled.items() if self._by_label else [("", self.stacks)]:
            root = [ProfileFrame(f"<{label_text(label)}>", None, Activity.RUNTIME)] * self._by_label
            yield from ((root + stack.functions(), count) for stack, count in stacks.items())

    def by_activity(self) -> Counter[Activity]:
        counts: Counter[Activity] = Counter()
        for stack, count in self.stacks.items():
            counts[stack.activity] += count
        return counts

    def by_function(self, label: str | None = None) -> dict[ProfileFrame, Tally]:
        """Return the tally of each function. The runtime and the collector count as one each."""
        return self._tally(lambda calls: [call._replace(location=None) for call in calls], label)

    def by_line(self) -> dict[tuple[str, str], Tally]:
        """Return tallies by `FILE:LINE` and function. Code without lines counts for its caller."""
        return self._tally(lambda calls: [(str(c.location), c.name) for c in calls if c.location])

    def _tally(
        self, keys_of: Callable[[Iterable[ProfileFrame]], list[Key]], label: str | None = None
    ) -> dict[Key, Tally]:
        own: Counter[Key] = Counter()
        total: Counter[Key] = Counter()
        for stack, count in (self.stacks if label is None else self.labelled[label]).items():
            is_apart = stack.calls[0].activity in (Activity.COLLECTOR, Activity.RUNTIME)
            if keys := keys_of(stack.calls[:1] if is_apart else stack.calls):
                own[keys[-1]] += count
                total.update(dict.fromkeys(keys, count))
        return {key: Tally(own[key], count) for key, count in total.items()}

    def _stack(self, sample: RawSample) -> ProfileStack:
        calls = [call for site in sample.sites for call in self._calls_at(sample.program, site)]
        if sample.waits_for:
            cut = [ProfileFrame(TOO_DEEP, None, Activity.LANGUAGE)] * sample.is_cut
            leaf = ProfileFrame(f"<waiting: {sample.waits_for}>", None, Activity.WAITING)
            return ProfileStack((*cut, *reversed(calls), leaf), Activity.WAITING)
        if not calls:
            return _apart([], Activity.KERNEL)
        in_language = [n for n, call in enumerate(calls) if call.activity is Activity.LANGUAGE]
        native = calls[: in_language[0]] if in_language else calls
        activities = [call.activity for call in native]
        if Activity.COLLECTOR in activities:
            outermost = len(activities) - activities[::-1].index(Activity.COLLECTOR)
            return _apart(native[:outermost], Activity.COLLECTOR)
        if in_language:
            # The C frames that started the language's code are the same in every sample.
            del calls[in_language[-1] + 1 :]
            if not native:
                activity = Activity.LANGUAGE
            elif self._is_runtime_call(sample, native):
                activity = Activity.RUNTIME
                calls[: len(native)] = [call._replace(activity=activity) for call in native]
            else:
                activity = Activity.FOREIGN
        elif Activity.RUNTIME in activities:
            return _apart(native, Activity.RUNTIME)
        else:
            activity = Activity.FOREIGN
        if sample.is_cut:
            calls.append(ProfileFrame(TOO_DEEP, None, calls[-1].activity))
        return ProfileStack(tuple(reversed(calls)), activity)

    def _is_runtime_call(self, sample: RawSample, native: list[ProfileFrame]) -> bool:
        """Return whether the language called the runtime, directly or through a primitive."""
        caller = next(filter(None, (sample.program.place(s.address) for s in sample.sites)), None)
        # A synthetic pc for C frames that cannot be unwound is one byte long, and calls nothing.
        is_primitive = bool(
            caller and caller.origin == Origin.RUNTIME and caller.end - caller.entry > 1
        )
        return is_primitive or any(call.activity is Activity.RUNTIME for call in native)

    def _calls_at(self, program: Program, site: Site) -> list[ProfileFrame]:
        key = program, site
        if key not in self._calls:
            if place := program.place(site.address):
                is_own = place.origin >= Origin.PROGRAM
                calls = [ProfileFrame(place.name, place.location, Activity.LANGUAGE, is_own)]
            else:
                activity = self._c_activity(program, site)
                calls = [
                    ProfileFrame(d.name, d.location, activity) for d in describe(program, site)
                ]
            self._calls[key] = calls
        return self._calls[key]

    def _c_activity(self, program: Program, site: Site) -> Activity:
        mapping = program.mapping_at(site.address)
        if mapping is None or mapping.image.language is None:
            return Activity.FOREIGN
        image = mapping.image
        symbol = image.c_code.symbols.name_at(site.address - mapping.bias)
        # The C compiler's partial copies of a function have names such as schedule.part.0.
        function = symbol.partition(".")[0]
        return self._profilings[mapping.image.language.name].activity_of(
            image, function, site.address - mapping.bias
        )


def label_text(label: str) -> str:
    return f'thread "{label}"' if label else "no label"


def _apart(calls: list[ProfileFrame], activity: Activity) -> ProfileStack:
    """Put a stack under its own root, so that no function of the program is charged for it."""
    inner = (call._replace(activity=activity) for call in reversed(calls))
    return ProfileStack((ProfileFrame(f"<{activity.value}>", None, activity), *inner), activity)
