"""Worlds that only one fault, or one order of events, leads to. The search must find each.

The world is a log of the calls that ran. `Tell` adds what its agent has heard by then.
"""

from typing import Literal

import pytest

from peaslab import (
    Allow,
    Ask,
    Deny,
    End,
    Failed,
    Keyed,
    Limit,
    Once,
    Read,
    Start,
    Stop,
    Task,
    Value,
    World,
    always,
    replace,
    verify,
)
from peaslab.policies import Proposal
from peaslab.verification import replay


class Case(Value):
    id: str


class Facts(Value):
    case: Case
    heard: tuple[int | str, ...] = ()


class Listens(Value):
    def on_result(self, facts, result):
        return replace(facts, heard=(*facts.heard, result))

    def on_failure(self, facts):
        return replace(facts, heard=(*facts.heard, "failed"))


class Look(Listens, Read):
    pass


class Send(Listens, Keyed):
    parcel: Literal["x", "y"] = "x"


class Post(Listens, Once):
    parcel: Literal["x"] = "x"


class Tell(Once):
    pass


class Leave(End):
    ends = Stop("done", "left")


def look(log, action: Look):
    yield log, len(log)


def deliver(log, call):
    yield (*log, call.args.parcel), len(log) + 1


def tell(log, action: Tell, call):
    yield (*log, call.facts.heard), None


def yes(log, action):
    return (*log, "yes")


def start(case: Case):
    return Start(case, (), 100)


def desk(write, *guards, steps=2, look=look, model=deliver, **world):
    def tool(log, action: write, call):
        return model(log, call)

    return Task(
        name="desk",
        request=Case,
        facts=Facts,
        actions=[Look, write, Tell, Leave],
        guards=guards,
        unguarded=[write, Tell],
        max_steps=steps,
        world=World(**{"start": start, "cases": [Case("a")], "tools": [look, tool, tell]} | world),
        rules=[always(lambda log: True)],
    )


def avoiding(task, target):
    return replace(task, rules=[always(lambda log: log != target)])


def reaches(task, target, policy=None, faults="none", episodes=1):
    found = verify(avoiding(task, target), policy, faults=faults, episodes=episodes)
    assert found.verdict != "inconclusive", found.why
    return found.verdict == "violated"


def asks(facts, action: Post):
    return Ask("sure")


def asks_and_rechecks(facts, action: Post):
    return Ask("sure", recheck=Look())


def tells_after(reason, first="post"):
    return lambda facts, refusal: Tell() if refusal and refusal.reason == reason else first


# Faults


@pytest.mark.parametrize("heard", [1, 2, 3])
def test_a_call_that_ran_several_times_may_be_settled_on_any_of_its_results(heard):
    assert reaches(desk(Send), ("x", "x", "x", (heard,)), faults="lost")


@pytest.mark.parametrize(
    ("faults", "possible"), [("fail", True), ("crash", True), ("lost", False), ("late", False)]
)
def test_a_write_comes_to_nothing_only_by_a_failure_or_a_crash(faults, possible):
    assert reaches(desk(Post), (("failed",),), tells_after("tool-failed"), faults) is possible


def test_a_read_may_be_given_up_although_it_ran():
    assert reaches(desk(Post), (("failed",),), tells_after("tool-failed", Look()), "lost")


def test_a_write_that_was_only_ever_refused_may_be_given_up():
    def refuse(log, call):
        yield (*log[:1], "no"), Failed("no")

    assert reaches(desk(Send, model=refuse), ("no", "no", ("failed",)), faults="lost")


def test_a_slow_refusal_of_a_resend_does_not_undo_the_first_sending():
    def only_once(log, call):
        yield ((*log[:1], "no"), Failed("no")) if log else (("x",), 1)

    def one(facts, action: Send):
        return Limit(key="k", cap=1, window_ms=10)

    task = desk(Send, one, model=only_once, max_faults=1)
    assert reaches(task, ("x", "no", (1,)), faults="lost,time")
    assert not reaches(task, ("x", "no", ("failed",)), faults="lost,time")


def test_a_late_call_may_land_before_its_resend():
    assert reaches(desk(Send), ("x", "x", (2,)), faults="late")


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_old_copies_of_two_calls_land_in_either_order(order):
    assert reaches(desk(Send, steps=3), ("x", "y", (1, 2), *order), faults="late")


def test_a_resend_is_judged_at_the_time_that_it_is():
    def opened(facts, action: Send, now):
        return Allow() if now >= 100 else Deny("too-early")

    assert reaches(desk(Send, opened, steps=1), ("x", "x"), faults="lost")


