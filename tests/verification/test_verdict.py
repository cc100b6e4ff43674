import gc
import json
import sys
from datetime import time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch
from uuid import UUID

import msgspec
import pytest

from peaslab import (
    Action,
    Allow,
    Ask,
    Deny,
    InputError,
    Keyed,
    Limit,
    Once,
    Start,
    Value,
    always,
    load_task,
    replace,
    sometimes,
    verify,
)
from peaslab.core.errors import TaskError
from peaslab.simulation.agent import Halt
from peaslab.verification import replay
from peaslab.verification.purposes import purposes


class Do(Once):
    pass


class Box(Value):
    content: object


def never(facts, action: Do):
    return Deny("no")


@sometimes
def gets_done(done):
    return bool(done)


def count_up(count, action):
    yield count + 1, None


@pytest.mark.parametrize("name", ["maintenance", "freshness"])
def test_the_first_two_stages_hold_under_what_they_assume(name):
    found = verify(load_task(name))
    assert (found.verdict, found.warnings) == ("holds", ())
    assert found.bounds.faults == ("fail", "lost", "late", "crash")
    assert set(found.bounds.assumptions) == {"time", "change"}


def test_without_its_guard_freshness_breaks_in_two_steps():
    [violation] = verify(load_task("freshness"), without="fresh-record").violations
    assert (violation.rule, len(violation.steps)) == ("drafts-are-fresh", 2)


@pytest.mark.parametrize(
    ("faults", "rule", "between"),
    [("all", "drafts-are-justified", "change"), ("time", "drafts-are-fresh", "time")],
)
def test_freshness_has_a_hole_between_check_and_act(faults, rule, between):
    [violation] = verify(load_task("freshness"), faults=faults).violations
    assert violation.rule == rule
    assert between in [step.kind for step in violation.steps[1:-1]]


def test_guards_that_refuse_everything_fail(task_of):
    task = replace(task_of(Do, guards=[never]), rules=[gets_done])
    found = verify(task)
    assert found.verdict == "violated"
    assert [(v.rule, v.kind, v.steps) for v in found.violations] == [("gets-done", "sometimes", ())]
    assert verify(task, without="never").verdict == "holds"


def test_having_no_rules_is_an_error(task_of):
    with pytest.raises(TaskError, match="no rules"):
        verify(replace(task_of(Do), rules=[]))


def test_a_rule_that_the_first_world_breaks_needs_no_steps(task_of):
    [violation] = verify(task_of(Do, lambda done: False)).violations
    assert (violation.kind, violation.steps) == ("always", ())


def test_a_rule_must_answer_true_or_false(task_of):
    with pytest.raises(TaskError, match="returned None, not True or False"):
        verify(task_of(Do, lambda done: None))


@pytest.mark.parametrize(
    ("budget", "why"),
    [({"max_states": 10}, "the limit of 10 states"), ({"max_seconds": 0}, "the time limit")],
)
def test_a_search_cut_short_never_passes(task_of, budget, why):
    task = task_of(Do, model=count_up, first=0, steps=50)
    assert verify(task)
    found = verify(task, **budget)
    assert not found
    assert (found.verdict, found.why) == ("inconclusive", f"the search was stopped by {why}")
    assert gc.isenabled()


def test_a_search_cut_short_does_not_fail_a_sometimes_rule(task_of):
    task = task_of(Do, model=count_up, first=0, steps=50)
    task = replace(task, rules=[sometimes(lambda count: count == 50)])
    assert verify(task, max_states=10).verdict == "inconclusive"


def test_running_out_of_memory_in_a_guard_is_no_refusal(task_of):
    def greedy(facts, action: Do):
        raise MemoryError

    found = verify(task_of(Do, lambda done: not done, [greedy]))
    assert (found.verdict, found.why) == (
        "inconclusive",
        "the search was stopped by a lack of memory",
    )


def test_a_guard_that_breaks_is_named(task_of):
    def sloppy(facts, action: Do):
        return True

    assert "the guard sloppy breaks" in verify(task_of(Do, guards=[sloppy])).warnings[0]


LOOKALIKES = [
    (1, True, 1.0, Decimal(1), Decimal("1.0"), "1"),
    (0.0, -0.0, 0, False, None, ""),
    (-1, -2, 0, sys.hash_info.modulus),  # Equal hashes.
    ((1,), (True,), frozenset({1}), frozenset({True}), Box(1), Box(True), {"a": 1}, {"a": 1.0}),
]


@pytest.mark.parametrize("values", LOOKALIKES)
def test_distinct_worlds_never_merge(task_of, values):
    def any_of_them(box, action):
        return [(Box(value), None) for value in values]

    found = verify(task_of(Do, model=any_of_them, first=Box("start")), faults="none")
    assert found.states == 1 + len(values)


@pytest.mark.parametrize("values", LOOKALIKES)
def test_distinct_results_and_facts_never_merge(task_of, values):
    class Learn(Once):
        def on_result(self, facts, result):
            return Box(result)

    def any_of_them(world, action):
        return [(world, value) for value in values]

    task = task_of(Learn, model=any_of_them, more={"facts": Box})
    assert verify(task, faults="none").states == 1 + len(values)


