"""The parts of the MLton support that need no debugger."""

import marshal
import os
import random
import re
import struct

import pytest

from gdb_ext.arch import x86_64_decoder as x86
from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.index.reader import Index
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.sml.detect import is_mlton
from gdb_ext.sml.indexing.function_survey import survey_all
from gdb_ext.sml.indexing.indexer import build_index
from gdb_ext.sml.readers.runtime_tables import Tables
from gdb_ext.sml.readers.source_nests import Nests, Source, name_in_symbol, parse_source
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import Heap
from gdb_ext.sml.rts.layout import ObjectType, State, Tag
from gdb_ext.sml.values import Objects, number_literal, string_literal
from tests.support.building import run, toolchain
from tests.support.sml import EXACT, sml

STATE_FIELDS = {
    State.STACK_TOP: "stackTop",
    State.IS_COLLECTING: "amInGC",
    State.ATOMIC_STATE: "atomicState",
    State.CALLBACK_ARGUMENTS: "callFromCOpArgsResPtr",
    State.CURRENT_THREAD: "currentThread",
    State.FRAME_INFOS: "frameInfos",
    State.HEAP_SIZE: "heap.size",
    State.HEAP_START: "heap.start",
    State.OBJECT_TYPES: "objectTypes",
    State.PROFILE_KIND: "profiling.kind",
    State.SAVED_THREAD: "savedThread",
    State.CURRENT_SOURCES: "sourceMaps.curSourceSeqIndex",
    State.STACK_BOTTOM: "stackBottom",
    State.STATIC_HEAPS: "staticHeaps.immutable",
}


def test_the_layout_is_that_of_the_compilers_headers(tmp_path):
    facts = {f"offsetof(struct GC_state, {STATE_FIELDS[field]})": field for field in State}
    facts |= {f"PROFILE_{name.upper()}": number for number, name in layout.PROFILE_KINDS.items()}
    facts |= {f"{tag.name}_TAG": tag for tag in Tag}
    facts |= {
        "sizeof(struct GC_state)": layout.STATE_SIZE,
        "sizeof(struct GC_frameInfo)": layout.FRAME_INFO.size,
        "sizeof(struct GC_source)": layout.SOURCE.size,
        "sizeof(struct GC_objectType)": layout.OBJECT_TYPE.size,
        "sizeof(struct GC_staticHeaps)": 16 + 16 * layout.STATIC_HEAP_COUNT,
        "offsetof(struct GC_staticHeaps, dynamic)": 0,
        "sizeof(struct GC_stack)": layout.STACK_FRAMES,
        "offsetof(struct GC_stack, reserved)": layout.STACK_RESERVED,
        "offsetof(struct GC_stack, used)": layout.STACK_USED,
        "offsetof(struct GC_thread, stack)": layout.THREAD_STACK,
        "TYPE_INDEX_MASK": layout.TYPE_MASK,
        "MARK_MASK": layout.MARK,
        "1 << GC_MODEL_MINALIGN_SHIFT": layout.ALIGNMENT,
        "GC_SEQUENCE_LENGTH_SIZE + GC_HEADER_SIZE": -layout.SEQUENCE_LENGTH,
        "STACK_TYPE_INDEX": layout.STACK_TYPE,
        "THREAD_TYPE_INDEX": layout.THREAD_TYPE,
        "REAL32_VECTOR_TYPE_INDEX": layout.REAL32_VECTOR,
        "REAL64_VECTOR_TYPE_INDEX": layout.REAL64_VECTOR,
        "WORD16_VECTOR_TYPE_INDEX": layout.WORD16_VECTOR,
        "WORD32_VECTOR_TYPE_INDEX": layout.WORD32_VECTOR,
        "WORD64_VECTOR_TYPE_INDEX": layout.WORD64_VECTOR,
        "CONT_FRAME": layout.FrameKind.CONTINUATION,
        "CRETURN_FRAME": layout.FrameKind.C_RETURN,
        "FUNC_FRAME": layout.FrameKind.FUNCTION,
        "HANDLER_FRAME": layout.FrameKind.HANDLER,
    }
    checks = (f'_Static_assert(({text}) == {value:d}, "{text}");' for text, value in facts.items())
    head = ["#define MLTON_GC_INTERNAL_TYPES", '#include "platform.h"']
    (tmp_path / "layout.c").write_text("\n".join([*head, *checks]))
    library = toolchain("mlton").parents[1] / "lib/mlton"
    folders = [f"-I{library}/include", f"-I{library}/targets/self/include"]
    assert run(["gcc", "-fsyntax-only", *folders, "layout.c"], tmp_path) == ""


