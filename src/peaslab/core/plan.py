"""A task as the drivers use it: every name, signature and type worked out once."""

import builtins
from collections.abc import Callable, Mapping
from typing import Any, Literal

from peaslab.core.actions import Action
from peaslab.core.values import Value
from peaslab.core.verdicts import Stop

Effect = Literal["read", "keyed", "once", "end"]


class Hook(Value):
    """One of the author's functions."""

    name: str
    doc: str
    function: Callable[..., Any]
    timed: bool
    """Whether it takes `now`, as its last parameter. If not, it cannot depend on the clock."""
    wants: frozenset[str]
    """All the optional parameters that it takes."""
    takes: tuple[Any, ...]
    returns: Any


class Actuator(Value):
    """One action, with all that is attached to it."""

    name: str
    doc: str
    type: builtins.type[Action]
    effect: Effect
    bare: Action | None
    """The action without arguments, if it needs none."""
    result: Any
    on_result: Hook | None
    on_failure: Hook | None
    ends: Stop | None
    guards: tuple[Hook, ...] = ()
    model: Any = None
    """A `Hook`, if the task has a world and the action a tool."""


class Plan(Value):
    name: str
    by_name: Mapping[str, Actuator]
    by_type: Mapping[type, Actuator]
    guards: tuple[Hook, ...]
    guards_read_clock: bool
    facts: Any
    """The type of the facts."""
    begin: Callable[[Any], Any]
    on_message: Hook | None
    sensor: Hook
    policy: Hook | None
    max_steps: int
    on_invalid: Stop | None
    endings: Mapping[str, Actuator]
    """For each status, the action that ends with it. A guard's `Stop` is traced by that name."""
    always: tuple[Hook, ...]
    sometimes: tuple[Hook, ...]
    changes: tuple[Hook, ...]
    case: Any
    """The type of a case, if there is a world."""
    report: Any
    """The type of what the world adds to a result, if it adds anything."""
