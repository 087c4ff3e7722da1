"""The hand-written ELF and DWARF code, against pyelftools on real binaries."""

import functools
import io
import os

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import dwarf_lines
from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.elf import Elf
from gdb_ext.errors import InspectError
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.haskell.readers import dwarf_procedures
from gdb_ext.index.schema import FOR_BREAK
from gdb_ext.index_loader import load_whole_index, symbol_file
from gdb_ext.model.image import Image
from tests.support.building import GHC_SERIES, build, haskell, run

C_BUILDS = ("-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gz=zlib")
RULE_KINDS = {
    "UNDEFINED": cfi.UNDEFINED,
    "SAME_VALUE": cfi.SAME,
    "OFFSET": cfi.AT_OFFSET,
    "VAL_OFFSET": cfi.IS_OFFSET,
    "REGISTER": cfi.IN_REGISTER,
    "EXPRESSION": cfi.AT_EXPRESSION,
    "VAL_EXPRESSION": cfi.IS_EXPRESSION,
}
every_binary = pytest.mark.parametrize("kind", [*GHC_SERIES, *C_BUILDS])
every_ghc = pytest.mark.parametrize("kind", GHC_SERIES)


@functools.cache
def opened(kind):
    """A binary as we read it, as pyelftools does, and its debug data as pyelftools does."""
    if kind in GHC_SERIES:
        path = haskell("shop", kind, "-g3 -O1").binary
    else:
        command = ["cc", "-O2", "-g", kind, "main.c", "digest.c", "-o", "main"]
        path = build("addr2line_c", command).binary
    reference = ELFFile(io.BytesIO(path.read_bytes()))
    return Elf(str(path)), reference, reference.get_dwarf_info()


def paired_units(kind):
    elf, _, debug = opened(kind)
    pairs = list(zip(dwarf.read_units(elf, pytest.fail), debug.iter_CUs(), strict=True))
    assert pairs
    return pairs


def value(entry, name):
    found = entry.attributes[name].value
    return found.decode() if isinstance(found, bytes) else found


