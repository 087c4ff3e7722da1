"""From GHC's symbols to source names, and `fun-inspect demangle`."""

import functools
import re
import subprocess

import pytest

from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.zencoding import z_encode
from tests.support.building import GHC_SERIES, ROOT, run
from tests.support.debugging import environment, inspect, inspect_command
from tests.support.installed import installed


@functools.cache
def library_symbols(series):
    wanted = re.compile(r"libHS(base|ghc-internal|ghc-prim|transformers)-[\d.]+(-\w+)?(?<!_p)\.a")
    archives = [path for path in installed(series, "libHS*.a") if wanted.fullmatch(path.name)]
    listing = run(["nm", "-g", "--defined-only", *archives])
    return sorted(set(re.findall(r" T (\w+_info)$", listing, re.MULTILINE)))


@pytest.mark.parametrize("series", GHC_SERIES)
def test_the_symbols_of_the_compilers_libraries(series):
    symbols = [symbol for symbol in library_symbols(series) if not symbol.startswith("stg_")]
    assert len(symbols) > 10_000
    for symbol in symbols:
        parsed = demangle.parse_symbol(symbol)
        assert parsed.package in ("base", "ghc-internal", "ghc-prim", "transformers"), symbol
        assert symbol.endswith(f"{z_encode(parsed.module)}_{z_encode(parsed.name)}_{parsed.suffix}")
        # Only what the programmer never named, such as a join point, keeps a compiler's prefix.
        assert not re.search(r"\$[wscf]|\$dm|\(Monad\w+ T\d*\)", demangle.demangle(symbol)), symbol


def test_demangle_takes_arguments():
    done = inspect("demangle", "Main_zlzpzg_info", "printf")
    assert (done.stdout, done.returncode) == ("Main.<+>\nprintf\n", 0)
    done = inspect("demangle", "--compiler-names", "textzm2zi0_DataziText_zdwpack_info")
    assert done.stdout == "text:Data.Text.$wpack [info]\n"


def test_demangle_filters_only_haskell_symbols():
    lines = {
        b"0000000000407a10 T Main_zdwfib_info\n": b"0000000000407a10 T Main.fib\n",
        b" 41.2%  main  [.] Main_gozq_info+0x1c\r\n": b" 41.2%  main  [.] Main.go'+0x1c\r\n",
        b"undefined reference to `A_b_closure'\n": b"undefined reference to `A.b [closure]'\n",
        b"\xff\xfe caf\xe9 \0 Main_z3bbU_info\n": b"\xff\xfe caf\xe9 \0 Main.\xce\xbb\n",
        b"Main_az1bUz0d800U_info\n": b"Main.a\\x1b\\ud800\n",
        b"size_in_bytes stg_upd_frame_info": b"size_in_bytes stg_upd_frame_info",
    }
    done = subprocess.run(
        inspect_command("demangle"),
        input=b"".join(lines),
        capture_output=True,
        env=environment(PYTHONPATH=ROOT),
        timeout=60,
    )
    assert (done.stdout, done.stderr) == (b"".join(lines.values()), b"")
