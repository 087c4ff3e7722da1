"""The decoders of a history, on the rings of a simulated runtime."""

import random
import struct
from types import SimpleNamespace

import pytest

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.history import replay
from gdb_ext.haskell.history.replay import PastMark
from gdb_ext.haskell.history.timeline import Timeline
from gdb_ext.haskell.rts import events, marks
from gdb_ext.haskell.rts.events import Kind
from tests.support.fake_heap import BASE, memory_of

CAPABILITIES = 2
COUNTS = BASE + 8
RECORDERS = COUNTS + 4 * events.RUN_COUNTS
RINGS = RECORDERS + CAPABILITIES * events.CAPABILITY_BYTES
SYMBOLS = {"n_capabilities": BASE, "fun_run_counts": COUNTS, events.RECORDERS_SYMBOL: RECORDERS}
PROGRAM = SimpleNamespace(symbol=SYMBOLS.__getitem__)
MOST_MARKS, OLDEST_MARKS = 8, 3
SEEDS = range(40)


class Runtime:
    """Keeps stacks and rings as recorder/runtime/marks.h and history.c do."""

    def __init__(self, length):
        self.length = length
        self.rings = [[] for _ in range(CAPABILITIES)]  # Without the wrapping around.
        self.runs = [0] * CAPABILITIES  # A thread, and in the upper half the number of its run.
        self.counts, self.stacks, self.moments = {}, {}, {}
        self.capability = self.thread = self.nodes = 0

    @property
    def stack(self):
        return self.stacks.setdefault(self.thread, [])

    def _log(self, kind, mark, first=0, second=0, flags=0):
        site, node, height = (mark.site_word, mark.node, mark.height) if mark else (0, 0, 0)
        self.rings[self.capability].append((first, site, second, node, flags, kind, height))
        if kind != Kind.RESUME:
            self.moments.setdefault(self.thread, []).append(identities(self.stack))

    def _new_mark(self, height, flags):
        self.nodes += 1
        return PastMark(0, 4 * self.nodes, self.nodes, height, flags, None)

    def resume(self, thread, capability):
        self.thread, self.capability = thread, capability
        ring, earlier = self.rings[capability], self.runs[capability]
        if ring and ring[-1][5] == Kind.RESUME:
            earlier = ring.pop()[2]
        elif ring:
            self.counts[earlier % 2**32] = self.counts.get(earlier % 2**32, 0) + 1
        self.runs[capability] = thread + (self.counts.get(thread, 0) << 32)
        self._log(
            Kind.RESUME, self.stack[-1] if self.stack else None, self.runs[capability], earlier
        )

    def push(self, touches=False):
        stack = self.stack
        flags = (stack[-1].flags & marks.BENEATH) + 1 if touches and stack else 0
        if flags == MOST_MARKS:
            del stack[OLDEST_MARKS - MOST_MARKS : -2]
            for above in (1, 2):
                height = stack[-3].height + above
                stack[above - 3] = stack[above - 3]._replace(height=height, flags=2 + above)
            flags = marks.HAS_DROPPED | OLDEST_MARKS + 2
        stack.append(self._new_mark(stack[-1].height + 1 if stack else 1, flags))
        self._log(Kind.PUSH, stack[-1], flags=flags)

    def move(self):
        old = self.stack.pop()
        self.stack.append(self._new_mark(old.height, old.flags))
        self._log(Kind.MOVE, self.stack[-1], old.site_word, old.node, old.flags)

    def exit(self):
        mark = self.stack.pop()
        self._log(Kind.EXIT, mark, flags=mark.flags)

    def throw(self, left):
        del self.stack[left:]
        self._log(Kind.RAISE, self.stack[-1] if self.stack else None)

    def squeeze(self, position, count):
        """Remove some marks from beneath the one at a position, as runtime/stacks.c does."""
        lowered = self.stack[position]._replace(height=self.stack[position - count].height)
        self.stack[position - count : position + 1] = [lowered]
        self.resume(self.thread, self.capability)

    def image(self):
        data = bytearray(RINGS - BASE + CAPABILITIES * self.length * events.EVENT_BYTES)
        struct.pack_into("<I", data, 0, CAPABILITIES)
        for thread, count in self.counts.items():
            struct.pack_into("<I", data, COUNTS - BASE + 4 * thread, count)
        for number, ring in enumerate(self.rings):
            first = RINGS + number * self.length * events.EVENT_BYTES
            slots = range(first, first + self.length * events.EVENT_BYTES, events.EVENT_BYTES)
            for position, event in enumerate(ring):
                struct.pack_into("<4QHBxI", data, slots[position % self.length] - BASE, *event)
            if ring:
                fields = slots[len(ring) % self.length], first, slots.stop, self.runs[number]
                at = RECORDERS - BASE + number * events.CAPABILITY_BYTES
                struct.pack_into("<16x3Q8xQ", data, at, *fields)
        return data


def identities(stack):
    return [(mark.site_word, mark.node) for mark in stack]


