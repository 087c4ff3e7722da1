"""Damaged MLton binaries and memory give a partial answer or a one-line message, and nothing else.

Damaged code is only read, never run.
"""

import random
from pathlib import Path
from typing import NamedTuple

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.cli.addr2line_answers import AnswerOptions, Answers
from gdb_ext.errors import InspectError
from gdb_ext.index_loader import symbol_file
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.sml.language import LANGUAGE
from gdb_ext.sml.readers.runtime_tables import RuntimeTables
from gdb_ext.sml.rts import layout, stack
from gdb_ext.targets.core import Core
from gdb_ext.targets.images import open_image
from tests.support.debugging import debug, inspect, running, session
from tests.support.fuzzing import (
    SCALE,
    Overlay,
    damaged_copy,
    fuzz,
    fuzz_memory,
    quiet,
    raise_again,
    replace_some,
    stacks_of,
)
from tests.support.limits import capped
from tests.support.sml import EXACT, await_read, sml

TABLES = ("frameInfos", "objectTypes", "sources", "sourceSeqs", "sourceNames")
AREAS = (*TABLES, "offsets", "sequences", "names", "code", ".rela.dyn", ".symtab", "section table")
ROUNDS_IN_A_SESSION = 20
pytestmark = [pytest.mark.gdb, pytest.mark.usefixtures("own_cache")]


class Waiting(NamedTuple):
    """A process that waits for input with many kinds of value live, and a core of it."""

    binary: Path
    pid: int
    core_path: Path
    core: Core


@pytest.fixture(scope="module", params=EXACT)
def waiting(request, tmp_path_factory):
    built, path = sml("runtime", request.param), tmp_path_factory.mktemp("core") / "core"
    with running(built, "wait") as process:
        await_read(process)
        session(["-p", str(process.pid)], f"gcore {path}", load=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(path.parent))
            core = Core(str(built.binary), str(path), quiet)
        yield Waiting(built.binary, process.pid, path, core)
    path.unlink()


def area_of(binary, name):
    """The offset in the file and the size of a table, of what its entries point to, or of code."""
    elf = Elf(str(binary))
    tables = RuntimeTables(elf, elf)
    if name == "section table":
        offset = int.from_bytes(elf.read_file(0x28, 8), "little")
        return offset, elf.stat.st_size - offset
    if name in elf.sections:
        return elf.sections[name].offset, elf.sections[name].size
    pointers = {
        "offsets": ("frameInfos", layout.WORD, layout.FRAME_INFO.size),
        "sequences": ("sourceSeqs", 0, layout.WORD),
        "names": ("sourceNames", 0, layout.WORD),
    }
    if name in pointers:
        table, first, stride = pointers[name]
        start, size = tables.extent(table)
        targets = [tables.pointer(at) for at in range(start + first, start + size, stride)]
        start, size = min(targets), max(targets) - min(targets)
    elif name == "code":
        functions = tables.functions()
        start, size = functions[0].start, functions[-1].end - functions[0].start
    else:
        start, size = tables.extent(name)
    section = next(each for each in elf.all_sections[::-1] if 0 < each.address <= start)
    return start - section.address + section.offset, size


def read_everything(path, core_path):
    """The stacks of the core as this binary explains them, or else why it was refused."""
    try:
        image = open_image(str(path), quiet)
    except InspectError as error:
        assert str(error).startswith(f"{path} is ") and "\n" not in str(error)
        return "refused"
    if image.index is None:
        return "refused"
    assert symbol_file(image)
    Answers(image, AnswerOptions(*[True] * 2, *[False] * 4)).of(
        [address for part in image.index.parts() for address in part.line_range_addresses[::97]]
    )
    assert LANGUAGE.findings(image)[0].topic == "compiler"
    core = Core(str(path), str(core_path), quiet)
    return stacks_of(core, core.memory())


def test_damaged_binaries(waiting, tmp_path):
    whole, outcomes = read_everything(waiting.binary, waiting.core_path), []
    assert "descend" in whole
    for name in AREAS:
        area = area_of(waiting.binary, name)

        def attempt(generator, area=area):
            path = damaged_copy(generator, waiting.binary, area, tmp_path / "main")
            return read_everything(path, waiting.core_path)

        outcomes += fuzz(1, attempt)
    read = [each for each in outcomes if each != "refused"]
    assert "refused" in outcomes, "the damage was never noticed"
    assert whole in read, "no stack was ever salvaged"
    # The innermost frame is in the C library, which no damage to the program can change.
    assert {each.splitlines()[1] for each in read} == {whole.splitlines()[1]}


