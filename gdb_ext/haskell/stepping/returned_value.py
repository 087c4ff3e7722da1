"""The value that a function has just returned."""

from __future__ import annotations

import os
import re
import struct
from itertools import dropwhile
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import FrameId, StoppedThread
from gdb_ext.haskell.index_schema import facts_of
from gdb_ext.haskell.names.labels import POINTER_TYPES, RAW_TYPE, VALUE_TYPE
from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Type
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import collections as collections_so_far
from gdb_ext.haskell.source.parsed import parse_source
from gdb_ext.haskell.values import unboxed, written
from gdb_ext.haskell.values.field_layout import FORMATS
from gdb_ext.haskell.values.typed import typed
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival
from gdb_ext.model.values import Known, Limits, Stored
from gdb_ext.render.value import show
from gdb_ext.text import printable

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector

_CODE_READ = 200
_PLAIN_ACTIONS = ("IO", "ST", "STM")  # Running one of these gives its type's last argument.
UNBOXED_FORMATS = {f"{name}#": code for name, code in FORMATS.items()}
# The letters are the arguments: a `v` is the token that runs an action.
_APPLICATION = re.compile(r"stg_ap_([pnvfdl]+)_(?:info|ret)")
_PASSING = re.compile(r"stg_(?:orig_thunk_info_frame|restore_cccs|keepAlive_frame)")


class Result(NamedTuple):
    text: str
    type_name: str = ""  # Empty if the result cannot go into gdb's value history.
    word: int = 0
    collections: int = 0  # How many there had been when `word` was read.

    def arrival(self, program: Program, memory: Memory, note: str) -> Arrival:
        is_pointer = self.type_name in POINTER_TYPES
        has_moved = is_pointer and collections_so_far(program, memory) != self.collections
        if self.type_name and not has_moved:
            return Arrival(note, returned=(self.type_name, self.word))
        return Arrival(note, returned_text=self.text)


def first_consumer(stopped: StoppedThread, first_slot: int, receiver: FrameId) -> FrameId:
    """Return the first frame that does more with a function's result than pass it on.

    The frames from `first_slot` to the receiver are the runtime's, which are not shown. A frame
    that selects a field gives the receiver another value, and so does a frame that applies a
    thunk's value to arguments. Running an action counts as part of the call.
    """
    located = stopped.locate(receiver)
    application = 0
    is_thunk = False
    for slot, table in dropwhile(lambda frame: frame[0] != first_slot, stopped.stack.frames()):
        if located is None or slot == located.slot:
            break
        place = stopped.unwinder.program.place(table.address)
        if place is None or place.origin != Origin.RUNTIME:
            continue
        arguments = _APPLICATION.fullmatch(place.symbol)
        if table.type == ClosureType.UPDATE_FRAME:
            is_thunk = True
        elif arguments and "v" in arguments[1]:
            application, is_thunk = 0, False
        elif arguments:
            if is_thunk and not application:
                application = slot
        elif table.type == ClosureType.RET_SMALL and not _PASSING.match(place.symbol):
            return stopped.frame_id(application or slot)
    return stopped.frame_id(application) if application else receiver


def returned_at(
    stopped: StoppedThread, inspector: Inspector, function: Place | None
) -> Result | None:
    """Return the result of a function at a return point.

    Optimised code returns it in pieces, so this looks at which registers the receiving code reads.
    """
    unwinder, memory = stopped.unwinder, stopped.memory
    stg, scanner = unwinder.stg, unwinder.backend.scanner
    word = stopped.registers[stg.r1]
    place = unwinder.program.place(stopped.pc)
    if (
        place
        and place.origin != Origin.RUNTIME
        and not unwinder.namer.is_bind(stopped.heap, stopped.pc)
    ):
        assert scanner is not None  # No step starts without one.
        code = memory.read(stopped.pc, min(_CODE_READ, place.end - stopped.pc))
        used, bits = scanner.registers_read(code), scanner.bits_used(code, stg.r1)
        if stg.reals[0] in used:
            return Result(f"an unboxed Double or Float, in ${stg.reals[0]}")
        if stg.arguments[0] in used:
            return Result(f"an unboxed tuple, in ${stg.r1}, ${stg.arguments[0]} and so on")
        if bits:  # The stale bits of a narrow number may make it look like a pointer.
            return _unboxed(inspector, function, word, fills_word=bits == 64)
        if stg.r1 not in used:
            return None
    try:
        stopped.heap.closure(word)
    except BadDataError:
        return _unboxed(inspector, function, word, fills_word=False)
    text = show(inspector.closure(word), Limits())
    return Result(text, VALUE_TYPE, word, collections_so_far(unwinder.program, memory))


