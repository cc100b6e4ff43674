"""Reads the author's functions: their names, their annotations and what they ask for."""

import inspect
import re
from collections.abc import Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from peaslab.core.errors import suggest
from peaslab.core.plan import Hook


class Mistake(Exception):
    """One thing wrong with a definition, worded with its fix."""


def hook(
    role: str,
    function: Any,
    fixed: Sequence[str],
    optional: Sequence[str] = ("now",),
    typed: bool = True,
) -> Hook:
    """`function` must take the `fixed` parameters, by any name, and then any of the `optional`."""
    name = getattr(function, "__name__", type(function).__name__).replace("_", "-")
    shape = f"({', '.join(fixed)}{''.join(f'[, {extra}]' for extra in optional)})"
    try:
        signature = inspect.signature(function)
        rest = list(signature.parameters)[len(fixed) :]
        wants = [extra for extra in optional if extra in rest]
        signature.bind(*fixed, *wants)
        if rest[: len(wants)] != wants:
            raise TypeError
    except (TypeError, ValueError):
        raise Mistake(f"{role} {name!r} must be a function of {shape}") from None
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise Mistake(f"{role} {name!r} is async, but must be pure; write it with plain `def`")

    hints = _hints(role, name, function) if typed else {}
    names = [*signature.parameters, *fixed][: len(fixed)]
    return Hook(
        name=name,
        doc=summary(function),
        function=function,
        timed="now" in wants,
        wants=frozenset(wants),
        takes=tuple(hints.get(parameter, Any) for parameter in names),
        returns=function if isinstance(function, type) else hints.get("return", Any),
    )


def summary(thing: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(re.split(r"\n\s*\n", (thing.__doc__ or "").strip())[0].split())


def members(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _hints(role: str, name: str, function: Any) -> dict[str, Any]:
    if not inspect.isroutine(function):
        return {}
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        scope = getattr(function, "__globals__", {})
        known = [key for key, value in scope.items() if isinstance(value, type)]
        raise Mistake(
            f"{role} {name!r} is annotated with {error.name!r}, which its module does not define; "
            + suggest(error.name or "", known)
        ) from None
