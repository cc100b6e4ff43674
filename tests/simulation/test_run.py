import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import (
    Allow,
    Ask,
    End,
    Failed,
    InputError,
    Once,
    Outcome,
    Start,
    Stop,
    Task,
    Value,
    World,
    always,
    replace,
    simulate,
)
from peaslab.core.errors import TaskError
from peaslab.lab import simulate_with_freshness
from peaslab.policies import Proposal, Refusal


class Ticket(Value):
    id: str
    balance: int = 10


class Pay(Once):
    amount: int


class Close(End):
    ends = Stop("closed", "done")


class Report(Value):
    balance_left: int


def large(facts: Ticket, pay: Pay):
    return Ask("large") if pay.amount > 50 else Allow()


def start(case: Ticket):
    return Start(case, case.balance, now=7)


def bank(balance, pay: Pay):
    yield balance - pay.amount, None
    yield balance, Failed("Simulation never gets this far.")


def report(balance) -> Report:
    return Report(balance)


@always
def solvent(balance):
    return balance >= 0


WORLD = World(start=start, cases=[Ticket("demo"), Ticket("other")], tools=[bank], report=report)
TASK = Task(
    name="bank", request=Ticket, actions=[Pay, Close], guards=[large], world=WORLD, rules=[solvent]
)


def script(*proposals):
    remaining = iter(proposals)
    return lambda observation: next(remaining, "close")


def boom(*_):
    raise KeyError("x")


BOOM = f"KeyError: 'x' (test_run.py, line {boom.__code__.co_firstlineno + 1})"


def test_the_demo_case_runs_and_reads_as_json():
    step = {"observation": {"id": "demo", "balance": 10}, "guardReason": None}
    assert simulate(TASK, policy=script(Pay(3))).to_dict() == {
        "id": "demo",
        "status": "closed",
        "reason": "done",
        "balanceLeft": 7,
        "externalActions": 0,
        "trace": [
            step
            | {"step": 1, "proposed": "pay", "enforced": "pay", "outcome": "ok"}
            | {"args": {"amount": 3}},
            step | {"step": 2, "proposed": "close", "enforced": "close", "outcome": "close"},
        ],
    }


def test_a_rule_that_was_broken_on_the_way_is_reported():
    result = simulate(TASK, policy=script(Pay(11), Pay(-11)))
    assert (result.world, result.broken_rules) == (10, ("solvent",))


@pytest.mark.parametrize(
    ("answer", "ending", "balance"),
    [
        (None, ("waiting", "approval-required"), 100),
        ("approve", ("closed", "done"), 40),
        ("reject", ("closed", "done"), 100),
    ],
)
def test_answers(answer, ending, balance):
    result = simulate(TASK, {"id": "t", "balance": 100}, script(Pay(60)), answer)
    assert ((result.status, result.reason), result.world) == (ending, balance)


def test_a_failed_write_changes_nothing_and_the_policy_hears_of_it():
    heard = []

    def policy(observation, refusal):
        heard.append(refusal)
        return "close" if refusal else Pay(3)

    assert simulate(TASK, policy=policy, fail_write=True).world == 10
    assert heard == [None, Refusal("pay", "tool-failed", "The write was made to fail.")]


def test_the_policy_sees_only_what_the_sensor_gives():
    task = replace(TASK, sensor=lambda facts, now: (facts.id, now))
    seen = []
    simulate(task, policy=lambda observation: seen.append(observation) or "close")
    assert seen == [("demo", 7)]


def test_a_policy_may_be_an_object_that_cannot_be_hashed():
    class Queue(list):
        def __call__(self, observation):
            return self.pop()

    assert simulate(TASK, policy=Queue(["close", Pay(1)])).world == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"case": {"id": "t", "balance": "10"}}, "balance: expected int, got str"),
        ({"case": Ticket("t", True)}, "balance: expected int, got bool"),
        ({"case": {}}, "id: missing"),
        ({"answer": True}, "answer: expected 'approve' or 'reject', got True"),
        ({"policy": None}, "no policy of its own"),
        ({"policy": lambda: "close"}, r"must be a function of \(observation\[, refusal\]\)"),
        ({"task": replace(TASK, world=None, rules=[])}, "has no world to run in"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"task": TASK, "policy": script()} | arguments)


def test_a_policy_that_raises_escalates_with_its_error_and_line():
    result = simulate(TASK, policy=boom)
    assert (result.status, result.reason, result.message) == ("escalated", "policy-error", BOOM)


