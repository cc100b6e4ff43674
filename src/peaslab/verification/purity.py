"""Catches functions that are not pure, since a search that trusts one proves nothing.

Three nets: each call is made twice, nothing that a function can reach may differ after the search,
and its code may not mention a clock, a random source or the operating system.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import EnumType
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from peaslab.core.errors import TaskError
from peaslab.verification.identity import Mutable, exact
from peaslab.verification.reach import is_authors, reachable

MAX_OUTCOMES = 100_000


class Impure(BaseException):
    """Not an `Exception`, which the boundary would take for a guard's error and carry on."""


class OutOfMemory(BaseException):
    """For the same reason, this stands in for a `MemoryError`."""


def repeated(label: str, function: Callable[..., Any], lists: bool = False) -> Callable[..., Any]:
    """`function`, checked at each call. With `lists`, it yields and the result is a tuple."""

    def listed(*args: Any) -> tuple[Any, ...]:
        found = tuple(islice(function(*args) or (), MAX_OUTCOMES + 1))
        if len(found) > MAX_OUTCOMES:
            raise Impure(f"{label} lists more than {MAX_OUTCOMES:,} outcomes; list fewer")
        return found

    run = listed if lists else function

    def checked(*args: Any) -> Any:
        before = _snapshot(args)
        try:
            first = run(*args)
            if before is not None and before != repr(args):
                raise Impure(f"{label} changes what it is given; return a changed copy instead")
            second = run(*args)
        except MemoryError:
            raise OutOfMemory from None
        if first != second and not _same(first, second):
            raise Impure(
                f"{label} gave two answers to the same question; "
                "it must depend on its parameters alone"
            )
        return first

    checked.__name__ = getattr(function, "__name__", label)
    return checked


@contextmanager
def watching(task: str, functions: dict[str, Callable[..., Any]]) -> Iterator[None]:
    """Raises `TaskError` if one of the labelled functions turns out to be impure."""
    reach = [
        (label, name, read)
        for label, function in functions.items()
        for name, read in reachable(function, set())
    ]
    outside = [
        f"{label} uses {name}; what it needs must come in through its parameters"
        for label, name, read in reach
        if read is None
    ]
    if outside:
        raise TaskError(task, outside)

    before = [(label, name, read, _state(read())) for label, name, read in reach if read]
    try:
        yield
    except Impure as error:
        raise TaskError(task, [str(error)]) from None
    changed = [
        f"{label} depends on `{name}`, which changed during the search; "
        "keep state in the facts or the world"
        for label, name, read, state in before
        if _state(read()) != state
    ]
    if changed:
        raise TaskError(task, changed)


def _snapshot(args: tuple[Any, ...]) -> str | None:
    try:
        hash(args)
    except TypeError:  # Only what cannot be hashed can be changed.
        return repr(args)
    return None


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(exact(first) == exact(second))
    except Mutable:  # Reported, by its field, if it ever becomes state.
        return type(first) is type(second)


def _state(value: Any) -> str:
    """What a library's object keeps inside, such as a logger's cache, is its own affair."""
    if isinstance(value, ModuleType):
        return ""
    own = is_authors(value if isinstance(value, type | FunctionType) else type(value))
    fields = getattr(value, "__dict__", {}) if own and not isinstance(value, EnumType) else {}
    return repr((value, {key: item for key, item in fields.items() if key[:2] != "__"}))
