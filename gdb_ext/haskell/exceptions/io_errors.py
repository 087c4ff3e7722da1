"""Explains an IOException, or an error of decoding text, that gdb has stopped for.

The exception is most often a thunk, or has thunks in it. They are evaluated in a sandbox.
"""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterator

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.handles import io_error
from gdb_ext.haskell.handles.encodings import explain_encoding
from gdb_ext.haskell.handles.survey import Survey
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.stack import Stack, saved_stack
from gdb_ext.haskell.rts.thread_list import (
    all_threads,
    collections,
    has_finished,
    thread_id,
    why_blocked,
)
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.exceptions import Raise, Scene
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Cause
from gdb_ext.model.values import Certainty

IO_TYPE = "IOException"
EXPLAINED_TYPES = {IO_TYPE, "UnicodeException"}
_DECODING_CURE = (
    "decode with `decodeUtf8'` and handle its Left, with `decodeUtf8With lenientDecode`, or in the "
    "data's own encoding, as `decodeLatin1` does"
)
_STEPS = 100_000
_UNWOUND = "Handlers have unwound the stack by now; `hs catch IOException` stops before they do."


def explain(
    unwinder: HaskellUnwinder,
    inspector_of: Callable[[Memory], Inspector],
    registers: Registers,
    collections_then: int,
    event: Raise,
    scene: Scene,
) -> Raise:
    """Return a raise with the exception's whole message, and with its cause if that is known."""
    memory = scene.memory.unforced
    if collections(unwinder.program, memory) != collections_then:  # The exception may have moved.
        return event
    with contextlib.suppress(InspectError):
        forcing = inspector_of(scene.memory)
        exception = forcing.closure(event.pointer)
        error = _io_error_in(exception)
        if error is None and not (byte := _undecoded_byte(exception)):
            return event
        whole = describe(forcing, exception)
        if whole.certainty is Certainty.KNOWN:
            earlier = event.exception
            whole = whole._replace(calls=whole.calls or earlier.calls, made_by=earlier.made_by)
            event = event._replace(exception=whole)
        if error is None:
            text = f"the bytes are not valid in the encoding that was asked for, at {byte}."
            return event._replace(causes=(Cause(text, (), cure=_DECODING_CURE, is_problem=True),))
        failure = io_error.decode(error)
        stopped = StoppedThread(unwinder, memory, registers)
        if failure.errno == errno.EMFILE:
            cause = _descriptors(stopped, inspector_of(memory), event, scene)
        else:
            # The strict reader of Data.Text.IO has the same name, but runs in no thunk.
            is_lazy = failure.location == "hGetContents" and event.is_in_thunk
            cause = explain_encoding(unwinder.program, failure, scene.environment, is_lazy)
        if cause:
            event = event._replace(causes=(cause,))
    return event


def _io_error_in(exception: Closure) -> Closure | None:
    if exception.constructor.endswith(".SomeException"):
        exception = exception.field(-1)
    return exception if exception.constructor == io_error.CONSTRUCTOR else None


def _undecoded_byte(exception: Closure) -> str:
    """Name the byte in the text package's DecodeError; empty for any other exception."""
    if exception.constructor.endswith(".SomeException"):
        exception = exception.field(-1)
    if exception.constructor != "Data.Text.Encoding.Error.DecodeError":
        return ""
    found = exception.field(1)
    return f"the byte {found.field(0).raw[0] & 0xFF:#04x}" if found.fields else "their end"


def _descriptors(
    stopped: StoppedThread, inspector: Inspector, event: Raise, scene: Scene
) -> Cause | None:
    heap, program = stopped.heap, inspector.program
    threads = [thread for thread in all_threads(program, heap) if not has_finished(heap, thread)]

    def stacks() -> Iterator[tuple[int, Stack]]:
        yield stopped.thread_id, stopped.stack
        for thread in threads:
            # Another capability may be running a thread that is not blocked.
            is_saved = why_blocked(heap, thread) != layout.NOT_BLOCKED
            if thread != stopped.thread and (is_saved or not stopped.unwinder.threaded):
                yield thread_id(heap, thread), saved_stack(heap, thread)

    survey = Survey(
        stopped.unwinder, inspector, threads, lambda: dict(stacks()), scene.descriptors, _STEPS
    )
    return survey.largest(_UNWOUND if event.is_rethrow or event.has_inferred_origin else "")
