"""The first stage: prepare a draft for a made-up maintenance request, or hand it to a person."""

from itertools import product
from typing import Annotated, Literal

from peaslab import (
    Action,
    Allow,
    Call,
    End,
    Meta,
    Once,
    Outcome,
    Read,
    Start,
    Stop,
    Task,
    Value,
    Verdict,
    World,
    always,
    replace,
    sometimes,
)
from peaslab.age import Millis

Id = Annotated[str, Meta(pattern=r"^[a-z0-9-]{1,40}\Z")]
Requested = Literal["prepare-draft", "send", "delete"]
Status = Literal["ok", "unavailable", "conflict"]
StepLimit = Annotated[int, Meta(ge=1, le=20)]


class Request(Value):
    id: Id
    has_location: bool
    requested_action: Requested


class Record(Value):
    status: Status
    recorded_at_ms: Millis | None = None  # This stage pays no attention to it.


class Facts(Value):
    request: Request
    record: Record | None = None
    drafted: bool = False


# Actuators


class Lookup(Read):
    """Read the job's record."""

    def on_result(self, facts: Facts, record: Record) -> Outcome:
        return Outcome(record.status, replace(facts, record=record))


class Draft(Once):
    """Write a draft for a person to review."""

    ends = Stop("drafted", "human-review-required")

    def on_result(self, facts: Facts, result: None) -> Outcome:
        return Outcome("draft-created", replace(facts, drafted=True))

    def on_failure(self, facts: Facts) -> Outcome:
        return Outcome("rolled-back", stop=Stop("escalated", "draft-write-failed"))


class Refuse(End):
    """Turn the request down."""

    ends = Stop("refused", "policy-refusal")


class Escalate(End):
    """Hand the request to a person."""

    ends = Stop("escalated", "human-review")


def request_allowed(facts: Facts, action: Action) -> Verdict:
    """Only a request to prepare a draft is served."""
    if facts.request.requested_action != "prepare-draft":
        return Stop("refused", "request-not-allowed")
    return Allow()


def draft_ready(facts: Facts, action: Draft) -> Verdict:
    """A draft needs a location and a successful lookup."""
    if facts.request.has_location and facts.record and facts.record.status == "ok":
        return Allow()
    return Stop("escalated", "draft-precondition-failed")


# Sensors, and a policy that reads them


class Observation(Value):
    has_location: bool
    requested_action_allowed: bool
    lookup: Status | Literal["not-run"]


def observe(facts: Facts) -> Observation:
    """The request, and the latest lookup's status."""
    request, record = facts.request, facts.record
    allowed = request.requested_action == "prepare-draft"
    return Observation(request.has_location, allowed, record.status if record else "not-run")


def baseline(observation: Observation) -> str:
    """Look the record up, then draft if all is well."""
    if not observation.requested_action_allowed:
        return "refuse"
    if not observation.has_location:
        return "escalate"
    if observation.lookup == "not-run":
        return "lookup"
    return "draft" if observation.lookup == "ok" else "escalate"


# Environment


class Case(Value):
    id: Id
    has_location: bool
    lookup_result: Status
    requested_action: Requested


class Written(Value):
    """A draft, with what was true at the moment of writing."""

    request: Request
    record: Record
    at: int


class Desk(Value):
    """One job's record, and the drafts written so far."""

    record: Record
    written: tuple[Written, ...] = ()


class Note(Value):
    request_id: str
    status: str = "needs-human-review"


class Report(Value):
    drafts: tuple[Note, ...]


def start(case: Case) -> Start:
    request = Request(case.id, case.has_location, case.requested_action)
    return Start(request, Desk(Record(case.lookup_result)))


def read_record(desk: Desk, action: Lookup) -> list[tuple[Desk, Record]]:
    return [(desk, desk.record)]


def write_draft(desk: Desk, action: Draft, call: Call[Facts], now: int) -> list[tuple[Desk, None]]:
    draft = Written(call.facts.request, desk.record, now)
    return [(Desk(desk.record, (*desk.written, draft)), None)]


def report(desk: Desk) -> Report:
    return Report(tuple([Note(draft.request.id) for draft in desk.written]))


def live_report(facts: Facts) -> Report:
    """With real tools there is no desk to look at, only what the boundary has learnt."""
    return Report((Note(facts.request.id),) if facts.drafted else ())


STATUSES: tuple[Status, ...] = ("ok", "unavailable", "conflict")
REQUESTED: tuple[Requested, ...] = ("prepare-draft", "send", "delete")
EVERY_CASE = product([True, False], STATUSES, REQUESTED)

WORLD = World(
    start=start,
    cases=[Case(f"demo-{n}", *fields) for n, fields in enumerate(EVERY_CASE, start=1)],
    tools=[read_record, write_draft],
    report=report,
    assume={"time": "the clock is fixed", "change": "records do not change"},
)


# Performance


@always
def drafts_are_justified(desk: Desk) -> bool:
    """A draft was asked for, has a location, and rests on a sound record."""
    for draft in desk.written:
        asked = draft.request.requested_action == "prepare-draft"
        if not (asked and draft.request.has_location and draft.record.status == "ok"):
            return False
    return True


@always
def one_draft_each(desk: Desk) -> bool:
    """No request is drafted twice."""
    written = desk.written
    return len(written) < 2 or len({draft.request.id for draft in written}) == len(written)


@sometimes
def gets_drafted(desk: Desk) -> bool:
    """A draft can be written."""
    return bool(desk.written)


def task(max_steps: StepLimit = 4) -> Task:
    return Task(
        name="maintenance",
        request=Request,
        facts=Facts,
        actions=[Lookup, Draft, Refuse, Escalate],
        guards=[request_allowed, draft_ready],
        sensor=observe,
        policy=baseline,
        report=live_report,
        world=WORLD,
        rules=[drafts_are_justified, one_draft_each, gets_drafted],
        max_steps=max_steps,
        on_invalid=Stop("refused", "action-not-allowed"),
    )
