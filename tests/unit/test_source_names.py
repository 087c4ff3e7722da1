"""From the compilers' names to those of the source."""

import random
import re

import pytest

from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.zencoding import z_decode, z_encode
from gdb_ext.haskell.profiling.specialisation_advice import top_level
from gdb_ext.sml.readers.source_nests import Nests, SourceFunction, name_in_symbol, parse_source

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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Board.place.try\tboard.sml: 20", SourceFunction("Board.place.try", "board.sml", 20)),
        ("A.f my dir/a.sml 8.5", SourceFunction("A.f", "my dir/a.sml", 8, 5)),
        ("f.<case f (d  ...> a.sml 9.31", SourceFunction("f", "a.sml", 9, 31, "case")),
        ('f.<case ["a.b", n]>\ta.sml: 3', SourceFunction("f", "a.sml", 3, 0, "case")),
        ("f.<raise> a.sml 2.7", SourceFunction("f", "a.sml", 2, 7, "raise")),
        ("<case true>\ta.sml: 3", SourceFunction("<main>", "a.sml", 3, 0, "case")),
        ("Pretty.<+>\tp.sml: 4", SourceFunction("Pretty.<+>", "p.sml", 4)),
        ("_res_Integer.scan\tint.sml: 1", SourceFunction("Integer.scan", "int.sml", 1)),
        ("<main>", SourceFunction("<main>")),
        ("<gc>", None),
        ("<report>", None),
    ],
)
def test_source_names(text, expected):
    assert parse_source(text) == expected


def test_only_the_programmers_names_lose_their_number():
    symbols = ["descend_12", "x_3", "main_0", "a_1_0"]
    assert list(map(name_in_symbol, symbols)) == ["descend", "x_3", "main_0", "a_1"]


def test_nests_tell_branches_from_inlined_calls():
    nests = Nests(
        [
            SourceFunction("f", "a", 1),
            SourceFunction("f", "a", 2, 0, "case"),
            SourceFunction("g", "a", 9),
            None,
        ]
    )
    branch, inlined = nests.add([0, 1]), nests.add([0, 1, 2, 3])
    assert nests.caller(inlined) == branch and nests.caller(branch) == 0
    assert nests.entered(nests.add([0]), inlined) == [branch, inlined]
    assert nests.entered(inlined, branch) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Shop.Cart.total'.go", "Shop.Cart.total'"),
        ("Main.<.>", "Main.<.>"),
        ("Main.(Show T).show", "Main.(Show T).show"),
        ("<code in Main>", "<code in Main>"),
    ],
)
def test_a_pragma_goes_on_the_top_level_binding(name, expected):
    assert top_level(name) == expected
