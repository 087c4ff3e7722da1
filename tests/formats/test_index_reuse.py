"""An index that is joined from the parts of earlier builds equals one that is built afresh."""

import os
import random
import shutil

import pytest

from gdb_ext.index_loader import load_index
from gdb_ext.languages import language_of
from gdb_ext.targets.images import open_unindexed
from tests.support.building import fun_ghc, haskell, run, toolchain, with_variables
from tests.support.fuzzing import SCALE
from tests.support.indexes import contents, indexed, part_contents

# Each `{hole}` has some choices. Several leave every size and line as it was, or change a module
# that is not compiled again, but whose text or types the index of another has used.
MODULES = {
    "Types": """module Types where
{types_comment}
type Real' = {real}
data Order = Order {{ {first_field} :: Int, price :: Real'{extra_field} }}
class {class_name} a where weigh :: a -> Int
instance {class_name} Order where weigh _ = {constant}
order :: Int -> Order
order n = Order n 1.5{extra_value}
""",
    "Util": """module Util (scale, report, twice, thrice) where
import Types
{util_padding}
scale :: Real' -> Real' -> Real'
scale by x = by * x + 1
{{-# NOINLINE scale #-}}
twice, thrice :: Int -> IO Int
twice n = print n >> pure (n * 2)
thrice n = print n >> pure (n * 3)
{{-# NOINLINE twice #-}}
{{-# NOINLINE thrice #-}}
report :: Order -> IO Int
report item = do
  print (price item)
  {callee} (weigh item)
""",
    "Work": """module Work (work) where
import Types
import Util
work :: Order -> IO Int
work item = do
  total <- report item
  print (scale 2 (price item))
  mapM_ {local} [1 .. total]
  pure total
  where
    {local} n = print (n + weigh item)
""",
    "Apart": """module Apart (collatz) where
collatz :: Int -> [Int]
collatz 1 = [1]
collatz n
  | even n = n : collatz (n `div` 2)
  | otherwise = n : collatz (3 * n + 1)
""",
    "Main": """module Main (main) where
import Apart
import Types
import Work
{main_padding}
main :: IO ()
main = do
  count <- work (order 3)
  print (collatz {main_use})
""",
}
CHOICES = {
    "types_comment": ["", "-- One line.\n-- Another."],
    "real": ["Double", "Float "],
    "first_field": ["amount", "weight"],
    "extra_field": ["", ", note :: String"],
    "class_name": ["Weighed", "Weighty"],
    "constant": ["4", "5"],
    "util_padding": ["", "\n\n", "unused :: Int -> Int\nunused = (+ 1)"],
    "callee": ["twice ", "thrice"],
    "local": ["each", "time", "main"],
    "main_padding": ["", "each :: Int\neach = 2"],
    "main_use": ["count", "(read (show count))", "(length (words (show count)))"],
}
QUICK_LINK = "-dynamic -optl-Wl,--allow-shlib-undefined"  # The program is never run.


class Project:
    def __init__(self, folder, compiler, chance):
        self.folder, self.compiler, self.chance = folder, compiler, chance
        self.holes = {hole: choices[0] for hole, choices in CHOICES.items()}
        folder.mkdir()

    def edit(self):
        for hole in self.chance.sample(sorted(CHOICES), self.chance.choice([1, 1, 2])):
            others = [choice for choice in CHOICES[hole] if choice != self.holes[hole]]
            self.holes[hole] = self.chance.choice(others)

    def build(self):
        extra_value = ' "x"' if self.holes["extra_field"] else ""
        for module, template in MODULES.items():
            path = self.folder / f"{module}.hs"
            text = template.format(**self.holes, extra_value=extra_value)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        # Code of another size, in the section that is linked first, moves all the rest.
        size = self.chance.randrange(1, 70_000)
        (self.folder / "pad.s").write_text(
            f'.section .text.unlikely,"ax"\n.globl pad\npad: .fill {size},1,0x90\n'
            '.section .note.GNU-stack,""\n'
        )
        run(["gcc", "-c", "pad.s"], self.folder)
        (self.folder / "main").unlink(missing_ok=True)
        inputs = ["pad.o", "-optl-Wl,-u,pad", "Main.hs"]
        run([*self.compiler, "-v0", "-w", *inputs, "-o", "main"], self.folder)

    def disturb_a_source(self):
        """Change or remove a source after the build, as someone who goes on working does."""
        path = self.folder / f"{self.chance.choice(['Types', 'Util', 'Work'])}.hs"
        if self.chance.random() < 0.5:
            path.unlink()
        else:
            path.write_text("\n" + path.read_text())
            later = (self.folder / "main").stat().st_mtime + 5
            os.utime(path, (later, later))


