"""fun-inspect addr2line, against llvm-symbolizer and binutils."""

import random
import re
import shutil
import subprocess

import pytest

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.elf import Elf
from gdb_ext.index.c_code import ForeignCode
from tests.support.building import ROOT, build, haskell, missing, run
from tests.support.debugging import environment, inspect, inspect_command
from tests.support.sml import sml


def tool(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def c_program(compiler="gcc", flags="-O2 -g"):
    return build(
        "addr2line_c", [tool(compiler), *flags.split(), "digest.c", "main.c", "-o", "main"]
    )


def extent(binary, symbol):
    start, size = Elf(str(binary)).symbol(symbol)
    return range(start, start + size)


def own_code(binary):
    return [*extent(binary, "main"), *extent(binary, "digest"), *extent(binary, "refuse")]


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def answers(output):
    """For each address in the output of -afi, its pairs of function and place."""
    found = []
    for block in re.split(r"^0x[0-9a-f]+\n", output, flags=re.M)[1:]:
        lines = re.sub(r" \(discriminator \d+\)", "", block).splitlines()
        places = [re.sub(r".*:[0?]$", "", place).replace("/./", "/") for place in lines[1::2]]
        found.append(list(zip(lines[::2], places, strict=True)))
    return found


def ours(binary, addresses, *flags):
    return answers(
        inspect("addr2line", "-afi", *flags, "-e", binary, stdin=as_input(addresses)).stdout
    )


def llvm(binary, addresses):
    command = [tool("llvm-symbolizer"), "--output-style=GNU", "-a", "-e", binary]
    return answers(run(command, input=as_input(addresses)))


def patched(built, folder, section, offset, data):
    contents = bytearray(built.binary.read_bytes())
    at = Elf(str(built.binary)).sections[section].offset + offset
    contents[at : at + len(data)] = data
    (folder / "main").write_bytes(contents)
    return folder / "main"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        *((compiler, f"-O2 -gdwarf-{n}") for compiler in ("gcc", "clang") for n in (2, 3, 4, 5)),
        ("gcc", "-O0 -g -no-pie"),
        ("gcc", "-O2 -g1"),
        ("gcc", "-O2 -g -gz=zlib-gnu"),
        ("clang", "-O2 -gline-tables-only"),
        ("clang", "-O2 -gdwarf-5 -gz -ffunction-sections"),
    ],
)
def test_c_agrees_with_llvm_symbolizer(compiler, flags):
    binary = c_program(compiler, flags).binary
    addresses = own_code(binary)
    found = ours(binary, addresses)
    assert found == llvm(binary, addresses)
    assert ["rotate", "mix", "digest"] in [[name for name, _ in each] for each in found]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_discarded_function_claims_no_code(compiler):
    binary = c_program(compiler, "-O1 -g -ffunction-sections -Wl,--gc-sections").binary
    text = Elf(str(binary)).sections[".text"]
    found = ours(binary, range(text.address, text.address + text.size))
    assert {each[-1][0] for each in found} <= {"_start", "refuse", "digest", "main", "??"}
    assert not any(place.endswith("digest.c:9") for each in found for _, place in each)
    assert all(each[-1][1] == "" for each in found if each[-1][0] == "_start")


@pytest.mark.parametrize("flags", ["", "-f", "-afi", "-fpis", "-apC"])
def test_the_output_has_the_shape_of_binutils(flags):
    binary = c_program("gcc", "-O0 -gdwarf-4").binary
    words = [*flags.split(), "-e", binary, *map(hex, extent(binary, "digest")), "0"]
    expected = re.sub(r" \(discriminator \d+\)", "", run([tool("addr2line"), *words]))
    assert inspect("addr2line", *words).stdout == expected


def test_the_cached_table_gives_the_same_answers(tmp_path):
    binary = c_program().binary
    addresses = [0, *own_code(binary), extent(binary, "digest").stop, 2**64 - 1]

    def ask(times):
        words = "addr2line", "-afi", "-e", binary
        return inspect(*words, stdin=as_input(addresses) * times, XDG_CACHE_HOME=tmp_path).stdout

    direct = ask(1)
    assert not list(tmp_path.glob("*/*"))
    assert ask(30) == direct * 30
    assert list(tmp_path.glob("*/*"))
    assert ask(1) == direct


def test_many_units_give_the_same_answers_each_time(tmp_path):
    source = "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(60))
    (tmp_path / "many.c").write_text(source + "int main(void) { return 0; }\n")
    run([tool("gcc"), "-g", "-ffunction-sections", "many.c", "-o", "main"], tmp_path)
    words = "addr2line", "-fps", "-e", tmp_path / "main", hex(extent(tmp_path / "main", "f41")[0])
    for _ in ("cold", "warm"):
        assert inspect(*words, XDG_CACHE_HOME=tmp_path).stdout == "f41 at many.c:42\n"


def test_haskell_and_c_in_one_binary():
    built = haskell("profile_mixed", flags="-g -O1 -threaded")
    main = extent(built.binary, "Main_main_info").start
    addresses = [*range(main - 10_000, main + 10_000, 3), *extent(built.binary, "churn")]
    seen = {frame for each in ours(built.binary, addresses, "-s") for frame in each}
    assert {("Main.inC", built.at("crunch")), ("churn", built.at("churn"))} <= seen
    for flags, name in (["-f"], "Main.main"), (["-f", "--compiler-names"], "Main_main_info"):
        assert inspect("addr2line", *flags, "-e", built.binary, hex(main)).stdout.split()[0] == name


