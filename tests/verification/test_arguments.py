from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import pytest

from peaslab import Allow, Deny, InputError, Meta, Once, Start, Value, replace, verify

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


@pytest.mark.parametrize(
    ("kind", "samples", "values"),
    [
        (Annotated[int, Meta(gt=0, lt=1000)], [], [1, 999]),
        (Annotated[int, Meta(ge=HUGE - 1)], [], [HUGE - 1, HUGE]),
        (Annotated[float, Meta(ge=2, le=3)], [], [2.0, 3.0]),
        (Annotated[str, Meta(min_length=12)], [], ["no-such-idxx"]),
        (Annotated[tuple[bool, ...], Meta(min_length=3)], [], [[False] * 3, [True] * 3]),
        (tuple[Annotated[int, Meta(gt=0)]], [(40,)], [[40], [1], [HUGE]]),
        (time, [], ["00:00:00", "23:59:59", "00:00:00Z"]),
        (timedelta, [], ["P0D", "-P1D", "P100000D"]),
        (UUID, [], [str(UUID(int=0))]),
        (bytes, [], ["", "AA=="]),
    ],
)
def test_the_edges_follow_the_type_and_its_bounds(task_of, kind, samples, values):
    action = action_of(x=kind)
    found = verify(task_of(action, samples=[action(s) for s in samples]), faults="none")
    [told] = found.bounds.arguments
    assert (list(told.values["x"]), told.exhaustive) == (values, False)


def test_moments_are_tried_early_and_late_with_and_without_a_zone(tried):
    moments = [datetime.fromisoformat(text) for text in tried(datetime)[0]]
    assert {(m.year, m.tzinfo) for m in moments} == {
        (year, zone) for year in (1970, 9999) for zone in (UTC, None)
    }


def test_every_key_and_every_value_of_a_mapping_is_tried(tried):
    values, _ = tried(Mapping[str, int], {"tea": 2})
    assert all(edge in values for edge in ({"tea": -1}, {"tea": HUGE}, {"no-such-id": 2}))


def test_a_type_that_is_used_twice_is_tried_in_both_places(tried):
    values, exhaustive = tried(tuple[Line, Line])
    assert (values, exhaustive) == ([[a, b] for a in LINES for b in LINES], True)


@pytest.mark.parametrize("kind", [Line, tuple[int, int], tuple[int, ...], Mapping[str, int], str])
def test_a_sample_may_leave_an_optional_argument_empty(tried, kind):
    assert None in tried(kind | None, None)[0]


def test_a_sample_of_one_variant_does_not_hide_the_others(tried):
    assert tried(Card | Cash, Cash()) == tried(Card | Cash)


class Ticket(Value):
    id: str
    order: str


@pytest.fixture
def tried_in_shop(task_of):
    """What is tried in a task whose cases mention two orders, an amount and a share."""

    def start(case: Ticket):
        return Start(case, (77, 2.5, True, None))

    def search(kind, *samples):
        action = action_of(x=kind)
        task = task_of(action, samples=[action(s) for s in samples])
        cases = [Ticket("first", "A-1"), Ticket("second", "B-2")]
        task = replace(task, request=Ticket, world=replace(task.world, start=start, cases=cases))
        return list(verify(task, faults="none").bounds.arguments[0].values["x"])

    return search


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (str, ["A-1", "B-2", "", "no-such-id"]),
        (int, [77, 0, -1, -HUGE, HUGE]),
        (float, [77.0, 2.5, 0.0, 0.01, -1.0, -float(HUGE), float(HUGE)]),
    ],
)
def test_without_samples_what_the_cases_mention_is_tried(tried_in_shop, kind, values):
    assert tried_in_shop(kind) == values


def test_samples_take_the_place_of_what_the_cases_mention(tried_in_shop):
    assert tried_in_shop(str, "C-3") == ["C-3", "", "no-such-id"]


def test_one_at_a_time_starts_from_each_sample(task_of):
    action = action_of(**dict.fromkeys("abcdefgh", int))

    def sound(done):
        return not any(do.a == do.b == 6 and do.h < 0 for do in done)

    task = task_of(action, sound, samples=[action(*[5] * 8), action(*[6] * 8)])
    assert verify(task, faults="none").verdict == "violated"


def test_one_at_a_time_needs_no_sample(task_of):
    action = action_of(**dict.fromkeys("abcdefgh", int))
    task = task_of(action, lambda done: all(do.h >= 0 for do in done))
    assert verify(task, faults="none").verdict == "violated"


def test_all_combinations_are_not_called_one_at_a_time(task_of):
    [told] = verify(task_of(action_of(x=bool, y=bool))).bounds.arguments
    assert (told.proposals, told.one_at_a_time) == (4, False)


def test_an_action_that_even_its_samples_cannot_get_through_is_only_warned_of(task_of):
    found = verify(task_of(Pay, guards=[capped_at(0)], samples=[Pay(40)]))
    assert (found.verdict, found.warnings) == ("holds", ("the action pay is never allowed",))
    assert "tried for pay got past" in verify(task_of(Pay, guards=[capped_at(0)])).why


def test_the_samples_of_one_action_are_not_taken_for_another(task_of):
    class Tip(Once):
        amount: int

    def tool(world, action: Pay | Tip):
        yield world, None

    task = task_of(Pay)
    world = replace(task.world, tools=[tool], samples=[Pay(40)])
    found = verify(replace(task, actions=[Pay, Tip], unguarded=[Pay, Tip], world=world))
    assert [40 in told.values["amount"] for told in found.bounds.arguments] == [True, False]
