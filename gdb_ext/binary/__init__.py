"""ELF and DWARF in, the index and the generated symbol file out. Knows no language."""
