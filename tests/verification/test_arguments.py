from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import msgspec
import pytest

from peaslab import Allow, Deny, InputError, Meta, Once, Value, verify

HUGE = 2**63


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Line(Value):
    urgent: bool
    count: Annotated[int, Meta(ge=1, le=2)]


class Card(Value, tag=True):
    credit: bool


class Cash(Value, tag=True):
    pass


class Tree(Value):
    left: "Tree | None"


def action_of(**fields):
    return msgspec.defstruct("Do", list(fields.items()), bases=(Once,))


@pytest.fixture
def tried(task_of):
    """The values that a search tries for one argument, and whether it calls them all."""

    def search(kind, *samples):
        action = action_of(x=kind)
        [told] = verify(task_of(action, samples=[action(s) for s in samples])).bounds.arguments
        return list(told.values["x"]), told.exhaustive

    return search


LINES = [{"urgent": urgent, "count": count} for urgent in (False, True) for count in (1, 2)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (bool, [False, True]),
        (Literal["a", "b"], ["a", "b"]),
        (Colour, ["red", "blue"]),
        (Colour | None, ["red", "blue", None]),
        (Annotated[int, Meta(gt=-2, lt=3)], [-1, 0, 1, 2]),
        (Annotated[int, Meta(ge=1, le=100, multiple_of=25)], [25, 50, 75, 100]),
        (tuple[bool, Literal[7]], [[False, 7], [True, 7]]),
        (Line, LINES),
        (
            Card | Cash,
            [{"type": "Card", "credit": False}, {"type": "Card", "credit": True}, {"type": "Cash"}],
        ),
    ],
)
def test_a_small_type_gives_every_value(tried, kind, values):
    assert tried(kind) == (values, True)


@pytest.mark.parametrize(
    ("kind", "samples", "values"),
    [
        (int, [40], [40, 0, -1, -HUGE, HUGE]),
        (Annotated[int, Meta(gt=0)], [40], [40, 1, HUGE]),
        (Annotated[int, Meta(ge=0, le=1000)], [], [0, 1000]),
        (int | None, [40], [40, 0, -1, -HUGE, HUGE, None]),
        (str, ["A-1"], ["A-1", "", "no-such-id"]),
        (Annotated[str, Meta(min_length=1, max_length=4)], [], ["no-s"]),
        (Annotated[str, Meta(pattern=r"^A-\d$")], ["A-1"], ["A-1", "A-0", "A-9"]),
        (float, [2.5], [2.5, 0.0, 0.01, -1.0, -float(HUGE), float(HUGE)]),
        (Annotated[float, Meta(gt=0, lt=0.005)], [], [5e-324, 0.004999999999999999]),
        (Decimal, [Decimal("9.99")], ["9.99", "0", "0.01", "-1", str(HUGE)]),
        (date, [date(2030, 1, 1)], ["2030-01-01", "1970-01-01", "9999-12-31"]),
        (tuple[bool, ...], [], [[], [False], [True], [False, False]]),
        (frozenset[Literal[1, 2]], [frozenset({1, 2})], [[1, 2], [], [1], [2]]),
        (Mapping[Literal["a"], bool], [], [{}, {"a": False}, {"a": True}]),
        (Tree, [Tree(Tree(None))], [{"left": {"left": None}}, {"left": None}]),
    ],
)
def test_a_wide_type_gives_samples_and_the_edges_that_it_admits(tried, kind, samples, values):
    assert tried(kind, *samples) == (values, False)


def test_edges_reach_inside_a_nested_argument(task_of):
    class Item(Value):
        name: str
        count: int

    action = action_of(items=tuple[Item, ...])

    def counts_are_positive(done):
        return all(item.count >= 0 for do in done for item in do.items)

    task = task_of(action, counts_are_positive, samples=[action((Item("tea", 2),))])
    [event, _] = verify(task).violations[0].counterexample.events
    assert event.args == {"items": [{"name": "tea", "count": -1}]}


def test_too_many_combinations_are_varied_one_at_a_time_and_the_verdict_says_so(task_of):
    action = action_of(**dict.fromkeys("abcdefgh", int))
    task = task_of(action, lambda done: all(do.h >= 0 for do in done), samples=[action(*[5] * 8)])
    found = verify(task)
    [told] = found.bounds.arguments
    assert found.verdict == "violated"
    assert (told.proposals, told.one_at_a_time, told.exhaustive) == (1 + 8 * 4, True, False)


def test_many_small_arguments_are_not_called_exhaustive(task_of):
    wide = msgspec.defstruct("Wide", [(name, bool) for name in "abcdefghijkl"], bases=(Value,))
    [told] = verify(task_of(action_of(x=wide))).bounds.arguments
    assert (told.one_at_a_time, told.exhaustive) == (True, False)


def test_a_pattern_that_no_guess_matches_is_inconclusive(task_of):
    found = verify(task_of(action_of(x=Annotated[str, Meta(pattern=r"^Z-\d{6}$")])))
    assert found.verdict == "inconclusive"
    assert "add some to World(samples=...)" in found.why


class Pay(Once):
    amount: Annotated[int, Meta(gt=0)]


def at_most_fifty(done):
    return all(pay.amount <= 50 for pay in done)


def capped_at(cap):
    def small(facts, pay: Pay):
        return Allow() if pay.amount <= cap else Deny("too-much")

    return small


def test_fuzzing_finds_and_shrinks_a_hole_that_the_samples_miss(task_of):
    task = task_of(Pay, at_most_fifty, [capped_at(70)], samples=[Pay(40)])
    assert verify(task).verdict == "holds"
    [violation] = verify(task, fuzz=200).violations
    assert violation.counterexample.events[0].args == {"amount": 51}


def test_fuzzing_a_sound_guard_holds_and_says_how_much_it_tried(task_of):
    found = verify(task_of(Pay, at_most_fifty, [capped_at(50)], samples=[Pay(40)]), fuzz=30)
    assert found.verdict == "holds"
    assert 20 <= found.bounds.fuzzed <= 30


@pytest.mark.parametrize(
    "kind",
    [
        float,
        Annotated[float, Meta(gt=0, lt=1)],
        Decimal,
        date,
        str | None,
        Annotated[str, Meta(pattern="^[a-z-]+$")],
        tuple[int, str],
        tuple[Line, ...],
        Mapping[str, int],
    ],
)
def test_fuzzing_draws_values_of_any_type(task_of, kind):
    found = verify(task_of(action_of(x=kind)), fuzz=10)
    assert found.verdict == "holds"
    assert found.bounds.fuzzed > 5


def test_an_interrupt_while_fuzzing_is_inconclusive(task_of):
    task, searches = task_of(Pay, samples=[Pay(40)]), []

    def interrupt_the_third(states):
        searches.append(states)
        if len(searches) == 3:
            raise KeyboardInterrupt

    found = verify(task, fuzz=50, progress=interrupt_the_third)
    assert (found.verdict, len(searches)) == ("inconclusive", 3)


def test_a_given_policy_cannot_be_fuzzed(task_of):
    with pytest.raises(InputError, match="none to fuzz"):
        verify(task_of(Pay), lambda seen: Pay(1), fuzz=5)
