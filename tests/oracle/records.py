"""Random record types, with the kinds of field that GHC stores in different ways."""

from typing import NamedTuple

SUPPORT = """type Count = Int
type Label = String
newtype Age = Age Int deriving Show
data Name = Name String deriving Show
data Id = Id Int deriving Show
data Size = Size !Int !Int deriving Show
data Colour = Red | Green deriving Show"""
# Each type with a value of it, in which {} is a number.
FIELDS = (
    ("Int", "{}"),
    ("Int", "{}"),
    ("Count", "{}"),
    ("Integer", "(toInteger {})"),
    ("Double", "(fromIntegral {} / 4)"),
    ("Float", "(fromIntegral {} / 2)"),
    ("Word", "(fromIntegral {})"),
    ("Char", "(toEnum (97 + {} `mod` 26))"),
    ("Bool", "(even {})"),
    ("String", "(show {})"),
    ("Label", "(drop 9 (show {}))"),
    ("Age", "(Age {})"),
    ("Name", "(Name (show {}))"),
    ("Id", "(Id {})"),
    ("Size", "(Size {} 5)"),
    ("Colour", "Green"),
    ("()", "()"),
    ("(Int, Int)", "({}, 2)"),
    ("(Maybe Int)", "(Just {})"),
    ("[Int]", "[{}, 1]"),
)
MARKS = ("", "!", "!", "!", "{-# UNPACK #-} !", "{-# NOUNPACK #-} !")


class Record(NamedTuple):
    name: str
    values: tuple

    def value(self, chance, number):
        parts = (each.format(f"({number} + {chance.randint(100, 999)})") for each in self.values)
        return " ".join([self.name, *parts])


def declare_records(chance, names=("Order", "Parcel", "Account")):
    """Return the declarations, and the types."""
    lines, records = [SUPPORT], []
    for name in names:
        fields = chance.choices(FIELDS, k=chance.randint(2, 5))
        types = [chance.choice(MARKS) + each for each, _ in fields]
        body = " ".join(types)
        if chance.random() < 0.8:
            named = (f"{name.lower()}{number} :: {each}" for number, each in enumerate(types))
            body = "{ " + ", ".join(named) + " }"
        lines.append(f"data {name} = {name} {body} deriving Show")
        records.append(Record(name, tuple(value for _, value in fields)))
    return "\n".join(lines), records
