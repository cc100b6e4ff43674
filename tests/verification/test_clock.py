"""The clock stands still only if nothing reads it. Each task here breaks only years from now."""

from typing import Any

import pytest

from peaslab import (
    Action,
    Allow,
    Deny,
    Limit,
    Once,
    Start,
    Task,
    Value,
    World,
    always,
    replace,
    verify,
)

YEARS = 9 * 365 * 86_400_000


class Case(Value):
    id: str


class Facts(Value):
    case: Any
    late: bool = False


class Do(Once):
    pass


class Stamp(Once):
    def on_result(self, facts, result, now):
        return replace(facts, late=now > YEARS)


class Flop(Once):
    def on_failure(self, facts, now):
        return replace(facts, late=now > YEARS)


def start(case: Case):
    return Start(case, False)


def if_known(broken, action: Action, call):
    yield call.facts.late, None


def if_late(broken, action: Action, now):
    yield now > YEARS, None


def at_once(broken, action: Action):
    yield True, None


def embargo(facts, action: Action, now):
    return Allow() if now > YEARS else Deny("too-early")


def decay(broken, now):
    yield now > YEARS


def listen(facts, text, now):
    return replace(facts, late=now > YEARS)


def watch(facts, now):
    return now > YEARS


def task(action=Do, tool=if_known, changes=(), messages=(), **more):
    return Task(
        name="clocked",
        request=Case,
        facts=Facts,
        actions=[action],
        unguarded=[action],
        max_steps=2,
        world=World(
            start=start, cases=[Case("a")], tools=[tool], changes=changes, messages=messages
        ),
        rules=[always(lambda broken: not broken)],
        **more,
    )


READERS = {
    "guard": {"tool": at_once, "guards": [embargo]},
    "model": {"tool": if_late},
    "on_result": {"action": Stamp},
    "on_failure": {"action": Flop},
    "change": {"changes": [decay]},
    "on_message": {"on_message": listen, "messages": ["hello"]},
    "sensor": {"tool": at_once, "sensor": watch, "policy": lambda late: "do" if late else "wait"},
}


@pytest.mark.parametrize("reader", READERS)
def test_time_passes_for_whichever_function_reads_the_clock(reader):
    timed = task(**READERS[reader])
    assert verify(timed, timed.policy).verdict == "violated"
    frozen = verify(timed, timed.policy, faults="fail,change")
    assert (frozen.verdict, frozen.bounds.waits) == ("holds", ())


def test_every_window_is_a_moment_and_the_moments_are_in_order():
    def slow(facts, action: Do):
        return Limit(key="k", cap=1, window_ms=64)

    def fast(facts, action: Do):
        return Limit(key="k", cap=1, window_ms=1)

    assert verify(task(guards=[slow, fast])).bounds.waits == (1, 64)


def test_a_window_that_the_boundary_refuses_is_no_moment():
    def sloppy(facts, action: Do):
        return Limit(key="k", cap=1, window_ms=0)

    found = verify(task(guards=[sloppy]))
    assert (found.bounds.waits, "the guard sloppy breaks" in found.warnings[0]) == ((), True)


def test_a_window_passes_for_a_policy_that_only_names_its_action():
    def slow(facts, action: Do):
        return Limit(key="k", cap=1, window_ms=64)

    assert verify(task(guards=[slow]), lambda seen: "do").bounds.waits == (64,)
