"""Calls into the author's world, for simulation and verification alike."""

from typing import Any

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, TaskError, explain
from peaslab.core.hooks import Mistake
from peaslab.core.plan import Actuator, Hook
from peaslab.core.task import Task
from peaslab.core.values import Value, convert
from peaslab.core.world import Start, World


def world_of(task: Task) -> World:
    if task.world is None:
        raise InputError(f"{task.name!r} has no world to run in; give it world=World(...)")
    return task.world


def start(task: Task, model: World, case: Any) -> Start:
    begun = model.start(case)
    if type(begun) is not Start or type(begun.request) is not task.request:
        raise Mistake(f"`start` must return Start({task.request.__name__}(...), world)")
    return begun


def replies(tool: Hook, world: Any, episode: Episode, now: int) -> Any:
    """Each `(world, result)` that a tool's model lists for the episode's call."""
    model, action = tool.function, episode.decision.action
    if "call" not in tool.wants:
        return model(world, action, now) if tool.timed else model(world, action)
    call = core.call(episode)
    return model(world, action, call, now) if tool.timed else model(world, action, call)


def no_pairs(actuator: Actuator) -> Mistake:
    return Mistake(
        f"the model of {actuator.name!r} must yield (world, result), or return a list of those"
    )


def acted(actuator: Actuator, result: Any) -> bool:
    """Whether a model gave a result, not `Failed`. One that no real tool could give is an error."""
    if isinstance(result, Failed):
        return False
    try:
        typed = convert(result, actuator.result)
        if isinstance(typed, Value) and not isinstance(result, type(typed)):
            raise InputError(f"expected {type(typed).__name__}, got {type(result).__name__}")
    except InputError as error:
        raise Mistake(f"the model of {actuator.name!r} gives a wrong result: {error}") from None
    return True


def satisfies(rule: Hook, world: Any) -> bool:
    """A rule that forgets to return must not pass, or fail, by accident."""
    try:
        verdict = rule.function(world)
    except Exception as error:
        raise Mistake(f"the rule {rule.name!r} raised {explain(error)}") from error
    if type(verdict) is not bool:
        raise Mistake(f"the rule {rule.name!r} returned {verdict!r}, not True or False")
    return verdict


def blame(task: Task, error: BaseException) -> TaskError:
    is_worded = isinstance(error, Mistake)
    return TaskError(task.name, [str(error) if is_worded else f"its world raised {explain(error)}"])
