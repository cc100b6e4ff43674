from pathlib import Path

from peaslab import Action, simulate
from peaslab.testing import Example, assert_case, assert_holds, each_case

from task import Book, Check, Facts, task


def greedy(facts: Facts) -> Action:
    """A policy that books all it can, whatever was asked for."""
    return Check() if facts.capacity is None else Book(6)


@each_case(task, Path(__file__).with_name("cases.csv"))
def test_case(case: Example) -> None:
    assert_case(task, case)


def test_the_rules_hold_for_any_policy() -> None:
    assert_holds(task, episodes=2)


def test_a_greedy_policy_cannot_oversell() -> None:
    result = simulate(task, policy=greedy)
    assert result.trace[1].guard_reason == "limit-reached"
    assert result.world.sold == 0


def test_without_the_guard_it_can() -> None:
    result = simulate(task.without("seats-left"), policy=greedy)
    assert result.broken_rules == ("never-oversold",)
