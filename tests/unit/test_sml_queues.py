"""CML's queues in a made-up heap, and the calls in a branch's source."""

import pytest

from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap
from gdb_ext.sml.rts.layout import ObjectType, Tag
from gdb_ext.sml.threads.heap_search import HeapSearch
from gdb_ext.sml.threads.queues import Shape, suspensions
from gdb_ext.sml.threads.source_calls import calls_in, code_lines, first_functions
from tests.unit.test_sml_heap import MadeUpHeap

PAUSED, THREAD_REF, FLAG, THRD, ENTRY, CELL, LIST_REF, QUEUE = range(2, 10)
NIL = DEAD = 1
PAIR, REF = ObjectType(Tag.NORMAL, 0, 0, 2), ObjectType(Tag.NORMAL, 1, 0, 1)
TYPES = [ObjectType(Tag.STACK, 0, 0, 0), layout.THREAD, PAIR, REF]
TYPES += [ObjectType(Tag.NORMAL, 1, 8, 0), PAIR, PAIR, PAIR, REF, PAIR]


class Scheduler(MadeUpHeap):
    SIZE = 0x10000

    def suspend(self):
        """Return a new thread, the ref to it, and its THRD."""
        thread = self.add(
            layout.THREAD_TYPE, "3Q", 0, 0, self.add(layout.STACK_TYPE, "4Q", *[0] * 4)
        )
        ref = self.add(THREAD_REF, "Q", self.add(PAUSED, "2Q", NIL, thread))
        return thread, ref, self.add(THRD, "2Q", ref, self.add(FLAG, "Q", 1))

    def entry(self, pair):
        return self.add(ENTRY, "2Q", pair, self.add(FLAG, "Q", 1))

    def queue(self, *lists):
        refs = []
        for items in lists:
            cell = NIL
            for item in reversed(items):
                cell = self.add(CELL, "2Q", item, cell)
            refs.append(self.add(LIST_REF, "Q", cell))
        return self.add(QUEUE, "2Q", *refs)

    def suspensions(self):
        def read(address, size):
            if address + size > len(self.data):
                raise MemoryFaultError(address)
            return bytes(self.data[address : address + size])

        heap = MltonHeap(Memory(read), self.STATE, TYPES)
        search = HeapSearch(heap, [range(self.START, self.free)], 8)
        return suspensions(search, search.threads())


@pytest.mark.parametrize("count", [2, 40])
def test_the_front_and_the_back_are_one_queue(count):
    made = Scheduler()
    threads = [made.suspend() for _ in range(count)]
    entries = [made.entry(pair) for _, _, pair in threads]
    queue = made.queue(entries[:1], entries[1:])
    found = made.suspensions()
    assert list(found) == [thread for thread, _, _ in threads]
    assert {one.entry[:2] for one in found.values()} == {(Shape.WAITERS, queue)}


def test_ready_resumed_and_finished_threads_are_not_blocked():
    made = Scheduler()
    (ready, _, ready_pair), (_, ref, stale_pair), (finished, _, _) = (made.suspend() for _ in "abc")
    made.queue([ready_pair], [])
    made.queue([made.entry(stale_pair)], [])
    made.put(ref, DEAD)
    found = made.suspensions()
    assert list(found) == [ready, finished]
    assert found[ready].entry.shape is Shape.READY and found[finished].entry is None


def test_a_list_that_is_a_circle_is_no_queue():
    made = Scheduler()
    thread, _, pair = made.suspend()
    cell = made.add(CELL, "2Q", made.entry(pair), NIL)
    made.put(cell + 8, made.add(CELL, "2Q", NIL, cell))
    assert made.suspensions()[thread].entry is None


def test_the_calls_of_one_branch():
    source = [
        "fun serve () =",
        '  let val job = CML.recv jobs (* not recv old *) val text = "send (no, 1)"',
        "  in Mailbox.send (log, job); send (pick job, 1); sendEvt (c, 1); SyncVar.iGet done end",
        "fun other () = recv elsewhere",
    ]
    calls = calls_in(code_lines(source, 2, has_branches=True))
    found = [(call.operation, call.subject, call.line) for call in calls]
    assert found == [("recv", "jobs", 2), ("send", "", 3), ("iGet", "done", 3)]


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("(spawn serve; loop 1)", {"go", "loop"}),
        ("ignore (spawn (fn () => (a; serve ())))", {"go"}),
    ],
)
def test_the_first_threads_functions(body, names):
    assert first_functions([f"fun go () = {body}", "val _ = RunCML.doit (go, NONE)"]) == names
