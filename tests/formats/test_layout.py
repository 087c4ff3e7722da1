"""What is assumed of GHC's runtime, against each compiler's own headers."""

import re
import struct

import pytest

from gdb_ext.haskell.index_schema import no_facts
from gdb_ext.haskell.rts import info_tables, layout
from gdb_ext.haskell.threads.wait_text import STATES
from gdb_ext.model.threads import ThreadState
from tests.support.building import GHC_SERIES, run
from tests.support.installed import installed

pytestmark = pytest.mark.parametrize("series", ["8.10", *GHC_SERIES])


def defines(series, header):
    text = installed(series, header)[0].read_text()
    return {name: int(value) for name, value in re.findall(r"#define +(\w+) +(\d+)\b", text)}


def layout_of(series, profiling=False):
    number = [int(part) for part in series.split(".")]
    return layout.layout_of(
        {**no_facts(), "series": number, "way": "rts_p" if profiling else "rts"}
    )


def test_offsets(series):
    own, constants = layout_of(series), defines(series, "DerivedConstants.h")
    assumed = {
        "StgRegTable_rHpLim": layout.REGISTER_HEAP_LIMIT,
        "StgRegTable_rCurrentTSO": layout.REGISTER_CURRENT_TSO,
        "Capability_r": layout.CAPABILITY_REGISTERS,
        "Capability_no": layout.CAPABILITY_NUMBER,
        "StgTSO__link": layout.TSO_LINK,
        "StgTSO_global_link": layout.TSO_GLOBAL_LINK,
        "StgTSO_stackobj": layout.TSO_STACK,
        "StgTSO_what_next": layout.TSO_WHAT_NEXT,
        "StgTSO_flags": layout.TSO_FLAGS,
        "StgTSO_cccs": own.cost_stack,
        "StgRegTable_rCCCS": layout.REGISTER_COST_STACK,
        "CostCentreStack_prevStack": layout.COST_STACK_PARENT,
        "StgTSO_why_blocked": own.why_blocked,
        "StgTSO_block_info": own.block_info,
        "StgTSO_id": own.thread_id,
        "StgTSO_cap": own.capability,
        "StgTSO_trec": own.transaction,
        "StgTSO_label": own.label,
        "StgCatchFrame_handler": own.catch_handler,
        "StgMVar_value": layout.MVAR_VALUE,
        "StgBlockingQueue_owner": layout.BLOCKING_QUEUE_OWNER,
        "StgStack_stack_size": layout.STACK_SIZE,
        "StgStack_sp": layout.STACK_SP,
        "StgStack_stack": layout.STACK_WORDS,
        "StgBCO_bitmap": layout.BYTECODE_BITMAP,
        "StgCatchSTMFrame_handler": layout.CATCH_STM_HANDLER,
        "MessageBlackHole_bh": layout.MESSAGE_SUBJECT,
    }
    assert assumed == {name: constants.get("OFFSET_" + name) for name in assumed}
    assert own.header == layout.WORD * constants["STD_HDR_SIZE"]
    assert layout_of(series, True).header == own.header + layout.WORD * constants["PROF_HDR_SIZE"]


