"""What the author's code can reach besides its parameters, read off its bytecode."""

import dis
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from peaslab.core.plan import Hook

_CLOCK = {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"}
_OUTSIDE: dict[str, set[str] | None] = {
    "time": _CLOCK | {"localtime", "mktime"},
    "datetime": {"now", "utcnow", "today"},
    "uuid": {"uuid1", "uuid4"},
    "os": {"environ", "getenv", "urandom", "listdir", "stat", "getpid"},
    "pathlib": {"read_text", "read_bytes", "exists", "is_file"},
    "random": None,  # All of it.
    "secrets": None,
    "socket": None,
    "subprocess": None,
}


def is_authors(thing: Any) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    top = name.partition(".")[0]
    return top not in sys.stdlib_module_names and top != "peaslab" and "site-packages" not in path


def reachable(function: Any, seen: set[int]) -> Iterator[tuple[str, Callable[[], Any] | None]]:
    """Each variable that the author's code can reach from here, with a way to read it. What
    belongs to the outside has none."""
    if id(function) in seen:
        return
    seen.add(id(function))
    if isinstance(function, partial):
        given = function.args, function.keywords
        yield "its bound arguments", lambda: given
        function = function.func
    if hasattr(function, "cache_info"):  # A cache is no state, but what it wraps may have some.
        function = function.__wrapped__
    owners = []
    if inspect.ismethod(function) or not inspect.isroutine(function):
        owner = getattr(function, "__self__", function)
        yield "self", lambda: owner
        owners.append(owner)
        function = getattr(function, "__func__", type(function).__call__)
    if not isinstance(function, FunctionType):
        return

    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found: dict[str, Callable[[], Any]] = {name: partial(_content, cell) for name, cell in cells}
    if not is_authors(function):  # A library's wrapper: only what it wraps is of interest.
        for read in found.values():
            for inner in _functions_in(read().function if isinstance(read(), Hook) else read()):
                yield from reachable(inner, seen)
        return

    (uses, imports), scope = _uses(function.__code__), function.__globals__
    attributes = uses[""]
    found = {name: partial(scope.get, name) for name in uses if name in scope} | found
    for module in [read() for read in found.values() if isinstance(read(), ModuleType)]:
        if is_authors(module):
            inside = sorted(attributes & vars(module).keys())
            found |= {f"{module.__name__}.{n}": partial(getattr, module, n) for n in inside}
    found["its defaults"] = lambda: (function.__defaults__, function.__kwdefaults__)
    if "open" in uses and "open" not in found:
        yield "open", None
    if "fromtimestamp" in attributes and not _names_a_zone(function, uses):
        yield "the machine's time zone, in `fromtimestamp` with no `tz=`", None
    yield from ((used, None) for module in imports if (used := _use_of(module, attributes)))
    for name, read in found.items():
        value = read()
        module, own_name = _origin(value)
        # A path is made first and read later, but a clock is read straight off its name.
        names = attributes if module == "pathlib" else uses.get(name, attributes)
        if used := _use_of(module, {own_name} if own_name else names):
            yield used, None
            continue
        yield name, read
        owners.append(value)
        for inner in _functions_in(value):
            yield from reachable(inner, seen)

    # What `x.name` will be is unknown, so any of the author's classes in sight may supply it.
    kinds = [*scope.values(), *function.__annotations__.values(), *owners, *map(type, owners)]
    for kind in dict.fromkeys(k for k in kinds if isinstance(k, type) and is_authors(k)):
        for name in sorted(attributes):
            member = inspect.getattr_static(kind, name, None)
            if isinstance(member, property | staticmethod | classmethod):
                member = member.fget if isinstance(member, property) else member.__func__
            if isinstance(member, FunctionType):
                yield from reachable(member, seen)
            elif member is not None and not inspect.isdatadescriptor(member):
                yield f"{kind.__name__}.{name}", partial(inspect.getattr_static, kind, name)


def _names_a_zone(function: FunctionType, uses: dict[str, set[str]]) -> bool:
    keywords = [word for c in function.__code__.co_consts if type(c) is tuple for word in c]
    words = {*uses, *uses[""], *keywords}
    is_global = any(isinstance(function.__globals__.get(name), tzinfo) for name in uses)
    return is_global or not words.isdisjoint({"tz", "UTC", "utc", "timezone", "ZoneInfo"})


def _functions_in(value: Any) -> list[Any]:
    """A function, however it is wrapped, or those in a table."""
    items = [*value.values()] if type(value) is dict else value
    items = items if type(items) in (list, tuple) else [items]
    return [item for item in items if callable(item) and not isinstance(item, type)]


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not assigned yet.
        return None


def _uses(code: CodeType) -> tuple[dict[str, set[str]], list[str]]:
    """Each variable that is not local, with the attributes that are taken straight from it, and
    under "" all attributes. Then the modules that the code imports as it runs."""
    uses: dict[str, set[str]] = defaultdict(set, {"": set()})
    imports, codes = [], [code]
    for part in codes:
        codes += [constant for constant in part.co_consts if isinstance(constant, CodeType)]
        root = ""
        for step in dis.get_instructions(part):
            if step.opname.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
                uses[""].add(step.argval)
                uses[root].add(step.argval)
            elif step.opname.endswith(("_GLOBAL", "_DEREF", "LOAD_NAME")):
                root = step.argval
                uses.setdefault(root, set())
            elif step.opname != "EXTENDED_ARG":
                root = ""
                imports += [step.argval] if step.opname == "IMPORT_NAME" else []
    return dict(uses), imports


def _origin(value: Any) -> tuple[str, str | None]:
    """The module that `value` is or comes from, and its name there if it is a function."""
    if isinstance(value, ModuleType):
        return value.__name__, None
    if not inspect.isroutine(value):
        module = (value if isinstance(value, type) else type(value)).__module__
        return module.partition(".")[0], None
    module = getattr(value, "__module__", None) or _origin(getattr(value, "__self__", None))[0]
    return module, getattr(value, "__name__", None)


def _use_of(module: str, names: set[str]) -> str | None:
    """How code that takes these names from `module` reads the outside, if it does."""
    known = _OUTSIDE.get(module, set())
    if known is None:
        return f"the module {module}"
    return next((f"{module}.{name}" for name in sorted(known & names)), None)
