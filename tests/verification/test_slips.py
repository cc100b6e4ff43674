"""Slips that an author makes on the way to a first verdict."""

import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pytest

from peaslab import (
    Allow,
    Deny,
    InputError,
    Once,
    Start,
    Task,
    Value,
    World,
    always,
    replace,
    simulate,
    sometimes,
    verify,
)
from peaslab.simulation.cases import missed
from peaslab.verification.purposes import purposes
from peaslab.verification.summary import purpose_text


class Change(Value):
    id: str
    closes: int = 7_200_000


class Ship(Once):
    pass


def start(case: Change):
    return Start(case, ())


def ship(shipped, action: Ship, now):
    yield (*shipped, now)[:2], None


def in_window(change, action: Ship, now):
    return Allow() if now <= change.closes else Deny("closed")


@always
def once(shipped):
    return len(shipped) < 2


@sometimes
def ships_at_noon(shipped):
    return 43_200_000 in shipped


WORLD = World(start=start, cases=[Change("a")], tools=[ship])
TASK = Task(
    name="ship",
    request=Change,
    actions=[Ship],
    guards=[in_window],
    policy=lambda change: Ship(),
    world=WORLD,
    rules=[once],
    max_steps=1,
)


def test_the_clock_stops_just_past_a_time_in_a_case():
    assert 7_200_001 in verify(TASK).bounds.waits


def test_an_unmet_rule_points_at_a_guessed_clock():
    found = verify(replace(TASK, rules=[once, ships_at_noon]))
    assert found.verdict == "violated"
    assert "World(waits=...)" in found.warnings[-1]


def test_a_rule_that_was_left_out_is_named():
    assert verify(TASK).warnings == ("the rule ships_at_noon is not in the task's `rules`",)


def test_two_episodes_of_one_case_are_told_apart():
    [violation] = verify(TASK, episodes=2).violations
    assert [case["id"] for case in violation.counterexample.cases] == ["a", "a-2"]


def test_the_machines_time_zone_is_impure():
    def local(change, action: Ship, now):
        return Allow() if datetime.fromtimestamp(now / 1000).hour < 12 else Deny("late")

    def zoned(change, action: Ship, now):
        return Allow() if datetime.fromtimestamp(now / 1000, UTC).hour < 12 else Deny("late")

    with pytest.raises(InputError, match="the guard 'local' uses the machine's time zone"):
        verify(replace(TASK, guards=[local]))
    assert verify(replace(TASK, guards=[zoned]))


def test_a_guard_that_the_world_counts_on_is_needed():
    def counts_on_it(shipped, action: Ship, now):
        yield (1 // (now <= 7_200_000),), None

    def never(change, action: Ship):
        return Deny("never")

    task = replace(TASK, guards=[never], world=replace(WORLD, tools=[counts_on_it]))
    [purpose] = purposes(task, verify(task))
    assert purpose_text(purpose).startswith("needed: without it, its world raised ZeroDivision")


@pytest.mark.parametrize("check", [verify, simulate])
def test_a_model_that_returns_one_bare_pair_is_named(check):
    def bare(shipped, action: Ship):
        return Change("x"), None

    with pytest.raises(InputError, match=r"the model of 'ship' must yield \(world, result\)"):
        check(replace(TASK, world=replace(WORLD, tools=[bare])))


def test_a_rule_that_raises_is_named():
    @always
    def short(shipped):
        return shipped.length < 2

    with pytest.raises(InputError, match="the rule 'short' raised AttributeError"):
        verify(replace(TASK, rules=[short]))


def test_a_misspelt_field_gets_a_suggestion():
    assert simulate(TASK, policy=lambda change: change.close).message.endswith("mean 'closes'?")


def test_a_guard_that_crashes_meets_no_expectation():
    def typo(change, action: Ship):
        raise NameError("Denny")

    result = simulate(replace(TASK, guards=[typo]))
    assert missed(result, {"status": "escalated"}) == ["guards: expected no error, but typo broke"]


def test_an_argument_of_any_type_can_be_verified():
    class Tagged(Ship):
        tags: Mapping[str, Any]

    assert verify(replace(TASK, actions=[Tagged])).bounds.arguments[0].proposals > 1


def test_a_field_that_hides_its_type_is_explained():
    class Dated(Ship):
        date: date

    if sys.version_info < (3, 14):
        assert verify(replace(TASK, actions=[Dated]))
    else:
        with pytest.raises(InputError, match="the field date hides the type"):
            replace(TASK, actions=[Dated])


@pytest.mark.parametrize("command", ["verify", "run"])
def test_a_world_that_exits_is_no_success(peas, tmp_path, command):
    source = (Path(__file__).parents[2] / "examples" / "budget.py").read_text()
    exits = source.replace("return [(balance - pay.amount, None)]", "raise SystemExit(0)")
    (tmp_path / "task.py").write_text(exits)
    done = peas(command, tmp_path)
    assert (done.returncode, "SystemExit: 0 (task.py, line" in done.stderr) == (4, True)
