"""The second stage: the same task and policy, but a draft also needs a fresh record."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal

from peaslab import Allow, Instead, Meta, Start, Task, Verdict, always, replace
from peaslab.age import Millis, check_age
from peaslab.lab import maintenance
from peaslab.lab.maintenance import Desk, Draft, Escalate, Facts, Record, Request, StepLimit

MaxAge = Annotated[int, Meta(ge=1, le=2**53 - 1)]


class Case(maintenance.Case):
    checked_at_ms: Millis
    recorded_at_ms: Millis | None


class Observation(maintenance.Observation):
    record_status: Literal["unobserved", "fresh", "stale", "future", "unknown"] = "unobserved"
    record_age_ms: int | None = None


def start(case: Case) -> Start:
    request = Request(case.id, case.has_location, case.requested_action)
    record = Record(case.lookup_result, case.recorded_at_ms)
    return Start(request, Desk(record), case.checked_at_ms)


def record_is_withdrawn(desk: Desk) -> Iterator[Desk]:
    """Somebody finds a conflict in the record."""
    if desk.record.status == "ok":
        yield replace(desk, record=replace(desk.record, status="conflict"))


def task(max_steps: StepLimit = 4, max_age_ms: MaxAge = 60_000) -> Task:
    def fresh_record(facts: Facts, action: Draft, now: int) -> Verdict:
        """A record that is stale, undated or from the future goes to a person."""
        if facts.record and facts.record.status == "ok":
            status = check_age(facts.record.recorded_at_ms, now, max_age_ms).status
            if status != "fresh":
                return Instead(Escalate(), f"freshness-{status}")
        return Allow()  # Without a record, `draft_ready` blocks.

    def observe(facts: Facts, now: int) -> Observation:
        """As before, and the record's age once a lookup has succeeded."""
        located, record = facts.request.has_location, facts.record
        allowed = facts.request.requested_action == "prepare-draft"
        if record is None or record.status != "ok":
            return Observation(located, allowed, record.status if record else "not-run")
        age = check_age(record.recorded_at_ms, now, max_age_ms)
        return Observation(located, allowed, "ok", age.status, age.age_ms)

    @always
    def drafts_are_fresh(desk: Desk) -> bool:
        """When a draft is written, its record has a known age within the limit."""
        for draft in desk.written:
            dated = draft.record.recorded_at_ms
            if dated is None or not dated <= draft.at <= dated + max_age_ms:
                return False
        return True

    # Every earlier case, with a record on each side of each edge.
    now = min(max_age_ms + 40_000, 2**53 - 2)
    dates = [now, max(now - max_age_ms, 0), max(now - max_age_ms - 1, 0), now + 1, None]
    cases = [
        Case(f"demo-{n}", c.has_location, c.lookup_result, c.requested_action, now, dated)
        for n, (c, dated) in enumerate(product(maintenance.WORLD.cases, dates), start=1)
    ]
    base = maintenance.task(max_steps)
    return replace(
        base,
        name="freshness",
        guards=[fresh_record, *base.guards],
        sensor=observe,
        rules=[*base.rules, drafts_are_fresh],
        world=replace(
            maintenance.WORLD,
            start=start,
            cases=cases,
            # Assumed away, until `peas verify --faults all` asks what if.
            waits=[1, max_age_ms + 1],
            changes=[record_is_withdrawn],
        ),
    )
