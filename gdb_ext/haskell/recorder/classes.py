"""Sets of names that are known to stand for one value."""

from __future__ import annotations


class Classes:
    def __init__(self) -> None:
        self._members: dict[str, list[str]] = {}

    def of(self, name: str) -> list[str]:
        return self._members.get(name) or [name]

    def join(self, one: str, other: str) -> None:
        small, large = sorted(
            (self._members.setdefault(each, [each]) for each in (one, other)), key=len
        )
        if small is not large:
            large += small
            self._members.update(dict.fromkeys(small, large))

    def groups(self) -> list[list[str]]:
        return list({id(each): each for each in self._members.values()}.values())
