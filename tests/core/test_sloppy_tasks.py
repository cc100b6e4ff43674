"""A sloppy task, or a driver out of step, must not get anything past the boundary."""

import sys
from typing import Annotated

import pytest

from peaslab import (
    Action,
    Allow,
    Ask,
    Deny,
    InputError,
    Keyed,
    Limit,
    Meta,
    Once,
    Outcome,
    Read,
    Start,
    Stop,
    Task,
    Value,
    World,
    replace,
    simulate,
)
from peaslab.core import episode as core
from peaslab.core.errors import TaskError
from peaslab.policies import Proposal


class T(Value):
    id: str
    status: str = "open"


class Money(Value):
    cents: Annotated[int, Meta(gt=0)]


class Pay(Keyed):
    money: Money


class Look(Read):
    def on_result(self, facts: T, status: str) -> T:
        return replace(facts, status=status)


def start(case: T):
    return Start(case, 0)


def tool(world, action: Action):
    yield world, "open"


WORLD = World(start=start, cases=[T("t")], tools=[tool])
PAY = Pay(Money(5))


def task(*guards, actions=(Look, Pay), **more):
    more = {"world": WORLD, "max_steps": 2} | more
    return Task(name="t", request=T, actions=actions, guards=guards, unguarded=actions, **more)


def test_recheck_is_repeated_after_a_second_wait():
    def manager(facts: T, pay: Pay):
        return Ask("large", recheck=Look())

    def fraud(facts: T, pay: Pay):
        return Ask("flagged") if facts.status == "flagged" else Allow()

    plan = task(manager, fraud).plan
    e = core.approve(plan, core.propose(plan, core.begin(plan, "t", T("t")), None, PAY, 0), 0)
    e = core.returned(plan, e, "flagged", 0)
    assert core.call(core.approve(plan, e, 80_000_000)).args == Look()


@pytest.mark.parametrize("event", ["propose", "expire", "second-result"])
def test_events_out_of_phase_are_refused(event):
    def cap(facts: T, pay: Pay):
        return Limit(key="k", cap=5, amount=5)

    plan = task(cap).plan
    e = core.unanswered(core.propose(plan, core.begin(plan, "t", T("t")), None, PAY, 0), "timeout")
    done = core.returned(plan, e, None, 0)
    out_of_phase = {
        "propose": lambda: core.propose(plan, e, None, Pay(Money(4)), 0),
        "expire": lambda: core.expire(plan, e),
        "second-result": lambda: core.returned(plan, done, None, 0),
    }
    with pytest.raises(AssertionError):
        out_of_phase[event]()


def test_guard_that_exits_blocks():
    def quits(facts: T, pay: Pay):
        sys.exit(0)

    assert task(quits).decide(T("t"), PAY).reason == "guard-error"


@pytest.mark.parametrize(
    "verdict", [Deny("r", ValueError("m")), Deny(404), Ask("r", 5), Stop([], "r")]
)
def test_verdict_with_a_field_that_is_no_string(verdict):
    def sloppy(facts: T, pay: Pay):
        return verdict

    assert task(sloppy).decide(T("t"), PAY).reason == "guard-error"


def test_outcome_whose_stop_is_no_stop():
    class Send(Once):
        def on_result(self, facts, result):
            return Outcome("sent", stop=True)

    assert simulate(task(actions=[Send]), policy=lambda o: "send").reason == "task-error"


def test_post_init_that_asserts_is_malformed():
    class Send(Once):
        n: int

        def __post_init__(self):
            assert self.n > 0

    assert not task(actions=[Send]).decide(T("t"), Proposal("send", '{"n": 0}')).allowed


def test_huge_integer_is_blocked():
    assert not task().decide(T("t"), Proposal("look", {"n": 10**5000})).allowed


def test_model_result_of_the_wrong_type():
    def wrong(world, action: Action):
        yield world, 404

    with pytest.raises(TaskError):
        simulate(task(world=replace(WORLD, tools=[wrong])), policy=lambda o: "look")


def test_model_that_returns_one_pair_is_told_to_yield():
    def pair(world, action: Action):
        return world, "open"

    with pytest.raises(TaskError, match="yield"):
        simulate(task(world=replace(WORLD, tools=[pair])), policy=lambda o: "look")


def test_observation_that_is_no_json():
    result = simulate(task(sensor=lambda facts: object()), policy=lambda o: "look")
    with pytest.raises(InputError, match="not plain data"):
        result.to_dict()
