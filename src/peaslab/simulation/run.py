"""One episode in the task's world, with no faults and a clock that stands still."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.boundary import Ledger
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, explain
from peaslab.core.hooks import Mistake, hook
from peaslab.core.plan import Hook, Plan
from peaslab.core.task import Task
from peaslab.core.values import convert
from peaslab.simulation.agent import Agent, Halt, Usage
from peaslab.simulation.models import acted, blame, no_pairs, replies, start, world_of
from peaslab.simulation.result import Result

Policy: TypeAlias = Callable[..., Any]
Answer: TypeAlias = Literal["approve", "reject"]


def simulate(
    task: Task,
    case: Any = None,
    policy: Policy | Agent | None = None,
    answer: Answer | None = None,
    fail_write: bool = False,
) -> Result:
    """Run `case`, a mapping or a typed value, or else the task's demo.

    Each tool does the first thing that its model lists; with `fail_write`, every write fails
    instead. `answer` is what a person says when asked; without it the episode is left waiting.
    """
    plan, model = task.plan, task.world or world_of(task)
    if plan.policy and (policy is None or policy is task.policy):
        agent = plan.policy
    elif isinstance(policy, Agent):
        return play(task, case, policy, answer, fail_write)[0]
    else:
        agent = read_policy(policy)
    case = model.cases[0] if case is None else convert(case, plan.case)
    if answer not in (None, "approve", "reject"):
        raise InputError(f"answer: expected 'approve' or 'reject', got {answer!r}")

    try:  # The core contains what the rest of the task raises, so an error here is the world's.
        begun = start(task, model, case)
        world, now = begun.world, begun.now
        episode = core.begin(plan, case.id, begun.request)
        history, worlds = [], [world]
        while True:
            phase = episode.phase
            if phase == "calling":
                actuator = episode.decision.actuator
                if fail_write and actuator.effect != "read":
                    after, result = world, Failed("The write was made to fail.")
                else:
                    pair = None
                    for pair in replies(actuator.model, world, episode, now) or ():  # noqa: B007
                        break
                    if type(pair) is not tuple or len(pair) != 2:
                        raise no_pairs(actuator)
                    after, result = pair
                if after is not world:
                    worlds.append(world := after)
                if type(result) is actuator.result or acted(actuator, result):
                    episode = core.returned(plan, episode, result, now)
                else:
                    episode = core.failed(plan, episode, str(result))
                continue
            history.append(episode)
            if phase == "ready":
                episode = turn(plan, episode, agent, now)
            elif phase != "asking" or answer is None:
                return Result(task, history, worlds)
            elif answer == "reject":
                episode = core.reject(plan, episode)
            else:
                if model.on_approval:
                    worlds.append(world := model.on_approval(world, episode.decision.action))
                episode = core.approve(plan, episode, now)
    except (Exception, SystemExit) as error:
        raise blame(task, error) from error


def play(
    task: Task, case: Any, agent: Agent, answer: Answer | None = None, fail_write: bool = False
) -> tuple[Result, Usage]:
    """`simulate` for an agent, with what the episode cost."""
    model = world_of(task)
    case = model.cases[0] if case is None else convert(case, task.plan.case)
    player, result = agent.join(case.id, Usage()), None
    try:
        result = simulate(task, case, player, answer, fail_write)
        return result, player.usage
    finally:
        player.leave(result and (case, result.history, result.worlds))


def turn(
    plan: Plan,
    episode: Episode,
    policy: Hook,
    now: int,
    others: Ledger | None = None,
    propose: Callable[..., Episode] = core.propose,
) -> Episode:
    """Show the policy its observation, and put its proposal to the boundary."""
    sense, choose = plan.sensor.function, policy.function
    try:
        seen = sense(episode.facts, now) if plan.sensor.timed else sense(episode.facts)
    except (Exception, SystemExit) as error:
        return core.halt(episode, "task-error", f"the sensor raised {explain(error)}")
    try:
        proposal = choose(seen, core.refusal(episode)) if policy.wants else choose(seen)
    except Halt as halt:
        return core.halt(episode, halt.reason, halt.message)
    except (Exception, SystemExit, _cancelled()) as error:
        return core.halt(episode, "policy-error", explain(error))
    return propose(plan, episode, seen, proposal, now, others)


def _cancelled() -> type[BaseException]:
    from asyncio import CancelledError  # Slow to import, and needed only once a policy has raised.

    return CancelledError


def read_policy(policy: Policy | None) -> Hook:
    try:
        return _read_policy(policy)
    except TypeError:  # A callable object need not be hashable.
        return _read_policy.__wrapped__(policy)


@lru_cache(maxsize=32)
def _read_policy(policy: Policy | None) -> Hook:
    if policy is None:
        raise InputError("this task has no policy of its own; give one: --policy file.py:name")
    try:
        return hook("policy", policy, ["observation"], ["refusal"], typed=False)
    except Mistake as mistake:
        raise InputError(str(mistake)) from None
