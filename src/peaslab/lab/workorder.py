"""The third stage: freshness, in a world where time passes and records change.

No guard can close the gap between its check and the write. So the write carries its conditions
along, and the record system, which has a clock of its own, checks them as it writes.
"""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

from msgspec.structs import astuple

from peaslab import Call, Failed, Meta, Outcome, Read, Start, Task, Value, replace
from peaslab.lab import freshness, maintenance
from peaslab.lab.freshness import MaxAge
from peaslab.lab.maintenance import Draft, Escalate, Refuse, Request, StepLimit

Skew = Annotated[int, Meta(ge=0, le=2**53 - 1)]


class Record(maintenance.Record):
    version: int = 1


class Facts(maintenance.Facts):
    record: Record | None = None


class Lookup(Read):
    """Read the job's record, with its version."""

    def on_result(self, facts: Facts, record: Record) -> Outcome:
        return Outcome(record.status, replace(facts, record=record))


class Conditions(Value):
    """What a draft is sent with."""

    version: int
    expires_at_ms: int


def conditions(facts: Facts, max_age_ms: int = 60_000, skew_ms: int = 1_000) -> Conditions:
    """The record system's clock may be behind, so the draft expires that much sooner."""
    record = facts.record
    if record is None or record.recorded_at_ms is None:  # Conditions that nothing meets.
        return Conditions(version=0, expires_at_ms=-1)
    return Conditions(record.version, record.recorded_at_ms + max_age_ms - skew_ms)


class Case(freshness.Case):
    clock_error_ms: int = 0
    """How far the record system's clock is ahead."""


class Desk(maintenance.Desk):
    """One job's record in a system with its own clock, and the drafts written so far."""

    record: Record
    clock_error_ms: int = 0


def start(case: Case) -> Start:
    request = Request(case.id, case.has_location, case.requested_action)
    record = Record(case.lookup_result, case.recorded_at_ms)
    return Start(request, Desk(record, (), case.clock_error_ms), case.checked_at_ms)


def read_record(desk: Desk, action: Lookup) -> list[tuple[Desk, Record]]:
    return [(desk, desk.record)]


def record_is_edited(desk: Desk, now: int) -> Iterator[Desk]:
    """Somebody confirms the record afresh, or finds a conflict in it."""
    version = desk.record.version + 1
    yield replace(desk, record=Record("ok", now, version))
    yield replace(desk, record=replace(desk.record, status="conflict", version=version))


def task(
    max_steps: StepLimit = 4,
    max_age_ms: MaxAge = 60_000,
    skew_ms: Skew = 1_000,
    clock_error_ms: Skew = 1_000,
) -> Task:
    """`skew_ms` is the error that the write allows for; `clock_error_ms` is the one that exists."""

    def write_if_unchanged(
        desk: Desk, action: Draft, call: Call[Facts], now: int
    ) -> Iterator[tuple[Desk, Failed | None]]:
        sent = conditions(call.facts, max_age_ms, skew_ms)
        if desk.record.version != sent.version:
            yield desk, Failed("The record has changed.")
        elif now + desk.clock_error_ms > sent.expires_at_ms:
            yield desk, Failed("The record has expired.")
        else:
            draft = maintenance.Written(call.facts.request, desk.record, now)
            yield replace(desk, written=(*desk.written, draft)), None

    base = freshness.task(max_steps, max_age_ms)
    assert base.world
    errors = dict.fromkeys([0, -clock_error_ms, clock_error_ms])
    cases = [
        replace(Case(*astuple(case)), id=f"demo-{n}", clock_error_ms=error)
        for n, (case, error) in enumerate(product(base.world.cases, errors), start=1)
    ]
    return replace(
        base,
        name="workorder",
        facts=Facts,
        actions=[Lookup, Draft, Refuse, Escalate],
        world=replace(
            base.world,
            start=start,
            cases=cases,
            tools=[read_record, write_if_unchanged],
            changes=[record_is_edited],
            assume={},
        ),
    )
