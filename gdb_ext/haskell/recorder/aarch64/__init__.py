"""What `fun-ghc` adds to assembly for AArch64."""
