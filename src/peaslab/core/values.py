"""Immutable typed values, and the strict way in from plain data and JSON text."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn, TypeVar, dataclass_transform

import msgspec
from msgspec import inspect as types

from peaslab.core.errors import InputError, suggest

T = TypeVar("T")

MAX_DEPTH = 64
MAX_MILLIS = 2**53 - 1  # The largest integer that every JSON reader keeps exactly.
JSON_SPACE = " \t\n\r"


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Value(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, gc=False):
    """An immutable record. Its fields are snake_case in Python and camelCase in JSON."""


def convert(data: object, kind: type[T]) -> T:
    """`data` as a `kind`, or an `InputError` that names the field. Nothing is coerced."""
    flat, loose = _traits(kind)  # type: ignore[arg-type]
    try:
        if flat and type(data) is dict:
            value = msgspec.convert(data, kind)
        else:
            # Constructors check nothing, so typed values are taken apart and read like any other.
            data = msgspec.to_builtins(dict(data) if isinstance(data, Mapping) else data)
            value = msgspec.convert(data, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(reword(str(error), kind)) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"not plain data: {error}") from None
    if loose:
        _require_finite(value)
    return value


def decoder(kind: type[T]) -> Callable[[str], T]:
    """`convert` straight from JSON text. It is several times faster than by `parse_json`, but lets
    the last of a repeated key win, so it is for what tools said and not for what agents propose."""
    decode, loose = msgspec.json.Decoder(kind).decode, _traits(kind)[1]  # type: ignore[arg-type]

    def read(text: str) -> T:
        try:
            value = decode(text)
            if loose:
                _require_finite(value)
        except msgspec.ValidationError as error:
            raise InputError(reword(str(error), kind)) from None
        except (msgspec.DecodeError, RecursionError):
            raise InputError("not valid JSON") from None
        return value

    return read


def plain(value: object) -> Any:
    """`value` as JSON's dicts, lists and scalars."""
    return msgspec.json.decode(to_json(value))


def to_json(value: object) -> bytes:
    """Compact JSON that does not depend on the order of any set."""
    try:
        return _encoder.encode(value)
    except TypeError:  # A set of things that have no order, or a key that is no string.
        try:
            return _encoder.encode(_ordered(value))
        except TypeError as error:
            raise InputError(f"the task made a value that is not plain data: {error}") from None


def readable(value: object) -> str:
    """JSON on one line for people: with spaces, and with fields in their declared order."""
    return json.dumps(value, default=plain, ensure_ascii=False)


def parse_json(text: str) -> Any:
    """JSON with one meaning: a repeated key, NaN or over-deep nesting is an `InputError`."""
    try:
        data, end = scan_json(text, len(text) - len(text.lstrip(JSON_SPACE)))
        if rest := text[end:].lstrip(JSON_SPACE):
            raise json.JSONDecodeError("Extra data", text, len(text) - len(rest))
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error}") from None
    return data


def scan_json(text: str, start: int) -> tuple[Any, int]:
    """The value at `start`, by the rules of `parse_json`, and where it ends.

    Bad syntax stays a `JSONDecodeError`, since in a stream the rest may be yet to come.
    """
    try:
        data, end = _decoder.raw_decode(text, start)
        is_long = end - start > 2 * MAX_DEPTH
        if is_long and text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH:
            _require_shallow(data)
        if _surrogate.search(text, start, end):
            msgspec.json.encode(data)  # Fails unless each one is half of a pair.
    except (InputError, json.JSONDecodeError):
        raise
    except RecursionError:
        raise InputError(f"nested deeper than {MAX_DEPTH} levels") from None
    except UnicodeEncodeError as error:
        half = f"\\u{ord(error.object[error.start]):x}"
        raise InputError(f"{half} is half of a character; complete the pair or remove it") from None
    except ValueError:
        raise InputError("a number has too many digits") from None
    return data, end


def parts(kind: object, path: str = "") -> Iterator[tuple[str, types.Type]]:
    """Every type inside `kind`, itself included, with the path of the field that has it."""
    seen: set[int] = set()
    stack = [(path, types.type_info(kind))]
    while stack:
        path, info = stack.pop()
        if id(info) in seen:
            continue
        seen.add(id(info))
        yield path, info
        inside = [(f"{path}.{field.name}", field.type) for field in getattr(info, "fields", ())]
        inside += [
            (path, inner)
            for inner in (
                *getattr(info, "types", ()),
                *getattr(info, "item_types", ()),
                *(getattr(info, name, None) for name in _INNER),
            )
            if inner is not None
        ]
        stack += reversed(inside)


def _ordered(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        inside = {name: _ordered(getattr(value, name)) for name in value.__struct_fields__}
        twin = copy(value)
        for name, item in inside.items():  # Not `replace`, which would run `__post_init__` on it.
            msgspec.structs.force_setattr(twin, name, item)
        return twin
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else to_json(key).decode(): _ordered(item)
            for key, item in value.items()
        }
    if isinstance(value, frozenset | set):
        return tuple(sorted(map(_ordered, value), key=_encoder.encode))
    return tuple(map(_ordered, value)) if isinstance(value, tuple | list) else value


def reword(message: str, kind: object) -> str:
    """Turn msgspec's "Expected `bool`, got `str` - at `$.x`" into "x: expected bool, got str"."""
    cause, found, place = message.rpartition(" - at `$")
    cause, place = (cause, place.strip("`.")) if found else (message, "")
    field = re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", cause, re.S)
    if field is None:
        cause = cause[0].lower() + cause[1:].replace("`", "")
    else:
        place = f"{place}.{field[2]}".lstrip(".")
        missing = field[1] == "missing required"
        cause = "missing" if missing else f"unknown field; {suggest(field[2], _keys(kind))}"
    return f"{place}: {cause}" if place else cause


@cache
def _keys(kind: object) -> list[str]:
    return [field.encode_name for _, info in parts(kind) for field in getattr(info, "fields", ())]


@cache
def _traits(kind: object) -> tuple[bool, bool]:
    """Whether `kind` is one record of scalars, and whether it admits NaN."""
    outer, *inner = (info for _, info in parts(kind))
    containers = (types.StructType, types.DictType, types.CollectionType, types.TupleType)
    loose = (types.FloatType, types.DecimalType, types.AnyType)
    return (
        isinstance(outer, types.StructType) and not any(isinstance(i, containers) for i in inner),
        any(isinstance(info, loose) for info in (outer, *inner)),
    )


def _require_finite(value: object) -> None:
    # Every comparison with NaN is false, so `if amount > cap: deny` would let it through.
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise InputError(f"expected a finite number, got {value}")
    elif isinstance(value, msgspec.Struct):
        _require_finite(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | list | frozenset | dict):
        for item in value.items() if isinstance(value, dict) else value:
            _require_finite(item)


def _require_shallow(data: object) -> None:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        boxes = [item for item in level if isinstance(item, dict | list)]
        if not boxes:
            return
        level = [x for box in boxes for x in (box.values() if isinstance(box, dict) else box)]
    raise RecursionError


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        shown = key[:100].encode(errors="backslashreplace").decode()
        raise InputError(f"{shown}: this key appears twice")
    return data


def _no_constant(name: str) -> NoReturn:
    raise InputError(f"not valid JSON: {name} is not a number")


_INNER = ("type", "item_type", "key_type", "value_type")
_encoder = msgspec.json.Encoder(order="deterministic")
_decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_no_constant)
_surrogate = re.compile(r"\\u[dD][89a-fA-F]")
