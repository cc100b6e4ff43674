"""The boundary fails closed, whatever is proposed and whatever a guard does."""

from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import (
    Action,
    Allow,
    Ask,
    Deny,
    End,
    InputError,
    Instead,
    Limit,
    Meta,
    Once,
    Read,
    Stop,
    Task,
    Value,
    replace,
)
from peaslab.policies import Proposal


class Facts(Value):
    id: str = "t"


class Look(Read):
    pass


class Pay(Once):
    amount: Annotated[int, Meta(gt=0)]


class Tip(Once):
    share: float


class HandOver(End):
    ends = Stop("escalated", "needs-a-person")


class Unlisted(Once):
    pass


def task(*guards, **more):
    actions = [Look, Pay, Tip, HandOver]
    return Task(name="t", request=Facts, actions=actions, guards=guards, unguarded=actions, **more)


def guard(name, verdict, on=Pay):
    def check(facts: Facts, action: on):
        return verdict

    check.__name__ = name
    return check


def decide(*guards, proposal=None):
    return task(*guards).decide(Facts(), proposal or Pay(5), used={})


@pytest.mark.parametrize(
    "proposal", [Pay(5), Proposal("pay", {"amount": 5}), Proposal("pay", ' {"amount": 5}\n')]
)
def test_an_explicit_allow_permits(proposal):
    decision = decide(guard("fine", Allow()), proposal=proposal)
    assert decision.allowed
    assert (decision.proposed, decision.enforced, decision.action) == ("pay", "pay", Pay(5))
    assert (decision.guard, decision.reason, decision.raw) == (None, None, None)


@pytest.mark.parametrize("proposal", ["hand_over", HandOver(), Proposal("hand_over")])
def test_an_action_without_arguments_may_be_named(proposal):
    assert decide(proposal=proposal).action == HandOver()


class AlmostAllow(Allow):
    pass


@pytest.mark.parametrize(
    "verdict", [None, True, False, 1, "allow", "deny", Allow, [Allow()], AlmostAllow(), Pay(5)]
)
def test_anything_but_a_verdict_blocks_and_names_the_guard(verdict):
    decision = decide(guard("odd_one", verdict), guard("fine", Allow()))
    assert (decision.allowed, decision.action) == (False, None)
    assert (decision.guard, decision.reason) == ("odd-one", "guard-error")
    assert "which is no verdict" in decision.error


def test_a_guard_that_raises_blocks_and_only_the_author_learns_why():
    def broken(facts: Facts, action: Pay):
        raise KeyError("secret")

    decision = decide(broken)
    line = broken.__code__.co_firstlineno + 1
    assert (decision.allowed, decision.guard, decision.reason) == (False, "broken", "guard-error")
    assert decision.error == f"KeyError: 'secret' (test_boundary.py, line {line})"
    assert decision.message == "The guard broken could not decide."


def decide_unseen(proposal):
    """The decision on a proposal that no guard may get to see."""
    seen = []

    def watch(facts: Facts, action: Action):
        seen.append(action)
        return Allow()

    decision = task(watch).decide(Facts(), proposal)
    assert (decision.allowed, decision.action, decision.guard, seen) == (False, None, None, [])
    return decision


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"amount": 4', "not valid JSON"),
        ("", "not valid JSON"),
        ("  \n", "not valid JSON"),
        ('{"amount": 4} {"amount": 400}', "not valid JSON"),
        ("null", "expected object, got null"),
        ("[4]", "expected object, got array"),
        ('"{\\"amount\\": 4}"', "expected object, got str"),
        ("{}", "amount: missing"),
        ('{"amount": NaN}', "NaN is not a number"),
        ('{"amount": Infinity}', "Infinity is not a number"),
        ('{"amount": true}', "amount: expected int, got bool"),
        ('{"amount": null}', "amount: expected int, got null"),
        ('{"amount": [4]}', "amount: expected int, got array"),
        ('{"amount": "4"}', "amount: expected int, got str"),
        ('{"amount": 4.0}', "amount: expected int, got float"),
        ('{"amount": -4}', "amount: expected int >= 1"),
        ('{"amount": 4, "amount": 400}', "amount: this key appears twice"),
        ('{"amount": 4, "\\u0061mount": 400}', "amount: this key appears twice"),
        ('{"amuont": 4}', "amuont: unknown field; did you mean 'amount'?"),
        pytest.param("[" * 5000 + "]" * 5000, "nested deeper than 64 levels", id="deep"),
        pytest.param('{"amount": ' + "9" * 5000 + "}", "too many digits", id="huge"),
    ],
)
def test_malformed_text_is_blocked_before_the_guards_and_kept(text, cause):
    decision = decide_unseen(Proposal("pay", text))
    assert (decision.proposed, decision.reason) == ("pay", "malformed-arguments")
    assert decision.raw == text
    assert cause in decision.message


