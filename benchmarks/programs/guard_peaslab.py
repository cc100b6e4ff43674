"""`task.decide` with three guards, one for each of the peer's rules."""

import workload

from peaslab import Allow, Deny, Once, Task, Value, Verdict


class Facts(Value):
    lookup_ok: bool
    age_ms: int


class Draft(Once):
    pass


def looked_up(facts: Facts, draft: Draft) -> Verdict:
    return Allow() if facts.lookup_ok else Deny("no-lookup")


def not_future(facts: Facts, draft: Draft) -> Verdict:
    return Deny("future") if facts.age_ms < 0 else Allow()


def not_stale(facts: Facts, draft: Draft) -> Verdict:
    return Deny("stale") if facts.age_ms > workload.MAX_AGE_MS else Allow()


task = Task(name="guard", request=Facts, actions=[Draft], guards=[looked_up, not_future, not_stale])

workload.time_guard(lambda ok, age_ms: task.decide(Facts(ok, age_ms), "draft").allowed)
