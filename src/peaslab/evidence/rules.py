"""What a rule says, as text to hash: its source, and the constants and helpers that it names."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.sensitive import masked
from peaslab.core.task import Task
from peaslab.core.values import readable


def wordings(task: Task) -> dict[str, str]:
    """By name. A partial or a callable object has no source, and is left out."""
    return {
        rule.name: "\n".join(_function(function, Path(function.__code__.co_filename).parent, set()))
        for rule in task.plan.always + task.plan.sometimes
        if isinstance(function := inspect.unwrap(rule.function), FunctionType)
    }


def _function(function: FunctionType, folder: Path, seen: set[Any]) -> Iterator[str]:
    if function in seen or not Path(function.__code__.co_filename).is_relative_to(folder):
        return
    seen.add(function)
    with suppress(OSError):
        yield inspect.getsource(function)
    steps = list(_steps(function.__code__))
    used = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
    attributes = sorted({s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    named = [(name, function.__globals__[name]) for name in used if name in function.__globals__]
    with suppress(ValueError):  # A variable that was never given a value.
        named += inspect.getclosurevars(function).nonlocals.items()
    named += [
        (name, vars(module)[name])
        for _, module in named
        if isinstance(module, ModuleType) and _is_in(module, folder)
        for name in attributes
        if name in vars(module)
    ]
    for name, value in named:
        if callable(value):
            if isinstance(value := inspect.unwrap(value), FunctionType):
                yield from _function(value, folder, seen)
        else:
            with suppress(InputError, RecursionError):  # It is no plain data.
                yield f"{name} = {readable(masked(value))}"


def _is_in(module: ModuleType, folder: Path) -> bool:
    return Path(getattr(module, "__file__", None) or "").is_relative_to(folder)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)
