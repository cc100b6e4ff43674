"""An episode as people and files see it."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import astuple, replace

from peaslab.core.boundary import Decision
from peaslab.core.episode import Episode
from peaslab.core.plan import Plan
from peaslab.core.sensitive import HIDDEN, Secrets, masked, private_fields
from peaslab.core.values import Value, readable

_UNFINISHED = {"calling": "pending", "asking": "waiting", "unknown": "unknown"}


class Step(Value, omit_defaults=True):
    """One line of a trace. What was proposed is kept beside what was enforced."""

    step: int
    observation: Any
    proposed: str
    enforced: str | None
    guard_reason: str | None
    outcome: str
    guard: str | None = None
    args: Any = None
    enforced_args: Any = None
    """The arguments of an action that a guard put in the proposal's place."""
    raw: str | None = None
    """A proposal that could not be read, as it came."""
    message: str = ""
    error: str | None = None
    approved: bool = False
    result: Any = None


def last_step(episode: Episode) -> Step:
    decision: Decision = episode.decision
    args, action = decision.args, decision.action
    return Step(
        episode.step,
        episode.observation,
        decision.proposed,
        decision.enforced,
        decision.reason,
        _UNFINISHED.get(episode.phase, episode.outcome),
        decision.guard,
        args if _has_arguments(args) else None,
        action if action != args and _has_arguments(action) else None,
        decision.raw,
        episode.failure or decision.message,
        decision.error,
        episode.approved,
        episode.result,
    )


def trace(history: Iterable[Episode]) -> tuple[Step, ...]:
    """Each step, as it stood in the latest of these states of one episode."""
    latest = {episode.step: episode for episode in history if episode.step}
    return tuple(map(last_step, latest.values()))


def hide_step(plan: Plan, step: Step, secrets: Secrets) -> Step:
    actuator = plan.by_name.get(step.proposed)
    if step.raw and actuator and private_fields(actuator.type):  # It has no fields to hide singly.
        step = replace(step, raw=HIDDEN)
    return Step(step.step, *secrets.hide(astuple(step)[1:]))


def result_fields(result: Any, message: str, report: Any) -> dict[str, Any]:
    """The JSON keys that every driver's results share, with their values still typed."""
    data = {"id": result.id, "status": result.status, "reason": result.reason}
    if message:
        data["message"] = message
    if report is not None:
        data.update(zip(report.__struct_encode_fields__, astuple(report), strict=True))
    data["trace"], data["externalActions"] = result.trace, result.external_actions
    return data


def phrase(name: str, args: object = None) -> str:
    """An action in a sentence, as in `refund(amount=40)`. Sensitive arguments are hidden."""
    pairs = [f"{key}={_short(readable(value))}" for key, value in (masked(args) or {}).items()]
    return f"{_short(name)}({', '.join(pairs)})" if pairs else _short(name)


def _has_arguments(action: object) -> bool:
    # An action that its task no longer knows is plain data.
    return bool(getattr(action, "__struct_fields__", action))


def _short(text: str) -> str:
    # Not even the start is kept: it could be the start of a secret, which nothing would recognise.
    return text if len(text) <= 100 else f"<{len(text):,} characters>"
