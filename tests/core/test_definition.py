"""Mistakes in a task are found when it is built, all together, each with its fix."""

from collections import Counter  # noqa: F401  (named by an annotation below)
from dataclasses import dataclass
from functools import cache, partial

import pytest

from peaslab import (
    Action,
    Allow,
    Deny,
    End,
    Keyed,
    Once,
    Read,
    Sensitive,
    Start,
    Stop,
    Task,
    Value,
    World,
    always,
    replace,
    sometimes,
)
from peaslab.core.errors import TaskError


class Ticket(Value):
    id: str


class Look(Read):
    pass


class Pay(Once):
    amount: int


def small(facts: Ticket, pay: Pay):
    return Allow()


def start(case: Ticket):
    return Start(case, None)


def tool(world, action: Look | Pay):
    yield world, None


WORLD = World(start=start, cases=[Ticket("t")], tools=[tool])


def build(**changes):
    fields = {"name": "desk", "request": Ticket, "actions": [Look, Pay], "guards": [small]}
    return Task(**fields | changes)


def problem(**changes):
    with pytest.raises(TaskError) as caught:
        build(**changes)
    (only,) = caught.value.problems
    return only


def annotated(action, facts=Ticket):
    def check(facts, action):
        return Allow()

    check.__annotations__ = {"facts": facts, "action": action}
    return check


def test_mistakes_are_reported_together():
    class Note(Read):
        tags: list[str]

    with pytest.raises(TaskError) as caught:
        build(actions=[Note, Pay], guards=[], max_steps=0, rules=[small])
    assert str(caught.value).splitlines() == [
        "task 'desk' has 4 mistakes:",
        "  - action 'note': Note.tags is mutable; use tuple[X, ...]",
        "  - rule 'small' is of no kind; mark it @always or @sometimes",
        "  - max_steps is 0; use a whole number from 1 up",
        "  - action 'pay' writes, but has no guard; add one to `guards`, "
        "or say unguarded=[Pay] if anything goes",
    ]


@pytest.mark.parametrize("effect", [Keyed, Once])
def test_a_write_needs_a_guard_or_an_excuse(effect):
    class Send(effect):
        pass

    assert problem(actions=[Pay, Send]).startswith("action 'send' writes, but has no guard")
    assert build(actions=[Pay, Send], unguarded=[Send]).decide(Ticket("t"), "send").allowed


# Guards


class Other(Value):
    id: str


class Pays(Once):
    pass


def no_facts(pay: Pay): ...
def swapped(pay: Pay, facts: Ticket): ...
def clock(facts: Ticket, pay: Pay, time: int): ...
async def waits(facts: Ticket, pay: Pay): ...


UNAIMED = (
    "does not say which action it is for; annotate its second parameter with an action's class, "
    "a union of them, or `Action`"
)


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        (lambda facts, pay: Allow(), f"guard '<lambda>' {UNAIMED}"),
        (swapped, f"guard 'swapped' {UNAIMED}"),
        (annotated(Pay | None), f"guard 'check' {UNAIMED}"),
        (annotated([Pay, Look]), f"guard 'check' {UNAIMED}"),
        (no_facts, "guard 'no-facts' must be a function of (facts, action[, now])"),
        (clock, "guard 'clock' must be a function of (facts, action[, now])"),
        ("small", "guard must be a function of (facts, action[, now]), not 'small'"),
        (Allow(), "guard must be a function of (facts, action[, now]), not Allow()"),
        (waits, "guard 'waits' is async, but must be pure; write it with plain `def`"),
        (
            annotated(Pays),
            "guard 'check' is for Pays, which is not in `actions`; add it, or did you mean 'Pay'?",
        ),
        (
            annotated("Pya"),
            "guard 'check' is annotated with 'Pya', which its module does not define; "
            "put it at the top level there, or did you mean 'Pay'?",
        ),
        (
            annotated("Counter.Pay"),
            "guard 'check' has an annotation that is no type: "
            "type object 'Counter' has no attribute 'Pay'",
        ),
        (
            annotated(Pay, facts=Other),
            "guard 'check' takes Other, but the task's facts are Ticket; "
            "change the annotation, or set facts=Other",
        ),
    ],
)
def test_a_bad_guard_is_one_mistake(guard, message):
    assert problem(guards=[guard]) == message