def test_the_commands_on_a_damaged_binary(waiting, tmp_path):
    def attempt(generator):
        area = area_of(waiting.binary, generator.choice([*TABLES, "sequences", "names", "code"]))
        path = damaged_copy(generator, waiting.binary, area, tmp_path / "main")
        address = hex(Elf(path).entry + generator.randrange(1 << 16))
        cache = {"XDG_CACHE_HOME": tmp_path}
        for arguments in (["doctor", path], ["addr2line", "-fi", "-e", path, address]):
            done = inspect(*arguments, **cache)
            complaints = done.stderr.splitlines()
            assert (done.returncode, len(complaints)) in ((0, 0), (1, 1)), done.stderr
        commands = ["sml bt full", "bt full", "sml info", "sml break descend", "echo alive"]
        return debug([path, waiting.core_path], *commands, timeout=60, **cache)[-1]

    assert fuzz(1, attempt) == ["alive"] * SCALE


class Reader:
    """Reads the frames of a core, and the values of the words on its SML stack."""

    def __init__(self, core):
        self.core = core
        self.runtime = LANGUAGE.runtime(core.program, raise_again)
        (self.unit,) = self.runtime.unwinder.instances.values()
        bottom, top = stack.saved_stack(self.unit, core.memory())
        words = core.memory().words(bottom, (top - bottom) // layout.WORD)
        self.roots = sorted({word for word in words if self._is_object(word)})

    def _is_object(self, word):
        return not self._show(self.core.memory(), word).startswith(("<unreadable", "<unboxed"))

    def _show(self, memory, word):
        value = self.runtime.value(memory, layout.VALUE_TYPE, word)
        return show(value, Limits(elements=4, depth=4))

    def frames(self, memory):
        return stacks_of(self.core, memory)

    def values(self, memory):
        return "\n".join(self._show(memory, word) for word in self.roots)

    def words_read_by(self, read):
        """Those in the heap and the program's own data; the C stack and constants are left out."""
        memory, (image,) = Overlay(self.core, {}), self.runtime.unwinder.instances
        read(memory)
        data = range(image.elf.sections[".data"].address, image.extent.stop)
        start = self.unit.field(memory, layout.State.HEAP_START)
        heap = range(start, start + self.unit.field(memory, layout.State.HEAP_SIZE))
        return sorted(at for at in memory.seen if at in heap or at - self.unit.bias in data)


def test_damaged_stacks_and_state(waiting):
    assert "descend" in fuzz_memory(waiting.core, 100, Reader(waiting.core).frames)


def test_damaged_objects(waiting):
    assert "<weak pointer to" in fuzz_memory(waiting.core, 50, Reader(waiting.core).values)


def assignments(words):
    return "output " + ", ".join(f"*(long *) {at:#x} = {word:#x}" for at, word in words.items())


@pytest.mark.parametrize("first", range(0, ROUNDS_IN_A_SESSION * SCALE, ROUNDS_IN_A_SESSION))
def test_damaged_memory_in_gdb(waiting, first):
    reader, memory = Reader(waiting.core), waiting.core.memory()
    areas = [reader.words_read_by(read) for read in (reader.frames, reader.values)]
    rounds = []
    for seed in range(first, first + ROUNDS_IN_A_SESSION):
        generator = random.Random(seed)
        words = replace_some(generator, memory, areas[seed % 2])
        shown = f"sml print {generator.choice(reader.roots):#x}"
        undo = assignments({at: memory.word(at) for at in words})
        rounds += [assignments(words), "sml bt full", "bt full", shown, undo]
    commands = ["set language c", "set print elements 8", "sml bt full", *rounds, "sml bt full"]
    with capped():  # gdb inherits the cap on memory.
        _, _, before, *outputs, after = debug(["-p", str(waiting.pid)], *commands, timeout=60)
    assert "objects" in before and after == before
    for seed, start in enumerate(range(0, len(outputs), 5), first):
        damaged, fast, native, value, _ = outputs[start : start + 5]
        assert damaged.lstrip("-").isdecimal() or "some frames" in damaged, f"seed {seed}"
        assert "<main>" in fast or "Some frames are missing: " in fast, f"seed {seed}"
        assert "<main>" in native or "cannot be read>" in native, f"seed {seed}"
        assert value and "\n" not in value, f"seed {seed}"
    assert any("missing" in each for each in outputs), "the damage was never noticed"
