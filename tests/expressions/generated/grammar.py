"""The names and the forms of expression that tests/programs/wide_scope allows, by type.

In a form, `{TYPE}` is an expression of that type, and `{TYPE|BOUND}` is one that may also use `$x`,
which has the type BOUND. `$v` is the same, but shadows nothing. `T` is one of the form's own types,
`U` is any plain type, and `I` any integer. `a` is the type variable of `overloaded`.
"""

import re

INTEGERS = ["Int", "Integer", "Word", "Word8", "Int16"]
FLOATS = ["Double", "Float"]
NUMBERS = [*INTEGERS, *FLOATS, "Rational", "Cents", "Rank", "a"]
PLAIN = [*NUMBERS, "Char", "Bool", "[Char]", "Tier", "Order", "Shape"]
_CONTAINERS = ["[T]", "Maybe T", "Map [Char] T", "Set T", "Tree T", "(T, Int)", "Either [Char] T"]


def substitute(text, letter, of):
    return re.sub(rf"\b{letter}\b", of, text)


COMPOUND = [substitute(container, "T", of) for container in _CONTAINERS for of in PLAIN]


def _declared(text):
    return dict(entry.strip().split(" :: ") for entry in text.split(";"))


CONSTANTS = _declared(
    "squares :: [Int]; primes :: [Int]; stock :: Map [Char] Cents; huge :: Integer; motto :: [Char]"
)
FRAMES = {
    "lazily": _declared(
        """n :: Int; orders :: [Order]; order :: Order; total :: Cents; prices :: Map [Char] Cents;
        names :: [[Char]]; shape :: Shape; byte :: Word8; short :: Int16; share :: Rational;
        spare :: Maybe Double"""
    ),
    "strictly": _declared(
        """n :: Int; count :: Int; big :: Integer; size :: Word; ratio :: Double; single :: Float;
        letter :: Char; name :: [Char]; rank :: Rank; flag :: Bool; limit :: Double;
        other :: [Char]"""
    ),
    "overloaded": _declared("n :: Int; low :: a; values :: [a]; high :: a"),
    "caller": _declared(
        """n :: Int; order :: Order; name :: [Char]; level :: Tier; numbers :: [Int];
        tree :: Tree Int; seen :: Set Char"""
    ),
}

_WHOLE = ["0", "1", "3", "7", "(-3)", "255", "9223372036854775807", "18446744073709551623"]
_FRACTIONS = ["0", "3", "2.5", "0.1", "(-3)", "(-0.0)", "1e21", "9223372036854775807"]
LITERALS = {
    **dict.fromkeys(NUMBERS, _WHOLE),
    **dict.fromkeys([*FLOATS, "Rational"], _FRACTIONS),
    "Char": ["'a'", "'z'", "' '", "'\\n'", "'\\''", "'\\955'", "'λ'", "')'"],
    "Bool": ["True", "False"],
    "[Char]": ['"ann"', '""', '"an"', '"anné"', '"tea"', '"a && b"', '"(-- \\""', '"n"'],
    "Tier": ["Regular", "Silver", "Gold"],
    "Order": ['(Order "cy" 2 40 Silver)'],
    "Shape": ["Dot", "(Circle 2)", "(2 :* 3)"],
}

