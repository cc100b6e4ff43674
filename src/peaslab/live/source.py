"""A hash that changes when a task's rules may have: its code, and the values it was built with."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from peaslab.core.task import Task
from peaslab.core.values import to_json
from peaslab.verification.reach import is_authors


def source_hash(task: Task) -> str:
    plan = task.plan
    hooks = [*plan.guards, plan.sensor]
    hooks += [h for a in plan.by_name.values() for h in (a.on_result, a.on_failure) if h]
    roots = [task.request, plan.facts, plan.begin, *task.actions, *(h.function for h in hooks)]
    modules: dict[str, ModuleType] = {}
    for root in roots:
        _collect(sys.modules.get(getattr(root, "__module__", "")), modules)
    files = sorted({hashlib.sha256(_text(module)).hexdigest() for module in modules.values()})
    shape = [task.name, task.max_steps, task.on_invalid, list(plan.by_name)]
    shape += [[hook.name, *_constants(hook.function, set())] for hook in hooks]
    return hashlib.sha256(to_json([files, shape])).hexdigest()


def _collect(module: ModuleType | None, found: dict[str, ModuleType]) -> None:
    """The module, and the author's other modules that it takes anything from."""
    if module is None or module.__name__ in found:
        return
    if module.__name__.startswith("peaslab.core"):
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


def _constants(function: Any, seen: set[int]) -> Iterator[Any]:
    """What a function reads from around it: a parameter of the task, an imported threshold."""
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    scope, codes = function.__globals__, [function.__code__]
    values = [*(function.__defaults__ or ())]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
        values += [scope[name] for name in code.co_names if name in scope]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    for value in values:
        if isinstance(value, FunctionType):
            yield from _constants(value, seen) if is_authors(value) else ()
        else:
            with suppress(TypeError, ValueError, RecursionError):
                yield to_json(value).decode()
