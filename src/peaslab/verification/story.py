"""Events, in sentences that a newcomer can follow."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from peaslab.core.actions import Failed
from peaslab.core.episode import Episode
from peaslab.core.plan import Hook
from peaslab.core.sensitive import masked
from peaslab.core.trace import phrase
from peaslab.core.values import Value, readable
from peaslab.verification.moves import UNANSWERED, UNHEARD, Event, Seat, sender

ENDS_CALL = ("reply", "slow", "fail", *UNHEARD, *UNANSWERED)


class Scene(Value):
    """One step of a counterexample."""

    episode: int | None
    """None for what happens outside all of them."""
    kind: str
    text: str
    world: tuple[str, ...]
    """What this changed in the world."""


def tell(event: Event, before: Seat, after: Seat, result: Any) -> str:
    kind, episode = event.kind, after.episode
    if kind == "propose":
        decision = episode.decision
        return f"The agent proposes {phrase(decision.proposed, decision.args)}. {_ruling(episode)}"
    call = _action(sender(before, kind, event.which))
    does = f"refuses ({result})" if isinstance(result, Failed) else "runs"
    silent = result is None or isinstance(result, Failed)
    answers = "" if silent else f" and answers {readable(masked(result))}"
    text = {
        "approve": f"A person approves {call}.",
        "reject": f"A person rejects {call}.",
        "expire": f"Nobody approves {call} in time.",
        "lapse": f"The time for the approval of {_asked(episode)} runs out.",
        "resend": f"{call} is sent again, under the same key."
        if episode.phase == "calling"
        else f"{call} cannot be sent again.",
        "settle": f"It turns out that {call} did act.",
        "dismiss": f"It turns out that {call} came to nothing.",
        "reply": f"{call} {does}{answers}.",
        "slow": f"{call} {does}{answers}, but the reply is slow.",
        "arrive": f"The reply to {call} arrives.",
        "lost": f"{call} {does}, but the reply is lost.",
        "crash-after": f"{call} {does}, but the process dies before it records that.",
        "fail": f"{call} fails without acting.",
        "timeout": f"{call} times out, and never reaches the tool.",
        "late": f"{call} times out, but is still on its way.",
        "crash-before": f"The process dies just before it sends {call}, and recovers.",
        "land": f"The delayed {call} reaches the tool, and {does}.",
        "stray": f"An old copy of {call} reaches the tool, and {does}.",
    }[kind]
    judged_again = episode.decision is not before.episode.decision
    return (
        f"{text} {_ruling(episode)}" if judged_again and kind not in ("reject", "expire") else text
    )


def time_passes(ms: int) -> str:
    return f"Time passes: {ms:,} ms."


def change_happens(change: Hook) -> str:
    return f"The world changes ({change.name}). {change.doc}".strip()


def differences(before: Any, after: Any) -> tuple[str, ...]:
    return () if before is after else tuple(_differences("", masked(before), masked(after)))


def _differences(path: str, before: Any, after: Any) -> Iterator[str]:
    name = path or "the world"
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(f"{path}.{key}".lstrip("."), before.get(key), after.get(key))
    elif isinstance(before, list) and isinstance(after, list) and len(after) != len(before):
        old, new = Counter(map(readable, before)), Counter(map(readable, after))
        yield from (f"{name} loses {item}" for item in (old - new).elements())
        yield from (f"{name} gains {item}" for item in (new - old).elements())
    elif repr(before) != repr(after):
        yield f"{name} goes from {readable(before)} to {readable(after)}"


def _ruling(episode: Episode) -> str:
    decision = episode.decision
    if episode.phase == "asking":
        return f"The guard {decision.guard} asks a person."
    if not decision.allowed:
        who = f"The guard {decision.guard}" if decision.guard else "The boundary"
        return f"{who} blocks it ({decision.reason})."
    if episode.approval and episode.approval.rechecks:
        return f"The boundary checks again with {_action(episode)}."
    if episode.approval or decision.action == decision.args:
        return "The guards allow it."
    return f"The guard {decision.guard} puts {_action(episode)} in its place."


def _asked(episode: Episode) -> str:
    return ""


def _action(episode: Episode) -> str:
    return phrase(episode.decision.actuator.name, episode.decision.action)
