"""The stack walker and the memory beneath it, on made-up stacks."""

import random

import pytest

from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.layout import FRAMES, WORD, ClosureType
from tests.support.fake_heap import BASE, FakeHeap, memory_of

SMALL, STOP, UNDERFLOW = ClosureType.RET_SMALL, ClosureType.STOP_FRAME, ClosureType.UNDERFLOW_FRAME
INNER_FRAMES = [ClosureType(kind) for kind in sorted(FRAMES - {STOP, UNDERFLOW})]


def walk(fake, chunk):
    """The types of the frames, and what stopped the walk."""
    heap = fake.heap()
    top = stack.read_chunk(heap, chunk)
    walked = stack.Stack(heap, top, top.sp)
    return [table.type for _, table in walked.frames()], list(walked.runs())[-1].problem


@pytest.mark.parametrize("kind", INNER_FRAMES, ids=lambda kind: kind.name)
def test_every_type_of_frame(kind):
    fake = FakeHeap()
    slots = 130 if kind == ClosureType.RET_BIG else 3
    chunk = fake.chunk([fake.frame(kind, slots), fake.frame(SMALL, 58)])
    assert walk(fake, chunk) == ([kind, SMALL, STOP], "")


def test_random_stacks_of_many_chunks():
    generator = random.Random(1)
    for _ in range(50):
        fake, chunk, expected = FakeHeap(), None, []
        for _ in range(generator.randint(1, 5)):
            kinds = generator.choices(INNER_FRAMES, k=generator.randrange(8))
            expected = [*kinds, UNDERFLOW if chunk else STOP, *expected]
            chunk = fake.chunk([fake.frame(kind, generator.randrange(9)) for kind in kinds], chunk)
        assert walk(fake, chunk) == (expected, "")


@pytest.mark.parametrize("word", [0, 1, BASE, (1 << 64) - 8, "not a frame", "too long"])
def test_a_damaged_return_address_keeps_the_frames_above(word):
    fake = FakeHeap()
    tables = {"not a frame": fake.code(ClosureType.THUNK), "too long": fake.code(SMALL, 50)}
    chunk = fake.chunk([fake.frame(SMALL, 2), [tables.get(word, word)], fake.frame(SMALL)])
    damaged = stack.read_chunk(fake.heap(), chunk).sp + 3 * WORD
    assert walk(fake, chunk) == ([SMALL], f"no frame at {damaged:#x}")


@pytest.mark.parametrize("kind", [ClosureType.RET_FUN, ClosureType.RET_BCO])
def test_a_damaged_size(kind):
    fake = FakeHeap()
    frame = fake.frame(kind)
    frame[1] = (1 << 64) - 3
    types, problem = walk(fake, fake.chunk([fake.frame(SMALL), frame]))
    assert types == [SMALL]
    assert problem.startswith("no frame at")


def test_a_broken_link_and_a_cycle_of_chunks():
    fake = FakeHeap()
    lower = fake.chunk([fake.frame(SMALL)], following=0x999)
    upper = fake.chunk([fake.frame(SMALL)], following=lower)
    assert walk(fake, upper) == ([SMALL, UNDERFLOW] * 2, "no stack chunk at 0x999")
    fake.set(stack.read_chunk(fake.heap(), lower).end - WORD, upper)
    problem = f"the stack chunk at {upper:#x} leads back to itself"
    assert walk(fake, upper) == ([SMALL, UNDERFLOW] * 2, problem)


@pytest.mark.parametrize(("field", "word"), [(0, 0), (1, 1 << 31), (1, 0), (2, BASE), (2, 1 << 40)])
def test_a_damaged_chunk_header(field, word):
    fake = FakeHeap()
    chunk = fake.chunk([])
    fake.set(chunk + WORD * field, word)
    with pytest.raises(BadDataError, match="no stack chunk"):
        walk(fake, chunk)


def test_a_chunk_that_the_collector_has_moved():
    fake = FakeHeap()
    assert walk(fake, fake.add(fake.chunk([fake.frame(SMALL)]) | 1)) == ([SMALL, STOP], "")


def test_the_first_frame_lies_past_a_procedures_own_slots():
    fake = FakeHeap()
    chunk = fake.chunk([[7, fake.code(SMALL, 40), 9], fake.frame(SMALL, 1), fake.frame(SMALL)])
    heap = fake.heap()
    _, _, sp, end = stack.read_chunk(heap, chunk)
    first = sp + 3 * WORD
    assert stack.first_frame(heap, sp, end, first) == (first, True)
    for wrong_hint in (None, sp, sp + 1, sp - WORD, end + WORD):
        assert stack.first_frame(heap, sp, end, wrong_hint) == (first, False)


def test_memory_is_read_exactly_or_not_at_all():
    generator = random.Random(2)
    data = generator.randbytes(2 * 4096 + 100)
    memory = memory_of(data)
    for _ in range(2000):
        at = generator.choice([0, 4096, len(data)]) + generator.randint(-20, 20)
        size = generator.choice([-8, 1, 8, 17, 5000, 1 << 70])
        if 0 <= at < at + size <= len(data):
            assert memory.read(BASE + at, size) == data[at : at + size]
        else:
            with pytest.raises(MemoryFaultError):
                memory.read(BASE + at, size)


def test_strings_end_at_a_nul_or_the_limit():
    memory = memory_of(b"a" * 4100 + b"\0b")
    assert memory.c_string(BASE + 4090, 99) == b"a" * 10
    assert memory.c_string(BASE, 3) == b"aaa"
    with pytest.raises(MemoryFaultError):
        memory.c_string(BASE + 4101, 99)
