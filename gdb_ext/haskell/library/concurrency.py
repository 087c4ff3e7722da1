"""Channels, queues, asynchronous actions and handles. Nothing is taken from them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from gdb_ext.haskell.library.base import integer_of, typed_as
from gdb_ext.haskell.library.registry import printer, typed_printer
from gdb_ext.haskell.library.sequences import Gap, all_items, collection, string_of
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS, VARIABLES, Closure, ShapeError
from gdb_ext.model.values import Atom, Items, Known, Limits, Node, Opaque, Value
from gdb_ext.text import printable

_MAX_QUEUED = 1 << 20  # The newest items of a queue are in reverse, and so must all be read.
_MAX_SEARCHED = 8  # The closures in which an Async's TVar is looked for.
HANDLES = ("GHC.IO.Handle.Types.FileHandle", "GHC.IO.Handle.Types.DuplexHandle")
_BOXES = ("GHC.MVar.MVar", "GHC.Conc.Sync.TVar", "GHC.Conc.Sync.ThreadId")


def unboxed(value: Closure) -> Closure:
    """Return the primitive object within an MVar, TVar or ThreadId, or else the value itself."""
    return value.field(0) if value.constructor in _BOXES else value


def _contents(variable: Closure) -> Closure | None:
    variable = unboxed(variable)
    if variable.table.type not in MVARS and variable.table.type not in VARIABLES:
        raise ShapeError(variable)
    return variable.contents()


@printer("Control.Concurrent.Chan", "Chan")
def _channel(value: Closure, limits: Limits) -> Node:
    stream = _contents(value.exact_fields(2)[0])
    if stream is None:
        return Opaque("Chan, which a thread is reading")

    def items() -> Iterator[Value]:
        item = _contents(stream)
        while item is not None:
            if not item.constructor:
                yield Gap(item)
                return
            head, rest = item.exact_fields(2)
            yield head
            item = _contents(rest)

    return Items("<Chan [", "]>", items)


def _queued(name: str, front: Closure, back: Closure, limits: Limits) -> Node:
    """Return a queue that is kept in two lists, of which `back` is reversed."""
    oldest, newest = _contents(front), _contents(back)
    assert oldest is not None and newest is not None  # A TVar is never empty.

    def reverse() -> Iterator[Value]:
        items = list(islice(all_items(newest), _MAX_QUEUED))
        yield from reversed(items) if len(items) < _MAX_QUEUED else [Known(Atom("..."))]

    queued = collection(lambda: chain(all_items(oldest), reverse()), limits)
    if isinstance(queued, Items):
        return Items(f"<{name} [", "]>", queued.items)
    return Opaque(name, [Known(queued)], always_shows_parts=True)


def _require_tvars(value: Closure, variables: Sequence[Closure]) -> None:
    if any(unboxed(variable).table.type != ClosureType.TVAR for variable in variables):
        raise ShapeError(value)


@printer("Control.Concurrent.STM.TQueue", "TQueue")
def _queue(value: Closure, limits: Limits) -> Node:
    front, back = value.exact_fields(2)
    _require_tvars(value, [front, back])
    return _queued("TQueue", front, back, limits)


@printer("Control.Concurrent.STM.TBQueue", "TBQueue")
def _bounded_queue(value: Closure, limits: Limits) -> Node:
    # Each of the queue's two lists comes after a count of the room in that list.
    *variables, size = value.exact_fields(5)
    _require_tvars(value, variables)
    return _queued(f"TBQueue of {integer_of(size)}", variables[1], variables[3], limits)


@typed_printer("Control.Concurrent.STM.TMVar.TMVar")
def _transactional_box(value: Closure, of: Type, limits: Limits) -> Node | None:
    held = _contents(value)
    if held is None or not held.constructor.startswith("GHC.Maybe."):
        return None
    parts = [typed_as(value, field, of[-1]) for field in held.fields]
    return Opaque("TMVar" if parts else "TMVar, empty", parts, always_shows_parts=True)


def result_variable(action: Closure) -> Closure | None:
    """Return the TVar for an Async's result, which the Async's waiting action has captured."""
    pending = [action.exact_fields(2)[1]]
    for closure in islice(pending, _MAX_SEARCHED):
        if unboxed(closure).table.type == ClosureType.TVAR:
            return unboxed(closure)
        pending += references.held_by(closure)
    return None


@printer("Control.Concurrent.Async", "Async")
@printer("Control.Concurrent.Async.Internal", "Async")
def _asynchronous(value: Closure, limits: Limits) -> Node:
    thread, variable = unboxed(value.field(0)), result_variable(value)
    result = variable.contents() if variable else None
    if thread.table.type != ClosureType.TSO or result is None or not result.constructor:
        raise ShapeError(value)
    name = f"Async of thread {thread_id(value.heap, thread.address)}"
    text = f"{name}:" if result.fields else f"{name}, unfinished"
    return Opaque(text, result.fields, always_shows_parts=True)


def lock_name(handle: Closure, mvar: int) -> str:
    """Return what to call an MVar of a Handle. A duplex Handle has one for each direction."""
    locks = [unboxed(lock).address for lock in handle.fields[1:]]
    side = ("read ", "write ")[locks.index(mvar)] if len(locks) == 2 else ""
    path = string_of(handle.field(0))
    return f"the {side}lock of " + (f"the Handle for {printable(path)}" if path else "a Handle")


@printer("GHC.IO.Handle.Types", "FileHandle", "DuplexHandle")
def _handle(value: Closure, limits: Limits) -> Node | None:
    path = string_of(value.field(0))
    return None if path is None else Atom(printable(f"{{handle: {path}}}"))