def test_structures(series, tmp_path):
    own = layout_of(series)
    assumed = {
        "offsetof(generation, threads)": layout.GENERATION_THREADS,
        "offsetof(generation, to)": layout.GENERATION_TO,
        "offsetof(generation, collections)": layout.GENERATION_COLLECTIONS,
        "offsetof(StgTSO, bound)": own.header + own.bound,
        "8 * sizeof(StgThreadID)": own.thread_id_bits,
        "TREC_CHUNK_NUM_ENTRIES": layout.TRANSACTION_CHUNK_ENTRIES,
        "TAG_MASK": layout.TAG_MASK,
        "BITMAP_BITS_SHIFT": layout.SMALL_BITMAP_SHIFT,
        "sizeofW(StgRetFun)": layout.FUNCTION_FRAME_WORDS,
        "offsetof(MessageThrowTo, target)": own.header + layout.MESSAGE_SUBJECT,
        "offsetof(StgIndStatic, static_link)": own.header + layout.STATIC_LINK,
        "offsetof(StgIndStatic, saved_info)": own.header + layout.STATIC_SAVED_INFO,
        "offsetof(StgTRecHeader, current_chunk)": own.header + layout.TRANSACTION_CHUNK,
        "offsetof(StgTRecChunk, prev_chunk)": own.header + layout.CHUNK_PREVIOUS,
        "offsetof(StgTRecChunk, next_entry_idx)": own.header + layout.CHUNK_USED,
        "offsetof(StgTRecChunk, entries)": own.header + layout.CHUNK_ENTRIES,
    }
    assumed["sizeofW(TRecEntry)"] = layout.TRANSACTION_ENTRY_WORDS
    prints = "".join(f'printf("%ld ", (long) ({each}));' for each in assumed)
    (tmp_path / "probe.c").write_text(f'#include "Rts.h"\nint main(void) {{ {prints} }}\n')
    headers = installed(series, "Rts.h")[0].parent
    for way in ([], ["-DTHREADED_RTS"]):
        run(["cc", *way, "-I", headers, "probe.c", "-o", "probe"], tmp_path)
        actual = map(int, run([tmp_path / "probe"]).split())
        assumed["sizeofW(TRecEntry)"] += bool(way)
        assert assumed == dict(zip(assumed, actual, strict=True))


def test_closure_types(series):
    actual = defines(series, "ClosureTypes.h")
    count = actual.pop("N_CLOSURE_TYPES")
    assert {each.name: each.value for each in layout.ClosureType if each < count} == actual
    frames = {actual[name] for name in actual if name.startswith("RET_") or name.endswith("_FRAME")}
    assert frames == layout.FRAMES - {layout.ClosureType.ANN_FRAME}


def test_argument_patterns(series):
    numbers = defines(series, "FunTypes.h")
    general = [numbers.pop(name) for name in ("ARG_GEN", "ARG_GEN_BIG", "ARG_BCO")]
    assert general == [layout.ARG_GENERAL, layout.ARG_LARGE, layout.ARG_BYTECODE]
    assert len(numbers) > 20
    for name, number in numbers.items():
        table = struct.pack("<II16x", number, 2)

        def read(at, size, table=table):
            return int.from_bytes(table[at : at + size], "little")

        arguments, arity, _ = info_tables.function_arguments(read, len(table), layout.WORD)
        letters = "" if re.match("ARG_(NONE|V)", name) else name.removeprefix("ARG_")
        is_raw = [bool(arguments.raw >> slot & 1) for slot in range(arguments.size)]
        assert (is_raw, arity) == ([letter != "P" for letter in letters], 2), name


def test_thread_states(series):
    actual = defines(series, "Constants.h")
    meanings = {
        ThreadState.RUNNABLE: "NotBlocked",
        ThreadState.MVAR: "BlockedOnMVar BlockedOnMVarRead",
        ThreadState.BLACK_HOLE: "BlockedOnBlackHole",
        ThreadState.IO: "BlockedOnRead BlockedOnWrite",
        ThreadState.DELAY: "BlockedOnDelay",
        ThreadState.STM: "BlockedOnSTM",
        ThreadState.FOREIGN_CALL: "BlockedOnCCall BlockedOnCCall_Interruptible",
        ThreadState.THROW_TO: "BlockedOnMsgThrowTo",
        ThreadState.MIGRATING: "ThreadMigrating",
    }
    for state, reasons in meanings.items():
        assert {STATES[actual[reason]] for reason in reasons.split()} == {state}
    assert actual["BlockedOnMVarRead"] == layout.ON_MVAR_READ
    assert actual["BlockedOnRead"] == layout.ON_READ
    assert actual["BlockedOnWrite"] == layout.ON_WRITE
    assert (actual["ThreadKilled"], actual["ThreadComplete"]) == (
        layout.THREAD_KILLED,
        layout.THREAD_COMPLETE,
    )
