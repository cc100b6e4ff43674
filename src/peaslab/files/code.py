"""Finds tasks, policies and tools by the names that people type."""

import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from peaslab.core.errors import InputError, explain, suggest
from peaslab.core.hooks import Mistake, annotations
from peaslab.core.task import Task
from peaslab.core.values import convert, parse_json
from peaslab.files.modules import import_file, search

BUILT_IN = {name: f"peaslab.lab.{name}" for name in ("maintenance", "freshness", "workorder")}


def load_task(
    spec: str | Path, settings: Mapping[str, Any] | None = None, max_steps: int | None = None
) -> Task:
    """`spec` is a built-in name, `path.py[:name]` or `module:name`. The default name is `task`.

    It names a `Task`, or a function that returns one and takes `settings` as its parameters.
    """
    spec = str(spec)
    if spec not in BUILT_IN and (Path(spec) / "task.py").is_file():
        spec = str(Path(spec) / "task.py")
    if spec not in BUILT_IN and ":" not in spec and not spec.endswith(".py"):
        raise InputError(
            f"no task {spec!r}; give a folder, path.py or module:name, or {suggest(spec, BUILT_IN)}"
        )
    found = load_object(BUILT_IN.get(spec, spec), "task")
    settings = dict(settings or {})
    if inspect.isfunction(found):
        if max_steps is not None and "max_steps" in inspect.signature(found).parameters:
            settings["max_steps"], max_steps = max_steps, None  # It knows its own range.
        with _blaming(spec):
            found = found(**_arguments(found, settings))
    elif settings:
        raise InputError(f"{spec} has no parameters to set; make `task` a function that has some")
    if not isinstance(found, Task):
        raise InputError(f"{spec}: expected a Task, got {type(found).__name__}")
    return found if max_steps is None else replace(found, max_steps=max_steps)


def load_object(spec: str, default: str) -> Any:
    where, _, name = spec.rpartition(":")
    if not where or not name.isidentifier():  # No name, or the colon of a Windows drive.
        where, name = spec, default
    module = load_module(where)
    if not hasattr(module, name):
        known = [key for key, value in vars(module).items() if _is_own(value, module)]
        raise InputError(f"{where} defines no {name!r}; {suggest(name, known)}")
    return getattr(module, name)


def load_module(where: str) -> ModuleType:
    """A file is loaded once, so that a policy's `from task import Refund` gets the very classes
    that the task has."""
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(f"{where}: no such file")
    with _blaming(where):
        if where.endswith(".py"):
            return import_file(Path(where).resolve())
        search(Path.cwd())
        if where.isidentifier() and where not in sys.modules and not find_spec(where):
            raise InputError(f"there is no such module; for a function, give FILE.py:{where}")
        return importlib.import_module(where)


def _is_own(value: Any, module: ModuleType) -> bool:
    return isinstance(value, Task) or (
        inspect.isfunction(value) and value.__module__ == module.__name__
    )


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # Whatever the file prints must not mix with results.
            yield
    except (InputError, Mistake) as error:
        raise InputError(f"{where}: {error}") from error
    except (Exception, SystemExit) as error:
        hint = ""
        if isinstance(error, NameError) and error.name and error.__traceback__:
            scope = inspect.getinnerframes(error.__traceback__, 0)[-1].frame.f_globals
            hint = f"; {suggest(error.name, [key for key in scope if key[0] != '_'])}"
        raise InputError(f"{where}: {explain(error)}{hint}") from error


def _arguments(factory: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    hints = annotations(repr(factory.__name__), factory)
    names = {_folded(name): name for name in parameters}
    arguments = {}
    for key, value in settings.items():
        name = names.get(_folded(key))
        if name is None:
            raise InputError(f"no parameter {key!r}; {suggest(key, parameters)}")
        try:
            arguments[name] = _setting(value, hints.get(name, Any))
        except InputError as error:
            raise InputError(f"{name}={value}: {error}") from None
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise InputError(f"the parameter {name!r} has no default; give --set {name}=...")
    return arguments


def _setting(value: Any, kind: Any) -> Any:
    """Text from a command line is JSON if the parameter admits that, and otherwise just text."""
    if isinstance(value, str):
        with suppress(InputError):
            return convert(value, kind) if kind is not Any else parse_json(value)
        with suppress(InputError):
            value = parse_json(value)
    return convert(value, kind)


def _folded(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
