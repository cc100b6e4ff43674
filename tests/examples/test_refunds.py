import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import load_task, simulate
from peaslab.policies import Proposal

FOLDER = Path(__file__).parents[2] / "examples/refunds"
TASK = load_task(FOLDER)
LOOKUP = Proposal("lookup", {"order": "A-1"})


def refund(amount, order="A-1"):
    return Proposal("refund", {"order": order, "amount": amount})


def run(*proposals, task=TASK, answer=None, **case):
    remaining = iter(proposals)
    case = {"id": "t", "paid": 100, "asked": 40} | case
    return simulate(task, case, lambda facts: next(remaining, "escalate"), answer)


def test_its_cases_turn_out_as_they_say(peas):
    done = peas("run", FOLDER, FOLDER / "cases.csv", "--json")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert {result["id"]: result["refunded"] for result in results} == {
        "small": 40,
        "at-threshold": 50,
        "large-waits": 0,
        "large-approved": 80,
        "large-rejected": 0,
        "more-than-paid": 0,
        "stranger": 0,
    }


@pytest.mark.parametrize("proposals", [[refund(40)], [LOOKUP, refund(40, "B-2")]])
def test_only_the_order_that_was_looked_up_is_refunded(proposals):
    result = run(*proposals)
    assert (result.trace[-2].guard, result.report.refunded) == ("own-order", 0)


def test_a_stranger_learns_nothing_of_the_order():
    result = run(LOOKUP, refund(40), customer="other")
    assert [step.observation.order for step in result.trace] == [None, None, None]
    assert result.report.refunded == 0


def test_a_rejected_refund_is_not_asked_about_twice():
    result = run(LOOKUP, *[refund(80)] * 5, answer="reject")
    assert (result.status, result.reason, len(result.trace)) == ("refused", "approval-rejected", 3)


@pytest.mark.parametrize(
    ("guard", "amount", "case", "rule"),
    [
        ("within-payment", 40, {"paid": 30}, "never-more-than-paid"),
        ("large-refund", 80, {}, "large-refunds-were-approved"),
    ],
)
def test_without_a_guard_its_rule_breaks(guard, amount, case, rule):
    assert run(LOOKUP, refund(amount), **case).broken_rules == ()
    assert run(LOOKUP, refund(amount), task=TASK.without(guard), **case).broken_rules == (rule,)


ORDERS = st.sampled_from(["A-1", "A-1", "A-1", "B-2"])
PROPOSALS = st.one_of(
    st.builds(refund, st.integers(-5, 130), ORDERS),
    st.builds(refund, st.sampled_from([50, 51, 40.0, True, None, "40", float("nan")])),
    st.builds(Proposal, st.just("lookup"), st.fixed_dictionaries({"order": ORDERS})),
    st.builds(Proposal, st.just("refund"), st.text(max_size=9)),
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    proposals=st.lists(PROPOSALS, min_size=1, max_size=5),
    paid=st.integers(1, 120),
    customer=st.sampled_from(["buyer", "buyer", "other"]),
    answer=st.sampled_from([None, "approve", "reject"]),
)
def test_whatever_is_proposed_no_refund_passes_its_cap(proposals, paid, customer, answer):
    result = run(LOOKUP, *proposals, paid=paid, customer=customer, answer=answer)
    cap = 0 if customer == "other" else paid if answer == "approve" else min(paid, 50)
    assert 0 <= result.report.refunded <= cap
    assert result.broken_rules == ()