def test_prose_in_an_annotation_is_a_mistake():
    assert "has an annotation that is no type" in problem(guards=[annotated("a payment")])


def at_most(facts: "Ticket", pay: "Pay", limit: int):
    """No large payments."""
    return Allow() if pay.amount <= limit else Deny("large")


def limit_first(limit: int, facts: Ticket, pay: Pay, now: int):
    return at_most(facts, pay, limit)


@cache
def cached(facts: "Ticket", pay: "Pay"):
    return at_most(facts, pay, 5)


class AtMost:
    def __call__(self, facts: Ticket, pay: Pay):
        return at_most(facts, pay, 5)

    def method(self, facts: Ticket, pay: Pay):
        return self(facts, pay)


@pytest.mark.parametrize(
    ("guard", "name"),
    [
        (partial(at_most, limit=5), "at-most"),
        (partial(limit_first, 5), "limit-first"),
        (cached, "cached"),
        (AtMost(), "AtMost"),
        (AtMost().method, "method"),
    ],
)
def test_any_annotated_callable_can_be_a_guard(guard, name):
    task = build(guards=[guard])
    assert task.decide(Ticket("t"), Pay(5), now=0).allowed
    denied = task.decide(Ticket("t"), Pay(6), now=0)
    assert (denied.guard, denied.reason) == (name, "large")


# Actions


class NoEffect(Action):
    pass


class Both(Read, Once):
    pass


class Endless(End):
    pass


class AnnotatedEnd(End):
    ends: Stop = Stop("closed", "done")


class AnnotatedName(Read):
    action_name: str = "find"


class Misspelt(Read):
    def on_reslt(self, facts, result): ...


class Forgetful(Read):
    def on_result(self, result): ...


class Reacts(End):
    ends = Stop("closed", "done")

    def on_result(self, facts, result): ...


class Connection:
    pass


class Opaque(Read):
    def on_result(self, facts, result: Connection): ...


class Undefined(Read):
    order: "Ordr"  # noqa: F821


NO_ACTION = (
    "is not an action class; list subclasses of Read, Keyed, Once or End, as in actions=[Lookup]"
)
NO_ENDS = "needs `ends = Stop(status, reason)`, with no annotation"


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Look(), f"Look() {NO_ACTION}"),
        ("look", f"'look' {NO_ACTION}"),
        (small, f"small {NO_ACTION}"),
        (Ticket, f"Ticket {NO_ACTION}"),
        (Pay, "2 actions are named 'pay'; rename or remove one"),
        (NoEffect, "action 'no_effect' needs one effect; subclass Read, Keyed, Once or End"),
        (Both, "action 'both' needs one effect; subclass Read, Keyed, Once or End"),
        (Endless, f"action 'endless' {NO_ENDS}"),
        (AnnotatedEnd, f"action 'annotated_end' {NO_ENDS}"),
        (AnnotatedName, 'AnnotatedName needs `action_name = "..."`, with no annotation'),
        (Misspelt, "nothing would call Misspelt.on_reslt; did you mean 'on_result'?"),
        (Reacts, "nothing would call Reacts.on_result; End calls no tool"),
        (
            Forgetful,
            "Forgetful's method 'on_result' must be a function of (self, facts, result[, now])",
        ),
        (
            Opaque,
            "the result of 'opaque': Connection cannot be read from JSON; use a subclass of Value",
        ),
        (
            Undefined,
            "action 'undefined' has a type that cannot be read from JSON: "
            "name 'Ordr' is not defined",
        ),
    ],
)
def test_a_bad_action_is_one_mistake(action, message):
    assert problem(actions=[Pay, action]) == message


