"""Damaged binaries, caches and memory give a partial answer or an InspectError, and nothing else.

FUN_GDB_FUZZ_SCALE=N makes every run N times as long. A failure names the seed of its round.
The cores are taken afresh, so their addresses, and with them the damage, vary a little.
"""

import contextlib
import os
import random
import shutil

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.cli import stacks
from gdb_ext.errors import InspectError
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.haskell.rts.layout import CONSTRUCTORS
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.index.symbol_file import write_symbol_file
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import Kind, Site
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Limits
from gdb_ext.render.style import PLAIN
from gdb_ext.render.value import show
from gdb_ext.targets.core import Core
from gdb_ext.targets.images import open_image
from tests.support.building import haskell, run
from tests.support.debugging import debug, running, session
from tests.support.limits import Runaway, capped
from tests.support.matrix import flags

SCALE = int(os.environ.get("FUN_GDB_FUZZ_SCALE", "1"))
SECTIONS = (
    *(".debug_info", ".debug_abbrev", ".debug_line", ".debug_frame", ".debug-ghc-link-info"),
    *(".symtab", ".strtab", ".eh_frame", ".eh_frame_hdr", ".text", "section table"),
)


@pytest.fixture(scope="module", autouse=True)
def cache_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder / "fun-gdb"


def fuzz(rounds, attempt):
    """Run `attempt` with a generator for each seed. Returns the answers that it gave."""
    answers = []
    for seed in range(rounds * SCALE):
        try:
            with capped(), contextlib.suppress(InspectError):
                answers.append(attempt(random.Random(seed)))
        except (Exception, Runaway) as error:
            raise AssertionError(f"seed {seed}: {error!r}") from error
    return answers


def damage(generator, data, start, size):
    for _ in range(generator.choice([1, 3, 10, 40])):
        # Headers come first, and matter most.
        at = start + generator.randrange(size if generator.random() < 0.8 else min(size, 64))
        count = min(generator.choice([1, 1, 1, 2, 4, 8]), start + size - at)
        fills = [generator.randbytes(count), b"\xff" * count, bytes(count), b"\x7f" * count]
        data[at : at + count] = generator.choice(fills)


def small_binary(series):
    """It is never run, so its libraries need not suit this machine."""
    return haskell("shop", series, "-g3 -O1 -dynamic -optl-Wl,--allow-shlib-undefined").binary


def read_everything(path):
    image = Image(Elf(str(path)))
    index = image.load_index(LANGUAGE, lambda _: None)
    assert write_symbol_file(image.elf, index, LANGUAGE.dwarf_language, VALUE_TYPE)
    LANGUAGE.findings(image)
    program = Program([Mapping(image, 0)])
    for address in index.stop_addresses[::5]:
        describe(program, Site(address, Kind.RUNNING))
        if place := program.place(address):
            LANGUAGE.span(place)
    return len(index.starts)


# Only a static binary has the runtime's symbols and code, but it takes far longer to index.
@pytest.mark.parametrize(
    ("series", "rounds", "name"),
    [
        *((series, 8, name) for series in ("9.0", "9.10") for name in SECTIONS),
        *(("static", 1, name) for name in (".symtab", ".eh_frame", ".text")),
    ],
)
def test_damaged_binaries(series, rounds, name, tmp_path):
    binary = (
        haskell("shop", "9.6", "-g3 -O1").binary if series == "static" else small_binary(series)
    )
    original = binary.read_bytes()
    if section := Elf(str(binary)).sections.get(name):
        start, size = section.offset, section.size
    else:
        start = int.from_bytes(original[0x28:0x30], "little")
        size = len(original) - start
        assert name == "section table"

    def attempt(generator):
        data = bytearray(original)
        damage(generator, data, start, size)
        (tmp_path / "main").unlink(missing_ok=True)
        (tmp_path / "main").write_bytes(data)
        return read_everything(tmp_path / "main")

    assert any(fuzz(rounds, attempt)), "nothing was ever salvaged"


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_damaged_compressed_sections(method, tmp_path):
    packed = tmp_path / "packed"
    run(["objcopy", f"--compress-debug-sections={method}", small_binary("9.0"), packed])
    original, section = packed.read_bytes(), Elf(str(packed)).sections[".debug_info"]

    def attempt(generator):
        data = bytearray(original)
        damage(generator, data, section.offset, generator.choice([24, section.size]))
        (tmp_path / "main").unlink(missing_ok=True)
        (tmp_path / "main").write_bytes(data)
        return read_everything(tmp_path / "main")

    assert any(fuzz(8, attempt)), "nothing was ever salvaged"