class Shop(Value):
    box: Box


@pytest.mark.parametrize(
    ("after", "result", "complaint"),
    [
        (Shop(Box([])), None, "`box.content` is a list"),
        (set(), None, "`the world` is a set"),
        ((), [1], "`do's result` is a list"),
    ],
)
def test_mutable_state_is_named(task_of, after, result, complaint):
    with pytest.raises(TaskError, match=complaint):
        verify(task_of(Do, model=lambda world, action: [(after, result)]))


@pytest.mark.parametrize("result", [3, {"content": 1}])
def test_a_result_of_the_wrong_type_is_the_models_mistake(task_of, result):
    class Ask(Once):
        def on_result(self, facts, result: Box):
            return facts

    with pytest.raises(TaskError, match="the model of 'ask' gives a wrong result"):
        verify(task_of(Ask, model=lambda world, action: [(world, result)]))


def test_a_model_that_lists_nothing_is_an_error(task_of):
    with pytest.raises(TaskError, match="must yield"):
        verify(task_of(Do, model=lambda world, action: []))


@pytest.mark.parametrize(
    ("faults", "verdict"),
    [
        ("none", "holds"),
        ("fail", "holds"),
        ("lost", "violated"),
        ("late", "violated"),
        ("crash", "violated"),
    ],
)
def test_a_keyed_write_is_resent_and_a_once_write_is_not(task_of, faults, verdict):
    class Send(Keyed):
        pass

    def at_most_once(done):
        return len(done) <= 1

    assert verify(task_of(Send, at_most_once), faults=faults).verdict == verdict
    assert verify(task_of(Do, at_most_once), faults=faults).verdict == "holds"


