"""The five forms of the info table map, laid out from GHC's headers and linked by gcc."""

import struct
import subprocess

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.rts.info_table_map import Provenance, read_map
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.versions import series_numbered
from tests.support.building import run

KIND = int(ClosureType.THUNK)
ENTRIES = [
    Provenance("sat_s1_info", "Int", "total", "Shop", "Shop.hs", "3:5-9"),
    Provenance("go_s2_info", "[a]", "go", "Shop", "Shop.hs", "(4,1)-(6,2)"),
]


class Strings:
    def __init__(self):
        self.data = b"\0"

    def offsets(self, *texts):
        for text in texts:
            yield len(self.data)
            self.data += text.encode() + b"\0"


def as_bytes(label, data):
    return f".balign 8\n{label}: .byte {','.join(map(str, data))}\n"


def laid_out(form, compress):
    pool, data, rows = Strings(), "", b""
    for number, (name, of, label, module, file, extent, _) in enumerate(ENTRIES):
        place = [f"{file}:{extent}"] if form in "AB" else [file, extent]
        if form == "E":
            first, *rest = pool.offsets(name, of, label, *place)
            offsets = [first, KIND, *rest]
        else:
            offsets = [
                *pool.offsets(name, str(KIND), of, label, module, *place),
                *[0] * (form > "B"),
            ]
        if form == "A":
            data += f".quad table{number}, {', '.join(f'strings + {at}' for at in offsets)}, 0\n"
        elif form in "BC":
            data += f".quad table{number}\n.long {', '.join(map(str, offsets))}\n"
        rows += struct.pack(f"<{len(offsets)}I", *offsets)
    if form in "BC":
        data = f".quad 0, strings, 2\n{data}"
    elif form in "DE":
        names = ", ".join(map(str, pool.offsets("", "Shop")))
        data = f".quad 0, {int(compress is not bytes)}, 2, tables, rows, {len(rows)}, strings"
        data += f", {len(pool.data)}\n.long {names}\ntables: .quad table0, table1\n"
    constants = as_bytes("strings", compress(pool.data)) + as_bytes("rows", compress(rows))
    code = "".join(f".balign 8\n.quad 0\n.long {KIND}, 0\ntable{n}: ret\n" for n in range(2))
    return (
        f".text\n.globl main\nmain: ret\n{code}.section .rodata\n{constants}.data\n.balign "
        f"8\n{data}"
    )


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("linking", ["-no-pie", "-pie"])
@pytest.mark.parametrize(
    ("form", "series", "compress"),
    [
        ("A", (9, 2), bytes),
        ("B", (9, 4), bytes),
        ("C", (9, 6), bytes),
        ("D", (9, 8), bytes),
        ("D", (9, 8), zstd),
        ("E", (9, 14), bytes),
        ("E", (9, 14), zstd),
    ],
)
def test_each_form(form, series, compress, linking, tmp_path):
    (tmp_path / "map.s").write_text(laid_out(form, compress))
    run(["gcc", linking, "-Wl,-z,noexecstack", "map.s", "-o", "main"], tmp_path)
    elf = Elf(str(tmp_path / "main"))
    assert read_map(elf, series_numbered(*series), 8) == {
        elf.symbol(f"table{n}")[0]: e for n, e in enumerate(ENTRIES)
    }
