"""Everything that can happen to an episode, as events. Search and replay both go through here.

The core decides what the boundary does. This adds only the truth that the core cannot know:
whether an unanswered call acted, and which copies of it are still on their way.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.boundary import Ledger
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError
from peaslab.core.plan import Hook, Plan
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, to_json
from peaslab.core.world import Fault, Start
from peaslab.simulation.models import no_pairs, replies, start, world_of
from peaslab.verification.identity import exact

Kind: TypeAlias = Literal[
    "propose", "approve", "reject", "expire", "lapse", "resend", "settle", "dismiss",
    "reply", "slow", "arrive", "lost", "crash-after", "fail", "timeout", "late", "crash-before",
    "land", "stray", "time", "change", "say",
]  # fmt: skip

UNANSWERED: dict[Kind, Fault] = {"timeout": "fail", "late": "late", "crash-before": "crash"}
"""The call comes to nothing, for now, and the fault that allows it."""
UNHEARD: dict[Kind, Fault] = {"lost": "lost", "crash-after": "crash"}
"""The tool does its work, but the boundary does not learn of it."""
FAULTY: tuple[Kind, ...] = ("fail", *UNANSWERED, *UNHEARD)
BETWEEN_CALLS: tuple[Kind, ...] = (
    "approve", "reject", "expire", "resend", "settle", "dismiss", "arrive",
)  # fmt: skip
RUNS_TOOL: tuple[Kind, ...] = ("reply", "slow", *UNHEARD, "land", "stray")

NO_REPLY = "No reply came."


class Event(Value, omit_defaults=True):
    kind: Kind
    episode: int = 0
    name: str = ""
    """The action that is proposed, the change that is made, or what the user says."""
    args: Any = None
    """The proposal's arguments, or the text that stood for them."""
    which: int = 0
    """Which stray copy lands, or which of the call's results is settled on."""
    choice: int = 0
    """Which of the outcomes that the model or change lists, in their canonical order."""
    ms: int = 0
    """The time since the start to which the clock moves."""


class Seat(Value):
    """An episode, and the truth about its calls."""

    episode: Episode
    results: tuple[Any, ...] = ()
    """What the current call has returned whenever it acted, heard or not."""
    slow: bool = False
    """The tool has answered `results[0]`, and that is on its way back."""
    copies: int = 0
    """Sendings of the current call that have yet to reach the tool."""
    strays: tuple[Episode, ...] = ()
    """The same, for calls that are over: each as the episode stood when it was sent."""


def seats(task: Task, plan: Plan, cases: Sequence[Any]) -> tuple[Start, list[Seat]]:
    """An episode for each case, in the world of the first."""
    model = world_of(task)
    first = start(task, model, cases[0])
    seated: list[Seat] = []
    for case in cases:
        id, request = case.id, start(task, model, case).request
        if any(seat.episode.id == id for seat in seated):
            # Live, a repeated id is the same episode. So this is a second request like the first.
            id = f"{id}-{len(seated) + 1}"
            twin = start(task, model, replace(case, id=id))
            request = twin.request if exact(twin.world) == exact(first.world) else request
        seated.append(Seat(core.begin(plan, id, request)))
    return first, seated


def told_apart(task: Task, cases: Sequence[Any]) -> list[Any]:
    """Each case under the id of its episode, if it can be written that way."""
    found = list(cases)
    for index, seat in enumerate(seats(task, task.plan, cases)[1]):
        with suppress(InputError):
            twin = convert(replace(cases[index], id=seat.episode.id), task.plan.case)
            if exact(start(task, world_of(task), twin).request) == exact(seat.episode.request):
                found[index] = twin
    return found


def possible(seat: Seat) -> Iterator[tuple[Kind, int]]:
    """Each kind of event that this seat is open to, with its `which`."""
    episode = seat.episode
    if episode.phase == "ready":
        yield from (("propose", 0), ("say", 0))
    elif episode.phase == "asking":
        yield from (("approve", 0), ("reject", 0), ("expire", 0))
    elif seat.slow:
        yield "arrive", 0
    elif episode.phase == "calling":
        kinds: list[Kind] = ["reply", "slow", *UNHEARD, "fail", *UNANSWERED]
        yield from ((kind, 0) for kind in kinds)
    elif episode.phase == "unknown":
        yield "resend", 0
        # Whoever settles the call, a person or a late reply, tells the truth.
        yield from (("settle", which) for which in range(len(seat.results)))
        if episode.decision.actuator.effect == "read" or not (seat.results or seat.copies):
            yield "dismiss", 0
    if episode.phase == "asking" or (
        episode.phase in ("calling", "unknown") and is_recheck(episode)
    ):
        yield "lapse", 0
    if seat.copies:
        yield "land", 0
    yield from (("stray", which) for which in range(len(seat.strays)))


