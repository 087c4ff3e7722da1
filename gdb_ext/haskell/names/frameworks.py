"""The names by which the code of test frameworks is known."""

import re

from gdb_ext.haskell.names.labels import owner_in

# These match the name of a module or a binding, or `package NAME`.
QUICKCHECK = re.compile(r"Test\.QuickCheck|package (QuickCheck|quickcheck-io)")
HSPEC = re.compile(r"Test\.Hspec\.Core|package hspec-core")
OTHER_RUNNERS = re.compile(r"Test\.(Tasty|HUnit|Framework)|package (tasty|HUnit|test-framework)")

# The functions of Test.QuickCheck.Test that show how far a property has got. All but the first kind
# take the `State`, and then the failing `Result`.
# Which of a function's wrapper, worker and numbered pieces is called differs between compilers.
LANDMARK = re.compile(
    r"\w*_TestziQuickCheckziTest_(?:zdw)?"
    r"(?:(?P<start>withState|quickCheckWithResult)"
    r"|foundFailure|localMin(?:zq|Found)?"
    r"|(?P<end>callbackPostFinalFailure))"
    r"\d*_info"
)


def is_framework(name: str) -> bool:
    """Return whether a routine with this name is one of a test framework's."""
    owner = owner_in(name) or name
    return any(pattern.match(owner) for pattern in (QUICKCHECK, HSPEC, OTHER_RUNNERS))
