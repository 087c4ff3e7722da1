"""Chooses among the cases of a test, because all of them together take too long for each change."""

from collections import defaultdict

# The parameters that choose how a program is built, and not what is done with it.
_BUILD = ("series", "level", "way", "kind", "build", "flags", "size", "seed")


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
