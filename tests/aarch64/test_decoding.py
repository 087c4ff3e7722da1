"""The scanner on real code, against objdump, the linker's relocations and the symbols."""

import random
import re
import struct

import pytest

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.binary.dwarf_frames import CallFrames
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.function_symbols import FunctionSymbols
from gdb_ext.haskell.aarch64 import scanner
from gdb_ext.haskell.aarch64.code_references import Use, references
from gdb_ext.haskell.aarch64.register_flow import VECTOR, effect
from gdb_ext.haskell.indexer.build_facts import describe_build
from gdb_ext.haskell.indexer.runtime_functions import runtime_functions
from tests.support.arm import every_arm_ghc
from tests.support.building import haskell, run
from tests.support.matrix import both_ways

pytestmark = [pytest.mark.aarch64, pytest.mark.usefixtures("emulated")]

# The instructions whose first operand is not a result.
NO_RESULT = re.compile(r"st|f?c?cmp|c?cmn|tst|cbn?z|tbn?z")
# Hints, and the extensions for memory tags and signed pointers, which no compiler's Haskell has.
UNMODELLED = re.compile(r"r?prfu?m|\w*g[mp]?$|\w*subps?$|cmpp|gmi|[xp]\w*ac|aut|ldra|setf|rmif")
PAGE_RELOCATION = re.compile(
    r"^(\w+) +\w+ R_AARCH64_ADR_(?:GOT_PAGE|PREL_PG_HI21) +(\w+) \S+ \+ (\w+)$", re.M
)


def disassembled(words, folder):
    path = folder / "words"
    path.write_bytes(struct.pack(f"<{len(words)}I", *words))
    listing = run(["aarch64-linux-gnu-objdump", "-Dz", "-b", "binary", "-m", "aarch64", path])
    return re.findall(r"^ *\w+:\t\w+ \t(\S+)\t?([^/\n]*)", listing, re.M)


def registers_in(operands):
    named = re.findall(r"\b([xwbhsdqv])(\d\d?)\b", operands)
    return [int(number) + VECTOR * (bank not in "xw") for bank, number in named]


def check_effects(words, folder):
    """Return how many of the words have a known effect."""
    known = 0
    for word, (name, operands) in zip(words, disassembled(words, folder), strict=True):
        use = effect(word)
        if use is None or name == ".inst" or UNMODELLED.match(name):
            continue
        known += 1
        assert {*use.reads, *use.writes} == set(registers_in(operands)), f"{name} {operands}"
        count = 0 if NO_RESULT.match(name) else 1 + name.startswith(("ldp", "ldnp"))
        results = registers_in(",".join(operands.split(",")[:count]))
        if operands.strip().endswith("!") or "], #" in operands:
            results += registers_in(operands.partition("[")[2])
        assert set(use.writes) == set(results), f"{name} {operands}"
    return known


@pytest.mark.parametrize("seed", range(3))
def test_the_registers_of_random_instructions(seed, tmp_path):
    chance = random.Random(seed)
    assert check_effects([chance.getrandbits(32) for _ in range(30_000)], tmp_path) > 5000


def relocated(series, options=""):
    return haskell("shop", series, f"-O1 -optl-Wl,--emit-relocs {options}".strip()).binary


@every_arm_ghc
def test_the_registers_of_a_programs_instructions(series, tmp_path):
    words = sorted(set(a64.instructions(Elf(str(relocated(series))).data(".text"))))
    assert check_effects(words, tmp_path) > 10_000


@every_arm_ghc
@pytest.mark.parametrize("options", ["", "-dynamic -fPIE -pie"], ids=["static", "pie"])
def test_each_label_is_the_one_that_the_linker_filled_in(series, options):
    binary = relocated(series, options)
    elf = Elf(str(binary))
    code, text = scanner.code_of(elf), elf.sections[".text"]
    end = scanner.end_of_packages(elf) or text.address + text.size
    start = elf.symbol("ShopziCart_f1_info")[0]
    listing = run(["aarch64-linux-gnu-readelf", "-rW", binary])
    rows = ([int(number, 16) for number in row] for row in PAGE_RELOCATION.findall(listing))
    with_rows = [range(*extent) for extent in CallFrames(elf).ranges()]
    expected = {at: value + addend for at, value, addend in rows if value and start <= at < end}
    for extent in with_rows:  # A C compiler uses pages in other ways.
        for at in extent[::4]:
            expected.pop(at, None)
    found = {
        at: code.linked_word(address) if use is Use.LOADED else address
        for at, use, address, *_ in references(elf.read(start, end - start), start)
    }
    assert len(expected) > 20
    assert {at: found.get(at) for at in expected} == expected
    for target in random.Random(0).sample(sorted(set(expected.values())), 10):
        users = {at for at, address in expected.items() if address == target}
        assert {at - 0x1000 for at in code.references_to(target + 0x1000, 0x1000)} >= users


@every_arm_ghc
@both_ways
def test_what_is_recognised_in_a_stripped_runtime_had_those_names(series, way, tmp_path):
    binary, bare = haskell("hangs", series, f"-O1 {way}".strip()).binary, tmp_path / "main"
    run(["aarch64-linux-gnu-strip", binary, "-o", bare])
    elf, whole = Elf(str(bare)), Elf(str(binary))
    facts, runtime = describe_build(elf, elf)
    assert runtime.symbols == {name: whole.symbol(name)[0] for name in runtime.symbols}
    assert runtime.symbols.keys() >= {"stg_catch_frame_info", "stg_putMVarzh"}
    found = runtime_functions(elf, scanner, facts, CallFrames(elf).ranges())
    truth = FunctionSymbols(whole)
    assert [truth.name_at(at).partition(".")[0] for at, _ in found.values()] == list(found)
    expected = {"scheduleWaitThread", "GarbageCollect", "compact"}
    expected |= {"scheduleWorker", "gcWorkerThread", "yieldCapability"} if way else {"awaitEvent"}
    assert found.keys() >= expected
