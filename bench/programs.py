"""Generates the large programs that the benchmarks measure."""

from pathlib import Path

FUNCTION = """\
f{n} :: Int -> [Int] -> IO Int
f{n} k xs
  | k < 0 = pure (negate k + {n})
  | otherwise = do
      let ys = map (+ k) xs
      r <- {callee} (k + sum ys `mod` 3) (take 2 ys)
      case r `mod` 2 of
        0 -> pure (r + length ys)
        _ -> pure (go r xs)
  where
    go acc [] = acc
    go acc (y : rest) = go (acc + y) rest

"""
LINES_PER_FUNCTION = FUNCTION.count("\n")


def write_haskell(folder: Path, modules: int, functions: int) -> Path:
    """Write `modules` modules, each one call chain of `functions` functions; return Main."""
    folder.mkdir(parents=True, exist_ok=True)
    for module in range(modules):
        parts = [f"module M{module} where\n\nleaf :: Int -> [Int] -> IO Int\nleaf k _ = pure k\n\n"]
        for n in range(functions):
            parts.append(FUNCTION.format(n=n, callee=f"f{n - 1}" if n else "leaf"))
        (folder / f"M{module}.hs").write_text("".join(parts))
    imports = "".join(f"import qualified M{module}\n" for module in range(modules))
    calls = "".join(
        f"  M{module}.f{functions - 1} 1 [1, 2] >>= print\n" for module in range(modules)
    )
    main = folder / "Main.hs"
    main.write_text(f"module Main (main) where\n\n{imports}\nmain :: IO ()\nmain = do\n{calls}")
    return main