def test_a_late_read_of_the_second_episode_lands_where_it_would_not_be_sent():
    def trip(log, action: Look):
        yield (*log, "tripped") if log else log, 0

    def second_only(facts, action: Look | Post | Tell):
        early = action == Post() or (action == Look() and not facts.heard)
        return Allow() if early and facts.case.id != "a" else Deny("no")

    task = desk(Post, second_only, look=trip)
    assert reaches(task, ("x", "tripped"), faults="fail,late", episodes=2)


def test_time_may_pass_between_the_guards_and_the_tool():
    def closing(facts, action: Post, now):
        return Allow() if now == 100 else Deny("too-late")

    def stamp(log, action: Post, now):
        yield (*log, now), 0

    task = desk(Post, closing, steps=1, tools=[look, stamp, tell], waits=[10])
    assert reaches(task, (110,), faults="time")


@pytest.mark.parametrize("most", [1, 2])
def test_a_state_that_is_reached_again_with_more_steps_left_is_searched_further(most):
    """A look or a message tells the same, but only after messages are there steps for two tells."""

    def listen(facts, text):
        return replace(facts, heard=(*facts.heard, 0))

    bounds = {"max_faults": 1, "max_changes": 1, "max_messages": most}
    task = desk(Post, **bounds)
    task = replace(task, on_message=listen, world=replace(task.world, messages=["hello"]))
    assert reaches(task, ((0,) * most,) * 2)


# Approvals


def test_a_question_may_go_unanswered():
    assert reaches(desk(Post, asks), ((),), tells_after("approval-expired"))


def test_a_yes_may_come_too_late_and_that_counts_as_a_fault():
    task = desk(Post, asks, steps=3, on_approval=yes, max_faults=1)
    assert reaches(task, ("yes", ()), faults="time")
    assert not reaches(task, ("yes", ()), faults="none")
    assert not reaches(task, ("yes", "yes", ()), faults="time")


def test_a_yes_may_run_out_during_the_recheck():
    assert reaches(desk(Post, asks_and_rechecks), ((0,),), tells_after("approval-expired"), "time")


def test_the_rules_see_a_yes_that_only_ends_the_episode():
    def may_i_go(facts, action: Leave):
        return Ask("sure")

    assert reaches(desk(Post, may_i_go, on_approval=yes), ("yes",))


# Several episodes


def test_each_episode_gets_its_own_yes():
    assert reaches(desk(Post, asks, steps=1), ("x", "x"), episodes=2)


def test_after_a_recheck_the_other_episodes_still_count():
    def one(facts, action: Post):
        return Limit(key="k", cap=1)

    assert not reaches(desk(Post, one, asks_and_rechecks, steps=1), ("x", "x"), episodes=2)


def test_what_another_episode_spent_drops_out_of_the_window():
    def one(facts, action: Post):
        return Limit(key="k", cap=1, window_ms=10)

    task = desk(Post, one, steps=1)
    assert reaches(task, ("x", "x"), faults="time", episodes=2)
    assert not reaches(task, ("x", "x"), episodes=2)


def sign(log, call):
    yield (*log, f"{call.request.id} {call.key}"), None


def test_different_cases_keep_their_ids_side_by_side():
    task = desk(Post, steps=1, model=sign, cases=[Case("a"), Case("b")])
    assert reaches(task, ("a a:1", "b b:1"), episodes=2)


def test_a_second_request_is_about_the_same_thing_if_the_world_knows_the_id():
    def named(case: Case):
        return Start(case, (case.id,))

    task = desk(Post, steps=1, model=sign, start=named)
    assert reaches(task, ("a", "a a:1", "a a-2:1"), episodes=2)


# Counterexamples


def test_a_malformed_proposal_stays_malformed_in_the_counterexample():
    policy = tells_after("malformed-arguments", Proposal("post", '{"'))
    assert reaches(desk(Post), ((),), policy)


@pytest.mark.parametrize("entry", ["p", "q"])
@pytest.mark.parametrize("source", ["model", "result", "change"])
def test_a_counterexample_does_not_depend_on_the_order_of_the_outcomes(source, entry):
    def listing(entries):
        def model(log, call):
            return [((Case(e),), None) if source == "model" else (log, e) for e in entries]

        def meddle(log):
            return [(Case(e),) for e in entries]

        task = desk(Post, changes=[meddle]) if source == "change" else desk(Post, model=model)
        return avoiding(task, ((entry,),) if source == "result" else (Case(entry),))

    [violation] = verify(listing("pq")).violations
    assert replay(listing("qp"), violation.counterexample).broken_rules
