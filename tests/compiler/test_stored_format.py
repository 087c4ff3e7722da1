"""`.debug_fun` as each released version wrote it, and with damage."""

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.indexing import load_index, symbol_file
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from tests.support.building import ROOT, with_variables
from tests.support.fuzzing import damaged_copy, fuzz, quiet

SAMPLES = ROOT / "tests/samples"


def test_the_sample_of_version_1_opens_whole():
    """It is the section of examples/billing, in hexadecimal."""
    section = bytes.fromhex((SAMPLES / "debug-fun-1.hex").read_text())
    ((at, size),) = debug_fun.record_extents(section)
    summary, places = debug_fun.read_summary(section), debug_fun.read_places(section)
    assert (at, size, summary.module, summary.file) == (0, len(section), "Main", "Main.hs")
    (order,) = summary.declarations
    labels = [each.label for each in order.constructors[0].fields]
    assert labels == ["customer", "quantity", "unitPrice"]
    held = {places.variables[each.variable][:2] for row in places.rows for each in row.holdings}
    assert held >= {("order", ("Main.Order",)), ("gross", ("Double",))}
    header, addresses, texts = debug_fun.encode(summary, places)
    again = header + b"".join(each.to_bytes(8, "little") for each in addresses) + texts
    assert (debug_fun.read_summary(again), debug_fun.read_places(again)) == (summary, places)


def test_a_damaged_section_costs_only_the_names(tmp_path, own_cache):
    binary = with_variables("variables", "9.0").binary
    section = Elf(str(binary)).sections[debug_fun.SECTION]

    def attempt(generator):
        area = section.offset, section.size
        image = Image(Elf(damaged_copy(generator, binary, area, tmp_path / "main")))
        index = load_index(image, language_of(image.elf), quiet)
        assert symbol_file(image)
        return len(index.facts["warnings"])

    warnings = fuzz(12, attempt)
    assert len(warnings) >= 12
    assert any(warnings)
