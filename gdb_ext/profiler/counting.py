"""Resolves raw samples to named stacks, and counts them by function and by line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.profile import (
    TOO_DEEP,
    Activity,
    ProfileFrame,
    ProfileStack,
    Profiling,
    RuntimeWatch,
)

Key = TypeVar("Key", bound=Hashable)


class Run:
    """One program in one process, from its exec or fork to its end."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.watches: dict[str, RuntimeWatch] = {}  # By language.


class RawSample(NamedTuple):
    """A thread's stack as it was sampled, before any address is named."""

    run: Run
    program: Program
    sites: tuple[Site, ...]  # Innermost first. There are none for time in the kernel.
    is_cut: bool  # Whether the stack was deeper than the part that was read.
    label: str = ""  # The thread's label.
    waits_for: str = ""


class Tally(NamedTuple):
    """The number of samples that a function or a line was in."""

    innermost: int  # As the innermost frame: its self time.
    total: int  # Anywhere on the stack.


class Profile:
    def __init__(
        self,
        samples: Counter[RawSample],
        rate: float,
        languages: Mapping[str, Profiling],
        progress: Callable[[float], None],
        by_label: bool = False,
    ) -> None:
        """Name and count the samples.

        `languages` has an entry, by name, for each language that a sample may be in.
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
            language.knows_collector(image) for image in images for language in languages.values()
        )
        self._calls: dict[tuple[Program, Site], list[ProfileFrame]] = {}
        for number, (sample, count) in enumerate(samples.items()):
            progress(number / len(samples))
            stack = self._stack(sample)
            self.stacks[stack] += count
            self.labelled[sample.label][stack] += count

    def include(self, name: str, other: Profile, unsampled: int) -> None:
        """Add another program's stacks under its name, and the time that it was only timed for."""
        root = ProfileFrame(f"<{name}>", None, Activity.RUNTIME)
        if unsampled:
            leaf = ProfileFrame("<not sampled>", None, Activity.FOREIGN)
            other_stacks = [("", Counter({ProfileStack((leaf,), Activity.FOREIGN): unsampled}))]
        else:
            other_stacks = []
        for label, stacks in (*other.labelled.items(), *other_stacks):
            for (calls, activity), count in stacks.items():
                stack = ProfileStack((root, *calls), activity)
                self.stacks[stack] += count
                self.labelled[label][stack] += count
                self.count += count

    def drawn_stacks(self) -> Iterator[tuple[list[ProfileFrame], int]]:
        """Yield each stack's functions and count. With `by_label`, a label is the root."""
        if not self._by_label:
            yield from ((stack.functions(), count) for stack, count in self.stacks.items())
            return
        for label, stacks in self.labelled.items():
            root = ProfileFrame(f"<{label_text(label)}>", None, Activity.RUNTIME)
            yield from (([root, *stack.functions()], count) for stack, count in stacks.items())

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
        return self._tally(
            lambda calls: [(str(call.location), call.name) for call in calls if call.location]
        )

    def _tally(
        self, keys_of: Callable[[Iterable[ProfileFrame]], list[Key]], label: str | None = None
    ) -> dict[Key, Tally]:
        innermost: Counter[Key] = Counter()
        total: Counter[Key] = Counter()
        stacks = self.stacks if label is None else self.labelled[label]
        for stack, count in stacks.items():
            has_own_root = stack.calls[0].activity in (Activity.COLLECTOR, Activity.RUNTIME)
            if keys := keys_of(stack.calls[:1] if has_own_root else stack.calls):
                innermost[keys[-1]] += count
                total.update(dict.fromkeys(keys, count))
        return {key: Tally(innermost[key], count) for key, count in total.items()}

    def _stack(self, sample: RawSample) -> ProfileStack:
        """Name a sample's frames, and decide which activity its time counts for."""
        calls = [call for site in sample.sites for call in self._calls_at(sample.program, site)]
        calls = self._without_hooks(calls)
        if sample.waits_for:
            if sample.is_cut:
                calls.append(ProfileFrame(TOO_DEEP, None, Activity.LANGUAGE))
            leaf = ProfileFrame(f"<waiting: {sample.waits_for}>", None, Activity.WAITING)
            return ProfileStack((*reversed(calls), leaf), Activity.WAITING)
        if not calls:
            return _under_own_root([], Activity.KERNEL)
        in_language = [n for n, call in enumerate(calls) if call.activity is Activity.LANGUAGE]
        # The C frames that the language's code is calling, or all frames if none is the language's.
        native = calls[: in_language[0]] if in_language else calls
        activities = [call.activity for call in native]
        if Activity.COLLECTOR in activities:
            outermost = len(activities) - activities[::-1].index(Activity.COLLECTOR)
            return _under_own_root(native[:outermost], Activity.COLLECTOR)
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
            return _under_own_root(native, Activity.RUNTIME)
        else:
            activity = Activity.FOREIGN
        if sample.is_cut:
            calls.append(ProfileFrame(TOO_DEEP, None, calls[-1].activity))
        return ProfileStack(tuple(reversed(calls)), activity)

    def _without_hooks(self, calls: list[ProfileFrame]) -> list[ProfileFrame]:
        """Charge the time in a debug build's hook to the function that it stands in for."""
        for number, call in enumerate(calls):
            if call.activity is Activity.LANGUAGE:
                break
            for profiling in self._profilings.values():
                if hooked := profiling.hooked_by(call.name):
                    inner = calls[:number]
                    if not inner or inner[-1].name != hooked:
                        inner = [ProfileFrame(hooked, None, Activity.RUNTIME)]
                    return inner + calls[number + 1 :]
        return calls

    def _is_runtime_call(self, sample: RawSample, native: list[ProfileFrame]) -> bool:
        """Return whether the language called the runtime, directly or through a primitive."""
        places = (sample.program.place(site.address) for site in sample.sites)
        caller = next(filter(None, places), None)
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
                    ProfileFrame(function.name, function.location, activity)
                    for function in describe(program, site)
                ]
            self._calls[key] = calls
        return self._calls[key]

    def _c_activity(self, program: Program, site: Site) -> Activity:
        mapping = program.mapping_at(site.address)
        if mapping is None or mapping.image.language is None:
            return Activity.FOREIGN
        profiling = self._profilings[mapping.image.language.name]
        address = site.address - mapping.bias
        symbol = mapping.image.c_code.symbols.name_at(address)
        # The C compiler's partial copies of a function have names such as schedule.part.0.
        function = symbol.partition(".")[0]
        return profiling.activity_of(mapping.image, function, address)


def label_text(label: str) -> str:
    return f'thread "{label}"' if label else "no label"


def _under_own_root(calls: list[ProfileFrame], activity: Activity) -> ProfileStack:
    """Put a stack under its own root, so that no function of the program is charged for it."""
    inner = (call._replace(activity=activity) for call in reversed(calls))
    return ProfileStack((ProfileFrame(f"<{activity.value}>", None, activity), *inner), activity)
