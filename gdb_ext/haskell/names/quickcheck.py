"""The symbols of QuickCheck's functions that show how far a property has got."""

import re

# From Test.QuickCheck.Test. All but the first kind take the `State`, and then the failing `Result`.
# Which of a function's wrapper, worker and numbered pieces is called differs between compilers.
LANDMARK = re.compile(
    r"\w*_TestziQuickCheckziTest_(?:zdw)?"
    r"(?:(?P<start>withState|quickCheckWithResult)"
    r"|foundFailure|localMin(?:zq|Found)?"
    r"|(?P<end>callbackPostFinalFailure))"
    r"\d*_info"
)
