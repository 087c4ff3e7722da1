"""Object files and archives, against pyelftools and binutils, and with damage."""

import io
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from gdb_ext.binary.relocatable import Archive, ObjectFile
from gdb_ext.errors import BadDataError
from tests.support.building import run, toolchain, with_variables
from tests.support.fuzzing import damage, fuzz
from tests.support.matrix import every_ghc


def assert_agrees(data):
    ours, theirs = ObjectFile(data, "object"), ELFFile(io.BytesIO(data))
    symbols = [
        (
            symbol.name.encode() if symbol["st_name"] else b"",
            symbol["st_shndx"] if isinstance(symbol["st_shndx"], int) else 0,
            symbol["st_value"],
            symbol["st_info"]["bind"] == "STB_LOCAL",
            symbol["st_info"]["bind"] == "STB_WEAK",
        )
        for symbol in theirs.get_section_by_name(".symtab").iter_symbols()
    ]
    assert ours.defined == {row[0]: row for row in symbols if row[1] and not row[3]}
    compared = 0
    for number, section in enumerate(theirs.iter_sections()):
        if section["sh_flags"] & 2:  # SHF_ALLOC.
            assert ours.section(number) == (section.data(), section["sh_addralign"])
        elif section["sh_type"] == "SHT_RELA":
            expected = [
                (row["r_offset"], row["r_info_type"], symbols[row["r_info_sym"]], row["r_addend"])
                for row in section.iter_relocations()
            ]
            assert list(ours.relocations(section["sh_info"])) == expected
            compared += len(expected)
    assert compared


@every_ghc
def test_members_of_the_base_library(tmp_path, series):
    tool = toolchain(f"ghc-{series}").with_name("ghc-pkg")
    folder = run([tool, "--simple-output", "--expand-pkgroot", "field", "base", "library-dirs"])
    path = min(Path(folder.split()[0]).glob("libHSbase*.a"), key=lambda path: len(path.name))
    run(["ar", "x", path, "Complex.o"], tmp_path)
    data = (tmp_path / "Complex.o").read_bytes()
    assert_agrees(data)
    archive, defined = Archive(str(path)), ObjectFile(data, "Complex.o").defined
    assert all(archive.member_with(name).defined == defined for name in defined)
    assert b"Complex" not in archive and archive.member_with(b"Complex") is None


def own_object():
    return (with_variables("eval_builds").folder / "Item.o").read_bytes()


def test_an_object_of_a_debug_build():
    assert_agrees(own_object())


def test_more_sections_than_the_header_can_count(tmp_path):
    lines = (f'.section .data.{n},"aw"\n.globl s{n}\ns{n}: .long {n}\n' for n in range(66000))
    (tmp_path / "many.s").write_text("".join(lines))
    run(["as", "many.s", "-o", "many.o"], tmp_path)
    many = ObjectFile((tmp_path / "many.o").read_bytes(), "many.o")
    contents = (many.section(many.defined[b"s%d" % n].section)[0] for n in range(66000))
    assert [int.from_bytes(data, "little") for data in contents] == list(range(66000))


def test_a_damaged_archive(tmp_path):
    (tmp_path / "Item.o").write_bytes(own_object())
    run(["objcopy", "--strip-debug", "Item.o"], tmp_path)
    run(["ar", "rcs", "whole.a", "Item.o"], tmp_path)
    whole, path = (tmp_path / "whole.a").read_bytes(), tmp_path / "damaged.a"

    def attempt(generator):
        data = bytearray(whole)
        damage(generator, data, 0, len(data))
        path.write_bytes(data)
        member = Archive(str(path)).member_with(b"Item_stock_closure")
        sections = {symbol.section for symbol in member.defined.values()} if member else ()
        return [(member.section(number), *member.relocations(number)) for number in sections]

    assert 100 < len(fuzz(400, attempt)) < 400
    path.write_text("not an archive")
    with pytest.raises(BadDataError, match="is not an archive"):
        Archive(str(path))
