"""One episode in the task's world, with no faults and a clock that stands still."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.episode import Episode, Step
from peaslab.core.errors import InputError, TaskError, explain
from peaslab.core.hooks import Mistake, hook
from peaslab.core.plan import Hook
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, plain
from peaslab.core.world import Start

Policy: TypeAlias = Callable[..., Any]
Answer: TypeAlias = Literal["approve", "reject"]


class PolicyTimeout(BaseException):
    """Raised inside a policy that has had its time. `except Exception` cannot swallow it."""


class Result(Value):
    """How an episode went. The fields of the world's report read as attributes too."""

    id: str
    status: str
    reason: str
    message: str
    """More about the ending, such as the error and line of a policy that raised."""
    trace: tuple[Step, ...]
    world: Any = None
    report: Any = None
    failures: tuple[str, ...] = ()
    """Each `always` rule that was broken, and each expectation that was missed."""
    external_actions: int = 0
    """Writes sent to real tools."""

    def __getattr__(self, name: str) -> Any:
        if name in getattr(self.report, "__struct_fields__", ()):
            return getattr(self.report, name)
        raise AttributeError(f"a result has no attribute {name!r}")

    def fields(self) -> dict[str, Any]:
        """The keys of `to_dict`, with their values still typed."""
        data: dict[str, Any] = {"id": self.id, "status": self.status, "reason": self.reason}
        if self.message:
            data["message"] = self.message
        if (report := self.report) is not None:
            for name, key in zip(
                report.__struct_fields__, report.__struct_encode_fields__, strict=True
            ):
                data[key] = getattr(report, name)
        data["trace"], data["externalActions"] = self.trace, self.external_actions
        if self.failures:
            data["failures"] = self.failures
        return data

    def to_dict(self) -> dict[str, Any]:
        """What `peas run --json` prints."""
        return plain(self.fields())  # type: ignore[no-any-return]


def simulate(
    task: Task,
    case: Any = None,
    policy: Policy | None = None,
    *,
    answer: Answer | None = None,
    fail_write: bool = False,
) -> Result:
    """Run `case`, a mapping or a typed value, or else the task's demo.

    Each tool does the first thing that its model lists; with `fail_write`, every write fails
    instead. `answer` is what a person says when asked; without it the episode is left waiting.
    """
    plan, model = task.plan, task.world
    if model is None:
        raise InputError(f"{task.name!r} has no world to simulate; give it world=World(...)")
    if answer is not None and answer not in ("approve", "reject"):
        raise InputError(f"answer: expected 'approve' or 'reject', got {answer!r}")
    case = model.cases[0] if case is None else convert(case, plan.case)
    try:
        ask = _policy(policy or task.policy)
    except TypeError:  # A callable object need not be hashable.
        ask = _policy.__wrapped__(policy or task.policy)

    trace: list[Step] = []
    failures: tuple[str, ...] = ()
    try:  # The core guards its own calls into the task, so only the world's can raise here.
        start = model.start(case)
        if type(start) is not Start or type(start.request) is not task.request:
            raise TypeError(f"`start` must return Start({task.request.__name__}(...), world)")
        world, now = start.world, start.now
        episode = core.begin(plan, case.id, start.request)
        judged = None
        while True:
            phase = episode.phase
            if phase == "ready":
                if episode.step:
                    trace.append(episode.step)
                episode = turn(task, episode, ask, now)
            elif phase == "calling":
                pending = episode.pending
                assert pending
                actuator = plan.by_name[pending.actuator]
                tool = actuator.model
                assert tool
                if fail_write and actuator.effect != "read":
                    result: Any = Failed("The write was made to fail.")
                else:
                    call = core.call(episode) if "call" in tool.wants else None
                    for world, result in tool.run(world, pending.action, call, now):  # noqa: B007, B020
                        break
                    else:
                        raise ValueError(f"the model {tool.name!r} yields nothing")
                if isinstance(result, Failed):
                    episode = core.failed(plan, episode, str(result))
                else:
                    episode = core.returned(plan, episode, result, now)
            elif phase == "asking" and answer == "reject":
                episode = core.reject(plan, episode)
            elif phase == "asking" and answer == "approve":
                assert episode.approval
                if model.on_approval:
                    world = model.on_approval(world, episode.approval.action)
                episode = core.approve(plan, episode, now)
            else:
                break
            if world is not judged:
                judged = world
                for rule in plan.always:
                    if rule.run(world) is not True and not holds(rule, world):
                        failure = f"broke the rule {rule.name}"
                        failures += () if failure in failures else (failure,)
        report = model.report(world) if model.report else None
    except Exception as error:
        raise TaskError(task.name, [f"its world raised {explain(error)}"]) from error

    if episode.step and not (trace and trace[-1] is episode.step):
        trace.append(episode.step)
    end = episode.end or core.WAITS[phase]
    return Result(
        case.id, end.status, end.reason, end.message, tuple(trace), world, report, failures
    )


def turn(task: Task, episode: Episode, policy: Policy, now: int) -> Episode:
    """Show the policy its observation, and put its proposal to the boundary."""
    plan = task.plan
    try:
        observation = plan.sensor.run(episode.facts, now)
    except Exception as error:
        return core.halt(episode, "task-error", f"the sensor raised {explain(error)}")
    try:
        proposal = policy(observation, episode.refusal)
    except PolicyTimeout as error:
        return core.halt(episode, "policy-timeout", str(error))
    except (Exception, SystemExit) as error:
        return core.halt(episode, "policy-error", explain(error))
    return core.propose(plan, episode, observation, proposal, now)


def holds(rule: Hook, world: Any) -> bool:
    """A rule that forgets to return must not pass, or fail, by accident."""
    verdict = rule.run(world)
    if type(verdict) is not bool:
        raise TypeError(f"the rule {rule.name!r} returned {verdict!r}, not True or False")
    return verdict


@lru_cache(maxsize=32)
def _policy(policy: Policy | None) -> Policy:
    if policy is None:
        raise InputError(
            "this task has no policy of its own; give one, as in --policy file.py:name"
        )
    try:
        return hook("policy", policy, ["observation"], ["refusal"]).run
    except Mistake as mistake:
        raise InputError(str(mistake)) from None