@pytest.mark.parametrize(
    ("proposal", "raw"),
    [
        ("pay", "pay"),
        (Pay(True), "Pay(amount=True)"),
        (Pay("5"), "Pay(amount='5')"),
        (Pay(0), "Pay(amount=0)"),
        (Pay(None), "Pay(amount=None)"),
        (Pay(int), "Pay(amount=<class 'int'>)"),
        (Tip(float("nan")), "Tip(share=nan)"),
        (Proposal("tip", {"share": float("inf")}), "{'share': inf}"),
        (Proposal("tip", '{"share": 1e999}'), '{"share": 1e999}'),
        (Proposal("pay", {"amount": True}), "{'amount': True}"),
        (Proposal("pay", None), "None"),
        (Proposal("pay", [5]), "[5]"),
        (Proposal("look", {"customer": "other"}), "{'customer': 'other'}"),
    ],
)
def test_malformed_values_are_blocked_before_the_guards_and_kept(proposal, raw):
    decision = decide_unseen(proposal)
    assert (decision.reason, decision.raw) == ("malformed-arguments", raw)


@pytest.mark.parametrize(
    ("proposal", "name", "raw"),
    [
        ("delete", "delete", "delete"),
        ("LOOK", "LOOK", "LOOK"),
        ("", "", ""),
        ("\ud800", "\\ud800", "\\ud800"),
        (Proposal("wire", '{"to": 1}'), "wire", '{"to": 1}'),
        (Proposal(["look"]), "invalid", "{}"),
        (None, "invalid", "None"),
        (["look"], "invalid", "['look']"),
        ({"name": "look"}, "invalid", "{'name': 'look'}"),
        (Unlisted(), "invalid", "Unlisted()"),
    ],
)
def test_unknown_actions_are_blocked_before_the_guards_and_kept(proposal, name, raw):
    decision = decide_unseen(proposal)
    assert (decision.reason, decision.proposed, decision.raw) == ("unknown-action", name, raw)


@pytest.mark.parametrize("amount", [5, -5, True, "5", float("nan")])
def test_a_typed_value_inside_a_mapping_is_checked_too(amount):
    class Batch(Read):
        first: Pay

    batches = Task(name="t", request=Facts, actions=[Batch])
    decision = batches.decide(Facts(), Proposal("batch", {"first": Pay(amount)}))
    assert decision.reason == (None if amount == 5 else "malformed-arguments")


def test_a_misspelt_action_gets_a_suggestion():
    assert decide_unseen("lok").message == "There is no such action; did you mean 'look'?"


def test_proposals_that_cannot_be_printed_are_still_blocked():
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    cycle = {}
    cycle["amount"] = cycle
    assert "Unprintable" in decide_unseen(Unprintable()).raw
    assert decide_unseen(Proposal("pay", cycle)).reason == "malformed-arguments"


def test_oversized_arguments_are_blocked_and_clipped():
    decision = decide_unseen(Proposal("pay", '{"amount": 5' + " " * 2**20 + "}"))
    assert "longer than 1,048,576 bytes" in decision.message
    assert len(decision.raw) == 10_000


def test_a_limit_is_not_judged_without_its_total():
    capped = task(guard("cap", Limit(key="k", cap=10, amount=4)))
    with pytest.raises(InputError, match="keeps no totals"):
        capped.decide(Facts(), Pay(1))
    told = [capped.decide(Facts(), Pay(1), used={"cap": used}).message for used in (6, 7, 10)]
    assert told == ["", "Only 3 of 10 is left.", "None of 10 is left."]


