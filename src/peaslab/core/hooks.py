"""Reads the author's functions: their names, their annotations and what they ask for."""

import inspect
import re
import reprlib
from collections.abc import Sequence
from functools import partial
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
    name: str = "",
) -> Hook:
    """`function` must take the `fixed` parameters, by any name, and then any of the `optional`."""
    source = function.func if isinstance(function, partial) else function
    name = name or getattr(source, "__name__", type(source).__name__).replace("_", "-")
    shape = f"({', '.join(fixed)}{''.join(f'[, {extra}]' for extra in optional)})"
    if not callable(function):
        raise Mistake(f"{role} must be a function of {shape}, not {reprlib.repr(function)}")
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

    hints = annotations(f"{role} {name!r}", source) if typed else {}
    names = [*signature.parameters, *fixed][: len(fixed)]
    return Hook(
        name=name,
        doc=summary(source),
        function=function,
        timed="now" in wants,
        wants=frozenset(wants),
        takes=tuple(hints.get(parameter, Any) for parameter in names),
        returns=source if isinstance(source, type) else hints.get("return", Any),
    )


def summary(thing: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(re.split(r"\n\s*\n", (thing.__doc__ or "").strip())[0].split())


def members(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def annotations(who: str, function: Any) -> dict[str, Any]:
    """Those of a function or a callable object, with any that are strings evaluated."""
    if isinstance(function, type):
        return {}
    if not inspect.isroutine(function) and not hasattr(function, "__wrapped__"):
        function = function.__call__
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        scope = getattr(function, "__globals__", {})
        known = [key for key, value in scope.items() if isinstance(value, type)]
        raise Mistake(
            f"{who} is annotated with {error.name!r}, which its module does not define; "
            f"put it at the top level there, or {suggest(error.name or '', known)}"
        ) from None
    except Exception as error:
        raise Mistake(f"{who} has an annotation that is no type: {error}") from None
