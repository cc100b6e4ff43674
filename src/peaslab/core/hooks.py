"""Reads the author's functions: their names, their annotations and what they ask for."""

import inspect
import re
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from peaslab.core.errors import suggest
from peaslab.core.plan import Hook


class Mistake(Exception):
    """One thing wrong with a definition, worded with its fix."""


def hook(
    role: str, function: Any, fixed: Sequence[str], optional: Sequence[str] = ("now",)
) -> Hook:
    """`function` must take the `fixed` parameters, by any name, and then any of the `optional`."""
    name = getattr(function, "__name__", type(function).__name__).replace("_", "-")
    shape = f"({', '.join(fixed)}{''.join(f'[, {extra}]' for extra in optional)})"
    try:
        signature = inspect.signature(function)
        wants = [extra for extra in optional if extra in list(signature.parameters)[len(fixed) :]]
        signature.bind(*fixed, **dict.fromkeys(wants))
    except (TypeError, ValueError):
        raise Mistake(f"{role} {name!r} must be a function of {shape}") from None
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise Mistake(f"{role} {name!r} is async, but must be pure; write it with plain `def`")

    hints = _hints(role, name, function)
    names = [*signature.parameters, *fixed][: len(fixed)]
    return Hook(
        name=name,
        doc=summary(function),
        run=_padded(function, [*signature.parameters], len(fixed), optional, wants),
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


def _padded(
    function: Any, parameters: list[str], fixed: int, optional: Sequence[str], wants: list[str]
) -> Callable[..., Any]:
    """A function of all the parameters. These are on every hot path, so none packs `*args`."""
    kinds = [p.kind for p in inspect.signature(function).parameters.values()]
    positional = inspect.Parameter.KEYWORD_ONLY not in kinds
    if positional and parameters[fixed : fixed + len(optional)] == list(optional):
        return function  # type: ignore[no-any-return]
    shapes: dict[tuple[int, int], Callable[..., Any]] = {
        (1, 1): lambda a, _: function(a),
        (2, 1): lambda a, b, _: function(a, b),
        (3, 1): lambda a, b, c, _: function(a, b, c),
        (2, 2): lambda a, b, _, __: function(a, b),
    }
    if not wants and (fixed, len(optional)) in shapes:
        return shapes[fixed, len(optional)]
    places = [(extra, fixed + optional.index(extra)) for extra in wants]
    return lambda *args: function(*args[:fixed], **{extra: args[at] for extra, at in places})
