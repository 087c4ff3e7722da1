"""Chooses among the cases of a test, because all of them together take too long for each change."""

import zlib
from collections import defaultdict

# The parameters that choose how a program is built, and not what is done with it.
_BUILD = ("series", "level", "way", "kind", "build", "flags", "size", "seed")
_SENSITIVE = ("tests/install/test_dap", "tests/install/test_editor", "tests/install/test_loading")
_ONE_IN = 4


def spread(items):
    """Give each combination of a test's other parameters one GHC series, and use every series."""
    kept = []
    for cases in _grouped(items, _function).values():
        rows = list(_grouped(cases, lambda case: _parameters(case, ("series",))).values())
        for turn in range(max(len(rows), *map(len, rows))):
            row = rows[turn % len(rows)]
            kept.append(row[turn % len(row)])
    return _in_order(items, kept)


def one_build(items):
    """Keep one build for each thing that a test does, from among those that `spread` makes."""
    groups = _grouped(spread(items), lambda case: (_function(case), _parameters(case, _BUILD)))
    return _in_order(items, [cases[n % len(cases)] for n, cases in enumerate(groups.values())])


def sample(items):
    """Keep one case of each test of loading and of editors, and of every fourth other test."""
    kept = []
    for cases in _grouped(one_build(items), _function).values():
        # A hash, so that a new test does not change which others are chosen.
        turn = zlib.crc32(_function(cases[0]).encode())
        if turn % _ONE_IN == 0 or cases[0].nodeid.startswith(_SENSITIVE):
            kept.append(cases[turn // _ONE_IN % len(cases)])
    return _in_order(items, kept)


def _function(case):
    return case.nodeid.partition("[")[0]


def _parameters(case, but):
    given = case.callspec.params if hasattr(case, "callspec") else {}
    return repr([value for name, value in given.items() if name not in but])


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _in_order(items, kept):
    chosen = set(kept)
    return [item for item in items if item in chosen]
