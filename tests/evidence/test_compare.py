from pathlib import Path

import pytest

from peaslab import Allow, Ask, Deny, Instead, load_task, replace
from peaslab.evidence.compare import Pair, compare
from peaslab.evidence.config import Search
from peaslab.files.code import load_module

desk = load_module(str(Path(__file__).parents[2] / "examples/refunds/task.py"))
TASK = desk.task


def differences(old, new, proposed=(), **search):
    pairs = [Pair(case, case, proposed) for case in new.world.cases]
    found = compare(old, new, pairs, Search(**search))
    assert found.complete
    return found.differences


def brief(found):
    return [(each.direction, each.steps[-1], each.candidate.partition(" (")[0]) for each in found]


def with_guard(verdict):
    def extra(facts: desk.Facts, refund: desk.Refund):
        return verdict(refund) or Allow()

    return replace(TASK, guards=[*TASK.guards, extra])


@pytest.mark.parametrize("task", [TASK, load_task("freshness"), load_task("workorder")])
def test_a_task_does_not_differ_from_itself(task):
    assert differences(task, task, faults="all") == ()


def test_a_dropped_approval_is_newly_permitted_and_its_return_newly_blocks():
    loose = TASK.without("large-refund")
    (found,) = differences(TASK, loose)
    assert (found.direction, found.action, found.case) == ("permits", "refund", "small")
    assert [step.partition(" (")[0] for step in found.steps] == [
        'lookup(order="A-1")',
        'refund(order="A-1", amount=60)',
    ]
    assert found.baseline == "asks a person first (large-refund, guard large-refund)"
    (back,) = differences(loose, TASK)
    assert (back.direction, back.steps, back.candidate) == ("blocks", found.steps, found.baseline)


def test_a_stand_in_blocks_one_call_and_permits_another():
    capped = with_guard(lambda r: r.amount == 40 and Instead(replace(r, amount=1), "capped"))
    step, ruling = 'refund(order="A-1", amount=40)', 'does refund(order="A-1", amount=1) instead'
    assert brief(differences(TASK, capped)) == [("permits", step, ruling), ("blocks", step, ruling)]


def test_what_a_policy_proposed_is_tried_beside_the_samples():
    picky = with_guard(lambda refund: refund.amount == 47 and Ask("odd"))
    assert differences(TASK, picky) == ()
    assert brief(differences(TASK, picky, (desk.Refund("A-1", 47),))) == [
        ("blocks", 'refund(order="A-1", amount=47)', "asks a person first")
    ]


def test_another_reason_for_the_same_refusal_is_no_difference():
    def reworded(facts: desk.Facts, refund: desk.Refund):
        return Allow() if facts.order else Deny("look-first")

    assert differences(TASK, replace(TASK, guards=[reworded, *TASK.guards])) == ()


def test_a_higher_step_limit_permits_more():
    found = differences(replace(TASK, max_steps=1), TASK)
    assert {each.direction for each in found} == {"permits"}
    assert {each.baseline for each in found} == {"has already ended (step-limit)"}
    assert "refund" in {each.action for each in found}


def test_a_difference_that_needs_time_to_pass():
    old, new = load_task("freshness"), load_task("freshness", {"max_age_ms": 90_000})
    pairs = [Pair(old.world.cases[0], old.world.cases[0])]
    assert compare(old, new, pairs, Search()).differences == ()
    (found,) = compare(old, new, pairs, Search(faults="all")).differences
    assert found.direction == "permits"
    assert found.steps[1:] == ("time passes: 60,001 ms", "draft")


def test_a_walk_that_is_cut_short_says_so():
    pairs = [Pair(case, case) for case in TASK.world.cases]
    found = compare(TASK, TASK, pairs, Search(max_comparisons=5))
    assert (found.complete, found.tried) == (False, 5)
