"""An episode as people and files see it."""

from collections.abc import Iterable
from typing import Any

from peaslab.core.boundary import Decision
from peaslab.core.episode import Episode
from peaslab.core.sensitive import masked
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
        args if args and args.__struct_fields__ else None,
        action if action and action.__struct_fields__ and action != args else None,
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


def phrase(name: str, args: object = None) -> str:
    """An action in a sentence, as in `refund(amount=40)`. Sensitive arguments are hidden."""
    pairs = [f"{key}={_short(readable(value))}" for key, value in (masked(args) or {}).items()]
    return f"{_short(name)}({', '.join(pairs)})" if pairs else _short(name)


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