def part_of(image, function):
    (start, *_) = (address for address, name in image.index.targets() if name == function)
    return image.index.part_at(start).entry


@pytest.mark.parametrize(
    ("series", "compiler", "flags"),
    [
        ("9.0", "ghc", "-g -O1"),
        ("9.6", "ghc", f"-g -O0 -finfo-table-map {QUICK_LINK}"),
        ("9.10", "ghc", f"-g3 -O2 -split-sections {QUICK_LINK}"),
        ("9.0", "fun-ghc", "-O0"),
        ("9.6", "fun-ghc", f"-O1 {QUICK_LINK}"),
    ],
)
def test_across_edits(series, compiler, flags, tmp_path, monkeypatch):
    chance = random.Random(f"{series}{compiler}")
    command = fun_ghc(series) if compiler == "fun-ghc" else [toolchain(f"ghc-{series}")]
    project = Project(tmp_path / "project", [*command, *flags.split()], chance)
    untouched = []
    for number in range(4 * SCALE):
        project.build()
        if number % 4 == 2:
            project.disturb_a_source()
        found = {}
        for cache in ("kept", f"fresh-{number}"):
            monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
            image = indexed(project.folder / "main")
            found[cache] = contents(image)
            if cache == "kept":
                untouched.append(part_of(image, "Apart.collatz"))
        joined, afresh = found.values()
        assert [key for key in afresh if joined[key] != afresh[key]] == [], project.holes
        project.edit()
    # A part that is built again has another name, unless it is at the same address.
    assert len({entry.start for entry in untouched}) > 2
    assert len({entry.name for entry in untouched}) <= len(untouched) // 2


def test_code_that_differs_in_one_byte_is_indexed_again(tmp_path, own_cache):
    """The debug data and the source stay the same, as they do if an imported constant changes."""
    binary = shutil.copy(haskell("shop", "9.0").binary, tmp_path / "main")
    image = indexed(binary)
    part, label = next(
        (part, start + 1)
        for part in image.index.parts_with_lines()
        for start, end in zip(part.scope_starts, part.scope_ends, strict=True)
        if end - start == 2  # The scope of a frame is on both sides of its return address.
    )
    text = image.elf.sections[".text"]
    with open(binary, "r+b") as file:
        file.seek(text.offset + label - text.address - 16)  # A frame's size and bitmap.
        size = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([size + 1]))
    changed = indexed(binary)
    assert part_contents(changed.index.part_at(label)) != part_contents(part)


@pytest.mark.parametrize("suffix", ["part", "note", "units", "label"])
def test_lost_and_damaged_entries_cost_only_time(suffix, tmp_path, own_cache):
    binary = shutil.copy(with_variables("shop", "9.0").binary, tmp_path / "main")
    expected = contents(indexed(binary))
    for is_rebuilt in (False, True):
        entries = sorted(own_cache.glob(f"*.{suffix}"))
        assert entries
        for entry in entries[::2]:
            data = bytearray(entry.read_bytes())
            data[len(data) // 2] ^= 1
            entry.write_bytes(data)
        for entry in entries[1::4]:
            entry.unlink()
        if is_rebuilt:
            os.utime(binary)
        assert contents(indexed(binary)) == expected


def test_parts_are_built_on_demand_as_the_whole_index_has_them(own_cache):
    binary = haskell("shop", "9.6", "-O1").binary
    image = open_unindexed(str(binary))
    index = load_index(image, language_of(image.elf), print)
    assert len(index.part_entries) > 5 and not list(own_cache.glob("*.part"))
    main, _ = image.symbol("Main_main_info")
    assert index.part_at(main).routine_at(main) is not None
    assert len(list(own_cache.glob("*.part"))) == 1
    on_demand = list(map(part_contents, index.parts()))
    assert on_demand == list(map(part_contents, indexed(binary).index.parts()))
