"""Programs of one function have their variables, though their code is all in one piece."""

import pytest

from tests.support.building import build, fun_ghc
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


@every_ghc
@pytest.mark.parametrize("shape", ["Statements", "Expression", "Guards", "Recursion", "Binding"])
def test_arguments_at_the_function_and_at_its_last_line(shape, series):
    built = build("tiny", [*fun_ghc(series), "-v0", f"{shape}.hs", "-o", "main"])
    for location in ("area", built.at(shape.lower())):
        *_, stop, arguments, total = debug(
            built, f"break {location}", "run >/dev/null", "info args", "output width + height"
        )
        assert "Main.area (width=3, height=4)" in stop
        assert (arguments, total) == ("width = 3\nheight = 4", "7")
