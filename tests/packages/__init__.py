"""The debug build on real packages: a long run, which `make packages` starts.

`catalogue.py` lists the packages. `behaviour.py` checks that probes change nothing in them, and
`sampling.py` compares what gdb shows with what GHC itself says of the same source.
`expressions.py` tries `hs eval` on their variables.
"""
