"""GHC on AArch64: its registers, its entry into Haskell code, and the shapes of its code."""
