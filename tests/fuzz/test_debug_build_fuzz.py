"""A debug build's damaged record or marks give a partial answer, and never a traceback or a hang.

The record is compressed, so damage to its bytes rarely gets past zlib. Most rounds therefore change
its JSON, and compress that again.
"""

import json
import struct
import zlib

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.frames.mark_frames import MarkedSites
from gdb_ext.haskell.index_schema import ProbeSites, facts_of
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.recorded_modules import RecordedModules
from gdb_ext.haskell.stepping.site_maps import SiteMap
from gdb_ext.index_loader import load_whole_index, symbol_file
from gdb_ext.model.describe import describe
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.targets.core import Core
from tests.support.building import build, fun_ghc, run, with_variables
from tests.support.debugging import debug, session
from tests.support.fuzzing import SCALE, damaged_copy, fuzz, fuzz_memory, quiet, stacks_of

pytestmark = [pytest.mark.gdb, pytest.mark.usefixtures("own_cache")]

HEADER = struct.Struct("<4sIIII")
ODD_VALUES = (
    -1,
    -2,
    0,
    1 << 16,
    1 << 31,
    1 << 64,
    0.5,
    True,
    None,
    "",
    "\0\n\x1b",
    "\ud800",
    [],
    {},
)


def depot():
    return with_variables("depot", "9.6", "-O0 -threaded")


@pytest.fixture(scope="module")
def small_binary(tmp_path_factory):
    """It is never run. Without the libraries and the runtime, it is indexed far sooner."""
    compiled = build("depot", [*fun_ghc("9.6"), "-v0", "-c", "Main.hs"])
    path = tmp_path_factory.mktemp("small") / "main"
    unresolved = "-Wl,--unresolved-symbols=ignore-all"
    bare = ["-e", "Main_main_info", "-nostdlib", "-no-pie"]
    run(["gcc", unresolved, *bare, compiled.folder / "Main.o", "-o", path])
    return path


def change_one_value(generator, fields):
    holder, key = fields, generator.choice(sorted(fields))
    while isinstance(holder[key], list) and holder[key] and generator.random() < 0.95:
        holder, key = holder[key], generator.randrange(len(holder[key]))
    value = holder[key]
    if isinstance(value, int) and generator.random() < 0.7:
        holder[key] = value + generator.choice([-8, -2, -1, 1, 2, 8])
    elif isinstance(value, list) and generator.random() < 0.5:
        holder[key] = generator.choice([value[1:], value[:-1], value[::-1], value + value[:1]])
    else:
        holder[key] = generator.choice(ODD_VALUES)


def with_changed_table(binary, path, change):
    """Copy a program of one module, and let `change` alter the fields of its table of sites."""
    section, data = Elf(str(binary)).sections[debug_fun.SECTION], bytearray(binary.read_bytes())
    end = section.offset + section.size
    size = HEADER.unpack_from(data, section.offset)[-1]
    fields = json.loads(zlib.decompress(data[end - size : end]))
    change(fields)
    packed = zlib.compress(json.dumps(fields, separators=(",", ":")).encode(), 9)
    assert len(packed) <= size
    data[end - size : end] = packed.ljust(size, b"\0")
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    path.chmod(0o755)
    return str(path)


def with_random_table(generator, binary, path):
    def change(fields):
        for _ in range(generator.choice([1, 1, 2, 4])):
            change_one_value(generator, fields)

    return with_changed_table(binary, path, change)


def read_everything(path):
    """Use the record as frames, variables and steps do. Returns the number of warnings."""
    image = Image(Elf(path))
    index = load_whole_index(image, LANGUAGE, quiet)
    assert symbol_file(image)
    LANGUAGE.findings(image)
    program = Program([Mapping(image, 0)])
    marked = MarkedSites(program)
    stubs = (stub for part in index.parts() for stub in part.read(ProbeSites).site_address)
    for site in filter(None, map(marked.get, stubs)):
        for waiting in site.waiting:
            describe(program, waiting)
    for module in facts_of(index)["probed"]:
        sites = SiteMap(RecordedModules(image).site_table(module), module[3])
        for number, site in enumerate(sites.table.sites):
            place = sites.table.places[site.place]
            sites.stops_of(number)
            sites.ranges([*sites.of_frame(place.frame), *sites.starts_of(place.binding)])
    return len(index.facts["warnings"])


def test_a_table_with_wrong_values(small_binary, tmp_path):
    def attempt(generator):
        return read_everything(with_random_table(generator, small_binary, tmp_path / "main"))

    warnings = fuzz(60, attempt)
    assert len(warnings) == 60 * SCALE and set(warnings) == {0, 1}


def test_damaged_addresses(small_binary, tmp_path):
    elf = Elf(str(small_binary))
    count = len(debug_fun.addresses_in(elf.data(debug_fun.SECTION)))
    first = elf.sections[debug_fun.SECTION].offset + HEADER.size

    def attempt(generator):
        area = first, generator.choice([8, 8 * count])
        return read_everything(damaged_copy(generator, small_binary, area, tmp_path / "main"))

    warnings = fuzz(20, attempt)
    assert len(warnings) == 20 * SCALE and max(warnings) <= 1


def test_a_session_on_a_table_with_wrong_values(tmp_path):
    commands = ["break fee", "break ship", "run >/dev/null", "next", "step", "bt full", "finish"]

    def attempt(generator):
        path = with_random_table(generator, depot().binary, tmp_path / "main")
        return debug(path, *commands, "hs bt full", XDG_CACHE_HOME=tmp_path)

    assert len(fuzz(1, attempt)) == SCALE


def test_a_damaged_table_costs_one_line_and_the_modules_lines(tmp_path):
    def make_circle(fields):
        fields["nodes"][0] = 0

    path = with_changed_table(depot().binary, tmp_path / "main", make_circle)
    start, (*_, backtrace) = session(path, "break performMajorGC", "run >/dev/null", "bt")
    assert start == "fun-gdb: main: a record of .debug_fun is damaged; Main goes without its lines"
    assert "hs_main" in backtrace


def test_damaged_marks_and_nodes(tmp_path):
    built, path = depot(), tmp_path / "core"
    debug(built, "break fee", "run >/dev/null", f"gcore {path}")
    core = Core(str(built.binary), str(path), quiet)
    path.unlink()
    assert "Main.guardCrate" in fuzz_memory(core, 15, lambda memory: stacks_of(core, memory))