def is_recheck(episode: Episode) -> bool:
    return bool(episode.approval and episode.approval.rechecks)


def sender(seat: Seat, kind: Kind, which: int) -> Episode:
    """The episode whose call reaches the tool in this event."""
    return seat.strays[which] if kind == "stray" else seat.episode


def advance(
    plan: Plan, seat: Seat, kind: Kind, which: int, result: Any, now: int, others: Ledger
) -> Seat:
    """Any event but a proposal. `result` is the model's, for the kinds that run the tool, or else
    what the user says."""
    episode = seat.episode
    match kind:
        case "say":
            return replace(seat, episode=core.hear(plan, episode, result, now))
        case "approve":
            return replace(seat, episode=core.approve(plan, episode, now, others))
        case "reject":
            return replace(seat, episode=core.reject(plan, episode))
        case "expire":
            return replace(seat, episode=core.expire(plan, episode))
        case "lapse":  # However long it was to last, and wherever the clock is said to stop.
            assert episode.approval
            approval = replace(episode.approval, expires_at=min(now, 0))
            return replace(seat, episode=replace(episode, approval=approval))
        case "resend":
            return replace(seat, episode=core.resend(plan, episode, now, others))
        case "dismiss":
            return _over(seat, core.dismiss(plan, episode, NO_REPLY))
        case "settle" | "arrive":
            return _hear(plan, seat, seat.results[which], now, others)
        case "reply":
            return _hear(plan, seat, result, now, others)
        case "fail":
            return _hear(plan, seat, Failed("The tool could not be reached."), now, others)
        case "slow":
            return replace(seat, results=(result, *seat.results), slow=True)
        case "lost" | "crash-after":
            return replace(_acted(seat, result), episode=core.unanswered(episode, NO_REPLY))
        case "timeout" | "crash-before" | "late":
            copies = seat.copies + (kind == "late")
            return replace(seat, episode=core.unanswered(episode, NO_REPLY), copies=copies)
        case "land":
            return replace(_acted(seat, result), copies=seat.copies - 1)
        case "stray":
            return replace(seat, strays=seat.strays[:which] + seat.strays[which + 1 :])
    raise AssertionError(kind)


def answers(episode: Episode, world: Any, now: int) -> list[tuple[Any, Any]]:
    """Each `(world, result)` that may come of the episode's call.

    Like `changed`, this sorts: a model may loop over a set, whose order differs from run to run.
    """
    actuator = episode.decision.actuator
    listed = list(replies(actuator.model, world, episode, now))
    if not listed or any(type(pair) is not tuple or len(pair) != 2 for pair in listed):
        raise no_pairs(actuator)
    if listed[1:]:
        listed.sort(key=lambda r: to_json((r[0], str(r[1])) if isinstance(r[1], Failed) else r))
    return listed


def changed(change: Hook, world: Any, now: int) -> list[Any]:
    function = change.function
    return sorted(function(world, now) if change.timed else function(world), key=to_json)


def _acted(seat: Seat, result: Any) -> Seat:
    if isinstance(result, Failed) or exact(result) in map(exact, seat.results):
        return seat
    return replace(seat, results=(*seat.results, result))


def _hear(plan: Plan, seat: Seat, result: Any, now: int, others: Ledger) -> Seat:
    if not isinstance(result, Failed):
        return _over(seat, core.returned(plan, seat.episode, result, now, others))
    episode = core.failed(plan, seat.episode, str(result))
    if episode.phase != "unknown":
        return _over(seat, episode)
    return replace(seat, episode=episode, results=seat.results[seat.slow :], slow=False)


def _over(seat: Seat, episode: Episode) -> Seat:
    sent = replace(seat.episode, phase="calling", holds=(), approval=None, resent=False)
    return Seat(episode, strays=seat.strays + (sent,) * seat.copies)
