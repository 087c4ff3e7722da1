"""MLton's heap as the analysis sees it. The binary has no names for its types, but only shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.heap.access import Trust
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.engines import Engine
from gdb_ext.heap.graph import Root, RowLabel, new_nodes, packed_roots
from gdb_ext.heap.snapshot import HeapSnapshot, locate
from gdb_ext.model.describe import describe_site
from gdb_ext.model.frames import Site
from gdb_ext.model.heap_report import HeapFinding, ObjectKind
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer
from gdb_ext.model.values import Value
from gdb_ext.sml.collector import require_heap_at_rest
from gdb_ext.sml.heap import tracing
from gdb_ext.sml.rts import layout, stack
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import WORD, State, Tag
from gdb_ext.sml.unwinder import SmlUnwinder

_THREADS = {
    State.CURRENT_THREAD: "the current thread",
    State.CALLBACK_THREAD: "the thread for callbacks",
    State.SAVED_THREAD: "a saved thread",
    State.SIGNAL_THREAD: "the thread for signals",
}
_FRAMES_SEARCHED = 1 << 16


class SmlHeap:
    def __init__(self, unwinder: SmlUnwinder, instance: Instance) -> None:
        self._unwinder = unwinder
        self._instance = instance

    def extent(self, memory: Memory, regions: Sequence[range]) -> range:
        self._instance.check_layout(memory)
        if self._instance.field(memory, State.ALIGNMENT) != WORD:
            raise InspectError("the heap of a program built with `-align 4` cannot be analysed")
        start = self._instance.field(memory, State.HEAP_START)
        size = self._instance.field(memory, State.HEAP_SIZE)
        if size > sum(map(len, regions)):
            raise BadDataError("gcState gives a heap that is larger than the process")
        return range(start, start + size)

    def used(
        self, memory: Memory, heap: range, os_threads: Mapping[int, Registers], is_thorough: bool
    ) -> list[range]:
        # Running code keeps the frontier in a register.
        words = [self._instance.field(memory, State.FRONTIER)]
        words += (word for registers in os_threads.values() for word in registers.values())
        end = max((word for word in words if word in heap), default=heap.stop) + (1 << 16)
        is_whole = is_thorough or self._instance.is_collecting(memory)
        return [heap if is_whole else range(heap.start, min(end, heap.stop))]

    def trust(self, memory: Memory, os_threads: Mapping[int, Registers]) -> Trust:
        try:
            first = os_threads[min(os_threads)]
            require_heap_at_rest(self._unwinder.program, self._instance, memory, lambda: first)
        except BadDataError as error:
            return Trust(f"{error}, so the heap cannot be trusted", True)
        return Trust()

    def trace(
        self,
        engine: Engine,
        snapshot: HeapSnapshot,
        os_threads: Mapping[int, Registers],
        wanted: Value | None,
    ) -> TracedMltonHeap:
        return TracedMltonHeap(self._unwinder, self._instance, engine, snapshot, os_threads, wanted)

    def findings(self, analysis: Analysis) -> Iterable[HeapFinding]:
        return ()


class TracedMltonHeap:
    def __init__(
        self,
        unwinder: SmlUnwinder,
        instance: Instance,
        engine: Engine,
        snapshot: HeapSnapshot,
        os_threads: Mapping[int, Registers],
        wanted: Value | None,
    ) -> None:
        self.problems: list[str] = []
        self._unwinder = unwinder
        self._instance = instance
        self._snapshot = snapshot
        self._memory = memory = snapshot.memory
        self._heap = instance.heap(memory)
        self._current = stack.stack_of(memory, instance.field(memory, State.CURRENT_THREAD))
        self._roots = [
            Root(name, [instance.field(memory, field)]) for field, name in _THREADS.items()
        ]
        self._roots += [Root("a global", list(self._globals())), *self._running(os_threads)]
        if wanted is not None:
            self._roots.append(Root("nothing but the debugger", [wanted.address], True))
        roots, space = packed_roots(engine, self._roots), snapshot.space
        spare = len(roots.pointers) + len(roots.ends)
        self.nodes = new_nodes(engine, snapshot, spare)
        numbers = engine.array(self.nodes.at.format, len(space.words))
        damaged = engine.array("q", 1)
        pending = engine.array("q", len(space.words) + spare, is_dense=False)
        self.count = engine.run(
            tracing.trace, space, self._rules(engine), roots, numbers, pending, damaged, self.nodes
        )
        self.damaged = damaged[0]
        self.probe_bytes = 0
        engine.release(numbers, pending)

    def _globals(self) -> Iterator[int]:
        instance, memory = self._instance, self._memory
        count = memory.unsigned(instance.state + State.GLOBAL_COUNT, 4)
        yield from memory.words(instance.field(memory, State.GLOBALS), count)
        # The last static heap has the objects that may point into the real one.
        at, size = memory.words(instance.state + State.STATIC_HEAPS + 4 * WORD, 2)
        end = at + size
        while at < end:
            is_sequence = not memory.word(at) & 1
            at += 3 * WORD if is_sequence else WORD
            yield at
            kind = self._heap.types[self._heap.type_number(at)]
            length = memory.word(at + layout.SEQUENCE_LENGTH) if is_sequence else 1
            used = length * (kind.data_size + WORD * kind.pointer_count)
            at += used + -used % WORD

    def _running(self, os_threads: Mapping[int, Registers]) -> Iterator[Root]:
        """Yield what the running function may hold in its frame and its registers.

        That frame has no map of its pointers, unless the runtime has been called.
        """
        instance, memory, unwinder = self._instance, self._memory, self._unwinder
        if instance.is_collecting(memory):
            return
        for registers in os_threads.values():
            levels = Tracer(unwinder.program, [unwinder], memory).levels(registers, True)
            level = next((level for level in levels if level.segment), None)
            if level is None or level.segment is None:
                continue
            try:
                self._current = unwinder.callers(
                    instance, memory, level.registers, level.site, level.segment.base
                )
            except BadDataError as error:
                self.problems.append(str(error))
                continue
            size = memory.unsigned(instance.state + State.MAX_FRAME_SIZE, 4)
            held = [*memory.words(self._current.top, size // WORD), *level.registers.values()]
            yield Root(self._frames_text(instance.sites(level.site)), held, is_uncertain=True)

    def _rules(self, engine: Engine) -> tracing.MltonTracingRules:
        instance, memory = self._instance, self._memory
        infos = instance.field(memory, State.FRAME_INFOS)
        bias = instance.bias if instance.is_native else 0
        returns = [word + bias for word in instance.returns.return_word]
        frames: list[int] = []
        slots: list[int] = []
        for word in returns:
            number = memory.unsigned(word - 4, 4) if instance.is_native else word
            _, offsets, size, _ = layout.FRAME_INFO.unpack(
                memory.read(infos + number * layout.FRAME_INFO.size, layout.FRAME_INFO.size)
            )
            pointers = memory.read(offsets + 2, 2 * memory.unsigned(offsets, 2))
            live = [offset // WORD for offset in memoryview(pointers).cast("H") if offset < size]
            frames += size // WORD, len(slots), len(slots) + len(live)
            slots += live
        types: list[int] = []
        for kind in self._heap.types:
            types += kind.tag, kind.data_size, kind.pointer_count
        bottom, top = (locate(self._snapshot.space, end, False) for end in self._current)
        return tracing.MltonTracingRules(
            engine.filled("q", types),
            engine.filled("q", returns or [0]),
            engine.filled("q", frames or [0] * 3),
            engine.filled("q", slots),
            bottom - layout.STACK_FRAMES // WORD,
            top,
        )

    def row(self, number: int) -> RowLabel:
        type_number = number - 1
        kind = self._heap.types[type_number]
        if kind.tag == Tag.STACK:
            return RowLabel("stack", ObjectKind.RUNTIME)
        if kind.tag == Tag.WEAK:
            return RowLabel("weak pointer", ObjectKind.RUNTIME)
        if type_number == layout.THREAD_TYPE:
            return RowLabel("thread", ObjectKind.RUNTIME)
        if type_number == layout.WORD8_VECTOR:
            return RowLabel("string", ObjectKind.CONSTRUCTOR)
        parts = []
        if kind.pointer_count:
            noun = "pointer" if kind.pointer_count == 1 else "pointers"
            parts.append(f"{kind.pointer_count} {noun}")
        if kind.data_size:
            parts.append(f"{kind.data_size} bytes")
        if kind.tag == Tag.SEQUENCE:
            name = "array" if kind.is_mutable else "vector"
        else:
            name = "ref" if kind.is_mutable else "tuple"
        contents = " and ".join(parts) or "nothing"
        return RowLabel(f"{name} #{type_number} of {contents}", ObjectKind.CONSTRUCTOR)

    def steps(self, path: Sequence[int]) -> Iterator[str]:
        at, rows, address_of = self.nodes.at, self.nodes.rows, self._snapshot.address_of
        for node, following in zip(path, [*path[1:], 0], strict=True):
            if at[node] < 0:
                yield self._roots[-1 - at[node]].name
            elif rows[node] - 1 == layout.STACK_TYPE and following:
                yield self._frame_pointing_to(address_of(at[node]), address_of(at[following]))
            elif rows[node] - 1 == layout.THREAD_TYPE and following:
                yield ""
            else:
                yield self.row(rows[node]).name

    def _frame_pointing_to(self, address: int, target: int) -> str:
        memory, bottom = self._memory, address + layout.STACK_FRAMES
        is_current = bottom == self._current.bottom
        top = self._current.top if is_current else bottom + memory.word(address + layout.STACK_USED)
        with contextlib.suppress(BadDataError):
            for _ in range(_FRAMES_SEARCHED):
                shape = self._instance.shape(memory.word(top - WORD))
                top -= shape.size
                if target in memory.words(top, shape.size // WORD):
                    return self._frames_text(shape.sites)
        return "stack"

    def _frames_text(self, sites: Sequence[Site]) -> str:
        texts = []
        for site in sites:
            if code := describe_site(self._unwinder.program, site):
                texts.append(f"{code.name} at {code.location}" if code.location else code.name)
        return "the frame of " + ", under ".join(texts[:2])

    def cure_for(self, contents: Sequence[RowLabel]) -> str:
        return "bound it, or drop what is no longer needed"

    def made_in(self, number: int) -> str:
        return ""

    def address_of(self, value: Value) -> int:
        return value.address
