"""The value that a function has just returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.names.labels import RAW_TYPE, VALUE_TYPE
from gdb_ext.haskell.rts.thread_list import collections as collections_so_far
from gdb_ext.haskell.x86_64.register_flow import CLOSURE, unboxed_result, used_before_set
from gdb_ext.haskell.x86_64.registers import R1
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector

_CODE_READ = 200


class Result(NamedTuple):
    text: str
    type_name: str = ""
    word: int = 0
    collections: int = 0

    def arrival(self, program: Program, memory: Memory, note: str) -> Arrival:
        is_pointer = self.type_name == VALUE_TYPE
        has_moved = is_pointer and collections_so_far(program, memory) != self.collections
        if self.type_name and not has_moved:
            return Arrival(note, returned=(self.type_name, self.word))
        return Arrival(note, returned_text=self.text)


def returned_at(stopped: StoppedThread, inspector: Inspector) -> Result | None:
    """Return the result at a return point.

    Optimised code returns it in pieces, so this looks at which registers the receiving code reads.
    """
    unwinder, memory, word = stopped.unwinder, stopped.memory, stopped.registers[R1]
    place = unwinder.program.place(stopped.pc)
    if (
        place
        and place.origin != Origin.RUNTIME
        and not unwinder.namer.is_bind(stopped.heap, stopped.pc)
    ):
        used = used_before_set(memory.read(stopped.pc, min(_CODE_READ, place.end - stopped.pc)))
        if text := unboxed_result(used):
            return Result(text)
        if CLOSURE not in used:
            return None
    try:
        stopped.heap.closure(word)
    except BadDataError:
        return Result("", RAW_TYPE, word)
    text = show(inspector.closure(word), Limits())
    return Result(text, VALUE_TYPE, word, collections_so_far(unwinder.program, memory))
