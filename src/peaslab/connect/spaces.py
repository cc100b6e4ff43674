"""A type as a Gymnasium space, with the way from its values to that space's points.

Every value of the type lands in the space. What is too large or too long is clipped.
"""

import json
import string
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import inspect as types

from peaslab.core.errors import needs
from peaslab.core.values import plain

with needs("gymnasium"):
    import numpy as np
    from gymnasium import spaces

TEXT_LENGTH = 256
_ASCII = f"{string.ascii_letters}{string.digits}{string.punctuation} "
_ABSENT: Any = object()
"""Stands for the value of an optional field that is None. It becomes zeros and empty text."""


class Coding(NamedTuple):
    space: spaces.Space[Any]
    encode: Callable[[Any], Any]


def coding(kind: object) -> Coding:
    return _coding(types.type_info(kind), ())


def _coding(info: types.Type, within: tuple[type, ...]) -> Coding:
    if choices := _choices(info):
        numbers = {choice: number for number, choice in enumerate(choices)} | {_ABSENT: 0}
        return Coding(spaces.Discrete(len(choices)), numbers.__getitem__)
    match info:
        case types.Metadata():
            return _coding(info.type, within)
        case types.IntType():
            return _number(np.int64, 2**62)
        case types.FloatType():
            return _number(np.float64, float(np.finfo(np.float32).max))
        case types.StructType() if info.fields and info.cls not in within:
            return _record({f.name: _coding(f.type, (*within, info.cls)) for f in info.fields})
        case types.UnionType(types=(inner, types.NoneType()) | (types.NoneType(), inner)):
            return _optional(_coding(inner, within))
    return Coding(spaces.Text(TEXT_LENGTH, min_length=0, charset=_ASCII), _text)


def _choices(info: types.Type) -> Sequence[Any]:
    """All the values of a type that lists them. Any other type has none."""
    match info:
        case types.NoneType():
            return [None]
        case types.BoolType():
            return [False, True]
        case types.LiteralType():
            return info.values
        case types.EnumType():
            return list(info.cls)
        case types.UnionType():
            parts = [_choices(part) for part in info.types]
            return [value for part in parts for value in part] if all(parts) else []
    return []


def _number(dtype: Any, bound: float) -> Coding:
    def encode(value: Any) -> Any:
        return np.array([0 if value is _ABSENT else max(-bound, min(value, bound))], dtype)

    return Coding(spaces.Box(-bound, bound, (1,), dtype), encode)


def _record(fields: dict[str, Coding]) -> Coding:
    def encode(value: Any) -> Any:
        return {
            name: field.encode(value if value is _ABSENT else getattr(value, name))
            for name, field in fields.items()
        }

    return Coding(spaces.Dict({name: field.space for name, field in fields.items()}), encode)


def _optional(inner: Coding) -> Coding:
    def encode(value: Any) -> Any:
        present = value is not None and value is not _ABSENT
        return {"present": int(present), "value": inner.encode(value if present else _ABSENT)}

    return Coding(spaces.Dict({"present": spaces.Discrete(2), "value": inner.space}), encode)


def _text(value: Any) -> str:
    text = "" if value is _ABSENT else json.dumps(plain(value), separators=(",", ":"))
    if len(text) <= TEXT_LENGTH:
        return text
    # Without the digest, values that start alike would be one state to a learner.
    return text[: TEXT_LENGTH - 16] + sha256(text.encode()).hexdigest()[:16]
