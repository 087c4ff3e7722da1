"""Standard ML's part in a profile: which C functions are the runtime's."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gdb_ext.model.image import Image, Program
from gdb_ext.model.profile import Activity, Profile
from gdb_ext.sml.unwinder import SmlUnwinder

_COLLECTOR_ENTRY = "GC_collect"
_RUNTIME = re.compile(r"MLton_\w+|GC_\w+")


class SmlProfiling:
    def unwinder(self, program: Program) -> SmlUnwinder:
        return SmlUnwinder(
            program
        )  # It reads a stack in small batches, only as far as it is asked.

    def activity_of(self, image: Image, function: str) -> Activity:
        if function in (_COLLECTOR_ENTRY, "performGC"):
            return Activity.COLLECTOR
        return Activity.RUNTIME if _RUNTIME.fullmatch(function) else Activity.FOREIGN

    def knows_collector(self, image: Image) -> bool:
        return image.symbol(_COLLECTOR_ENTRY) is not None

    def advice(self, profile: Profile) -> Iterator[str]:
        return iter(())
