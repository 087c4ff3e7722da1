"""What is learned from Haskell source: the binding at each position, and constructors' fields."""

import re

import pytest

from gdb_ext.haskell.source.data_types import read_declarations
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.index.source_files import read_source
from gdb_ext.sml.readers.source_nests import is_handler
from tests.support.limits import capped

# Each «path» stands for an expression that belongs to that binding, or with no path, to none.
SOURCES = {
    "layout": """
module M (f,
  g) where
import Data.List (sort)
f :: Int -> Int
f 0 = «f»
f n
  | n > 0 = let a = «f.a»
                b x = «f.b»
            in «f»
  | otherwise = (let c = «f.c» in «f», «f»)
  where
    go !k = «f.go» where inner = «f.go.inner»
    (p, q) = «f»
g = do
  let h = «g.h»
  x <- «g»
  print [«g» | let y = «g.y», «g»]
""",
    "operators": """
a <+> b = «<+>»
(<|>) a b = «<|>»
x `plus` y = «plus»
m ! k = «!»
strict !x ~y = «strict»
all@(x : _) +++ y = «+++»
a --> b = «-->»
prüfe' x# = «prüfe'»
""",
    "instances": """
class Shape a where
  area :: a -> Int
  area _ = «area»
instance (Show a, Eq a) => M.Shape (Box a) where
  area b = «(Shape (Box a)).area» where side = «(Shape (Box a)).area.side»
instance {-# OVERLAPPING #-} Num V where a + b = «(Num V).+»
instance Eq a ⇒ Eq [a] where
  a == b = «(Eq [a]).==»
""",
    "comments and strings": r"""
f = «f» -- where x = 1
{- g = 1 {- nested -}
h = 2 -}
  + «f»
s = "where x = {- \" " ++ «s» ++ ['"', '\'', '('] ++ «s»
t = "gap \
\u = 1" ++ «t»
p = [x|(x, _) <- «p»]
q = [Db.sql|
v = (
|] ++ «q»
w = «w»
""",
    "preprocessor": """
#define TWICE(x) \\
y = x
f = «f»
#if NEW
  where a = «f.a»
#endif
g = «g»
""",
    "semicolons": """
a = «a»; b = «b»
c = let { d = «c.d»; e = «c.e» } in «c»
main = do print 1; x <- «main»; print $ «main»
pick v = case v of 0 -> 1; n | n > 0 -> «pick»
h = (do x); i = do { y }; j = «j»
k = do let l = «k.l»; m = «k.m»
""",
    "not functions": """
data T = T { field :: «» }
type family F a where
  F a = «»
pattern Zero = «»
pattern x :> y <- «»
pattern = «pattern»
""",
}


def assert_bindings(marked, lines, literate=False):
    parsed = ParsedSource([re.sub("«.*?»", lambda m: "z" * len(m[0]), x) for x in lines], literate)
    expected, found = [], []
    for number, line in enumerate(marked.split("\n"), start=1):
        for mark in re.finditer("«(.*?)»", line):
            binding = parsed.binding_at((number, mark.start() + 1))
            expected.append((number, mark[1]))
            found.append((number, binding.path if binding else ""))
    assert found == expected != []


@pytest.mark.parametrize("kind", SOURCES)
def test_bindings(kind):
    assert_bindings(SOURCES[kind], SOURCES[kind].split("\n"))


@pytest.mark.parametrize(
    "source",
    [
        'Prose with " and {- in it.\n\n> f = «f»\n>   where g = «f.g»\n\nh = prose\n\n> i = «i»',
        "x = prose\n\\begin{code}\nf = «f»\n\\end{code}\ny = prose\n\\begin{code}\n  + «f»",
    ],
)
def test_literate_source(source):
    assert_bindings(source, source.split("\n"), literate=True)


def test_a_file_saved_on_windows_with_tabs(tmp_path):
    source = SOURCES["layout"].lstrip()
    saved = "\ufeff" + source.replace("\n" + " " * 8, "\n\t").replace("\n", "\r\n")
    (tmp_path / "M.hs").write_bytes(saved.encode() + b"-- caf\xe9")
    assert_bindings(source, read_source(str(tmp_path / "M.hs")))


def constructors(source):
    """Each constructor's fields, written as `name:!Type`."""
    return {
        name: " ".join(f"{each.name}:{each.mark}{each.type}" for each in found.fields)
        for name, found in read_declarations(source.split("\n"), False).constructors.items()
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("data T = A | B !Int (Maybe a) deriving (Eq)", {"A": "", "B": ":!Int :Maybe"}),
        ("data T\n  = A {-# UNPACK #-} !W.Word8 -- | B\n\n  | C [Char]\nx = 1",
         {"A": ":!Word8", "C": ":[Char]"}),
        ("data R = R { a, b :: !Double\n  , f :: Int -> Int, p :: (Int, Int) }",
         {"R": "a:!Double b:!Double f: p:(,)"}),
        ("data R = R { a ∷ Int, f :: Int → Int }", {"R": "a:Int f:"}),
        ("data Eq a => S a = a :| [a] | (:+) Int Int", {":|": ":a :[a]", ":+": ":Int :Int"}),
        ("data T\n\n  -- Why.\n  = A Int", {"A": ":Int"}),
        ("data A = A Int; data B = B Char }", {"A": ":Int", "B": ":Char"}),
        ("module M where {\n; newtype N = N (Maybe ())\n}", {"N": ":Maybe"}),
        ("data E = forall a. Show a => E a | Plain Int", {"Plain": ":Int"}),
        ("data E = ∀ a. Show a ⇒ E a", {}),
        ("data G a where\n  I :: Int -> G Int\n  S :: Show a => { v :: a } -> G a\nx = Y 1", {}),
        ("data G n where\n  N :: Holds (n <= Max Int) -> G n", {}),
        ("#if A\ndata T = T Int\n#else\ndata T = T Char\n#endif", {}),
        ('x = "\\\n\\data T = T Int"\n{-\ndata U = U Int\n-}', {}),
    ],
)  # fmt: skip
def test_constructors(source, expected):
    assert constructors(source) == expected


def test_sml_handlers_are_told_from_other_branches():
    source = ["f x", "handle A => 1", "  | B =>", "    2", "val y = case x of", "  C => 3"]
    assert [line for line in range(1, 7) if is_handler(source, line)] == [2, 3, 4]


def test_fixities():
    source = ["infixr 5 :+, `Plus`", "data E = E :+ E | E `Plus` E | E :* E"]
    found = read_declarations(source, False).constructors
    assert {name: each.precedence for name, each in found.items()} == {":+": 5, "Plus": 5, ":*": 9}
    assert all(each.is_infix for each in found.values())


@pytest.mark.parametrize("start", ["f = ", 'f = "', "data T = ", "data ", "instance "])
def test_long_and_unfinished_text_is_read_to_its_end(start):
    for piece in (
        "a",
        "a ",
        " ",
        "\n",
        "\\ ",
        "-",
        "(",
        "A.",
        "<- ",
        "let ",
        "'",
        '\\"',
        "a;",
        ":+ ",
    ):
        lines = (start + piece * (10_000 // len(piece)) + "\nlast = 1").split("\n")
        with capped():
            parsed = ParsedSource(lines, False)
            parsed.body_start((1, 1))
            parsed.statements.bare_statement_before(len(lines))
            assert "last" not in read_declarations(lines, False).constructors
        assert parsed.binding_at((len(lines), 8)).path == "last", piece