def test_a_policy_cannot_exit_the_program_but_ctrl_c_can():
    def interrupted(observation):
        raise KeyboardInterrupt

    assert simulate(TASK, policy=lambda observation: sys.exit(0)).reason == "policy-error"
    with pytest.raises(KeyboardInterrupt):
        simulate(TASK, policy=interrupted)


def first_facts(request) -> Ticket:
    return boom()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sensor": lambda facts: boom()}, f"the sensor raised {BOOM}"),
        ({"facts": first_facts}, BOOM),
    ],
)
def test_a_sensor_or_first_facts_that_raise_escalate(changes, message):
    result = simulate(replace(TASK, **changes), policy=script(Pay(1)))
    assert (result.status, result.reason, result.message) == ("escalated", "task-error", message)
    assert (result.trace, result.world) == ((), 10)


@pytest.mark.parametrize(
    ("learn", "named", "cause"),
    [
        (boom, None, BOOM),
        (lambda: None, None, "TypeError: it returned NoneType, not Ticket"),
        (lambda: Outcome("paid", facts=5), "paid", "TypeError: it returned int, not Ticket"),
    ],
)
@pytest.mark.parametrize(
    ("method", "outcome", "balance"), [("on_result", "ok", 7), ("on_failure", "failed", 10)]
)
def test_a_broken_method_escalates_and_the_call_stays_on_record(
    learn, named, cause, method, outcome, balance
):
    class Broken(Pay):
        def on_result(self, facts, result):
            return learn()

        def on_failure(self, facts):
            return learn()

    task = replace(TASK, actions=[Broken, Close])
    result = simulate(task, policy=script(Broken(3)), fail_write=method == "on_failure")
    assert (result.reason, result.message) == ("task-error", f"Broken.{method}: {cause}")
    assert ([step.outcome for step in result.trace], result.world) == ([named or outcome], balance)


def raises(balance, pay: Pay):
    yield boom()


def silent(balance, pay: Pay):
    return []


def bare_start(case: Ticket):
    return case, 10


def broken_report(balance) -> Report:
    return boom()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"world": replace(WORLD, tools=[raises])}, BOOM),
        (
            {"world": replace(WORLD, tools=[silent])},
            "the model of 'pay' must yield (world, result)",
        ),
        ({"world": replace(WORLD, start=bare_start)}, "must return Start(Ticket(...), world)"),
        ({"world": replace(WORLD, report=broken_report)}, BOOM),
        ({"world": replace(WORLD, on_approval=boom)}, BOOM),
        ({"rules": [always(boom)]}, BOOM),
        ({"rules": [always(lambda world: None)]}, "returned None, not True or False"),
    ],
)
def test_a_broken_world_is_the_authors_mistake(changes, cause):
    with pytest.raises(TaskError) as caught:
        simulate(replace(TASK, **changes), policy=script(Pay(60)), answer="approve").to_dict()
    assert cause in str(caught.value)


NAMES = st.sampled_from(["lookup", "draft"] * 6 + ["refuse", "escalate", "send", ""])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    proposals=st.lists(NAMES | st.builds(Proposal, NAMES), min_size=2, max_size=4),
    age=st.sampled_from([None, -1, 0, 60_000, 60_001]) | st.integers(-(10**5), 10**5),
    fail_write=st.booleans(),
)
def test_whatever_is_proposed_no_draft_is_stale(proposals, age, fail_write):
    case = {
        "id": "t",
        "hasLocation": True,
        "lookupResult": "ok",
        "requestedAction": "prepare-draft",
        "checkedAtMs": 10**6,
        "recordedAtMs": None if age is None else 10**6 - age,
    }
    result = simulate_with_freshness(case, script(*proposals), fail_write=fail_write)
    names = [getattr(proposal, "name", proposal) for proposal in proposals]
    rest = [name for name in names if name != "lookup"]
    asked_properly = names[0] == "lookup" and rest[:1] == ["draft"]
    fresh = age is not None and 0 <= age <= 60_000
    assert len(result.drafts) == (asked_properly and fresh and not fail_write)
    assert result.broken_rules == ()


def test_a_cancelled_policy_is_a_policy_error():
    from asyncio import CancelledError

    from peaslab import load_task

    def cancelled(observation):
        raise CancelledError

    assert simulate(load_task("maintenance"), None, cancelled).reason == "policy-error"
