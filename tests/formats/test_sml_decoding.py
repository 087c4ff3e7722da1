"""The parts of the MLton support that need no debugger."""

import os
import re

import pytest

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.binary.elf import Elf
from gdb_ext.sml.declaration import is_mlton
from gdb_ext.sml.index_schema import Marks
from gdb_ext.sml.indexer.whole_file import SmlIndexer
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.layout import State, Tag
from tests.support.building import run, toolchain
from tests.support.indexes import indexed
from tests.support.sml import EXACT, sml

STATE_FIELDS = {
    State.FRONTIER: "frontier",
    State.STACK_TOP: "stackTop",
    State.EXCEPTION_STACK: "exnStack",
    State.ALIGNMENT: "alignment",
    State.CALLBACK_THREAD: "callFromCHandlerThread",
    State.GLOBALS: "globals",
    State.GLOBAL_COUNT: "globalsLength",
    State.MAX_FRAME_SIZE: "maxFrameSize",
    State.SIGNAL_THREAD: "signalHandlerThread",
    State.IS_COLLECTING: "amInGC",
    State.ATOMIC_STATE: "atomicState",
    State.CALLBACK_ARGUMENTS: "callFromCOpArgsResPtr",
    State.CURRENT_THREAD: "currentThread",
    State.FRAME_INFOS: "frameInfos",
    State.COPYING_COLLECTIONS: "cumulativeStatistics.numCopyingGCs",
    State.MINOR_COLLECTIONS: "cumulativeStatistics.numMinorGCs",
    State.NURSERY: "heap.nursery",
    State.OLD_GENERATION_SIZE: "heap.oldGenSize",
    State.SIGNALS_HANDLED: "signalsInfo.signalsHandled",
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
        "CONT_FRAME": layout.MltonFrameKind.CONTINUATION,
        "CRETURN_FRAME": layout.MltonFrameKind.C_RETURN,
        "FUNC_FRAME": layout.MltonFrameKind.FUNCTION,
        "HANDLER_FRAME": layout.MltonFrameKind.HANDLER,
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
    decoder = x86.InstructionDecoder()
    wrong = [
        text
        for address, raw, text in rows
        if decoder.decode(code, int(address, 16) - start).size != len(raw.split())
    ]
    assert wrong == []


@pytest.mark.parametrize("program", ["queens", "values"])
@pytest.mark.parametrize("kind", EXACT)
def test_every_announcement_in_the_code_is_found(program, kind, own_cache):
    binary = sml(program, kind).binary
    index = indexed(binary).index.part(0)
    store = r"^ +([0-9a-f]+):\tmovl? +\S+,(?:0x5d0\(%r..\)|\S+\(%rip\) .*<gcState\+0x5d0>)$"
    listing = run(["objdump", "-d", "--no-show-raw-insn", binary])
    stores = {int(address, 16) for address in re.findall(store, listing, re.MULTILINE)}
    generated = {address for address in stores if index.routine_at(address) is not None}
    assert len(generated) > 100 and generated == set(index.read(Marks).mark_address)


@pytest.mark.parametrize("kind", EXACT)
def test_the_index_is_the_same_on_one_core_as_on_several(kind, own_cache):
    elf, cores = Elf(str(sml("runtime", kind).binary)), os.sched_getaffinity(0)
    shared = SmlIndexer(elf, elf).part(0, "")
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert SmlIndexer(elf, elf).part(0, "") == shared
    finally:
        os.sched_setaffinity(0, cores)
