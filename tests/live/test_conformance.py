import threading
from enum import Enum
from typing import Any, Literal

import pytest
from msgspec.inspect import type_info

from peaslab import Allow, Failed, Limit, Once, Read, Start, Task, Value, World, always, replace
from peaslab.live import Inbox, Runtime
from peaslab.live.conformance import shapes, surprises
from peaslab.live.journal import Journal

NO_FAULTS = dict.fromkeys(["fail", "lost", "late", "crash"], "the network is perfect")


class Job(Value):
    id: str


class Door(Value):
    state: Literal["open", "shut", "jammed"]
    serial: int
    owner: str | None = None


class Look(Read):
    def on_result(self, facts: Job, door: Door) -> Job:
        return facts


class Knock(Once):
    pass


def start(job: Job):
    return Start(job, (Door("shut", 1), 0))


def look(world, action: Look):
    yield world, world[0]


def knock(world, action: Knock):
    yield (world[0], world[1] + 1), None


def knock_opens(world, action: Knock):
    yield (replace(world[0], state="open"), 1), None


def wind(world):
    yield replace(world[0], state="open"), world[1]


def anything(facts, action: Knock):
    return Allow()


def house(rules=(), guards=(anything,), **world):
    model = World(**{"start": start, "cases": [Job("a")], "tools": [look, knock]} | world)
    parts = {"request": Job, "actions": [Look, Knock], "guards": guards, "max_steps": 3}
    return Task(name="house", world=model, rules=rules, **parts)


@pytest.fixture
def path(place):
    return place


def record(path, *calls, **tools):
    """Each call is a proposal, and what its tool returns or raises."""

    def tool(call):
        if isinstance(answer, Exception):
            raise answer
        return answer

    with Runtime(house(), {"look": tool, "knock": tool} | tools, path, attempts=1) as runtime:
        session = runtime.open(Job("live"))
        for proposal, answer in calls:  # noqa: B007
            session.submit(proposal)


def check(path, task, max_states=10_000):
    with Journal(path) as journal, journal.snapshot():
        return surprises(task, journal, 1, max_states)


def told(path, task):
    found = check(path, task)
    assert all(surprise.certain for surprise in found)
    return list(map(str, found))


def test_open_scalars_may_be_anything(path):
    record(path, (Look(), Door("shut", 99)))
    assert told(path, house()) == []


@pytest.mark.parametrize(
    ("door", "shape"),
    [
        (Door("jammed", 1), 'Door(state="jammed", serial=int, owner=null)'),
        (Door("shut", 1, "ada"), 'Door(state="shut", serial=int, owner=str)'),
    ],
)
def test_finite_parts_must_be_ones_that_the_model_gives(path, door, shape):
    record(path, (Look(), door), (Look(), door))
    (found,) = check(path, house())
    assert (found.shape, found.count, found.first, found.certain) == (shape, 2, "live", True)


def test_results_that_take_a_change_or_a_write_are_found_past_a_broken_rule(path):
    @always
    def never(world):
        return False

    record(path, (Look(), Door("open", 7)))
    assert len(told(path, house([never]))) == 1
    assert told(path, house([never], changes=[wind])) == []
    assert told(path, house([never], tools=[look, knock_opens])) == []
    assert len(told(path, house(changes=[wind], assume={"change": "no wind"}))) == 1


def test_a_search_that_is_cut_short_accuses_nobody(path):
    record(path, (Look(), Door("jammed", 1)))
    (found,) = check(path, house(), max_states=1)
    assert (found.certain, found.why) == (False, "the search was stopped by the limit of 1 states")


def test_the_search_ends_once_everything_is_accounted_for(path):
    def untouched(world):
        raise AssertionError

    record(path, (Look(), Door("shut", 2)))
    assert told(path, house(changes=[untouched])) == []


def test_a_search_that_never_calls_the_tool_accuses_nobody(path):
    def never(facts, action: Knock):
        return Limit(key="", cap=0)

    record(path, (Knock(), None))
    (found,) = check(path, house(guards=[never]))
    assert (found.certain, found.why) == (False, "the search never got to call it")


def test_a_failure_needs_the_fault_or_the_model(path):
    def refusing(world, action: Knock):
        yield world, Failed("Nobody is in.")

    record(path, (Knock(), Failed("No.")))
    assert told(path, house()) == []
    assert told(path, house(assume={"fail": "never"})) == ["knock failed"]
    assert told(path, house(assume={"fail": "never"}, tools=[look, refusing])) == []


def test_an_unanswered_call_needs_any_fault_that_could_cause_it(path):
    record(path, (Knock(), OSError()), reconcile_knock=lambda call: None)
    assert told(path, house(assume=NO_FAULTS)) == [
        "knock acted without a reply",
        "knock went unanswered",
    ]
    but_timeouts = {fault: why for fault, why in NO_FAULTS.items() if fault != "fail"}
    assert told(path, house(assume=but_timeouts)) == ["knock acted without a reply"]
    assert told(path, house(assume={"fail": "never", "lost": "never"})) == []


@pytest.mark.parametrize(
    ("written_off", "words"),
    [
        (False, "replied after its deadline"),
        (True, "acted after it was settled as not having acted"),
    ],
)
def test_late_replies(path, written_off, words):
    release = threading.Event()
    tools = {"look": lambda call: None, "knock": lambda call: release.wait(60) and None}
    with Runtime(house(), tools, path, tool_timeout=0.05) as runtime:
        session = runtime.open(Job("live"))
        ticket = session.submit(Knock()).ticket
        if written_off:
            runtime.journal.database.leave()
            Inbox(runtime.journal).settle(ticket, "test", acted=False)
            session.resume()
        release.set()
    assert told(path, house(assume={"lost": "never", "late": "never"})) == [f"knock {words}"]
    assert len(told(path, house())) == written_off


def test_a_read_may_change_only_if_something_in_the_world_changes_that_read(path):
    def passer_by(world):
        yield world[0], world[1] + 1

    def blurred(world, action: Look):
        yield from [(world, world[0]), (world, replace(world[0], serial=2))]

    record(path, (Look(), Door("shut", 1)), (Look(), Door("shut", 2)))
    assert told(path, house(changes=[passer_by])) == ["look gave two answers to the same read"]
    assert told(path, house(changes=[wind])) == []
    assert told(path, house(tools=[look, knock_opens])) == []
    assert told(path, house(tools=[blurred, knock])) == []


class Colour(Enum):
    RED = "red"


class Cat(Value, tag=True):
    indoor: bool


class Dog(Value, tag=True):
    tricks: tuple[Literal["sit", "beg"], ...]


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Any, {"a": None}, {"anything"}),
        (int | str, "a", {"str"}),
        (Literal[1] | str, 1, {"1"}),
        (tuple[Colour, float | None], (Colour.RED, 0.5), {'("red", float)'}),
        (Cat | Dog, Cat(True), {"Cat(indoor=true)"}),
        (Cat | Dog, Dog(()), {"Dog(tricks=[])"}),
        (
            Dog,
            Dog(("sit", "beg", "sit")),
            {"Dog(tricks=[...])", '"sit" in tricks', '"beg" in tricks'},
        ),
        (dict[str, bool], {"a": False}, {"[...]", "false in a list"}),
    ],
)
def test_shapes(kind, value, expected):
    assert shapes(value, type_info(kind)) == expected
