"""A hash that changes when a task's rules may have: its code, and the values it was built with."""

import dis
import hashlib
import re
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from peaslab.core.task import Task
from peaslab.core.values import to_json
from peaslab.verification.reach import is_authors


def source_hash(task: Task) -> str:
    plan = task.plan
    hooks = [*plan.guards, plan.sensor, *filter(None, [plan.on_message])]
    hooks += [h for a in plan.by_name.values() for h in (a.on_result, a.on_failure) if h]
    functions = [plan.begin, *(hook.function for hook in hooks)]
    reached = list(_reach(functions, {}))
    own = [value for value in reached if isinstance(value, FunctionType) and is_authors(value)]
    modules: dict[str, ModuleType] = {}
    for root in [task.request, plan.facts, *task.actions, *functions, *own]:
        _collect(sys.modules.get(getattr(root, "__module__", "")), modules)
    files = sorted({hashlib.sha256(_text(module)).hexdigest() for module in modules.values()})
    shape = [task.name, task.max_steps, task.on_invalid, list(plan.by_name)]
    values = [hook.name for hook in hooks] + [_spelling(value) for value in reached]
    return hashlib.sha256(to_json([files, shape, values])).hexdigest()


def _collect(module: ModuleType | None, found: dict[str, ModuleType]) -> None:
    """The module, and the author's other modules that it takes anything from."""
    if module is None or module.__name__ in found:
        return
    if module.__name__.startswith("peaslab.core") or module.__name__ in sys.stdlib_module_names:
        return
    found[module.__name__] = module
    for value in list(vars(module).values()):
        if isinstance(value, ModuleType | FunctionType | type) and is_authors(value):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            _collect(sys.modules.get(name), found)


def _text(module: ModuleType) -> bytes:
    with suppress(OSError, TypeError):  # Code typed at a prompt has no file.
        return Path(getattr(module, "__file__", None)).read_bytes().replace(b"\r\n", b"\n")  # type: ignore[arg-type]
    return b""


def _reach(values: Iterable[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """These functions and what they are given: a parameter of the task, an imported threshold."""
    for value in values:
        yield value
        if callable(value) and not isinstance(value, type) and id(value) not in seen:
            seen[id(value)] = value
            yield from _reach(_given(value), seen)


def _given(function: Any) -> list[Any]:
    if isinstance(function, partial):
        return [function.func, *function.args, *function.keywords.values()]
    if hasattr(function, "cache_info"):
        return [function.__wrapped__]
    if isinstance(function, MethodType):
        return [function.__func__, function.__self__, *_attributes(function.__self__)]
    if not isinstance(function, FunctionType):
        return [function.__call__] if is_authors(type(function)) else []
    given = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            given.append(cell.cell_contents)
    return given + _globals(function) if is_authors(function) else given


def _attributes(owner: Any) -> list[Any]:
    return [] if isinstance(owner, type) else [*getattr(owner, "__dict__", {}).values()]


def _globals(function: FunctionType) -> list[Any]:
    """Those that stay as they are. A list, dict or set there is as likely a cache as a rule, and
    a hash that moved with it would void every approval before it could be used."""
    codes = [function.__code__]
    names: dict[str, bool] = {}
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
                names[step.argval] = names.get(step.argval, True) and step.opname == "LOAD_GLOBAL"
    scope = function.__globals__
    values = [scope[name] for name, is_fixed in names.items() if is_fixed and name in scope]
    return [value for value in values if isinstance(value, Hashable)]


def _spelling(value: Any) -> str:
    with suppress(TypeError, ValueError, RecursionError):
        return to_json(value.pattern if isinstance(value, re.Pattern) else value).decode()
    return ""
