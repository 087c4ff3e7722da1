"""Generated expressions and conditions give what they give when compiled into the program."""

import pytest

from tests.expressions.generated.checking import results
from tests.expressions.generated.writing import write
from tests.support.building import GHC_SERIES
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


@every_ghc
def test_the_results_are_the_programs_own(series):
    found = results(write(100 + GHC_SERIES.index(series), 50), series)
    assert len(found) > 50
    assert [result for result in found if not result.is_right] == []
