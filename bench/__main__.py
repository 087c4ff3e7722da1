"""Runs every `bench/time_NAME.py`, or those that are named as arguments."""

import sys
from importlib import import_module
from pathlib import Path

available = sorted(
    path.stem.removeprefix("time_") for path in Path(__file__).parent.glob("time_*.py")
)
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"bench: no benchmark {', '.join(sorted(unknown))}; there are: {', '.join(available)}")
print(f"{'work':<62} {'ours':>10} {'peer':>10} {'ratio':>7}")
for name in sys.argv[1:] or available:
    import_module(f"bench.time_{name}").run()
