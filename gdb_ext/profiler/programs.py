"""Splits a recording's time by program, when it has followed more than one."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.profiler.counting import RawSample
from gdb_ext.profiler.followed import Followed
from gdb_ext.text import printable

_UNSEEN = "<processes too brief to be seen>"


class ProgramTime(NamedTuple):
    path: str
    name: str
    processes: int
    samples: Counter[RawSample]
    unsampled: int  # The sampling intervals in which it ran, and was not attached to.

    @property
    def total(self) -> int:
        return self.samples.total() + self.unsampled


def split(followed: Followed, rate: float) -> list[ProgramTime]:
    """Return the programs that took any time, the slowest first."""
    samples: dict[str, Counter[RawSample]] = {path: Counter() for path in followed.unsampled}
    for sample, count in followed.samples.counts.items():
        samples.setdefault(sample.run.path, Counter())[sample] = count
    namesakes = Counter(map(os.path.basename, samples))
    programs = [ProgramTime("", _UNSEEN, 0, Counter(), int(followed.unseen * rate))]
    for path, its_samples in samples.items():
        name = os.path.basename(path) if namesakes[os.path.basename(path)] == 1 else path
        unsampled = round(followed.unsampled.get(path, 0) * rate)
        programs.append(ProgramTime(path, name, followed.processes[path], its_samples, unsampled))
    return sorted((found for found in programs if found.total), key=lambda found: -found.total)


def table_lines(programs: list[ProgramTime], rate: float, top: int) -> Iterator[str]:
    total = sum(program.total for program in programs)
    yield f"{'share':>7} {'seconds':>8}  program"
    for program in programs[:top]:
        text = printable(program.name)
        if program.processes > 1:
            text += f", in {program.processes:,} processes"
        yield f"{program.total / total:7.1%} {program.total / rate:8.2f}  {text}"
    if len(programs) > top:
        yield f"{'':18}... and {len(programs) - top:,} more; --top shows them"