# Each row has the types that `T` may be, the type of the result, and the forms, one to a line.
FORMS = [
    (
        [*PLAIN, *COMPOUND],
        "T",
        r"""if {Bool} then {T} else {T}
        let $v = {U} in {T|U}
        (\$x -> {T|U}) {U}
        case {[U]} of [] -> {T}; $x : _ -> {T|U}""",
    ),
    (
        PLAIN,
        "T",
        r"""max {T} {T}
        fromMaybe {T} {Maybe T}
        fst {(T, Int)}
        minimum ({T} : {[T]})
        Map.findWithDefault {T} {[Char]} {Map [Char] T}
        either (const {T}) id {Either [Char] T}
        (\case Nothing -> {T}; Just $x -> {T|U}) {Maybe U}
        foldr (\$x _ -> {T|U}) {T} {Tree U}
        const {T} (undefined :: Int)
        head {[T]}
        if {Bool} then {T} else error "boom" """,
    ),
    (
        NUMBERS,
        "T",
        """{T} + {T}
        {T} * 3 - {T}
        {T} |> {T} |> 1
        negate (abs {T})
        {T} ^ 3
        sum {[T]}
        foldl' (-) {T} {[T]}
        fromIntegral {I} `asTypeOf` {T}""",
    ),
    (INTEGERS, "T", "{T} `div` {T}\n{T} `mod` 7\nxor {T} {T} .&. {T}\nshiftL {T} 5\ngcd {T} {T}"),
    (FLOATS, "T", "{T} / {T}\nsqrt {T}\nsin {T} + pi\n{T} ** 0.5\nfromRational {Rational} :: T"),
    (
        ["Int"],
        "Int",
        """length {[U]}
        ord {Char}
        quantity {Order}
        weight {[Order]} + weight {Double}
        weight {[a]}
        Map.size {Map [Char] U}
        fromEnum {Tier}
        read (show {Int}) :: Int
        scale {Int}
        if | {Bool} -> {Int} | {Bool} -> 2 | otherwise -> {Int}""",
    ),
    (["Integer"], "T", "toInteger {I}\nround {Rational} :: Integer"),
    (["Double"], "T", "area {Shape}"),
    (["Rational"], "T", "{Integer} % 12\nrecip {Rational}\ntoRational {a}"),
    (["Cents"], "T", "cost {Order}\nCents {Int}\nprice {Order}"),
    (["Rank"], "T", "Rank {Int}"),
    (["Char"], "T", "toUpper {Char}\nlast ('?' : {[Char]})"),
    (["Tier"], "T", "tier {Order}\nsucc {Tier}"),
    (["Shape"], "T", "Circle {Double}\n{Int} :* {Int}"),
    (["Order"], "T", "Order {[Char]} {Int} {Cents} {Tier}\n{Order} { quantity = {Int} }"),
    (
        ["Bool"],
        "T",
        r"""{U} == {U}
        {U} < {U}
        {[U]} >= {[U]}
        {Bool} && not {Bool}
        {Bool} || {Bool}
        {U} `elem` {[U]}
        any (\$x -> {Bool|U}) {[U]}
        Set.member {U} {Set U}
        even {I}
        isAlpha {Char}""",
    ),
    (
        ["[Char]"],
        "T",
        """show {U}
        show {Tree U}
        customer {Order}
        label {Order} ++ label {Integer}
        label {a}
        intercalate ", " {[[Char]]}""",
    ),
    (
        PLAIN,
        "[T]",
        r"""[{T}, {T}]
        {T} : {[T]}
        {[T]} ++ reverse {[T]}
        map (\$x -> {T|U}) {[U]}
        [{T|U} | $x <- {[U]}, {Bool|U}]
        filter (> {T}) {[T]}
        nub (sort {[T]})
        sortOn (\$x -> {U|T}) {[T]}
        take 3 (iterate (\$x -> {T|T}) {T})
        mapMaybe (\$x -> {Maybe T|U}) {[U]}
        Map.elems {Map [Char] T}
        foldr (:) [] {Tree T}
        twice {T}""",
    ),
    (INTEGERS, "[T]", "take 4 [{T} ..]"),
    (PLAIN, "Maybe T", "Just {T}\nlistToMaybe {[T]}\nMap.lookup {[Char]} {Map [Char] T}"),
    (PLAIN, "Maybe T", "do $x <- {Maybe U}; pure {T|U}"),
    (
        PLAIN,
        "Map [Char] T",
        r"""Map.fromList (zip {[[Char]]} {[T]})
        Map.insertWith max {[Char]} {T} {Map [Char] T}
        fmap (\$x -> {T|U}) {Map [Char] U}""",
    ),
    (PLAIN, "Set T", "Set.fromList {[T]}\nSet.insert {T} {Set T}"),
    (PLAIN, "Tree T", "grow {[T]}\nNode Leaf {T} {Tree T}"),
    (PLAIN, "(T, Int)", "({T}, {Int})\n(,{Int}) {T}"),
    (PLAIN, "Either [Char] T", "if {Bool} then Left {[Char]} else Right {T}"),
]
# The forms that end an expression where there is no variable of a container's type.
SMALLEST = {
    "[T]": "[{T}]",
    "Maybe T": "Just {T}",
    "Map [Char] T": "Map.singleton {[Char]} {T}",
    "Set T": "Set.singleton {T}",
    "Tree T": "grow [{T}]",
    "(T, Int)": "({T}, {Int})",
    "Either [Char] T": "Right {T} `asTypeOf` Left motto",
}
# What only one frame has.
OWNERS = {"a": "overloaded", "scale": "lazily", "twice": "lazily"}
