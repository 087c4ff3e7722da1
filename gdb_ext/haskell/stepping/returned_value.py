"""The value that a function has just returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import Moment
from gdb_ext.haskell.names.labels import RAW_TYPE, VALUE_TYPE
from gdb_ext.haskell.x86_64.register_flow import R14, RBX, XMM, used_before_set
from gdb_ext.index.reader import Origin
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

if TYPE_CHECKING:
    from gdb_ext.haskell.frames.unwinder import HaskellRuntime

_CODE_READ = 200


class Result(NamedTuple):
    text: str
    type_name: str = ""
    word: int = 0
    collections: int = 0

    def arrival(self, runtime: HaskellRuntime, memory: Memory, note: str) -> Arrival:
        has_moved = self.type_name == VALUE_TYPE and runtime.collections(memory) != self.collections
        if self.type_name and not has_moved:
            return Arrival(note, returned=(self.type_name, self.word))
        return Arrival(note, returned_text=self.text)


def returned_at(runtime: HaskellRuntime, moment: Moment) -> Result | None:
    """Optimised code returns its result in pieces, so what the caller reads is what counts."""
    memory, word = moment.memory, moment.registers["rbx"]
    place = runtime.program.place(moment.pc)
    if (
        place is not None
        and place.origin != Origin.RUNTIME
        and not runtime.namer.is_bind(moment.heap, moment.pc)
    ):
        used = used_before_set(memory.read(moment.pc, min(_CODE_READ, place.end - moment.pc)))
        if XMM + 1 in used:
            return Result("an unboxed Double or Float, in $xmm1")
        if R14 in used:
            return Result("an unboxed tuple, in $rbx, $r14 and so on")
        if RBX not in used:
            return None
    try:
        moment.heap.closure(word)
    except BadDataError:
        return Result("", RAW_TYPE, word)
    text = show(runtime.inspector(memory).closure(word), Limits())
    return Result(text, VALUE_TYPE, word, runtime.collections(memory))
