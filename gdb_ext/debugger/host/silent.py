"""A breakpoint of ours that looks at the program, and lets it run on."""

from __future__ import annotations

from collections.abc import Callable

import gdb


class Silent(gdb.Breakpoint):
    """Calls back, and never stops."""

    def __init__(self, location: str, callback: Callable[[], None]) -> None:
        self._callback = callback
        super().__init__(location, internal=True)

    def stop(self) -> bool:
        self._callback()
        return False