def test_only_mlton_programs_are_detected():
    assert is_mlton(Elf(str(sml("queens", "plain").binary)))
    assert not is_mlton(Elf("/bin/sh"))


def test_instruction_lengths_agree_with_objdump():
    binary = sml("queens", "c-time").binary
    elf = Elf(str(binary))
    code, start = elf.data(".text"), elf.sections[".text"].address
    listing = run(["objdump", "-d", "-j", ".text", "--insn-width=15", binary])
    rows = re.findall(r"^ +([0-9a-f]+):\t([0-9a-f ]+)\t(.*)", listing, re.MULTILINE)
    assert len(rows) > 10_000
    wrong = [
        text
        for address, raw, text in rows
        if x86.decode(code, int(address, 16) - start).size != len(raw.split())
    ]
    assert wrong == []


@pytest.mark.parametrize("program", ["queens", "values"])
@pytest.mark.parametrize("kind", EXACT)
def test_every_announcement_in_the_code_is_found(program, kind):
    binary = sml(program, kind).binary
    elf = Elf(str(binary))
    index = Index(build_index(elf, elf, lambda fraction: None))
    store = r"^ +([0-9a-f]+):\tmovl? +\S+,(?:0x5d0\(%r..\)|\S+\(%rip\) .*<gcState\+0x5d0>)$"
    listing = run(["objdump", "-d", "--no-show-raw-insn", binary])
    stores = {int(address, 16) for address in re.findall(store, listing, re.MULTILINE)}
    generated = {address for address in stores if index.routine_at(address) is not None}
    assert len(generated) > 100 and generated == set(index.column("mark_address"))


@pytest.mark.parametrize("kind", EXACT)
def test_the_index_is_the_same_on_one_core_as_on_several(kind):
    elf, cores = Elf(str(sml("runtime", kind).binary)), os.sched_getaffinity(0)
    shared = build_index(elf, elf, lambda fraction: None)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert build_index(elf, elf, lambda fraction: None) == shared
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("kind", EXACT)
def test_every_survey_can_be_sent_to_another_process(kind):
    """Otherwise the work of the other cores is lost in silence, and done again."""
    elf = Elf(str(sml("queens", kind).binary))
    tables = Tables(elf, elf)
    surveys = list(map(tuple, survey_all(tables, tables.functions(), lambda fraction: None)))
    assert len(surveys) > 5 and marshal.loads(marshal.dumps(surveys)) == surveys


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Board.place.try\tboard.sml: 20", Source("Board.place.try", "board.sml", 20)),
        ("A.f my dir/a.sml 8.5", Source("A.f", "my dir/a.sml", 8, 5)),
        ("f.<case f (d  ...> a.sml 9.31", Source("f", "a.sml", 9, 31, "case")),
        ('f.<case ["a.b", n]>\ta.sml: 3', Source("f", "a.sml", 3, 0, "case")),
        ("f.<raise> a.sml 2.7", Source("f", "a.sml", 2, 7, "raise")),
        ("<case true>\ta.sml: 3", Source("<main>", "a.sml", 3, 0, "case")),
        ("Pretty.<+>\tp.sml: 4", Source("Pretty.<+>", "p.sml", 4)),
        ("_res_Integer.scan\tint.sml: 1", Source("Integer.scan", "int.sml", 1)),
        ("<main>", Source("<main>")),
        ("<gc>", None),
        ("<report>", None),
    ],
)
def test_source_names(text, expected):
    assert parse_source(text) == expected


def test_only_the_programmers_names_lose_their_number():
    symbols = ["descend_12", "x_3", "main_0", "a_1_0"]
    assert list(map(name_in_symbol, symbols)) == ["descend", "x_3", "main_0", "a_1"]


def test_nests_tell_branches_from_inlined_calls():
    nests = Nests([Source("f", "a", 1), Source("f", "a", 2, 0, "case"), Source("g", "a", 9), None])
    branch, inlined = nests.add([0, 1]), nests.add([0, 1, 2, 3])
    assert nests.caller(inlined) == branch and nests.caller(branch) == 0
    assert nests.entered(nests.add([0]), inlined) == [branch, inlined]
    assert nests.entered(inlined, branch) == []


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
        objects = Objects(Heap(Memory(self.read), self.STATE, types), lambda: None)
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


def test_any_bytes_decode_or_are_refused():
    chance = random.Random(3)
    for _ in range(3000):
        try:
            assert 1 <= x86.decode(chance.randbytes(15), 0).size < 30
        except BadDataError as error:
            assert "cannot be decoded" in str(error)


def test_literals():
    assert string_literal(b"\x1b[m\\") == r'"\027[m\\"'
    assert [number_literal(each) for each in (-3, 1e22, float("-inf"))] == ["~3", "1E22", "~inf"]
