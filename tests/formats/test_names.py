"""From GHC's symbols to source names, and `fun-inspect demangle`."""

import functools
import random
import re
import subprocess

import pytest

from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.zencoding import z_decode, z_encode
from tests.support.building import GHC_SERIES, ROOT, run
from tests.support.debugging import environment, inspect, inspect_command
from tests.support.installed import installed

ENCODINGS = {
    "foo": "foo",
    "zzipWith": "zipWith",
    "ZZero": "Zero",
    "foldlzq": "foldl'",
    "mapMzu": "mapM_",
    "zgzgze": ">>=",
    "zlzdzg": "<$>",
    "zazbzczhzizmznzpzrzsztzv": "&|^#.-!+\\/*%",
    "ZCzb": ":|",
    "ZMZN": "[]",
    "Z0T": "()",
    "Z2T": "(,)",
    "Z12T": "(,,,,,,,,,,,)",
    "Z3H": "(#,,#)",
    "zdfShowZLz2cUZR": "$fShow(,)",
    "z3bbU": "λ",
    "cafz0e9U": "café",
    "z2218U": "∘",
    "z1d538U": "𝔸",
}


@pytest.mark.parametrize(("encoded", "name"), ENCODINGS.items())
def test_z_encoding(encoded, name):
    assert z_decode(encoded) == name
    assert z_encode(name) == encoded


@pytest.mark.parametrize("text", ["z", "fooZ", "zx", "ZA", "z12", "z110000U", "Z2"])
def test_what_is_not_z_encoded(text):
    assert z_decode(text) is None


def test_any_name_survives_a_round_trip():
    generator = random.Random(1)
    for _ in range(3000):
        name = "".join(generator.choices("azZUT019_'#$.:(),[]|~@? λé∘𝔸", k=generator.randint(1, 6)))
        assert re.fullmatch("[A-Za-z0-9]+", z_encode(name))
        assert z_decode(z_encode(name)) == name


@pytest.mark.parametrize(
    ("compiled", "source"),
    [
        ("$wgo", "go"),
        ("$w$sdecimal", "decimal"),
        ("f1", "f1"),
        ("<+>1", "<+>"),
        ("$", "$"),
        ("$w$!", "$!"),
        ("$dm/=", "/="),
        ("$WStrict", "Strict"),
        ("$m:<|", ":<|"),
        ("$sel:price:Item", "price"),
        ("$fld:FLock:l_pid", "l_pid"),
        ("lookup_$s$wgo", "go"),
        ("foldM__$sfoldM_", "foldM_"),
        ("run_$sloop_$s$wstep", "step"),
        ("$w$cshowsPrec3", "showsPrec"),
        ("$w$cliftA2", "liftA2"),
        ("$fNumInt_$c+", "(Num Int).+"),
        ("$fEq[]_$s$c==1", "(Eq []).=="),
        ("$fShowWord8_$cshow", "(Show Word8).show"),
        ("$fShowMy_Type_$cshow", "(Show My_Type).show"),
        ("$fShowMy_Type", "(Show My_Type)"),
        ("$fShow(,)1", "(Show (,))"),
        ("$fOrdItem_$cp1Ord", "(Ord Item)"),
        ("$s$fMonadStateT_$s$fMonadStateT_$c>>", "(Monad StateT).>>"),
        ("$fIx(,)_$s$fEq(,)_$c/=", "(Eq (,))./="),
        ("main_$s$fFunctorStateT", "(Functor StateT)"),
        ("$fShow(,)_itos'", "itos'"),
        ("$fBinaryNatural_$sgo", "go"),
    ],
)
def test_source_bindings(compiled, source):
    assert demangle.binding_name(compiled) == source


@pytest.mark.parametrize(
    "head",
    [
        *("Monad ReaderT", "Monad ContT", "Monad State", "Monad Stateful", "Monad ContextT"),
        *("MonadState sStateT", "MonadIO StateT", "MonadFail T", "ArrowApply Kleisli", "Show a"),
        *("Eq1 Maybe", "RealFloat Double", "Generic1 kCompose", "Shape Circle", "MyClassMyType"),
    ],
)
def test_an_instance_is_split_after_its_class_or_not_at_all(head):
    assert demangle.instance_head(head.replace(" ", "")) == head


def test_siblings_tell_whose_digits_they_are():
    siblings = {"$fShowItem", "$fShowV2", "$fStorableInt", "$fStorableInt64"}
    assert demangle.binding_name("$fShowItem12", siblings=siblings) == "(Show Item)"
    assert demangle.binding_name("$fShowV2", siblings=siblings) == "(Show V2)"
    assert demangle.binding_name("$fStorableInt64", siblings=siblings) == "(Storable Int64)"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("ShopziCart_totalzq_info", "Shop.Cart.total'"),
        ("Main_zdwgo_r2aB_info", "Main.go"),
        ("Main_Leaf_con_info", "Main.Leaf"),
        ("Main_main_closure", "Main.main [closure]"),
        ("textzm2zi0zi2zm8Xq3zzK_DataziText_pack_info", "Data.Text.pack"),
        ("QuickCheckzm2zi14zi3zminplace_TestziQuickCheck_label_info", "Test.QuickCheck.label"),
        ("ghczminternal_GHCziInternalziBase_map_info", "GHC.Base.map"),
        ("ghczminternal_GHCziInternalziDataziOldList_sort_info", "Data.OldList.sort"),
        ("base_GHCziBase_zdfMonadIO1_info", "GHC.Base.(Monad IO)"),
        ("base_GHCziWord_zdfShowWord8_closure", "GHC.Word.(Show Word8) [closure]"),
        ("base_GHCziGenerics_zdfShowK1_info", "GHC.Generics.(Show K1)"),
        ("Main_zdfShowV2_info", "Main.(Show V2)"),
        *((other, None) for other in ("stg_ap_p_info", "dl_iterate_phdr", "A_zx_info", "_ZN1a1bE")),
    ],
)
def test_symbols(symbol, name):
    assert demangle.demangle(symbol) == name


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
