"""What the journal stores. All of it can be read without the task, as the inbox does."""

import hashlib
from typing import Any, Literal

from peaslab.core.boundary import Hold
from peaslab.core.episode import WAITS, Phase
from peaslab.core.plan import Effect
from peaslab.core.trace import Step
from peaslab.core.values import Value, to_json
from peaslab.core.verdicts import Stop

Role = Literal["agent", "host", "reviewer"]
Kind = Literal["token", "link", "browser"]

OPEN = Stop("open", "ready")
DONE = {
    "approve": "approved",
    "reject": "rejected",
    "acted": "settled as having acted",
    "did-not-act": "settled as not having acted",
}


class Named(Value):
    """An action."""

    name: str
    args: Any


class Question(Value):
    action: Named
    guards: tuple[str, ...]
    expires_at: int
    rechecks: tuple[Named, ...]


class Answer(Value):
    """A person's word on what an episode is waiting for."""

    ticket: str
    kind: Literal["approve", "reject", "acted", "did-not-act"]
    by: str
    note: str = ""
    result: Any = None

    @property
    def done(self) -> str:
        return DONE[self.kind]


class Owed(Value):
    """A proposal and its step, for a caller who may come back for the outcome."""

    digest: str
    step: int


class State(Value, omit_defaults=True):
    """An episode as of its last commit."""

    digest: str
    """Of the request. It outlives pruning."""
    source: str
    """The hash of the task that wrote this."""
    phase: Phase
    request: Any = None
    facts: Any = None
    end: Stop | None = None
    writes: int = 0
    rejected: tuple[Named, ...] = ()

    step: Step | None = None
    action: Named | None = None
    """What is being asked about or called."""
    effect: Effect = "end"
    needs_result: bool = False
    reserves: tuple[Hold, ...] = ()
    question: Question | None = None
    sent_at: int = 0
    resent: bool = False
    failure: str | None = None
    round: int = 0
    """Counts the questions asked and the calls sent."""
    workers: tuple[str, ...] = ()
    """The processes in which the call may still be running, the last to send it last."""
    deadline: int = 0
    answer: Answer | None = None

    owner: str = ""
    """Who sent the request, if it came with a name."""
    hosted: bool = False
    """An application submits its calls, so no policy may take it over."""
    owed: tuple[Owed, ...] = ()
    """The outcomes that nobody has been told."""
    pruned: bool = False

    @property
    def ending(self) -> Stop:
        return self.end or WAITS.get(self.phase, OPEN)


class Row(Value):
    task: str
    id: str
    state: State
    number: int = 0
    version: int = 0
    """Counts commits. A commit stands only if nobody else has made one since this was read."""
    updated_at: int = 0

    @property
    def ticket(self) -> str:
        """Names the very thing that a person is asked, so that an answer cannot land on another."""
        state = self.state
        source = state.source if state.phase == "asking" else ""
        matter = to_json([self.task, self.id, state.round, state.sent_at, source])
        return f"{self.number}-{hashlib.sha256(matter).hexdigest()[:10]}"

    @property
    def answer(self) -> Answer | None:
        """The answer to what the episode waits for now, if it has been given."""
        given = self.state.action and self.state.answer
        return given if given and given.ticket == self.ticket else None


class Ruling(Value, omit_defaults=True):
    """What the guards were asked and what they said, for replay under another task."""

    proposal: Named
    verdict: Literal["allow", "deny", "stop", "ask"]
    enforced: Named | None
    guard: str | None
    reason: str | None
    approved: tuple[str, ...] = ()


class Entry(Value, omit_defaults=True):
    """One thing that happened to an episode."""

    kind: str
    at: int
    step: Step | None = None
    """As it stood afterwards. Of several in one commit for the same step, only the last has it."""
    action: Named | None = None
    """For the end of a call: which call."""
    result: Any = None
    ruling: Ruling | None = None
    by: str | None = None
    note: str | None = None


class Token(Value):
    name: str
    role: Role
    kind: Kind
    created_at: int
    expires_at: int
    """0 if it lasts until it is revoked."""


def trace(entries: list[Entry]) -> tuple[Step, ...]:
    return tuple({entry.step.step: entry.step for entry in entries if entry.step}.values())


def digest(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()
