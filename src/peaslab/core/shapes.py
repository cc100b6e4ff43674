"""What a task's types must be like: readable from JSON, and immutable all the way down."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import inspect as types

from peaslab.core.errors import InputError
from peaslab.core.hooks import Mistake, members
from peaslab.core.values import Value, convert, parts


def require_instance(role: str, value: Any, kinds: Sequence[Any]) -> None:
    if type(value) not in kinds:
        names = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
        found = "class" if isinstance(value, type) else type(value).__name__
        raise Mistake(f"a {role} is a {found}; make it a {names}")
    require_readable(f"a {role}", type(value))
    try:
        convert(value, type(value))
    except InputError as error:
        raise Mistake(f"{role} {value!r} does not fit its own type: {error}") from None


def require_value(role: str, kind: Any) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Value)):
        raise Mistake(f"{role} must be a subclass of Value, not {getattr(kind, '__name__', kind)}")
    require_frozen(role, kind)


def require_made_from(facts: type[Value], request: Any) -> None:
    """Constructors check nothing, so the request would land in any first field unnoticed."""
    fields = msgspec.structs.fields(facts)
    holders = [getattr(m, "__origin__", m) for field in fields[:1] for m in members(field.type)]
    fits = any(holder in (Any, *getattr(request, "__mro__", ())) for holder in holders)
    if isinstance(request, type) and (not fits or any(field.required for field in fields[1:])):
        raise Mistake(
            f"the first facts are {facts.__name__}(request); give it a first field of type "
            f"{request.__name__} and defaults for the rest, or make `facts` a function of (request)"
        )


def require_readable(role: str, kind: Any) -> list[tuple[str, types.Type]]:
    try:
        found = list(parts(kind, getattr(kind, "__name__", "")))
    except Exception as error:  # An annotation in quotes can raise anything.
        if field := re.search(r"<member '(\w+)'", str(error)):  # From Python 3.14 on.
            raise Mistake(
                f"{role}: the field {field[1]} hides the type of that name; import that as another"
            ) from None
        raise Mistake(f"{role} has a type that cannot be read from JSON: {error}") from None
    for path, info in found:
        if isinstance(info, types.CustomType) and info.cls is not object:
            raise Mistake(f"{role}: {path} cannot be read from JSON; use a subclass of Value")
    return found


def require_frozen(role: str, kind: Any) -> None:
    mutable = [
        f"{path} is mutable; use {fix}"
        for path, info in require_readable(role, kind)
        if (fix := _frozen_twin(info))
    ]
    if mutable:
        raise Mistake(f"{role}: {'. '.join(mutable)}")


def _frozen_twin(info: types.Type) -> str | None:
    match info:
        case types.ListType():
            return "tuple[X, ...]"
        case types.SetType():
            return "frozenset[X]"
        case types.ByteArrayType():
            return "bytes"
        case types.StructType(cls=cls) if not cls.__struct_config__.frozen:
            return "a subclass of Value"
        case types.DataclassType():
            return "a subclass of Value"
    return None
