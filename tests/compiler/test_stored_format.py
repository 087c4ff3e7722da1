"""`.debug_fun` as each released version wrote it, and with damage."""

import struct
import tempfile
import zlib

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.site_table import read_site_table
from gdb_ext.index_loader import load_whole_index, symbol_file
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from tests.support.building import ROOT, fun_ghc, run, with_variables
from tests.support.debugging import environment, frames, session
from tests.support.fuzzing import damaged_copy, fuzz, quiet
from tests.support.matrix import every_ghc

SAMPLES = ROOT / "tests/samples"
SECRETS = """\
{-# LANGUAGE CPP #-}
module Main (main) where
unusedKey :: Integer
unusedKey = 481516234299
#if 0
This note is never compiled.
#endif
#ifdef OTHER
otherEdition k = k + 1 where otherHelper = 2
#endif
/* a C comment */
data Box = Box Int
instance Show Box where
  show (Box size) = wrap (negate size) ++ wrap size -- a remark
    where
      wrap inner = "private words" ++ show inner
      {-# NOINLINE wrap #-}
main :: IO ()
main = print (Box 3)
"""


def sample(version):
    """The section of examples/billing, which is kept in hexadecimal."""
    return bytes.fromhex((SAMPLES / f"debug-fun-{version}.hex").read_text())


@pytest.mark.parametrize("version", range(1, debug_fun.VERSION + 1))
def test_the_sample_of_each_version_opens_whole(version):
    section = sample(version)
    ((at, size),) = debug_fun.record_extents(section)
    summary, places = debug_fun.read_summary(section), debug_fun.read_places(section)
    assert section[4] == version
    assert (at, size, summary.module, summary.file) == (0, len(section), "Main", "Main.hs")
    (order,) = summary.declarations
    labels = [field.label for field in order.constructors[0].fields]
    assert labels == ["customer", "quantity", "unitPrice"]
    held = {places.variables[held.variable][:2] for row in places.rows for held in row.locations}
    assert held >= {("order", ("Main.Order",)), ("gross", ("Double",))}
    record = ModuleRecord(at, section)
    gross = next(variable for variable in places.variables if variable.name == "gross")
    binding = (record.parsed_source or record.bindings).binding_at(gross.binding[:2])
    assert (binding.path, binding.outer.path) == ("invoice.gross", "invoice")


def test_the_sample_with_probes_opens_whole():
    section = sample("3-probes")
    ((at, size),) = debug_fun.record_extents(section)
    summary, table = debug_fun.read_summary(section), read_site_table(section)
    assert (at, size, summary.has_probes, table.files) == (0, len(section), True, ["Main.hs"])
    assert {name for name, _ in summary.bindings} >= {"invoice", "invoice.gross", "discount"}
    stored = {table.variables[variable][:2] for *_, variable in table.slots}
    assert stored >= {("order", ("Main.Order",)), ("gross", ("Double",)), ("count", ("Int",))}
    lines = {table.places[place].span[0] for site in table.sites for place, _ in site.stops}
    assert lines >= {8, 9, 13, 14, 15, 16, 19}


def test_the_newest_sample_is_written_as_it_is_read():
    section = sample(debug_fun.VERSION)
    summary, places = debug_fun.read_summary(section), debug_fun.read_places(section)
    header, addresses, texts = debug_fun.encode(summary, places)
    again = header + b"".join(address.to_bytes(8, "little") for address in addresses) + texts
    assert (debug_fun.read_summary(again), debug_fun.read_places(again)) == (summary, places)


@every_ghc
def test_the_section_has_names_and_no_source_text(tmp_path, series):
    (tmp_path / "Main.hs").write_text(SECRETS)
    run([*fun_ghc(series), "-O", "-c", "Main.hs"], tmp_path, env=environment())
    section = Elf(str(tmp_path / "Main.o")).data(debug_fun.SECTION)
    count, summary_size = struct.unpack_from("<II", section, 8)
    texts = section[20 + 8 * count :]
    stored = (
        zlib.decompress(texts[:summary_size]) + zlib.decompress(texts[summary_size:])
    ).decode()
    for text in ("481516234299", "never", "otherEdition", "otherHelper", "comment", "remark"):
        assert text not in stored
    for text in ("private", "negate", "++"):
        assert text not in stored
    assert debug_fun.read_summary(section).bindings == [
        ("unusedKey", (4, 1, 4, 25)),
        ("(Show Box).show", (14, 3, 17, 28)),
        ("(Show Box).show.wrap", (16, 7, 16, 49)),
        ("main", (19, 1, 19, 21)),
    ]


@pytest.mark.gdb
def test_names_outlive_the_source_and_a_changed_one_is_not_trusted(tmp_path):
    source = tmp_path / "Main.hs"
    source.write_text(SECRETS)
    run([*fun_ghc("9.6"), "-O", "-fno-worker-wrapper", "Main.hs"], tmp_path, env=environment())

    def visit():
        cache = tempfile.mkdtemp(dir=tmp_path)  # An index outlives a change of the source.
        start, (*_, trace, arguments) = session(
            tmp_path / "Main", "break wrap", "run", "bt", "info args", XDG_CACHE_HOME=cache
        )
        assert frames(trace)[0] == ("Main.(Show Box).show.wrap", "Main.hs:16")
        assert arguments.startswith("inner = ")
        return "changed since the build, so inlined functions have" in start

    source.write_text(SECRETS.replace("a remark", "another remark"))
    assert not visit()
    source.write_text(SECRETS.replace("wrap", "pack"))
    assert visit()
    source.unlink()
    assert visit()


def test_a_damaged_section_costs_only_the_names(tmp_path, own_cache):
    binary = with_variables("variables", "9.0").binary
    section = Elf(str(binary)).sections[debug_fun.SECTION]

    def attempt(generator):
        area = section.offset, section.size
        image = Image(Elf(damaged_copy(generator, binary, area, tmp_path / "main")))
        index = load_whole_index(image, language_of(image.elf), quiet)
        assert symbol_file(image)
        return len(index.facts["warnings"])

    warnings = fuzz(12, attempt)
    assert len(warnings) >= 12
    assert any(warnings)