def test_a_damaged_cache_changes_no_answer(cache_folder):
    shutil.rmtree(cache_folder, ignore_errors=True)
    binary = str(small_binary("9.10"))
    expected = open_image(binary).cache_name  # It ends with a checksum of the index.
    (entry,) = cache_folder.iterdir()
    original = entry.read_bytes()

    def attempt(generator):
        data = bytearray(original)
        damage(generator, data, 0, len(data))
        entry.write_bytes(data[: generator.choice([0, 3, len(data) // 2, len(data), len(data)])])
        return open_image(binary).cache_name

    assert fuzz(10, attempt) == [expected] * 10 * SCALE


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    built, path = (
        haskell("hangs", "9.6", "-g -O0 -threaded"),
        tmp_path_factory.mktemp("core") / "core",
    )
    with running(built, "states", "1") as process:
        session(["-p", str(process.pid)], f"gcore {path}", load=False)
    yield Core(str(built.binary), str(path))
    path.unlink()


class Overlay(Memory):
    """A core's memory with some words replaced. It notes which words are looked at."""

    def __init__(self, core, replaced):
        super().__init__(core.memory().read)
        self.replaced = replaced
        self.seen = set()

    def read(self, address, size):
        data = bytearray(super().read(address, size))
        self.seen.update(range(address & ~7, address + min(size, 512), 8))
        for at, word in self.replaced.items():
            for byte in range(max(at, address), min(at + 8, address + size)):
                data[byte - address] = word >> 8 * (byte - at) & 0xFF
        return bytes(data)

    def word(self, address):
        return self.unsigned(address, 8)


def replace_some(generator, memory, addresses):
    """Words that could be mistaken for good ones do more harm than noise does."""
    replaced = {}
    for address in generator.sample(addresses, generator.choice([1, 4, 16, 64])):
        other = generator.choice(addresses)
        replaced[address] = generator.choice(
            [
                *(0, (1 << 64) - 1, generator.getrandbits(generator.choice([8, 32, 64]))),
                *(other, address - 8, memory.word(other), memory.word(other)),
                memory.word(address) ^ 1 << generator.randrange(64),
            ]
        )
    return replaced


def fuzz_memory(core, rounds, read):
    """Damage the words that `read` looks at. Returns what it says of the undamaged memory."""
    whole = Overlay(core, {})
    expected = read(whole)
    addresses, memory = sorted(whole.seen), core.memory()
    answers = fuzz(rounds, lambda each: read(Overlay(core, replace_some(each, memory, addresses))))
    assert len(answers) > rounds * SCALE // 2
    assert set(answers) - {expected}, "the damage was never noticed"
    return expected


def test_damaged_threads_and_stacks(core):
    def read(memory):
        report = stacks._Report(core.program, lists_members=True)
        report.read(memory, core.threads)
        return "\n".join(stacks._as_text(report, PLAIN))

    assert "Main.reserve" in fuzz_memory(core, 25, read)


def fuzz_values(core, rounds, roots):
    runtime = LANGUAGE.runtime(core.program)

    def read(memory):
        limits = Limits(elements=12, depth=6, captured=True)
        return "\n".join(show(runtime.value(memory, VALUE_TYPE, word), limits) for word in roots)

    # For each constructor in turn, every value's first field points back at the value.
    whole, heap, by_table = Overlay(core, {}), runtime.heap(core.memory()), {}
    read(whole)
    for address in whole.seen:
        with contextlib.suppress(InspectError):
            table = heap.closure(address)[1]
            if table.type in CONSTRUCTORS and table.pointers:
                by_table.setdefault(table, {})[address + 8] = address
    with capped():
        assert "<cycle>" in "".join(read(Overlay(core, each)) for each in by_table.values())
    return fuzz_memory(core, rounds, read)


def test_damaged_thunks_and_runtime_objects(core):
    threads = Threads(LANGUAGE.runtime(core.program), core.memory(), core.threads).all
    words = {word for thread in threads for run in thread.stack.runs() for word in run.words}
    assert "<stdin>" in fuzz_values(core, 15, sorted(words))


def test_damaged_library_types(tmp_path):
    built, path = haskell("values", "9.6", flags("-O0")), tmp_path / "core"
    # In so large a nursery, no value moves before the core is taken.
    outputs = debug(
        built,
        *("break inspect", "run evaluated +RTS -A16m"),
        *["output/x (long) arg1", "continue"] * 25,
        f"gcore {path}",
    )
    core = Core(str(built.binary), str(path))
    path.unlink()
    shown = fuzz_values(core, 15, [int(address, 16) for address in outputs[2:-1:2]])
    assert "fromList [" in shown
    assert "unreadable" not in shown
