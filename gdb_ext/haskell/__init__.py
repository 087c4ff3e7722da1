"""GHC: names, runtime layout, info tables, stacks, closures and threads."""
