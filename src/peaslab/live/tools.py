"""The real tools: a function for each action, and optionally one that reconciles it."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

from peaslab.core.errors import InputError, suggest
from peaslab.core.plan import Plan
from peaslab.files.code import load_module


class Tools:
    """`source` is a file's path, a module, any object with methods, or a mapping."""

    def __init__(self, plan: Plan, source: Any) -> None:
        where = "the tools"
        if isinstance(source, str | os.PathLike):
            where = os.fspath(source)
            source = load_module(where)
        known = (
            source
            if isinstance(source, Mapping)
            else {n: getattr(source, n) for n in dir(source) if n[0] != "_"}
        )
        wanted = [a.name for a in plan.by_name.values() if a.effect != "end"]
        self.calls: dict[str, Callable[..., Any]] = {n: known[n] for n in wanted if n in known}
        self.reconcilers: dict[str, Callable[..., Any]] = {}
        problems = [f"define {name}(call)" for name in wanted if name not in known]
        for name, function in known.items():
            if name.startswith("reconcile_") and name not in wanted:
                action = name.removeprefix("reconcile_")
                self.reconcilers[action] = function
                if action not in wanted:
                    problems.append(f"{name} is for no action; {suggest(action, wanted)}")
        for name, function in [*self.calls.items(), *self.reconcilers.items()]:
            try:
                inspect.signature(function).bind(None)
            except TypeError:
                problems.append(f"the tool for {name} must be a function of one parameter, `call`")
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                problems.append(f"the tool for {name} must return its result, not yield it")
        if problems:
            raise InputError(f"{where}: {'; '.join(problems)}")
