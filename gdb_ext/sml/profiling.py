"""Standard ML's part in a profile: which C functions are the runtime's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.frames import Segment
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.profile import Activity, ProfileStack
from gdb_ext.sml.unwinder import SmlUnwinder

_COLLECTOR_ENTRY = "GC_collect"
_RUNTIME = re.compile(r"MLton_\w+|GC_\w+")


class _EagerUnwinder(SmlUnwinder):
    """Decodes the top of a stack at once, since that takes only one read of the process."""

    def __init__(self, program: Program, depth: int) -> None:
        super().__init__(program)
        self._depth = depth

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        segment = super().segment(memory, registers, interrupted, runtime_frames)
        if segment is None:
            return None
        batches, count = [], 0
        for batch in segment.batches:
            batches.append(batch)
            count += len(batch.sites)
            if count > self._depth:
                break
        return segment._replace(batches=batches)


class SmlProfiling:
    def __init__(self, depth: int) -> None:
        self._depth = depth

    def unwinder(self, program: Program) -> SmlUnwinder:
        return _EagerUnwinder(program, self._depth)

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        if function in (_COLLECTOR_ENTRY, "performGC"):
            return Activity.COLLECTOR
        return Activity.RUNTIME if _RUNTIME.fullmatch(function) else Activity.FOREIGN

    def hooked_by(self, function: str) -> str:
        return ""

    def knows_collector(self, image: Image) -> bool:
        return image.symbol(_COLLECTOR_ENTRY) is not None

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        return iter(())
