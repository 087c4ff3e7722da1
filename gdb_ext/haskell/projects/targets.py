"""Finds the components that a target's name, or a source file, stands for."""

from __future__ import annotations

from gdb_ext.haskell.projects.packages import Component

_KIND_WORDS = {
    "lib": ("lib", "library", "libs", "libraries"),
    "exe": ("exe", "executable", "exes", "executables"),
    "test": ("test", "test-suite", "tests"),
    "bench": ("bench", "benchmark", "benches", "benchmarks"),
}


def named(components: list[Component], target: str) -> list[Component]:
    """Return what `[PACKAGE:][KIND:]NAME` means, or else `[PACKAGE:]KIND` or `PACKAGE`."""
    words = tuple(target.removeprefix(":").split(":"))
    for spellings in (_spellings_by_name, _spellings_by_group):
        if found := [component for component in components if words in spellings(component)]:
            return found
    return []


def _spellings_by_name(component: Component) -> list[tuple[str, ...]]:
    package, name = component.package, component.name
    kinds = [(), *((word,) for word in _KIND_WORDS[component.kind][:2])]
    return [(*start, *kind, name) for start in ((), (package,)) for kind in kinds]


def _spellings_by_group(component: Component) -> list[tuple[str, ...]]:
    package, kinds = component.package, _KIND_WORDS[component.kind]
    return [(package,), *((*start, kind) for start in ((), (package,)) for kind in kinds)]


def owning(components: list[Component], path: str) -> list[Component]:
    """Return the components that a file belongs to. A module need not be listed to be compiled."""
    if listing := [component for component in components if component.lists(path)]:
        return listing
    return [component for component in components if any(component.relative_paths(path))]


def programs_with(components: list[Component], parts: list[Component]) -> list[Component]:
    """Return the programs that are among some components, or that depend on one of them."""
    found = list(parts)
    for part in found:
        if part.kind == "lib":
            users = (user for user in components if part.name in user.dependencies)
            found += [user for user in users if user not in found]
    return [component for component in components if component in found and component.kind != "lib"]