def test_prose_as_a_field_type_is_a_mistake():
    class Find(Read):
        order: "the order's id"  # noqa: F722

    assert problem(actions=[Pay, Find]).startswith("action 'find' has a type that cannot be read")


def test_actions_are_named_in_snake_case_unless_they_say_otherwise():
    class FetchHTTPPage(Read):
        pass

    class Find(Read):
        action_name = "orders.find"

    class FindAgain(Find):
        pass

    task = build(actions=[Pay, FetchHTTPPage, Find, FindAgain])
    for name in "fetch_http_page", "orders.find", "find_again":
        assert task.decide(Ticket("t"), name).allowed


def test_an_action_may_object_to_its_own_defaults():
    class Find(Read):
        order: str = ""

        def __post_init__(self):
            if not self.order:
                raise ValueError("give an order")

    decision = build(actions=[Pay, Find]).decide(Ticket("t"), "find")
    assert (decision.reason, decision.message) == ("malformed-arguments", "give an order")


# Everything else


@dataclass
class Plain:
    id: str


class Tally(Value):
    spent: int = 0


class Unready(Value):
    ticket: Ticket
    spent: int


class Nested(Value):
    tickets: tuple[set[str], ...]


def listing(facts: Ticket) -> list[str]: ...


FIRST_FACTS = (
    "(request); give it a first field of type Ticket and defaults for the rest, "
    "or make `facts` a function of (request)"
)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "`name` must be a string"),
        ({"actions": []}, "there are no actions; list them in actions=[...]"),
        ({"actions": Pay}, "`actions` must be a list; write actions=[...]"),
        ({"guards": small}, "`guards` must be a list; write guards=[...]"),
        ({"guards": [small, small]}, "2 guards are named 'small'; rename or remove one"),
        ({"unguarded": True}, "`unguarded` must be a list; write unguarded=[...]"),
        ({"request": Plain}, "the request must be a subclass of Value, not Plain"),
        ({"request": Nested}, "the request: Nested.tickets is mutable; use frozenset[X]"),
        ({"facts": Tally}, f"the first facts are Tally{FIRST_FACTS}"),
        ({"facts": Unready}, f"the first facts are Unready{FIRST_FACTS}"),
        ({"facts": Tally()}, "`facts` must be a function of (request), not Tally(spent=0)"),
        (
            {"facts": lambda request: request},
            "the facts (a class, or the return annotation of a function) "
            "must be a subclass of Value, not Any",
        ),
        ({"sensor": listing}, "the observation: list is mutable; use tuple[X, ...]"),
        ({"policy": "clerk"}, "policy must be a function of (observation[, refusal]), not 'clerk'"),
        ({"policy": small}, "policy 'small' must be a function of (observation[, refusal])"),
        ({"max_steps": True}, "max_steps is True; use a whole number from 1 up"),
        ({"on_invalid": "refuse"}, "`on_invalid` must be a Stop(status, reason)"),
        ({"rules": [always(start)]}, "rules judge a world; give the task world=World(...)"),
        ({"world": World}, "`world` must be a World(start=..., cases=[...], tools=[...])"),
        (
            {"actions": Pay, "world": replace(WORLD, samples=[Pay(1)])},
            "`actions` must be a list; write actions=[...]",
        ),
    ],
)
def test_a_bad_setting_is_one_mistake(changes, message):
    assert problem(**changes) == message


@pytest.mark.parametrize("holder", [Ticket, Value, Ticket | None, Sensitive[Ticket]])
def test_the_first_field_of_the_facts_may_be_anything_that_holds_the_request(holder):
    class Facts(Value):
        ticket: holder
        spent: int = 0

    task = build(facts=Facts, guards=[annotated(Pay, facts=Facts)])
    assert task.decide(Facts(Ticket("t")), Pay(1)).allowed


class Expecting(Value):
    id: str
    expect: str