def test_sml_has_source_names():
    built = sml("profile")
    text = Elf(str(built.binary)).sections[".text"]
    found = ours(built.binary, range(text.address, text.address + text.size, 4), "-s")
    assert ("heavy", built.at("heavy")) in {frame for each in found for frame in each}


def test_cxx_is_demangled_on_request():
    binary = build("addr2line_cxx", [tool("clang"), "-g", "main.cpp", "-o", "main"]).binary
    address = [extent(binary, "_ZN4shop4Cart5totalEi").start]
    assert ours(binary, address, "-s") == [[("_ZN4shop4Cart5totalEi", "main.cpp:5")]]
    assert ours(binary, address, "-sC") == [[("shop::Cart::total(int)", "main.cpp:5")]]


def test_without_debug_data_only_a_covering_symbol_names_an_address():
    binary = c_program("gcc", "-O2").binary
    start = extent(binary, "_start")
    done = inspect("addr2line", "-fp", "-e", binary, hex(start[-1]), hex(start.stop))
    assert done.stdout == "_start at ??:?\n?? ??:0\n"


def test_a_pipe_is_answered_line_by_line():
    binary = c_program().binary
    with subprocess.Popen(
        inspect_command("addr2line", "-fp", "-e", binary),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment(PYTHONPATH=ROOT),
    ) as process:
        for name in ("main", "refuse"):
            print(f"{extent(binary, name).start:x}", file=process.stdin, flush=True)
            assert process.stdout.readline().startswith(f"{name} at ")
    assert process.returncode == 0


def test_a_bad_address_keeps_the_other_answers_in_their_places():
    binary = c_program().binary
    good = hex(extent(binary, "main").start)
    done = inspect(
        "addr2line", "-s", "-e", binary, stdin=f"{good}\n\x1b[2J\n-5\n{'f' * 17}\n{good}"
    )
    first, *middle, last = done.stdout.splitlines()
    assert (first[:7], middle, last) == ("main.c:", ["??:0"] * 3, first)
    assert done.stderr.count("is not a hexadecimal address") == 3
    assert "\x1b" not in done.stderr
    assert done.returncode == 1


def test_files_that_cannot_be_used(tmp_path):
    unlinked = build("addr2line_c", [tool("gcc"), "-g", "-c", "main.c", "-o", "main"]).binary
    for path, message in (
        (__file__, "is not an ELF file"),
        (tmp_path / "absent", "No such file"),
        (unlinked, "is not a linked program"),
    ):
        done = inspect("addr2line", "-e", path, "0")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert message in done.stderr


def test_a_unit_of_an_unknown_version_is_skipped_with_one_warning(tmp_path):
    built = c_program()
    binary = patched(built, tmp_path, ".debug_info", 4, b"\x09\0")
    addresses = [extent(binary, "digest").start, extent(binary, "main").start]
    for times in (2, 2000, 2):  # Directly, then making the table, then from the table.
        done = inspect("addr2line", "-fps", "-e", binary, stdin=as_input(addresses) * times)
        assert re.fullmatch(r"(digest at \?\?:\?\nmain at main\.c:\d+\n)+", done.stdout)
        assert done.stderr.count("\n") == 1
        assert "unknown DWARF version 9" in done.stderr


def test_unknown_vendor_tags_are_ignored(tmp_path):
    built = c_program("gcc", "-O2 -gdwarf-4")
    gnu_call_site, unheard_of = b"\x89\x82\x01", b"\x89\xf0\x01"
    table = Elf(str(built.binary)).data(".debug_abbrev")
    assert gnu_call_site in table
    binary = patched(built, tmp_path, ".debug_abbrev", 0, table.replace(gnu_call_site, unheard_of))
    assert ours(binary, own_code(binary)) == ours(built.binary, own_code(binary))


def test_damaged_debug_data_never_raises(tmp_path):
    built = c_program("gcc", "-O1 -g -ffunction-sections -Wl,--gc-sections")
    start = extent(built.binary, "main").start
    sections = Elf(str(built.binary)).sections
    second_unit = list(dwarf.read_units(Elf(str(built.binary)), print))[1].offset
    chance = random.Random(7)
    for _ in range(40):
        name = chance.choice([".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists"])
        size = sections[name].size - 3
        offset = chance.randrange(
            second_unit if name == ".debug_info" else max(size - 300, 0), size
        )
        elf = Elf(str(patched(built, tmp_path, name, offset, chance.randbytes(3))))
        assert ForeignCode(elf, elf).functions_at(start)


@pytest.mark.parametrize("options", [["-j", ".text"], ["--section=.text", "--demangle=gnu-v3"]])
def test_offsets_in_a_section_and_a_style_are_as_binutils_has_them(options):
    binary = c_program(flags="-O0 -g").binary
    offset = extent(binary, "digest").start - Elf(str(binary)).sections[".text"].address
    arguments = [*options, "-f", "-e", binary, hex(offset)]
    assert inspect("addr2line", *arguments).stdout == run([tool("addr2line"), *arguments])
