"""Damaged binaries, caches and memory give a partial answer or an InspectError, and nothing else.

The cores are taken afresh, so their addresses, and with them the damage, vary a little.
"""

import contextlib
import re

import pytest

from gdb_ext.binary.elf import PT_NOTE, Elf
from gdb_ext.errors import InspectError
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.haskell.rts.layout import CONSTRUCTORS
from gdb_ext.index_loader import load_whole_index, symbol_file
from gdb_ext.model.describe import describe
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.threads import Surroundings
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.targets.core import Core
from gdb_ext.targets.core_notes import CoreNotes, build_id_in
from gdb_ext.targets.images import open_image
from tests.support.building import haskell, run
from tests.support.debugging import debug, running, session
from tests.support.fuzzing import (
    SCALE,
    Overlay,
    damage,
    damaged_copy,
    fuzz,
    fuzz_memory,
    quiet,
    raise_again,
    stacks_of,
)
from tests.support.limits import capped
from tests.support.matrix import flags

pytestmark = [pytest.mark.gdb, pytest.mark.usefixtures("own_cache")]
SECTIONS = (
    *(".debug_info", ".debug_abbrev", ".debug_line", ".debug_frame", ".debug-ghc-link-info"),
    *(
        ".debug_aranges",
        ".symtab",
        ".strtab",
        ".eh_frame",
        ".eh_frame_hdr",
        ".text",
        "section table",
    ),
)


def small_binary(series):
    """It is never run, so its libraries need not suit this machine."""
    return haskell("shop", series, "-g3 -O1 -dynamic -optl-Wl,--allow-shlib-undefined").binary


def read_everything(path):
    image = Image(Elf(str(path)))
    index = load_whole_index(image, LANGUAGE, quiet)
    assert symbol_file(image)
    LANGUAGE.findings(image)
    program = Program([Mapping(image, 0)])
    for address in [at for part in index.parts() for at in part.stop_addresses[::5]]:
        describe(program, Site(address, FrameKind.RUNNING))
        if place := program.place(address):
            LANGUAGE.span(place)
    return sum(len(part.starts) for part in index.parts())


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
    if section := Elf(str(binary)).sections.get(name):
        start, size = section.offset, section.size
    else:
        start = int.from_bytes(Elf(str(binary)).read_file(0x28, 8), "little")
        size = binary.stat().st_size - start
        assert name == "section table"

    def attempt(generator):
        return read_everything(damaged_copy(generator, binary, (start, size), tmp_path / "main"))

    assert any(fuzz(rounds, attempt)), "nothing was ever salvaged"


@pytest.mark.parametrize("size", [0, 2])
def test_procedures_whose_ranges_are_cut_short(size, tmp_path):
    binary = haskell("steps", "9.10", "-g3 -O1 -dynamic -optl-Wl,--allow-shlib-undefined").binary
    index, data = open_image(str(binary), quiet).index, binary.read_bytes()
    section = Elf(str(binary)).sections[".debug_info"]
    info = data[section.offset : section.offset + section.size]
    for entry in [entry for part in index.parts() for entry in part.entries]:
        low, high = ((entry - 1 + each).to_bytes(8, "little") for each in (0, size))
        info = re.sub(re.escape(low) + b".{8}", lambda _, new=low + high: new, info, flags=re.S)
    (tmp_path / "main").write_bytes(
        data[: section.offset] + info + data[section.offset + len(info) :]
    )
    assert read_everything(tmp_path / "main")


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_damaged_compressed_sections(method, tmp_path):
    packed = tmp_path / "packed"
    run(["objcopy", f"--compress-debug-sections={method}", small_binary("9.0"), packed])
    section = Elf(str(packed)).sections[".debug_info"]

    def attempt(generator):
        area = section.offset, generator.choice([24, section.size])
        return read_everything(damaged_copy(generator, packed, area, tmp_path / "main"))

    assert any(fuzz(8, attempt)), "nothing was ever salvaged"


def test_a_damaged_cache_changes_no_answer(own_cache):
    binary = str(small_binary("9.10"))
    expected = open_image(binary, quiet).cache_name  # It ends with a checksum of the index.
    (entry,) = own_cache.glob("*.index")
    original = entry.read_bytes()

    def attempt(generator):
        data = bytearray(original)
        damage(generator, data, 0, len(data))
        entry.write_bytes(data[: generator.choice([0, 3, len(data) // 2, len(data), len(data)])])
        return open_image(binary, quiet).cache_name

    assert fuzz(10, attempt) == [expected] * 10 * SCALE


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    built, path = (
        haskell("hangs", "9.6", "-g -O0 -threaded"),
        tmp_path_factory.mktemp("core") / "core",
    )
    with running(built, "states", "1") as process:
        session(["-p", str(process.pid)], f"gcore {path}", load=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(path.parent))
        opened = Core(str(built.binary), str(path), quiet)
    yield opened
    path.unlink()


def test_damaged_threads_and_stacks(core):
    assert "Main.reserve" in fuzz_memory(core, 25, lambda memory: stacks_of(core, memory))


def test_damaged_notes_of_a_core(tmp_path):
    """pyelftools reads these, and none of its own errors may escape."""
    whole = tmp_path / "whole"
    session(["--args", "sleep", "60"], "starti", f"gcore {whole}", load=False)
    (notes,) = (segment for segment in Elf(str(whole)).segments() if segment.type == PT_NOTE)
    intact = CoreNotes(Elf(str(whole)))
    assert len(intact.threads) == 1 and intact.files and not intact.is_damaged
    # The first notes describe the process and its thread, and the last ones its files.
    files_at = whole.read_bytes().index(b"ELIFCORE", notes.offset) - 8
    areas = (0, 64), (notes.offset, 700), (files_at, 400)

    def attempt(generator):
        path = damaged_copy(generator, whole, generator.choice(areas), tmp_path / "core")
        return CoreNotes(Elf(path)).is_damaged

    assert set(fuzz(150, attempt)) == {False, True}


def test_a_damaged_first_page_gives_a_build_id_or_none():
    elf = Elf("/bin/sh")

    def attempt(generator):
        page = bytearray(elf.read_file(0, 4096))
        damage(generator, page, 0, 1024)
        return build_id_in(bytes(page))

    answers = fuzz(150, attempt)
    assert len(answers) == 150 * SCALE and {"", elf.build_id()} <= set(answers)


def test_a_bug_in_the_indexer_fails_the_round(monkeypatch, own_cache):
    monkeypatch.setattr(StopFinder, "_choose_targets", lambda finder: {}["planted"])
    with pytest.raises(AssertionError, match=r"seed 0: KeyError\('planted'\)"):
        fuzz(1, lambda generator: read_everything(small_binary("9.0")))


def fuzz_values(core, rounds, roots):
    runtime = LANGUAGE.runtime(core.program, raise_again)

    def read(memory):
        limits = Limits(elements=12, depth=6, captured=True)
        return "\n".join(show(runtime.value(memory, VALUE_TYPE, word), limits) for word in roots)

    # For each constructor in turn, every value's first field points back at the value.
    whole, heap, by_table = Overlay(core, {}), runtime.unwinder.heap(core.memory()), {}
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
    threads = (
        LANGUAGE.runtime(core.program, raise_again)
        .threads.read(core.memory(), core.threads, Surroundings())
        .all
    )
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
    core = Core(str(built.binary), str(path), quiet)
    path.unlink()
    shown = fuzz_values(core, 15, [int(address, 16) for address in outputs[2:-1:2]])
    assert "fromList [" in shown
    assert "unreadable" not in shown
