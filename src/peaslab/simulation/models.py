"""Calls into the author's world, for simulation and verification alike."""

from typing import Any

from peaslab.core import episode as core
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, TaskError, explain
from peaslab.core.plan import Hook
from peaslab.core.task import Task
from peaslab.core.world import Start, World


def world_of(task: Task) -> World:
    if task.world is None:
        raise InputError(f"{task.name!r} has no world to run in; give it world=World(...)")
    return task.world


def start(task: Task, model: World, case: Any) -> Start:
    begun = model.start(case)
    if type(begun) is not Start or type(begun.request) is not task.request:
        raise TypeError(f"`start` must return Start({task.request.__name__}(...), world)")
    return begun


def replies(tool: Hook, world: Any, episode: Episode, now: int) -> Any:
    """Each `(world, result)` that a tool's model lists for the episode's call."""
    model, action = tool.function, episode.decision.action
    if "call" not in tool.wants:
        return model(world, action, now) if tool.timed else model(world, action)
    call = core.call(episode)
    return model(world, action, call, now) if tool.timed else model(world, action, call)


def satisfies(rule: Hook, world: Any) -> bool:
    """A rule that forgets to return must not pass, or fail, by accident."""
    verdict = rule.function(world)
    if type(verdict) is not bool:
        raise TypeError(f"the rule {rule.name!r} returned {verdict!r}, not True or False")
    return verdict


def blame(task: Task, error: Exception) -> TaskError:
    return TaskError(task.name, [f"its world raised {explain(error)}"])