def type_of_run(action: Type) -> Type | None:
    """Return the type of what running an action gives, if its own type says."""
    return action[-1] if bare(action[0]) in _PLAIN_ACTIONS and action[1:] else None


def typed_result(
    stopped: StoppedThread, inspector: Inspector, declared: Type | None, has_run: bool
) -> Result | None:
    """Return the result at a mark's exit. `has_run` says that it was an action, which has run."""
    stg = stopped.unwinder.stg
    word, of = stopped.registers[stg.r1], inspector.types.expanded(declared or UNKNOWN_TYPE)
    if has_run:
        of = type_of_run(of) or UNKNOWN_TYPE
    name = inspector.types.innermost(of)[0]
    if name in ("Double#", "Float#"):
        return Result(f"an unboxed Double or Float, in ${stg.reals[0]}")
    if name.startswith("(#"):
        return Result(f"an unboxed tuple, in ${stg.r1}, ${stg.arguments[0]} and so on")
    if code := UNBOXED_FORMATS.get(name):
        (number,) = struct.unpack_from(f"<{code}", word.to_bytes(WORD, "little"))
        return Result(show(Known(written.number(name, number)), Limits()))
    try:
        stopped.heap.closure(word)
    except BadDataError:
        return None
    value = typed(inspector.closure(word), of, inspector.types)
    assert isinstance(value, Stored)
    count = collections_so_far(stopped.unwinder.program, stopped.memory)
    return Result(show(value, Limits()), value.type_name, value.pointer, count)


def _unboxed(inspector: Inspector, function: Place | None, word: int, fills_word: bool) -> Result:
    declared = _result_type(function)
    name = unboxed.type_name(declared)
    if fills_word and not name.endswith("_Word64"):
        name = unboxed.WHOLE_TYPE
    result = _number(inspector, name, word)
    if unboxed.is_one_number(declared):
        return result
    # A worker returns the fields of a constructor, and its caller builds that if it has to.
    doubt = f"from within the {declared.strip()}" if declared else "the result, or a part of it"
    return Result(f"{result.text} <{printable(doubt)}>")


def _result_type(function: Place | None) -> str:
    """Return the type of a function's result, as its signature has it; empty if that is unknown."""
    if function is None or (location := function.location) is None:
        return ""
    path = os.path.normpath(location.file.path)
    is_matching = path in map(os.path.normpath, facts_of(function.part)["sources"].values())
    if not is_matching or (parsed := parse_source(path)) is None:
        return ""
    binding = parsed.binding_at((location.line, location.column))
    signature = unboxed.signature_of(parsed, binding.head) if binding else ""
    return signature.rpartition("->")[2]


def _number(inspector: Inspector, type_name: str, word: int) -> Result:
    """Return an unboxed result, with a type for gdb's history if one shows the same text."""

    def text_as(name: str) -> str:
        return unboxed.number(name, word, inspector.heap.layout, inspector.cache.narrow_types).text

    text = text_as(type_name)
    for _, index, _ in inspector.program.indexed():
        for name in index.facts["type_names"]:
            if name.startswith(RAW_TYPE) and text_as(name) == text:
                return Result(text, name, word)
    return Result(text)
