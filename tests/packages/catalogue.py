"""The packages, and how to build and run the test suite of each without cabal."""

from dataclasses import dataclass, field

from tests.support.alex import PATHS_MODULE
from tests.support.building import toolchain

TASTY = "--color=never -j1"
TASTY_QUICKCHECK = f"{TASTY} --quickcheck-replay=1 --quickcheck-tests={{cases}}"
FRAMEWORK = "--plain -j1"
FRAMEWORK_QUICKCHECK = f"{FRAMEWORK} --test-seed=1 --maximum-generated-tests={{cases}}"
SEEDED = "(quickCheckWithResult stdArgs {replay = Just (mkQCGen 1, 0), maxSuccess = read cases})"


@dataclass(frozen=True)
class Package:
    name: str
    series: str
    inputs: str  # GHC's arguments.
    arguments: str = ""  # The suite's. `{cases}` is the number of cases for each property.
    cases: tuple = (100, 3)  # For a full run, and for a slow one: under `-DS`, or in gdb.
    nursery: str = "16k"  # `-DS` checks the whole heap each time that this is full.
    left_out: str = ""  # A word in the names of the tasty tests that a slow run leaves out.
    edits: dict = field(default_factory=dict)  # By file, the old texts and the new ones.
    added: dict = field(default_factory=dict)  # The files that cabal would generate.
    written: str = ""  # A file that the run writes, and that is a part of its result.

    @property
    def sources(self):
        if self.name == "alex":
            return toolchain("alex")
        return toolchain(f"source-{self.name}-{self.series}")

    def command_line(self, is_slow):
        arguments = self.arguments.format(cases=self.cases[is_slow]).split()
        if is_slow and self.left_out:
            arguments.append(f"--pattern=!/{self.left_out}/")
        return arguments


# The edits only fix seeds, and take out time limits and fixed numbers of cases.
PACKAGES = [
    Package(
        "async",
        "9.6",
        "test/test-async.hs",
        FRAMEWORK,
        edits={"test/test-async.hs": {"replicate 1000 $": "replicate 20 $"}},
    ),
    Package("lifted-base", "9.0", "-XHaskell98 -Iinclude test/test.hs", FRAMEWORK),
    Package("pipes", "9.0", "-isrc tests/Main.hs", FRAMEWORK_QUICKCHECK),
    Package("th-abstraction", "9.0", "-isrc -itest test/Main.hs"),
    Package(
        "alex",
        "9.6",
        "-XHaskell98 -XCPP -isrc src/Main.hs",
        "{cases} -o Lexer.hs",
        cases=("examples/haskell.x", "examples/words.x"),
        added={"src/Paths_alex.hs": PATHS_MODULE},
        written="Lexer.hs",
    ),
    Package("attoparsec", "9.6", "-iinternal -itests tests/QC.hs", TASTY_QUICKCHECK),
    Package(
        "cereal",
        "9.6",
        "-isrc -itests tests/Main.hs",
        FRAMEWORK_QUICKCHECK,
        cases=(20, 1),
        nursery="128k",
    ),
    Package(
        "integer-logarithms",
        "9.6",
        "-isrc -itest-suite test-suite/Test.hs",
        TASTY_QUICKCHECK + " --smallcheck-depth=3",
    ),
    Package("psqueues", "9.6", "-DTESTING -DSTRICT -isrc -itests tests/Main.hs", TASTY_QUICKCHECK),
    Package(
        "logict",
        "9.10",
        "test/Test.hs",
        TASTY,
        left_out="NON",
        edits={"test/Test.hs": {"localOption (mkTimeout 3000000) $": ""}},
    ),
    Package(
        "optparse-applicative",
        "9.10",
        "-XHaskell98 -isrc -itests tests/test.hs",
        "{cases}",
        cases=(100, 1),
        nursery="512k",
        edits={
            "tests/test.hs": {
                "import qualified Examples.Hello": "import System.Environment (getArgs)\n"
                "import Test.QuickCheck.Random (mkQCGen)\n"
                "import qualified Examples.Hello",
                "result <- $(quickCheckAll)": f"[cases] <- getArgs\n"
                f"  result <- $(forAllProperties) {SEEDED}",
            }
        },
    ),
    Package(
        "regex-applicative",
        "9.10",
        "-XLambdaCase -itests tests/test.hs",
        TASTY + " --smallcheck-depth={cases}",
        cases=(4, 2),
        edits={"tests/test.hs": {"localOption (Small": "(adjustOption . min) (Small"}},
    ),
    Package(
        "text-short",
        "9.10",
        "-isrc -isrc-ghc804 src-test/Tests.hs cbits/cbits.c -fPIC -optc-DNDEBUG",
        TASTY_QUICKCHECK,
        cases=(1000, 5),
        left_out="singleton",
        edits={"src-test/Tests.hs": {"adjustOption (QuickCheckTests 50000 `max`) $ ": ""}},
    ),
]
