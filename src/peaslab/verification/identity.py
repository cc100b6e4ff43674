"""When two states are the same. `==` will not do: it takes 1, True and 1.0 for one value."""

from collections.abc import Hashable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Generic, TypeVar
from uuid import UUID

from msgspec import Struct
from msgspec.structs import astuple

from peaslab.core.actions import Failed
from peaslab.core.plan import Actuator

T = TypeVar("T")

_ATOMS = frozenset({str, int, bytes, type(None)})


class Mutable(Exception):
    """State that could change behind the search's back. `path` leads to it, outermost first."""

    def __init__(self, value: object) -> None:
        self.kind = type(value).__name__
        self.path: list[str] = []


def exact(value: Any) -> Any:
    """A key that is equal only for values that no code could tell apart."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is tuple:
        return (kind, *value) if _ATOMS.issuperset(map(type, value)) else (kind, *map(exact, value))
    if kind is frozenset:
        return value if _ATOMS.issuperset(map(type, value)) else frozenset(map(exact, value))
    if kind is Actuator:
        return kind, value.name
    if isinstance(value, Struct) and kind.__struct_config__.frozen:
        items = astuple(value)
        try:
            return (kind, *[item if type(item) in _ATOMS else exact(item) for item in items])
        except Mutable as error:
            error.path[:0] = _field_with(value)
            raise
    if kind is bool or isinstance(value, Enum):
        return kind, value
    if isinstance(value, float | Decimal | date | time | timedelta | UUID | Failed):
        return kind, repr(value)
    if kind is dict:  # A `Mapping` field. That nothing writes to it is checked at each call.
        return (kind, *map(exact, value.items()))
    if isinstance(value, tuple):
        return (kind, *map(exact, value))
    raise Mutable(value)


def _field_with(value: Struct) -> list[str]:
    for name in value.__struct_fields__:
        try:
            exact(getattr(value, name))
        except Mutable:
            return [name]
    return []


class Table(Generic[T]):
    """Numbers values, so that a state is a few integers. It compares whole keys, never hashes."""

    def __init__(self) -> None:
        self.values: list[T] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, value: T) -> int:
        number = self._numbers.setdefault(exact(value), len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number