def simulated(seed, length):
    chance, runtime = random.Random(seed), Runtime(length)
    runtime.resume(1, 0)
    for _ in range(300):
        (action,) = chance.choices(
            ["call", "loop", "move", "return", "throw", "switch"], [8, 2, 4, 9, 1, 2]
        )
        if action == "switch":
            runtime.resume(runtime.thread, runtime.capability)  # A pause starts a run too.
            runtime.resume(chance.randint(1, 3), chance.randrange(CAPABILITIES))
        elif action == "call" or not runtime.stack:
            runtime.push(touches=chance.random() < 0.3)
        elif action == "loop":
            for _ in range(chance.randrange(14)):
                runtime.push(touches=True)
        elif action == "move":
            runtime.move()
        elif action == "return":
            runtime.exit()
        else:
            runtime.throw(chance.randrange(len(runtime.stack)))
    return runtime


def site_at(word):
    """Every site starts a function of its own, and has no stops."""
    place = SimpleNamespace(is_last=True, role=None)
    site = SimpleNamespace(is_thunk=False, is_action=False, takes_continuation=False)
    facts = SimpleNamespace(place=place, site=site, map=SimpleNamespace(jump_of=int), stops=[])
    vars(facts).update(frame=word, number=word, address=word, result_type=None)
    vars(facts).update(starts_frame=True, is_anonymous=False)
    return facts


class NodesAsCalls(Timeline):
    def call_number(self, node):
        return node


def replayed(data, thread, present):
    """The stack after each event of a thread, whether that is all of them, and their timeline."""
    own, is_complete = events.thread_events(PROGRAM, memory_of(data), thread)
    timeline, stacks = NodesAsCalls(None, SimpleNamespace(at=site_at)), []
    timeline.start_with(replay.older_marks(own, present[::-1])[0] if own else [])
    for event in own:
        timeline.take(event)
        if event.kind != Kind.RESUME:
            stacks.append(identities(timeline.top.downwards())[::-1] if timeline.top else [])
    timeline.finish()
    return stacks, is_complete, timeline


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_record_gives_every_stack_exactly(seed):
    runtime = simulated(seed, length=2000)
    for thread, moments in runtime.moments.items():
        assert replayed(runtime.image(), thread, runtime.stacks[thread])[:2] == (moments, True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ring_that_has_wrapped_gives_the_last_stacks_and_no_false_mark(seed):
    runtime = simulated(seed, length=16 + 2 * seed)
    data, found = runtime.image(), 0
    for thread, moments in runtime.moments.items():
        stacks, is_complete, _ = replayed(data, thread, runtime.stacks[thread])
        start, found = len(moments) - len(stacks), found + len(stacks)
        assert not (is_complete and start)
        # Only a mark from before the record may be missing, and only if it has gone since.
        older = set(moments[start - 1]) if start else set()
        for stack, true in zip(stacks, moments[start:], strict=True):
            assert stack == [mark for mark in true if mark in stack]
            assert set(true) - set(stack) <= older - set(moments[-1][:-MOST_MARKS])
    assert found


def test_a_mark_that_takes_the_height_of_older_ones_is_not_taken_for_one_of_them():
    runtime = Runtime(length=16)
    runtime.resume(1, 0)
    for _ in range(40):
        runtime.push()
    runtime.squeeze(position=35, count=30)
    stacks, _, _ = replayed(runtime.image(), 1, runtime.stack)
    for stack, true in zip(stacks, runtime.moments[1][-len(stacks) :], strict=True):
        assert stack == true[:5] + true[40 - len(stacks) :]


def test_a_call_whose_mark_was_removed_is_not_said_to_be_interrupted():
    runtime = Runtime(length=16)
    runtime.resume(1, 0)
    for _ in range(3):
        runtime.push()
    runtime.squeeze(position=2, count=1)
    runtime.push()
    outer, removed, inner, _ = replayed(runtime.image(), 1, runtime.stack)[2].activations
    assert (outer.outcome, inner.outcome) == (None, None)
    assert removed.outcome().value.node.text == "result not recorded"


@pytest.mark.parametrize("field", range(3))
@pytest.mark.parametrize("change", [1, 1 << 20, 1 << 62])
def test_a_ring_with_impossible_bounds_is_bad_data(field, change):
    data, at = simulated(0, length=64).image(), RECORDERS - BASE + 16 + 8 * field
    struct.pack_into("<Q", data, at, struct.unpack_from("<Q", data, at)[0] + change)
    with pytest.raises(BadDataError):
        replayed(data, 1, [])


def test_random_damage_gives_stacks_or_bad_data():
    runtime, chance, outcomes = simulated(1, length=64), random.Random(1), set()
    intact = runtime.image()
    for _ in range(300):
        data = bytearray(intact)
        for _ in range(chance.randrange(1, 60)):
            data[chance.randrange(RECORDERS - BASE, len(data))] = chance.choice(
                [0, 1, 6, 9, 128, 255]
            )
        try:
            for thread, stack in runtime.stacks.items():
                replayed(data, thread, stack)
            outcomes.add("read")
        except BadDataError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
