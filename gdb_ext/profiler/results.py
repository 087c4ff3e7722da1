"""Puts a recording's summary together: the diagnoses, and then the profile of each program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from gdb_ext.profiler import programs
from gdb_ext.profiler.counting import Profile, RawSample, Run
from gdb_ext.profiler.formats import summary_lines
from gdb_ext.profiler.recording import Recording
from gdb_ext.profiler.sampler import Samples
from gdb_ext.render.heap import wrapped
from gdb_ext.text import printable

# A program with less of the time than this has only a row, or no diagnosis.
_SHOWN_SHARE, _DIAGNOSED_SHARE = 0.02, 0.1
_SHOWN_SAMPLES = 20
_NOTED_SHARE = 0.005  # Fewer samples without callers than this are lost in the noise.


class Results:
    def __init__(
        self, recording: Recording, progress: Callable[[float], None], by_label: bool
    ) -> None:
        followed, self._rate = recording.followed, recording.rate
        self._recording, self._progress, self._by_label = recording, progress, by_label
        self._samples = followed.samples if followed else Samples(0)
        self._programs = programs.split(followed, self._rate) if followed else []
        self._profiles = [self._profile(program.samples) for program in self._programs]
        first_path = followed.first.run.path if followed else ""
        self._is_split = len(self._programs) > 1 or any(
            program.unsampled or program.path != first_path for program in self._programs
        )
        if self._profiles and not self._is_split:
            self.whole = self._profiles[0]
        else:
            self.whole = self._profile(Counter())
            for program, profile in zip(self._programs, self._profiles, strict=True):
                self.whole.include(program.name.strip("<>"), profile, program.unsampled)

    def _profile(self, samples: Counter[RawSample]) -> Profile:
        languages = self._samples.languages
        return Profile(samples, self._rate, languages, self._progress, self._by_label)

    def summary(self, title: str, top: int) -> Iterator[str]:
        recording = self._recording
        if not recording.with_waiting:
            yield from self._diagnoses()
        yield f"{self._samples.taken:,} samples in {recording.seconds:.1f} s of {printable(title)}"
        if not self.whole.count:
            if recording.seconds * self._rate < 10:
                yield "It ended too soon to be sampled."
            else:
                yield (
                    "No thread was running; --wall and `fun-inspect stacks` show what it waits for."
                )
            return
        yield ""
        if not self._is_split:
            yield from summary_lines(self.whole, top)
            yield from self._caveats()
            yield from self._advice(self.whole)
            return
        yield from programs.table_lines(self._programs, self._rate, top)
        yield from self._caveats()
        most = max(profile.count for profile in self._profiles)
        for program, profile in zip(self._programs[:top], self._profiles, strict=False):
            if profile.count >= max(min(_SHOWN_SAMPLES, most), _SHOWN_SHARE * self.whole.count, 1):
                yield from ("", f"In {printable(program.name)}, as shares of its own samples:", "")
                yield from summary_lines(profile, top)
                yield from self._advice(profile)

    def _diagnoses(self) -> Iterator[str]:
        """Yield what the runtime's counters say of the longest run of each program."""
        for program, profile in zip(self._programs, self._profiles, strict=True):
            if profile.count <= _DIAGNOSED_SHARE * self.whole.count:
                continue
            runs: Counter[Run] = Counter()
            for sample, count in program.samples.items():
                runs[sample.run] += count
            ((run, _),) = runs.most_common(1)
            if len(runs) > 1:
                samples = {key: count for key, count in program.samples.items() if key.run is run}
                profile = self._profile(Counter(samples))
            where = f"in {program.name}, " if self._is_split else ""
            for watch in run.watches.values():
                for text, cure, is_inferred in watch.diagnoses(profile.by_activity(), self._rate):
                    yield from wrapped(f"{'Inferred' if is_inferred else 'Known'}: {where}{text}")
                    yield from wrapped(f"  Usual cure: {cure}.")
                    yield ""

    def _advice(self, profile: Profile) -> Iterator[str]:
        for name in profile.languages:
            yield from self._samples.languages[name].advice(profile.stacks)

    def _caveats(self) -> Iterator[str]:
        recording, counted = self._recording, self._samples.counts.total()
        if recording.refusal:
            yield (
                f"perf_event_open was refused ({recording.refusal}), so samples fell when this "
                "command woke. Work in bursts of a few milliseconds can then be missed almost "
                "wholly, and kernel time counts for its caller. A container's seccomp profile, or "
                "a kernel.perf_event_paranoid above 2, is the usual cause."
            )
        if recording.with_waiting:
            yield "These are shares of all the threads' time, whether they ran or waited."
        if self._samples.without_callers > _NOTED_SHARE * self._samples.taken:
            share = self._samples.without_callers / self._samples.taken
            yield f"{share:.1%} of the samples lack their callers, whose totals are thus too low."
        if self._samples.taken < 0.9 * counted:
            rate = self._rate * self._samples.taken / counted
            yield f"To keep the cost down, samples were taken at {rate:.0f} Hz."