class Status(Value):
    status: str


def only_look(world, action: Look): ...
def start_tally(case: Tally): ...
def start_expecting(case: Expecting): ...
def report_status(world) -> Status: ...


MODELS = "models; `tools` needs exactly one function of (world, action: "


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tools": [only_look]}, f"action 'pay' has 0 {MODELS}Pay)"),
        ({"tools": [only_look, tool]}, f"action 'look' has 2 {MODELS}Look)"),
        ({"tools": {"pay": tool}}, "`tools` must be a list; write tools=[...]"),
        ({"tools": [lambda world, action: []]}, f"model '<lambda>' {UNAIMED}"),
        ({"cases": []}, "the world has no cases; list at least one Ticket in `cases`"),
        ({"cases": [{"id": "t"}]}, "a case is a dict; make it a Ticket(...)"),
        (
            {"cases": [Ticket(1)]},
            "case Ticket(id=1) does not fit its own type: id: expected str, got int",
        ),
        (
            {"start": lambda case: None},
            "a case (the annotation of the parameter of `start`) "
            "must be a subclass of Value, not Any",
        ),
        ({"start": start_tally}, "Tally is the type of a case; give it a field `id: str`"),
        ({"start": start_expecting}, "case files use the key 'expect'; rename it in Expecting"),
        ({"report": report_status}, "every result has the key 'status'; rename it in Status"),
        ({"samples": [Pay]}, "a sample is a class; make it a Look(...) or Pay(...)"),
        ({"waits": [0.5]}, "`waits` must be whole numbers of milliseconds, from 1 up"),
        ({"max_faults": -1}, "`max_faults` must be a whole number from 1 up"),
        ({"assume": ["time"]}, '`assume` must give reasons, as in {"time": "clocks are fixed"}'),
        ({"assume": {"tiem": "fixed"}}, "'tiem' is not a fault; did you mean 'time'?"),
    ],
)
def test_a_bad_world_is_one_mistake(changes, message):
    assert problem(world=replace(WORLD, **changes)) == message


def test_a_variant_is_checked_too():
    with pytest.raises(TaskError, match="has no guard"):
        replace(build(), guards=[])


@pytest.mark.parametrize("bound", ["max_faults", "max_changes", "max_messages"])
@pytest.mark.parametrize("value", [0, 1.5])
def test_a_bound_that_would_leave_nothing_to_search_is_a_mistake(bound, value):
    assert f"`{bound}` must be a whole number" in problem(world=replace(WORLD, **{bound: value}))


@pytest.mark.parametrize("ms", [0, 1.5])
def test_a_moment_that_the_clock_cannot_move_to_is_a_mistake(ms):
    assert "`waits` must be whole numbers" in problem(world=replace(WORLD, waits=[ms]))


def test_rules_need_names_of_their_own():
    def sound(world):
        return True

    rules = [always(sound), sometimes(sound)]
    assert "2 rules are named 'sound'" in problem(world=WORLD, rules=rules)


def test_a_hook_of_the_wrong_shape_is_found_before_it_is_needed():
    class Peek(Read):
        def on_result(self, facts: Other, result):
            return facts

    assert "takes Other, but the task's facts are Ticket" in problem(actions=[Peek, Pay])
    assert "`on_approval`" in problem(world=replace(WORLD, on_approval=lambda world: world))
    assert "every result has the key 'status'" in problem(report=report_status)


def test_a_write_whose_ending_is_no_stop_is_a_mistake():
    class Last(Pay):
        ends = "done"

    assert "needs `ends = Stop(status, reason)`" in problem(actions=[Last])


def test_a_stop_is_never_traced_as_a_write_that_ends_alike():
    class Last(Pay):
        ends = Stop("closed", "paid")

    def shut(facts, pay: Pay):
        return Stop("closed", "too-late")

    assert build(actions=[Last], guards=[shut]).decide(Ticket("t"), Last(1)).enforced == "stop"
