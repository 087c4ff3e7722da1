"""The threads of an SML program at one stop."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.index.source_files import read_source
from gdb_ext.model.describe import Description
from gdb_ext.model.frames import Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Running
from gdb_ext.model.trace import Trace, Tracer
from gdb_ext.sml.collector import require_heap_at_rest
from gdb_ext.sml.index_schema import Top
from gdb_ext.sml.rts import layout, stack
from gdb_ext.sml.rts.heap import is_pointer
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import WORD, State
from gdb_ext.sml.threads import roots
from gdb_ext.sml.threads.heap_search import HeapSearch
from gdb_ext.sml.threads.queues import Entry, Shape, Suspension, suspensions
from gdb_ext.sml.threads.source_calls import calls_in, code_lines
from gdb_ext.sml.threads.thread import SmlThread
from gdb_ext.sml.threads.waits import Event, is_users, named_operation, wait_of
from gdb_ext.sml.unwinder import SmlUnwinder

_MAX_C_FRAMES = 1000
_SLOTS_OF_PROXY = 64  # A proxy has few frames, as it only waits.
_REORDERINGS = (State.COPYING_COLLECTIONS, State.MINOR_COLLECTIONS)
_MAX_ID = 1 << 31


class SmlThreads:
    is_held_still = True  # Only one OS thread runs SML.

    def __init__(
        self,
        unwinder: SmlUnwinder,
        instance: Instance,
        memory: Memory,
        os_threads: Mapping[int, Registers],
    ) -> None:
        instance.check_layout(memory)
        self.problems: list[str] = []
        self.instance = instance
        self.has_abandoned = True  # Whether some thread may have finished, or shut CML down.
        self.knows_main = False  # Whether the first thread would be marked, if it were still there.
        self.source = cache(read_source)
        self._unwinder = unwinder
        self._program = unwinder.program
        self._memory = memory
        self._registers: Registers = {}
        self._proxies: set[int] = set()
        self._identities: dict[int, int] = {}  # Each thread's thread_id.
        handled = instance.field(memory, State.SIGNALS_HANDLED)
        self.is_cml_running = instance.facts["has_cml"] and bool(handled >> signal.SIGALRM - 1 & 1)
        self.current = self._running_thread(os_threads)
        self._threads = {self.current.address: self.current}
        try:
            require_heap_at_rest(self._program, instance, memory, lambda: self._registers)
            self._search = self._new_search()
            self._add_suspended()
        except BadDataError as error:
            self.problems.append(f"only the running thread is listed, as {error}")
        self.all: Sequence[SmlThread] = self._numbered()
        self._name_queues()

    @property
    def is_idle(self) -> bool:
        """Whether the stop is just where the scheduler has found that no thread is ready."""
        pc = self._registers.get(self._program.arch.pc, 0)
        return pc - self.instance.bias in self.instance.facts["idle_marks"]

    def code_of(self, frame: Description) -> dict[int, str]:
        """Return the source text of a frame's function or branch, by line."""
        if frame.location is None or (lines := self.source(frame.location.file.path)) is None:
            return {}
        return code_lines(lines, frame.location.line, self.instance.facts["has_branches"])

    def _field(self, field: State) -> int:
        return self.instance.field(self._memory, field)

    def _running_thread(self, os_threads: Mapping[int, Registers]) -> SmlThread:
        tracer = Tracer(self._program, [self._unwinder], self._memory)
        address = self.instance.field(self._memory, State.CURRENT_THREAD)
        for os_thread, registers in sorted(os_threads.items()):
            c_frames: list[Site] = []
            for level in islice(tracer.levels(registers, True), _MAX_C_FRAMES):
                if level.segment:
                    read = partial(tracer.extend, registers=registers, interrupted=True)
                    thread = SmlThread(self._program, address, read)
                    thread.running = Running(
                        os_thread, level.registers, level.segment.base, c_frames
                    )
                    self._registers = registers
                    return thread
                c_frames.append(level.site)
        self._registers = next(iter(os_threads.values()), {})
        thread = SmlThread(self._program, address, lambda trace: None)
        thread.role = "running, in frames that cannot be found"
        return thread

    def _new_search(self) -> HeapSearch:
        instance, memory = self.instance, self._memory
        if instance.is_collecting(memory):
            raise BadDataError("the collector is at work")
        start, nursery, frontier, old_size, size = (
            instance.field(memory, field)
            for field in (
                State.HEAP_START,
                State.NURSERY,
                State.FRONTIER,
                State.OLD_GENERATION_SIZE,
                State.HEAP_SIZE,
            )
        )
        if not start + old_size <= nursery <= frontier <= start + size:
            raise BadDataError("gcState does not describe a heap")
        running = self.current.running
        # Native code keeps the frontier in a register. What lies beyond it is stale.
        if running and instance.is_native:
            newer = running.registers.get(self._unwinder.backend.frontier, 0)
            in_runtime = instance.row_at(running.registers[self._program.arch.pc] - 1).top
            if frontier < newer <= start + size and in_runtime != Top.SAVED_CALL:
                frontier = newer
        self._nursery = range(nursery, frontier)
        areas = [range(start, start + old_size), self._nursery]
        statics = memory.words(instance.state + State.STATIC_HEAPS, 2 * layout.STATIC_HEAP_COUNT)
        areas += [
            range(at, at + used) for at, used in zip(statics[2::2], statics[3::2], strict=True)
        ]
        alignment = layout.ALIGNMENT if instance.field(memory, State.ALIGNMENT) < WORD else WORD
        return HeapSearch(instance.heap(memory), [area for area in areas if area], alignment)

    def _thread(self, address: int) -> SmlThread:
        """Return a thread, which is listed from now on."""
        if address not in self._threads:
            self._threads[address] = self._parked(address)
        return self._threads[address]

    def _parked(self, address: int) -> SmlThread:
        def read(trace: Trace) -> None:
            try:
                frames = stack.stack_of(self._memory, address)
                stack.check_bounds(self.instance, self._memory, frames)
                trace.add_batches(stack.batches(self.instance, self._memory, frames))
            except BadDataError as error:
                trace.problems.append(str(error))

        return SmlThread(self._program, address, read)

    def _add_suspended(self) -> None:
        instance, memory = self.instance, self._memory
        handler = instance.field(memory, State.SIGNAL_THREAD)
        services = handler, instance.field(memory, State.CALLBACK_THREAD)
        addresses = [
            address
            for address in self._search.threads()
            if address not in services and not self._is_template(address)
        ]
        suspended = suspensions(self._search, addresses)
        if self.current.address == handler:
            self.current.role = "running a signal's handler"
            self.current.is_helper = instance.facts["has_cml"]
            if (interrupted := instance.field(memory, State.SAVED_THREAD)) in addresses:
                self._thread(interrupted).is_ready = True
        if not instance.facts["has_cml"]:
            self._add_plain(suspended)
            return
        self._add_cml(suspended)
        dropped = set(addresses) - self._threads.keys() - self._proxies
        # A collection may have freed such a thread.
        self.has_abandoned = bool(dropped) or any(map(self._field, _REORDERINGS))
        self._add_ids(suspended)
        self._mark_main(addresses, handler)

    def _is_template(self, address: int) -> bool:
        if address == self.current.address:
            return False
        frames, bias = stack.stack_of(self._memory, address), self.instance.bias
        return any(
            frames.ends_with(self._memory, word + (bias if self.instance.is_native else 0))
            for word in self.instance.facts["template_words"]
        )

    def _add_plain(self, suspended: Mapping[int, Suspension]) -> None:
        """Add the threads that the program can still switch to. The rest have finished."""
        others = [address for address in suspended if address != self.current.address]
        running = self.current.running
        held = [*self._registers.values(), *(running.registers.values() if running else ())]
        reached = roots.reachable(self.instance, self._search, held) if others else set()
        for address in others:
            if reached is None:
                self._thread(address).role = "suspended, or finished"
            elif address in reached:
                self._thread(address).role = "suspended"

    def _add_cml(self, suspended: Mapping[int, Suspension]) -> None:
        # A choice of several events makes a proxy thread wait for each, and waits in no queue.
        choosers = {
            handle: address
            for address, suspension in suspended.items()
            if suspension.entry is None and not suspension.is_in_variable
            for handle in suspension.handles
        }
        choices: dict[int, list[Entry]] = {}
        unsure: dict[int, Entry] = {}  # These may be the proxies of a choice that has been made.
        pending: dict[int | None, int] = {}  # What a transaction holds until it is cancelled.
        for address, (_, _, entry, is_in_variable) in suspended.items():
            if entry is None:
                if is_in_variable and self.is_cml_running:
                    self._thread(address).role = "waiting in RunCML.doit"
                    self._thread(address).is_helper = True
            elif entry.shape is Shape.READY:
                self._thread(address).is_ready = True
            elif chooser := next(filter(None, map(choosers.get, self._held_by(address))), None):
                self._proxies.add(address)
                choices.setdefault(chooser, []).append(entry)
                pending.update([entry.transaction])
            elif any(map(is_users, self._unlisted(address).frames())):
                self._block(address, [entry], is_choice=False)
                pending.update([entry.transaction])
            else:
                unsure[address] = entry
        for address, entry in unsure.items():
            kind, state = entry.transaction
            if kind in pending:
                is_cancelled = state != pending[kind]
            else:
                is_cancelled = self._has_lost_chooser(address, suspended[address])
            if is_cancelled:
                self._proxies.add(address)
            else:
                self._block(address, [entry], is_choice=False)
        for address in set(choosers.values()):
            if address in choices:
                self._block(address, choices[address], is_choice=True)
            elif address != self.current.address and self._waits_for_nothing(address):
                self._block(address, [], is_choice=False)
        current = self.current
        if not self.is_cml_running:
            current.label, current.is_helper = "top level", False
        elif current.address in self._proxies or (
            current.address in suspended and not current.blocked and not current.is_ready
        ):
            current.role, current.is_helper = "running the scheduler", True

    def _waits_for_nothing(self, address: int) -> bool:
        """Return whether a thread that is in no queue is in `sync never`, and has not finished."""
        frames = self._parked(address).frames()
        user = next(filter(is_users, frames), None)
        has_never = user and any("never" in line for line in self.code_of(user).values())
        return bool(has_never and named_operation(frames))

    def _unlisted(self, address: int) -> SmlThread:
        return self._threads.get(address) or self._parked(address)

    def _held_by(self, address: int) -> list[int]:
        """Return what a thread's frames and their closures point to. A proxy has its chooser."""
        memory, search = self._memory, self._search
        if address == self.current.address:
            pointers = self._words_of_running_stack()
        else:
            pointers = roots.live_pointers(self.instance, memory, stack.stack_of(memory, address))
        words = list(islice(pointers, _SLOTS_OF_PROXY))
        closures = [word for word in words if not search.is_mutable(word)]
        return words + [field for closure in closures for field in search.fields(closure)]

    def _has_lost_chooser(self, address: int, suspension: Suspension) -> bool:
        """Return whether a thread holds the THRD of one that has been resumed since."""
        search = self._search
        identity = search.type_number(suspension.identity)
        for word in self._held_by(address):
            fields = search.fields(word)
            if len(fields) == 2 and identity is not None and not search.is_mutable(word):
                state = search.fields(fields[0]) if search.is_mutable(fields[0]) else ()
                is_dead = len(state) == 1 and not is_pointer(state[0])
                if is_dead and search.type_number(fields[1]) == identity:
                    return True
        return False

    def _words_of_running_stack(self) -> Iterator[int]:
        running = self.current.running
        if running is None:
            return iter(())
        site = self.current.trace(_MAX_C_FRAMES).sites[len(running.c_frames)]
        callers = self._unwinder.callers(
            self.instance, self._memory, running.registers, site, running.base
        )
        pointers = list(roots.live_pointers(self.instance, self._memory, callers))
        return reversed(pointers)

    def _block(self, address: int, entries: Sequence[Entry], is_choice: bool) -> None:
        thread = self._thread(address)
        frames = thread.frames()
        user = next(filter(is_users, frames), None)
        calls = calls_in(self.code_of(user)) if user else []
        thread.blocked = wait_of(entries, is_choice, frames, calls)
        thread.blocked_on = entries[0].queue if len(entries) == 1 else address

    def _add_ids(self, suspended: Mapping[int, Suspension]) -> None:
        search = self._search
        self._identities = {
            address: suspension.identity
            for address, suspension in suspended.items()
            if suspension.identity
        }
        kinds = {search.type_number(identity) for identity in self._identities.values()}
        if self.is_cml_running and self.current.address not in suspended and len(kinds) == 1:
            self._identities.update(self._running_identity(kinds.pop()))
        for address, thread in self._threads.items():
            kind = search.record(identity := self._identities.get(address, 0))
            # TID's only unboxed field is its id, unless the compiler has merged a ref into it.
            if kind and kind.data_size and not kind.is_mutable and not thread.is_helper:
                number = self._memory.unsigned(identity, 4)
                thread.cml_id = number if number < _MAX_ID else None

    def _running_identity(self, number: int | None) -> dict[int, int]:
        """Find the scheduler's `curTid`, which is the only ref to a thread_id that no other has."""
        search = self._search
        identities = set(search.objects(number)) - set(self._identities.values())
        search.look_up(identities)
        held = [
            identity
            for identity in identities
            if any(
                search.is_mutable(owner) and len(search.fields(owner)) == 1
                for owner in search.referrers(identity)
            )
        ]
        return {self.current.address: held[0]} if len(held) == 1 else {}

    def _mark_main(self, addresses: Sequence[int], handler: int) -> None:
        """Mark the thread that RunCML.doit started, which has the first id."""
        threads = [thread for thread in self._threads.values() if thread.blocked or thread.is_ready]
        if threads and all(thread.cml_id is not None for thread in threads):
            self.knows_main = True
            for thread in self._threads.values():
                thread.is_main = thread.cml_id == 0
        elif handler in self._nursery or not any(map(self._field, _REORDERINGS)):
            # No collection has changed the order of the threads, and the handler was made first.
            self.knows_main = True
            first = next((address for address in addresses if address > handler), 0)
            if first in self._threads:
                self._threads[first].is_main = True

    def _numbered(self) -> list[SmlThread]:
        """Give each thread its CML id. Those without are numbered after the others."""
        threads = sorted(
            self._threads.values(),
            key=lambda thread: (
                thread.cml_id is None,
                thread.cml_id or 0,
                thread.is_helper or bool(thread.label),
                not thread.is_main,
                thread.address,
            ),
        )
        number, shared = 0, dict[object, SmlThread]()
        for position, thread in enumerate(threads):
            is_repeated = position > 0 and thread.cml_id == threads[position - 1].cml_id
            if thread.cml_id is None or is_repeated:
                number += 1
            else:
                number = max(thread.cml_id, number + 1 if position else 0)
            thread.id = number
            if not thread.running:
                trace = thread.trace(_SLOTS_OF_PROXY)
                if not trace.is_cut and not trace.problems:
                    thread.representative = shared.setdefault(trace.key(), thread)
        return threads

    def _name_queues(self) -> None:
        """Tell what a queue is from its other waiters, or from the id that it is a field of."""
        blocked = [thread for thread in self.all if thread.blocked]
        if not blocked:
            return
        ends = {
            word: str(thread.id)
            for thread in self.all
            if (identity := self._identities.get(thread.address))
            for word in (identity, *self._search.fields(identity))
        }
        waits = {thread: thread.blocked for thread in blocked if thread.blocked}
        known = {
            event.entry.queue: event
            for wait in waits.values()
            for event in wait.events
            if event.structure
        }

        def named(event: Event) -> Event:
            if event.entry.queue in ends:
                return event._replace(structure="joinEvt", name=ends[event.entry.queue])
            if not event.structure and (other := known.get(event.entry.queue)):
                return event._replace(structure=other.structure, direction=other.direction)
            return event

        for thread, wait in waits.items():
            thread.blocked = wait._replace(events=tuple(map(named, wait.events)))
