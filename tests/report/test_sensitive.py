"""A task that copies its secrets everywhere it can."""

from html import unescape
from typing import Annotated

import pytest

from peaslab import (
    Allow,
    Deny,
    Meta,
    Once,
    Sensitive,
    Start,
    Task,
    Value,
    Verdict,
    World,
    always,
    simulate,
    verify,
)
from peaslab.core.values import to_json
from peaslab.policies import Proposal
from peaslab.report import Batch, to_html, to_markdown, verified
from peaslab.verification.purposes import purposes

CARD = "CARD-4242-" + "long" * 20
SECRETS = ["CARD-4242", "TOKEN-77", "OTHER-99", "q7z"]


class Case(Value):
    id: str
    card: Sensitive[str]
    pin: Sensitive[str]


class Receipt(Value):
    token: Sensitive[str]


class Bank(Value):
    notes: tuple[str, ...] = ()
    token: Sensitive[str] = ""


class Charge(Once):
    note: str
    pin: Sensitive[str]

    def on_result(self, facts: Case, result: Receipt) -> Case:
        return facts


def no_card_in_notes(facts: Case, charge: Charge) -> Verdict:
    return (
        Deny("card-in-note", f"{facts.card} is private") if facts.card in charge.note else Allow()
    )


def start(case: Case) -> Start:
    return Start(case, Bank())


def charge(bank: Bank, action: Charge) -> list[tuple[Bank, Receipt]]:
    return [(Bank((action.note,), "TOKEN-77"), Receipt("TOKEN-77"))]


def report(bank: Bank) -> Bank:
    return bank


@always
def notes_are_clean(bank: Bank) -> bool:
    return CARD not in bank.notes


CASE = Case("one", CARD, "q7z")
TASK = Task(
    name="cards",
    request=Case,
    actions=[Charge],
    guards=[no_card_in_notes],
    max_steps=1,
    world=World(
        start=start,
        cases=[CASE],
        tools=[charge],
        report=report,
        samples=[Charge(CARD, "q7z"), Charge("hello", "q7z")],
    ),
    rules=[notes_are_clean],
)


def check(document):
    for text in (to_json(document).decode(), unescape(to_html(document)), to_markdown(document)):
        assert [secret for secret in SECRETS if secret in text] == []
    assert "[sensitive]" in to_html(document)


def broken(case):
    raise ValueError(case.card)


@pytest.mark.parametrize(
    "policy",
    [
        lambda case: Charge(case.card, case.pin),
        lambda case: Charge("hello", case.pin),
        lambda case: Proposal("charge", {"pin": "OTHER-99"}),
        lambda case: case.card,
        broken,
    ],
)
def test_a_run_hides_them(policy):
    batch = Batch(TASK)
    result = simulate(TASK, CASE, policy)
    assert any(secret in str(result.to_dict()) for secret in SECRETS)
    batch.add(CASE, result, {"token": "OTHER-99", "notes": [CARD]})
    check(batch.document())
    assert "token: not as expected" in batch.document().episodes[0].result.misses


def test_unreadable_arguments_are_hidden_even_if_no_sample_fits_their_type():
    class Sign(Once):
        key: Sensitive[Annotated[str, Meta(pattern="^k-")]]

    def sign(bank: Bank, action: Sign) -> list[tuple[Bank, None]]:
        return [(bank, None)]

    world = World(start=start, cases=[CASE], tools=[sign])
    task = Task(name="keys", request=Case, actions=[Sign], unguarded=[Sign], world=world)
    batch = Batch(task)
    batch.add(CASE, simulate(task, CASE, lambda case: Proposal("sign", {"key": "OTHER-99"})))
    check(batch.document())


def test_a_counterexample_and_its_graph_hide_them():
    found = verify(TASK, without="no-card-in-notes", faults="none")
    assert "CARD-4242" in found.violations[0].steps[0].text
    document = verified(TASK, found)
    assert document.graph
    check(document)


def test_the_bounds_and_each_guards_purpose_hide_them():
    found = verify(TASK, faults="none")
    document = verified(TASK, found, list(purposes(TASK, found, faults="none")))
    assert document.purposes[0].violations
    check(document)
    assert "hello" in to_markdown(document)