@every_binary
def test_sections_segments_and_symbols(kind):
    elf, reference, _ = opened(kind)
    for ours, theirs in zip(elf.all_sections, reference.iter_sections(), strict=True):
        assert (ours.name, ours.address) == (theirs.name, theirs["sh_addr"])
        if elf.has(ours.name):
            assert elf.part(ours.name, 3, 9) == theirs.data()[3:12]
            assert elf.data(ours.name) == theirs.data()
    assert [(segment.offset, segment.address) for segment in elf.segments()] == [
        (each["p_offset"], each["p_vaddr"]) for each in reference.iter_segments()
    ]
    (note,) = reference.get_section_by_name(".note.gnu.build-id").iter_notes()
    assert elf.build_id() == note["n_desc"]
    table = reference.get_section_by_name(".symtab")
    count = table.num_symbols()
    for symbol in map(table.get_symbol, range(table["sh_info"], count, count // 100 + 1)):
        if symbol["st_shndx"] == "SHN_UNDEF":
            assert elf.symbol(symbol.name) is None
        else:
            assert elf.symbol(symbol.name) == (symbol["st_value"], symbol["st_size"])
            assert symbol.name in elf.symbols_at(symbol["st_value"])
    assert list(elf.symbols_at(-8)) == list(elf.symbols_at(1 << 64)) == []


@pytest.mark.parametrize("contents", [b"", b"#!/bin/sh\n" * 20, "truncated", "folder", "absent"])
def test_what_is_not_a_whole_elf_file_is_refused(contents, tmp_path):
    path = tmp_path / "file"
    if contents == "folder":
        path.mkdir()
    elif contents != "absent":
        start = opened("-gdwarf-5")[0].read_file(0, 2000)
        path.write_bytes(start if contents == "truncated" else contents)
    with pytest.raises(InspectError, match=str(path)):
        Elf(str(path))


@every_binary
def test_units(kind):
    for ours, theirs in paired_units(kind):
        root = theirs.get_top_DIE()
        assert (ours.offset, ours.version) == (theirs.cu_offset, theirs["version"])
        assert ours.children_at == root.offset + root.size
        assert ours.text(dwarf.AT_NAME) == value(root, "DW_AT_name")
        assert ours.text(dwarf.AT_COMP_DIR) == value(root, "DW_AT_comp_dir")
        assert ours.number(dwarf.AT_LANGUAGE) == value(root, "DW_AT_language")


@every_binary
def test_line_tables(kind):
    elf, _, debug = opened(kind)
    for unit, theirs in paired_units(kind):
        table = dwarf_lines.read_line_table(elf, unit.number(dwarf.AT_STMT_LIST))
        program = debug.line_program_for_CU(theirs)
        states = [entry.state for entry in program.get_entries() if entry.state]
        assert states
        assert table.addresses == [state.address for state in states]
        assert [dwarf_lines.split_position(each) for each in table.positions] == [
            (0, 0, 0) if each.end_sequence or not each.line else (each.file, each.line, each.column)
            for each in states
        ]
        assert [os.path.basename(name) for name in table.files if name] == [
            os.path.basename(entry.name.decode()) for entry in program["file_entry"]
        ]


def assert_same_rows(ours, theirs):
    start = theirs["initial_location"]
    assert (ours.start, ours.end) == (start, start + theirs["address_range"])
    for row in {row["pc"]: row for row in theirs.get_decoded().table}.values():
        found, cfa = ours.row_at(row["pc"]), row["cfa"]
        assert found.cfa == (bytes(cfa.expr) if cfa.expr else (cfa.reg, cfa.offset))
        assert found.rules == {
            register: (
                RULE_KINDS[rule.type],
                bytes(rule.arg) if isinstance(rule.arg, list) else rule.arg or 0,
            )
            for register, rule in row.items()
            if isinstance(register, int)
        }


@pytest.mark.parametrize("kind", ["9.6", "-gdwarf-5"])
def test_unwind_rows_of_c(kind):
    elf, _, debug = opened(kind)
    frames = cfi.CallFrames(elf)
    entries = [each for each in debug.EH_CFI_entries() if isinstance(each, FDE)]
    assert len(list(frames.ranges())) == len(entries) > 0
    for theirs in entries:
        assert_same_rows(frames.entry_at(theirs["initial_location"]), theirs)
    assert frames.entry_at(1) is frames.entry_at(1 << 40) is None


def test_unwind_rows_are_found_without_a_search_table(tmp_path):
    elf = opened("-gdwarf-5")[0]
    run(["objcopy", "--remove-section=.eh_frame_hdr", elf.path, tmp_path / "bare"])
    bare = cfi.CallFrames(Elf(str(tmp_path / "bare")))
    assert list(bare.ranges()) == list(cfi.CallFrames(elf).ranges()) != []


@every_ghc
def test_unwind_rows_of_haskell(kind):
    elf, _, debug = opened(kind)
    entries = [each for each in debug.CFI_entries() if isinstance(each, FDE)]
    assert entries
    frames = cfi.DebugFrames(elf)
    assert frames.offset_of([entries[0]["initial_location"] + 3]) == 0
    for theirs in reversed(entries):
        assert frames.offset_of([1, theirs["initial_location"]]) == theirs.offset
        assert_same_rows(cfi.debug_frame_entry(elf, theirs.offset), theirs)


def blocks_within(entry):
    yield entry
    for child in entry.iter_children():
        if child.tag == "DW_TAG_lexical_block":
            yield from blocks_within(child)


@every_ghc
def test_procedures_blocks_and_notes(kind):
    elf = opened(kind)[0]
    data, compared = elf.data(".debug_info"), 0
    for unit, theirs in paired_units(kind):
        if unit.number(dwarf.AT_LANGUAGE) != dwarf_procedures.LANGUAGE_HASKELL:
            continue
        shapes = dwarf_procedures.shapes_at(elf, unit.abbreviations_at)
        table = dwarf_lines.read_line_table(elf, unit.number(dwarf.AT_STMT_LIST))
        found = {each.offset: each for each in shapes.procedures(data, unit, table, 8)}
        entries = list(theirs.get_top_DIE().iter_children())
        assert sorted(found) == [entry.offset for entry in entries]
        for entry in entries:
            ours = found[entry.offset]
            assert ours.label == value(entry, "DW_AT_name")
            assert ours.entry - value(entry, "DW_AT_low_pc") == (kind != "9.0")
            assert ours.end >= value(entry, "DW_AT_high_pc")
            for block, other in zip(shapes.blocks(data, ours), blocks_within(entry), strict=True):
                assert block.offset == other.offset
                if other is not entry and "DW_AT_low_pc" in other.attributes:
                    assert block.low == value(other, "DW_AT_low_pc")
                    assert block.high == value(other, "DW_AT_high_pc")
                notes = [child for child in other.iter_children() if child.tag != other.tag]
                assert block.notes == [
                    tuple(value(note, name) for name in note.attributes)
                    for note in notes
                    if note.tag != "DW_TAG_lexical_block"
                ]
                compared += len(block.notes)
    assert compared > 20


def test_the_generated_symbol_file_says_what_the_index_does(own_cache):
    image = Image(Elf(opened("9.6")[0].path))
    index = load_whole_index(image, LANGUAGE, print)
    contents = symbol_file(image)
    debug = ELFFile(io.BytesIO(contents)).get_dwarf_info()
    functions, statements = set(), set()
    for unit in debug.iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            if entry.tag == "DW_TAG_subprogram":
                functions.add((value(entry, "DW_AT_low_pc"), value(entry, "DW_AT_name")))
        if program := debug.line_program_for_CU(unit):
            states = (entry.state for entry in program.get_entries() if entry.state)
            statements |= {
                (state.address, program["file_entry"][state.file - 1].name.decode(), state.line)
                for state in states
                if state.is_stmt and not state.end_sequence
            }
    assert "Shop.Cart.prüfe" in {name for _, name in functions}
    assert {each for each in functions if not each[1].startswith("<")} == {
        each for each in index.targets() if not each[1].startswith("<")
    }
    places = [
        (at, part.location(part.stop_positions[stop]))
        for part in index.parts()
        for stop, at in enumerate(part.stop_addresses)
        if part.stop_purposes[stop] & FOR_BREAK
    ]
    assert places
    assert {(at, place.file.name, place.line) for at, place in places} <= statements
