"""Events, in sentences that a newcomer can follow."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from peaslab.core.actions import Failed
from peaslab.core.episode import Episode
from peaslab.core.plan import Hook
from peaslab.core.sensitive import Secrets, masked
from peaslab.core.trace import phrase
from peaslab.core.values import Value, readable
from peaslab.verification.moves import UNANSWERED, UNHEARD, Event, Seat, sender

ENDS_CALL = ("reply", "slow", "fail", *UNHEARD, *UNANSWERED)

_UNITS = (
    ("years", 31_536_000_000),
    ("days", 86_400_000),
    ("hours", 3_600_000),
    ("minutes", 60_000),
)
_DROPPED = {
    "approval-expired": "The approval has run out, so nothing is sent.",
    "recheck-failed": "The check could not be made again, so nothing is sent.",
}


class Scene(Value):
    """One step of a counterexample."""

    episode: int | None
    """None for what happens outside all of them."""
    kind: str
    text: str
    world: tuple[str, ...]
    """What this changed in the world."""


def hide_scenes(scenes: Iterable[Scene], secrets: Secrets) -> tuple[Scene, ...]:
    hide = secrets.hide
    return tuple(Scene(s.episode, s.kind, hide(s.text), tuple(hide(s.world))) for s in scenes)


def tell(event: Event, before: Seat, after: Seat, result: Any, just_named: bool) -> str:
    """`just_named` says that the sentence before this one started the call."""
    kind, episode = event.kind, after.episode
    if kind == "propose":
        decision = episode.decision
        return f"The agent proposes {phrase(decision.proposed, decision.args)}. {_ruling(episode)}"
    if kind == "say":
        return f"The user says {readable(event.name)}."
    call = _action(sender(before, kind, event.which))
    it = "The call" if just_named else f"The call to {call}"
    does = f"is refused ({str(result).rstrip('.')})" if isinstance(result, Failed) else "runs"
    silent = result is None or isinstance(result, Failed)
    answers = "" if silent else f" and answers {readable(masked(result))}"
    text = {
        "approve": f"A person approves {call}.",
        "reject": f"A person rejects {call}.",
        "expire": f"Nobody approves {call} in time.",
        "lapse": "The time for the approval runs out.",
        "resend": f"{it} is sent again, under the same key."
        if episode.phase == "calling"
        else f"{it} cannot be sent again.",
        "settle": f"It turns out that the call to {call} did act.",
        "dismiss": f"It turns out that the call to {call} came to nothing.",
        "reply": f"{it} {does}{answers}.",
        "slow": f"{it} {does}{answers}, but the reply is slow.",
        "arrive": f"The reply to {call} arrives.",
        "lost": f"{it} {does}, but the reply is lost.",
        "crash-after": f"{it} {does}, but the process dies before it records that.",
        "fail": f"{it} fails without acting.",
        "timeout": f"{it} times out, and never reaches the tool.",
        "late": f"{it} times out, but is still on its way.",
        "crash-before": f"The process dies just before it sends {call}, and recovers.",
        "land": f"The delayed call to {call} reaches the tool, and {does}.",
        "stray": f"An old copy of the call to {call} reaches the tool, and {does}.",
    }[kind]
    judged_again = episode.decision is not before.episode.decision
    return (
        f"{text} {_ruling(episode)}" if judged_again and kind not in ("reject", "expire") else text
    )


def time_passes(ms: int) -> str:
    about = [
        f" ({'about ' * bool(ms % size)}{(ms + size // 2) // size:,} {unit})"
        for unit, size in _UNITS
        if ms >= 2 * size
    ]
    return f"Time passes: {ms:,} ms{''.join(about[:1])}."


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
    if episode.approval and decision.reason in _DROPPED:
        return _DROPPED[decision.reason]
    if not decision.goes_ahead:
        who = f"The guard {decision.guard}" if decision.guard else "The boundary"
        return f"{who} blocks it ({decision.reason})."
    if episode.approval and episode.approval.rechecks:
        return f"The boundary checks again with {_action(episode)}."
    if episode.approval or decision.action == decision.args:
        return "The guards allow it." if decision.actuator.guards else "No guard covers it."
    return f"The guard {decision.guard} puts {_action(episode)} in its place."


def _action(episode: Episode) -> str:
    return phrase(episode.decision.actuator.name, episode.decision.action)
