"""The value that a function has just returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.haskell.moment import Moment
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival

if TYPE_CHECKING:
    from gdb_ext.haskell.runtime import HaskellRuntime


class Result(NamedTuple):
    word: int

    def arrival(self, runtime: HaskellRuntime, memory: Memory, note: str) -> Arrival:
        return Arrival(note)


def returned_at(runtime: HaskellRuntime, moment: Moment) -> Result | None:
    return None