def test_a_given_policy_is_checked_in_place_of_all(task_of):
    class Idle(list):  # Callable, but not hashable.
        def __call__(self, seen):
            return "rest"

    task = task_of(Do, lambda done: not done)
    assert verify(task).verdict == "violated"
    assert verify(task, Idle()).verdict == "holds"
    assert verify(task, lambda seen: "do").verdict == "violated"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"faults": "lots"}, "'lots' is not a fault; did you mean 'lost'"),
        ({"episodes": 0}, "episodes: expected 1 to 8"),
        ({"without": "fresh"}, "no guard 'fresh'"),
        ({"rules": "fresh"}, "no rule 'fresh'"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(InputError, match=complaint):
        verify(load_task("freshness"), **options)


def test_each_guard_is_needed_or_redundant_or_never_fires(task_of):
    class Pick(Once):
        left: bool
        right: bool

    def no_left(facts, pick: Pick):
        return Deny("left") if pick.left else Allow()

    def no_right(facts, pick: Pick):
        return Deny("right") if pick.right else Allow()

    def easy(facts, action: Action):
        return Allow()

    def never_left(done):
        return not any(pick.left for pick in done)

    task = task_of(Pick, never_left, [no_left, no_right, easy])
    found = [(p.guard, p.finding, len(p.violations)) for p in purposes(task, verify(task))]
    assert found == [
        ("no-left", "needed", 1),
        ("no-right", "redundant", 0),
        ("easy", "never-fires", 0),
    ]


def test_a_guard_that_only_drawn_arguments_wake_is_needed(task_of):
    class Pay(Once):
        amount: int

    def unlucky(facts, pay: Pay):
        return Deny("no") if 10 <= pay.amount <= 60 else Allow()

    task = task_of(Pay, lambda done: all(not 10 <= pay.amount <= 60 for pay in done), [unlucky])
    [purpose] = purposes(task, verify(task, fuzz=100), fuzz=100)
    assert purpose.finding == "needed"


class Pair(NamedTuple):
    left: object


@pytest.mark.parametrize(
    "values",
    [
        ((1,), Pair(1), Pair(True), Pair(2)),
        ((), {}, frozenset(), (("a", 1),), {"a": 1}),
        (b"1", "1", UUID(int=1), UUID(int=2), time(1), time(2), timedelta(1), timedelta(2)),
    ],
)
def test_distinct_worlds_of_rarer_types_never_merge(task_of, values):
    def any_of_them(box, action):
        return [(Box(value), None) for value in values]

    found = verify(task_of(Do, model=any_of_them, first=Box("start")), faults="none")
    assert found.states == 1 + len(values)


def test_a_record_that_is_not_frozen_is_mutable_state(task_of):
    class Loose(msgspec.Struct):
        count: int

    with pytest.raises(TaskError, match="`content` is a Loose"):
        verify(task_of(Do, model=lambda world, action: [(Box(Loose(1)), None)]))


def test_cases_whose_worlds_only_look_alike_each_get_their_own(task_of):
    task = task_of(Do, lambda world: world is not True, model=lambda world, do: [(world, None)])
    case = task.request

    def start(case: case):
        return Start(case, True if case.id == "odd" else 1)

    task = replace(task, world=replace(task.world, start=start, cases=[case("a"), case("odd")]))
    with patch("peaslab.verification.scope.MAX_STARTS", 2):  # With one world there would be three.
        assert verify(task, episodes=2).verdict == "violated"
        with pytest.raises(InputError, match="ways to start"):
            verify(replace(task, world=replace(task.world, cases=[case(id) for id in "abc"])))


def test_every_result_is_checked_against_its_type(task_of):
    class Count(Once):
        def on_result(self, facts, result: int):
            return facts

    with pytest.raises(TaskError, match="the model of 'count' gives a wrong result"):
        verify(task_of(Count, model=lambda world, action: [(world, 1), (world, None)]))


def test_only_the_rules_that_are_named_are_checked(task_of):
    @always
    def untouched(done):
        return not done

    task = replace(task_of(Do), rules=[untouched, gets_done])
    assert verify(task).bounds.rules == ("untouched", "gets-done")
    assert verify(task, rules="untouched").verdict == "violated"
    found = verify(task, rules=["gets-done"])
    assert (found.verdict, found.bounds.rules) == ("holds", ("gets-done",))


def test_a_verdict_and_its_counterexample_say_which_guards_were_taken_out(task_of):
    def untouched(done):
        return not done

    task = task_of(Do, untouched, [never])
    found = json.loads(json.dumps(verify(task, without="never").to_dict()))
    stored = found["violations"][0]["counterexample"]
    assert (found["bounds"]["without"], stored["rule"]) == (["never"], "untouched")
    assert replay(task, stored).broken_rules == ("untouched",)


def test_a_broken_rule_that_does_not_repeat_is_neither_believed_nor_dismissed(task_of):
    def forgetful(task, counterexample):
        return replace(replay(task, counterexample), broken_rules=())

    with patch("peaslab.verification.verdict.replay", forgetful):
        found = verify(task_of(Do, lambda done: not done))
    assert (found.verdict, "does not repeat" in found.why) == ("inconclusive", True)


def test_a_search_within_its_limits_runs_to_the_end(task_of):
    task = task_of(Do, model=count_up, first=0, steps=5)
    found = verify(task, faults="none", max_states=6, max_seconds=600, max_memory_mib=500)
    assert (found.verdict, found.states, found.transitions) == ("holds", 6, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="There, only a MemoryError stops the search.")
@pytest.mark.parametrize(
    ("growth", "why"), [(90, None), (110, "the search was stopped by the limit of 100 MiB")]
)
def test_a_search_that_outgrows_its_memory_never_passes(task_of, growth, why):
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peaks = (SimpleNamespace(ru_maxrss=mib * unit) for mib in chain([500], repeat(500 + growth)))
    with patch("resource.getrusage", lambda who: next(peaks)):
        found = verify(task_of(Do), max_memory_mib=100)
    assert (found.verdict, found.why) == ("inconclusive" if why else "holds", why)


def test_hooks_and_policies_that_break_are_warned_of(task_of):
    class Fumble(Once):
        def on_result(self, facts, result):
            return None

    def first_facts(case) -> Box:
        raise KeyError

    assert "ends as task-error: Fumble.on_result" in verify(task_of(Fumble)).warnings[0]
    assert "ends as task-error" in verify(task_of(Do, more={"facts": first_facts})).warnings[0]
    [warning] = verify(task_of(Do), lambda seen: 1 / 0).warnings
    assert "ends as policy-error" in warning


def test_a_guard_fires_if_its_limit_is_reached_or_it_asks_beside_another(task_of):
    def once(facts, action: Do):
        return Limit(key="k", cap=1)

    def boss(facts, action: Do):
        return Ask("sure")

    def auditor(facts, action: Do):
        return Ask("really")

    assert verify(task_of(Do, guards=[once], steps=1)).idle_guards == ("once",)
    assert verify(task_of(Do, guards=[once, boss, auditor], steps=2)).idle_guards == ()


def test_the_bounds_claim_only_what_was_searched(task_of):
    def ask(facts, action: Do):
        return Ask("sure")

    def wipe(done):
        yield ()

    def idle(seen):
        return "rest"

    task = task_of(Do, guards=[ask], changes=[wipe], assume={"crash": "it never does"})
    full, none = verify(task, faults="all").bounds, verify(task, faults="none").bounds
    assert (full.lapses, full.changes, full.assumptions, full.user) == (True, ("wipe",), {}, None)
    assert (none.lapses, none.changes, none.policy) == (False, (), "any")
    one = verify(task, idle).bounds
    assert (one.lapses, one.policy, one.arguments) == (False, "idle", ())


def test_a_policy_that_runs_out_of_time_proves_nothing(task_of):
    def slow(seen):
        raise Halt("policy-timeout")

    found = verify(task_of(Do, lambda done: not done), slow)
    assert (found.verdict, "ran out of time" in found.why) == ("inconclusive", True)


def test_an_outcome_that_is_nothing_new_does_not_hide_the_next(task_of):
    def maybe_rise(level):
        return [0, 1]

    def idle(level, action):
        yield level, None

    task = task_of(Do, lambda level: level == 0, model=idle, first=0, changes=[maybe_rise])
    assert verify(task, faults="change").verdict == "violated"