def test_a_task_may_end_on_an_invalid_proposal():
    decision = task(on_invalid=Stop("escalated", "nonsense")).decide(Facts(), "delete")
    hint = "There is no such action; choose from look, pay, tip, hand_over"
    assert decision.verdict == Stop("escalated", "nonsense", hint)
    assert (decision.enforced, decision.raw) == ("hand_over", "delete")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("amount"), inner),
    max_leaves=4,
)
OPEN = task()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(JSON)
def test_exactly_the_positive_whole_amounts_get_through(amount):
    for proposal in Pay(amount), Proposal("pay", {"amount": amount}):
        assert OPEN.decide(Facts(), proposal).allowed == (type(amount) is int and amount > 0)


def test_the_first_guard_to_block_decides():
    deny, stop = guard("a", Deny("no", "Look first.")), guard("b", Stop("refused", "never"))
    first = decide(guard("fine", Allow()), deny, stop)
    assert (first.guard, first.reason, first.message) == ("a", "no", "Look first.")
    assert (first.proposed, first.args, first.enforced) == ("pay", Pay(5), None)
    assert decide(stop, deny).verdict == Stop("refused", "never")


@pytest.mark.parametrize(("status", "enforced"), [("escalated", "hand_over"), ("gone", "stop")])
def test_a_stop_is_traced_as_the_ending_that_it_amounts_to(status, enforced):
    assert decide(guard("a", Stop(status, "why"))).enforced == enforced


@pytest.mark.parametrize(
    ("on", "blocked"),
    [
        (Pay, ["pay"]),
        (Pay | Look, ["look", "pay"]),
        (Once, ["pay", "tip"]),
        (Action, ["look", "pay", "tip", "hand_over"]),
    ],
)
def test_the_annotation_says_what_is_guarded(on, blocked):
    guarded = task(guard("a", Deny("no"), on))
    decisions = [guarded.decide(Facts(), p) for p in (Look(), Pay(1), Tip(0.1), HandOver())]
    assert [d.proposed for d in decisions if not d.allowed] == blocked


@pytest.mark.parametrize("block", [Deny("no"), Stop("refused", "no"), None, Limit(key="k", cap=0)])
def test_a_question_counts_only_if_no_guard_blocks(block):
    decision = decide(guard("asks", Ask("big")), guard("blocks", block))
    assert (decision.guard, decision.asks, decision.action) == ("blocks", (), None)


def test_the_questions_of_several_guards_are_put_together():
    decision = decide(guard("a", Ask("big", "It is big.")), guard("b", Ask("new", "It is new.")))
    assert (decision.allowed, decision.guard, decision.reason) == (False, "a", "big")
    assert decision.message == "It is big. It is new."


@pytest.mark.parametrize(
    ("verdict", "cause"),
    [
        (Ask("big", expires_ms=0), "expires_ms must be a whole number from 1 up"),
        (Ask("big", expires_ms=1.5), "expires_ms must be a whole number from 1 up"),
        (Ask("big", recheck=Pay(1)), "`recheck` must be a Read action"),
        (Ask("big", recheck=Look), "no such action"),
        (Limit(key="k", cap=10, amount=-1), "a whole amount from 0 up"),
        (Limit(key="k", cap=10, amount=True), "a whole amount from 0 up"),
        (Limit(key="k", cap=10, amount=float("nan")), "a whole amount from 0 up"),
        (Limit(key="k", cap=float("inf")), "a whole cap"),
        (Limit(key=7, cap=10), "key must be a string"),
        (Limit(key="k", cap=10, window_ms=0), "window_ms must be a whole number from 1 up"),
        (Instead(Unlisted(), "why"), "no such action"),
        (Instead(HandOver, "why"), "no such action"),
        (Instead(Pay(-1), "why"), "amount: expected int >= 1"),
    ],
)
def test_an_ill_formed_verdict_blocks(verdict, cause):
    decision = decide(guard("sloppy", verdict))
    assert (decision.action, decision.guard, decision.reason) == (None, "sloppy", "guard-error")
    assert cause in decision.error


