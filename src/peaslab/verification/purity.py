"""Catches functions that are not pure, since a search that trusts one proves nothing.

Three nets: each call is made twice, nothing that a function can reach may differ after the search,
and its code may not mention a clock, a random source or the operating system.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

from peaslab.core.errors import TaskError
from peaslab.verification.identity import Mutable, exact

MAX_OUTCOMES = 100_000

_CLOCK = {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"}
_OUTSIDE: dict[str, set[str] | None] = {
    "time": _CLOCK,
    "datetime": {"now", "utcnow", "today"},
    "uuid": {"uuid1", "uuid4"},
    "os": {"environ", "getenv", "urandom", "listdir", "stat", "getpid"},
    "pathlib": {"read_text", "read_bytes", "exists", "is_file"},
    "random": None,  # All of it.
    "secrets": None,
    "socket": None,
    "subprocess": None,
}


class Impure(BaseException):
    """Not an `Exception`, which the boundary would take for a guard's error and carry on."""


def repeated(label: str, function: Callable[..., Any], lists: bool = False) -> Callable[..., Any]:
    """`function`, checked at each call. With `lists`, it yields and the result is a tuple."""

    def listed(*args: Any) -> tuple[Any, ...]:
        found = tuple(islice(function(*args), MAX_OUTCOMES + 1))
        if len(found) > MAX_OUTCOMES:
            raise Impure(f"{label} lists more than {MAX_OUTCOMES:,} outcomes; list fewer")
        return found

    run = listed if lists else function

    def checked(*args: Any) -> Any:
        before = _snapshot(args)
        first = run(*args)
        if before is not None and before != repr(args):
            raise Impure(f"{label} changes what it is given; return a changed copy instead")
        second = run(*args)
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
    reach = {label: dict(_reachable(function, set())) for label, function in functions.items()}
    outside = [
        f"{label} uses {name}; what it needs must come in through its parameters"
        for label, found in reach.items()
        for name, read in found.items()
        if read is None
    ]
    if outside:
        raise TaskError(task, outside)

    def look() -> dict[tuple[str, str], str]:
        return {
            (label, name): _state(read())
            for label, found in reach.items()
            for name, read in found.items()
            if read
        }

    before = look()
    try:
        yield
    except Impure as error:
        raise TaskError(task, [str(error)]) from None
    changed = [
        f"{label} depends on `{name}`, which changed during the search; "
        "keep state in the facts or the world"
        for (label, name), state in look().items()
        if state != before[label, name]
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
    if isinstance(value, ModuleType) or (isinstance(value, type) and not _is_authors(value)):
        return ""
    fields = getattr(value, "__dict__", {})
    return repr((value, {key: item for key, item in fields.items() if key[:2] != "__"}))


def _is_authors(thing: Any) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    library = name.partition(".")[0] in (*sys.stdlib_module_names, "peaslab")
    return not library and "site-packages" not in path


def _reachable(function: Any, seen: set[int]) -> Iterator[tuple[str, Callable[[], Any] | None]]:
    """Each variable that the author's code can reach from here, with a way to read it. What
    belongs to the outside has none."""
    if id(function) in seen:
        return
    seen.add(id(function))
    if isinstance(function, partial):
        function = function.func
    if inspect.ismethod(function) or not inspect.isroutine(function):
        owner = getattr(function, "__self__", function)
        yield "self", lambda: owner
        function = getattr(function, "__func__", type(function).__call__)
    if not isinstance(function, FunctionType):
        return

    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found: dict[str, Callable[[], Any]] = {name: partial(_content, cell) for name, cell in cells}
    if not _is_authors(function):  # A library's wrapper: only what it wraps is of interest.
        for read in found.values():
            if callable(read()) and not isinstance(read(), type):
                yield from _reachable(read(), seen)
        return

    names, scope = _names(function.__code__), function.__globals__
    found |= {name: partial(scope.get, name) for name in sorted(names) if name in scope}
    for module in [read() for read in found.values() if isinstance(read(), ModuleType)]:
        if _is_authors(module):
            inside = sorted(names & vars(module).keys())
            found |= {f"{module.__name__}.{n}": partial(getattr, module, n) for n in inside}
    found["its defaults"] = lambda: (function.__defaults__, function.__kwdefaults__)
    if "open" in names and "open" not in scope:
        yield "open", None
    for name, read in found.items():
        value = read()
        if used := _outside(value, names):
            yield used, None
            continue
        yield name, read
        if isinstance(value, FunctionType):
            yield from _reachable(value, seen)


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not assigned yet.
        return None


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def _outside(value: Any, names: set[str]) -> str | None:
    """How `value`, given the attribute names in the code, reads the outside, if it does."""
    if isinstance(value, ModuleType):
        module = value.__name__
    elif inspect.isroutine(value):
        owner = getattr(value, "__self__", None)
        module = getattr(value, "__module__", None) or type(owner).__module__
        names = {value.__name__}
    else:
        module = (value if isinstance(value, type) else type(value)).__module__
    if module not in _OUTSIDE:
        return None
    known = _OUTSIDE[module]
    if known is None:
        return f"the module {module}"
    return next((f"{module}.{name}" for name in sorted(known & names)), None)
