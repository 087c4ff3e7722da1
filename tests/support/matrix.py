"""The compilers and flags that the tests run on."""

import pytest

from tests.support.building import GHC_SERIES, Simulated

every_ghc = pytest.mark.parametrize("series", GHC_SERIES)
SIMULATED = pytest.param(Simulated("9.10"), id="9.12-simulated")
every_ghc_and_simulated = pytest.mark.parametrize("series", [*GHC_SERIES, SIMULATED])
both_levels = pytest.mark.parametrize("level", ["-O0", "-O1"])
every_level = pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
both_ways = pytest.mark.parametrize("way", ["", "-threaded"], ids=["plain", "threaded"])
# Full optimisation would fold a small program's constants, and leave few variables to trace.
TRACED = (
    "-O1 -fignore-interface-pragmas -fno-strictness -fno-full-laziness"
    " -fno-pre-inlining -funfolding-use-threshold=0"
)
both_builds = pytest.mark.parametrize("level", ["-O0", TRACED], ids=["debug", "traced"])


def flags(*parts):
    return " ".join(part for part in ("-g", *parts) if part)
