"""SML values, in a made-up heap."""

import random
import struct

from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap
from gdb_ext.sml.rts.layout import ObjectType, State, Tag
from gdb_ext.sml.values import Objects, number_literal, string_literal

PAIR, CELL, REF, NUMBERS, NODE, UNITS = range(9, 15)


TYPES = {
    layout.THREAD_TYPE: layout.THREAD,
    layout.REAL64_VECTOR: (Tag.SEQUENCE, 0, 8, 0),
    layout.WORD8_VECTOR: (Tag.SEQUENCE, 0, 1, 0),
    layout.WORD64_VECTOR: (Tag.SEQUENCE, 0, 8, 0),
    PAIR: (Tag.NORMAL, 0, 8, 1),
    CELL: (Tag.NORMAL, 0, 8, 1, "i0"),
    REF: (Tag.NORMAL, 1, 0, 1),
    NUMBERS: (Tag.SEQUENCE, 1, 4, 0),
    NODE: (Tag.NORMAL, 0, 0, 2),
    UNITS: (Tag.SEQUENCE, 1, 0, 0),
}


class MadeUpHeap:
    STATE, START, SIZE = 0x1000, 0x3000, 0x2000

    def __init__(self):
        self.data = bytearray(self.START + self.SIZE)
        self.free = self.START
        self.put(self.STATE + State.HEAP_START, self.START)
        self.put(self.STATE + State.HEAP_SIZE, self.SIZE)

    def put(self, address, word):
        struct.pack_into("<Q", self.data, address, word)

    def add(self, number, form, *fields, length=0):
        address, body = self.free + 24, struct.pack(f"<{form}", *fields)
        self.put(address - 16, length)
        self.put(address - 8, layout.header_of(number))
        self.data[address : address + len(body)] = body
        self.free = address + len(body) + -len(body) % 8
        return address

    def text(self, text):
        return self.add(layout.WORD8_VECTOR, f"{len(text)}s", text, length=len(text))

    def cells(self, numbers, end=1):
        for number in reversed(numbers):
            end = self.add(CELL, "iIQ", number, 0xDEAD, end)
        return end

    def read(self, address, size):
        if address + size > len(self.data):
            raise MemoryFaultError(address)
        return bytes(self.data[address : address + size])

    def show(self, word, **limits):
        types = [ObjectType(*TYPES.get(number, TYPES[NODE])) for number in range(max(TYPES) + 1)]
        objects = Objects(MltonHeap(Memory(self.read), self.STATE, types), lambda: None)
        return show(objects.value(word), Limits(**limits))


def test_values_read_as_sml():
    heap = MadeUpHeap()
    assert heap.show(heap.text(b'a"\n\xff')) == r'"a\"\n\255"'
    assert heap.show(heap.cells([1, -2, 3])) == "[1, ~2, 3]"
    assert heap.show(heap.add(REF, "Q", heap.text(b""))) == 'ref ""'
    assert heap.show(heap.add(NUMBERS, "2i", 7, -8, length=2)) == "[|7, ~8|]"
    assert (
        heap.show(heap.add(layout.REAL64_VECTOR, "2d", -1.5, 1e-30, length=2)) == "#[~1.5, 1E~30]"
    )
    assert heap.show(heap.add(layout.THREAD_TYPE, "3Q", 0, 0, 1)) == "<thread>"


def test_what_the_layout_does_not_tell_is_not_guessed():
    heap = MadeUpHeap()
    assert heap.show(1) == "<unboxed 0x1>"
    assert heap.show(heap.add(PAIR, "iIQ", 5, 6, heap.text(b"x"))) == '(0x600000005, "x")'
    assert heap.show(heap.cells([4])) == "(4, <unboxed 0x1>)"
    assert heap.show(heap.cells([4, 5], end=3)) == "(4, (5, <unboxed 0x3>))"
    leaf = heap.add(NODE, "2Q", 1, 1)
    assert heap.show(heap.add(NODE, "2Q", leaf, leaf)).startswith("((<unboxed 0x1>, ")
    assert heap.show(heap.add(layout.WORD64_VECTOR, "2Q", 1, 5, length=2)) == "#[1, 5]"


def test_big_integers_survive_a_round_trip():
    chance = random.Random(1)
    for _ in range(50):
        heap, count = MadeUpHeap(), chance.randint(2, 9)
        limbs, sign = [chance.getrandbits(64) | 1 for _ in range(count)], chance.getrandbits(1)
        address = heap.add(layout.WORD64_VECTOR, f"{count + 1}Q", sign, *limbs, length=count + 1)
        magnitude = sum(limb << 64 * at for at, limb in enumerate(limbs))
        assert heap.show(address).split()[0] == "~" * sign + str(magnitude)


def test_limits_cycles_and_bad_pointers():
    heap = MadeUpHeap()
    assert heap.show(heap.cells(range(50)), elements=2) == "[0, 1, ...]"
    assert heap.show(heap.text(b"abcdef"), elements=3) == '"abc"...'
    loop = heap.add(REF, "Q", 0)
    heap.put(loop, loop)
    assert heap.show(loop) == "ref <cycle>"
    assert heap.show(0x9000) == "<unreadable: 0x9000 is not in the SML heap>"
    assert "does not fit" in heap.show(heap.add(NUMBERS, "i", 0, length=1 << 60))
    assert heap.show(heap.add(UNITS, "", length=(1 << 64) - 1), elements=2) == "[|(), (), ...|]"


def test_any_memory_prints_within_bounds():
    chance = random.Random(2)
    for _ in range(30):
        heap = MadeUpHeap()
        places = range(heap.START, heap.START + 400, 8)
        for address in places:
            header = layout.header_of(chance.choice(list(TYPES)))
            heap.put(address, chance.choice([header, chance.choice(places), chance.randrange(9)]))
        assert all(0 < len(heap.show(address, elements=10)) < 20_000 for address in places)


def test_literals():
    assert string_literal(b"\x1b[m\\") == r'"\027[m\\"'
    assert [number_literal(each) for each in (-3, 1e22, float("-inf"))] == ["~3", "1E22", "~inf"]
