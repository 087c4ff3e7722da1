"""Programs of one function have their variables, though their code is all in one piece."""

import pytest

from tests.support.building import build, fun_ghc
from tests.support.debugging import debug
from tests.support.matrix import TRACED, every_ghc

pytestmark = pytest.mark.gdb


@every_ghc
@pytest.mark.parametrize(
    ("shape", "level"),
    [
        *(
            (shape, "-O0")
            for shape in ("Statements", "Expression", "Guards", "Recursion", "Binding")
        ),
        pytest.param("Recursion", TRACED, id="Recursion-traced"),  # The others would be inlined.
    ],
)
def test_arguments_at_the_function_and_at_its_last_line(shape, series, level):
    built = build("tiny", [*fun_ghc(series), "-v0", *level.split(), f"{shape}.hs", "-o", "main"])
    for location in ("area", built.at(shape.lower())):
        *_, stop, arguments, total = debug(
            built, f"break {location}", "run >/dev/null", "info args", "output width + height"
        )
        assert "Main.area (width=3, height=4)" in stop
        assert (arguments, total) == ("width = 3\nheight = 4", "7")
