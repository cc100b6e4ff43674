"""Keeps the fields that a task marks `Sensitive` out of whatever is written for other people."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import msgspec

from peaslab.core.values import parts, plain

T = TypeVar("T")

Sensitive: TypeAlias = Annotated[T, msgspec.Meta(extra={"sensitive": True})]

HIDDEN = "[sensitive]"
SHORTEST_SOUGHT = 4
"""A shorter value is hidden in its own field only. Elsewhere it would match by chance."""


def masked(value: Any) -> Any:
    """A typed value as plain data, with each marked field hidden."""
    if isinstance(value, msgspec.Struct):
        config, hidden = value.__struct_config__, _marked(type(value))
        data: dict[str, Any] = {} if config.tag_field is None else {config.tag_field: config.tag}
        for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            data[key] = HIDDEN if name in hidden else masked(getattr(value, name))
        return data
    if isinstance(value, Mapping):
        return {_key(key): masked(item) for key, item in value.items()}
    if isinstance(value, frozenset | set):
        return sorted(map(masked, value), key=json.dumps)
    if isinstance(value, tuple | list):
        return [masked(item) for item in value]
    return value if value is None or type(value) in (str, int, bool) else plain(value)


def sensitive_keys(kind: Any) -> set[str]:
    """The JSON key of each marked field anywhere inside a type, or "" if it is marked itself."""
    keys = {""} if _has_mark(kind) else set()
    for _, info in parts(kind):
        if isinstance(info, msgspec.inspect.StructType):
            keys |= {field.encode_name for field in info.fields if field.name in _marked(info.cls)}
    return keys


@cache
def private_fields(kind: type | None) -> frozenset[str]:
    """The JSON keys of a record's fields that are marked, or have a marked field inside."""
    fields = msgspec.structs.fields(kind) if kind else ()
    return frozenset(field.encode_name for field in fields if sensitive_keys(field.type))


class Secrets:
    """The values in the marked fields of `sources`, to be hidden wherever they were copied to:
    an observation, an argument, a message. What is computed from one cannot be recognised."""

    def __init__(self, *sources: Any) -> None:
        self.values = {text for text in _secrets(sources, False) if len(text) >= SHORTEST_SOUGHT}
        self._spellings = {spelling for text in self.values for spelling in _spellings(text)}
        # By how they start, since one pattern would try every value at every place.
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for spelling in self._spellings:
            self._lengths[spelling[:SHORTEST_SOUGHT]].add(len(spelling))

    def hide(self, value: Any) -> Any:
        """As `masked`, and with every copy hidden too."""
        data = masked(value)
        return self._scrub(data) if self.values else data

    def found_in(self, text: str) -> bool:
        return any(self._places(text))

    def _places(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each copy. Copies may overlap."""
        for start in range(len(text) if self.values else 0):
            for length in self._lengths.get(text[start : start + SHORTEST_SOUGHT], ()):
                if text[start : start + length] in self._spellings:
                    yield start, start + length

    def _scrub(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._scrub(key): self._scrub(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._scrub(item) for item in data]
        if isinstance(data, str):
            pieces, done = [], 0
            for start, end in self._places(data):
                pieces += [data[done:start], HIDDEN] if start >= done else []
                done = max(done, end)
            return "".join(pieces) + data[done:]
        return HIDDEN if type(data) in (int, float) and str(data) in self.values else data


def _key(key: Any) -> str:
    return key if type(key) is str else str(masked(key))


def _secrets(value: Any, marked: bool) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from _secrets(getattr(value, name), marked or name in _marked(type(value)))
    elif isinstance(value, Mapping):
        yield from _secrets([*value.items()], marked)
    elif isinstance(value, tuple | list | frozenset | set):
        for item in value:
            yield from _secrets(item, marked)
    elif marked and value is not None and not isinstance(value, bool):
        yield str(plain(value))


def _spellings(text: str) -> set[str]:
    quoted = [json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)]
    return {text, *(spelling[1:-1] for spelling in quoted)}


@cache
def _marked(kind: type[msgspec.Struct]) -> frozenset[str]:
    try:
        fields = msgspec.structs.fields(kind)
    except NameError:  # One of our own, with a forward reference. A task's were read at load.
        return frozenset()
    return frozenset(field.name for field in fields if _has_mark(field.type))


def _has_mark(annotation: Any) -> bool:
    """Also inside `tuple[Sensitive[str], ...]` and `Sensitive[str] | None`."""
    if isinstance(annotation, msgspec.Meta):
        return bool(annotation.extra and annotation.extra.get("sensitive"))
    return any(map(_has_mark, get_args(getattr(annotation, "__value__", annotation))))