@pytest.mark.parametrize(("amount", "allowed"), [(0, True), (10, True), (11, False)])
def test_a_limit_includes_its_cap(amount, allowed):
    assert decide(guard("a", Limit(key="k", cap=10, amount=amount))).allowed is allowed


def test_a_chain_of_stand_ins_keeps_the_proposal_and_the_first_reason():
    decision = decide(
        guard("a", Instead(Look(), "look-first")), guard("b", Instead(HandOver(), "shut"), Look)
    )
    assert (decision.proposed, decision.args, decision.action) == ("pay", Pay(5), HandOver())
    assert (decision.goes_ahead, decision.guard, decision.reason) == (True, "a", "look-first")
    assert not decision.allowed  # A caller that checks only this must not run the proposal.


def test_a_stand_in_faces_its_own_guards():
    decision = decide(guard("a", Instead(Look(), "look-first")), guard("b", Deny("shut"), Look))
    assert (decision.action, decision.guard, decision.reason) == (None, "b", "shut")


def test_a_stand_in_takes_over_no_question_or_reservation():
    decision = decide(
        guard("asks", Ask("big")),
        guard("caps", Limit(key="k", cap=9)),
        guard("swaps", Instead(Look(), "look-first")),
    )
    assert (decision.goes_ahead, decision.asks, decision.holds) == (True, (), ())


def test_a_clamped_amount_is_judged_again_from_the_first_guard():
    def never_three(facts: Facts, pay: Pay):
        return Deny("three") if pay.amount == 3 else Allow()

    def clamp(facts: Facts, pay: Pay):
        return Instead(Pay(3), "clamped") if pay.amount > 3 else Allow()

    assert decide(clamp).action == Pay(3)
    assert decide(never_three, clamp).reason == "three"


@pytest.mark.parametrize("other", [Pay(5), Look()])
def test_a_loop_of_stand_ins_blocks(other):
    decision = decide(guard("a", Instead(other, "x")), guard("b", Instead(Pay(5), "y"), Look))
    assert (decision.action, decision.reason) == (None, "guard-error")
    assert "back and forth" in decision.error


def test_guards_that_read_the_clock_must_be_given_one():
    def open_hours(facts: Facts, pay: Pay, now: int):
        return Allow() if now < 100 else Deny("shut")

    timed = task(open_hours)
    assert [timed.decide(Facts(), Pay(1), now).allowed for now in (0, 100)] == [True, False]
    with pytest.raises(InputError, match="read the clock; pass `now`"):
        timed.decide(Facts(), Pay(1))


def test_without_takes_one_guard_out():
    strict = replace(task(guard("no_pay", Deny("no"), Once)), unguarded=[])
    assert strict.without("no-pay").decide(Facts(), Pay(1)).allowed
    assert not strict.decide(Facts(), Pay(1)).allowed
    with pytest.raises(InputError, match=r"no guard 'no_pay'; did you mean 'no-pay'\?"):
        strict.without("no_pay")


@pytest.mark.parametrize(
    "verdict",
    [
        Instead(Look(), 404),
        Limit(key="k", cap=10**18 + 1),
        Limit(key="k", cap=10, window_ms=1.5),
        Limit(key="k", cap=10, window_ms=True),
    ],
)
def test_a_verdict_that_could_not_be_recorded_blocks(verdict):
    decision = decide(guard("sloppy", verdict))
    assert (decision.action, decision.reason) == (None, "guard-error")


@pytest.mark.parametrize(
    "verdict",
    [Limit(key="k", cap=10**18), Limit(key="k", cap=1, window_ms=1), Ask("big", expires_ms=1)],
)
def test_the_extremes_of_a_verdict_are_well_formed(verdict):
    assert decide(guard("exact", verdict)).action == Pay(5)


def test_oversized_arguments_are_blocked_in_any_form():
    class Note(Read):
        text: str

    notes = Task(name="t", request=Facts, actions=[Note])
    for proposal in Note("x" * 2**20), Proposal("note", {"text": "x" * 2**20}):
        decision = notes.decide(Facts(), proposal)
        assert (decision.proposed, decision.reason) == ("note", "malformed-arguments")
