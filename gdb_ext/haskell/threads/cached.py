"""A cached property for objects of which there may be a million."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """Like `cached_property`, but that makes a dictionary for each object, and may take a lock."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self._name = compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        value = self._compute(instance)
        setattr(instance, self._name, value)
        return value
